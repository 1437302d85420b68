"""The connections around the announcer, and the marks that come back from Home Assistant."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from peerfix.broker.reconnect import OnConnected, follow_topics, keep_connected
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker, Session
from peerfix.services.health import health_topics
from peerfix.services.home_assistant import entities
from peerfix.services.home_assistant.announcer import Announcer
from peerfix.services.home_assistant.entities import BIRTH, MARK, UNDO, Topics
from peerfix.services.marking import send_mark
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError, PeerfixError
from peerfix.shared.names import is_id
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside, task_group

_TELL_EVERY, _HEAD_START = 0.5, 10.0  # s
_MAX_MARKS_UNDER_WAY = 16
_log = logging.getLogger(__name__)


async def announce(feed: SiteFeed, broker: Broker, home: Broker) -> None:
    """Follow the site on `broker`, and tell the Home Assistant on `home`, for ever."""
    async with task_group() as group:
        service = _Service(feed, broker, home, group)
        group.create_task(service.follow_fleet(), name="fleet")
        with suppress(TimeoutError):  # or each start would show as a fault
            async with asyncio.timeout(_HEAD_START):
                await service.on_broker.wait()
        group.create_task(keep_connected(service.run_session), name="Home Assistant")


async def withdraw(site: Site, home: Broker, devices: Sequence[str]) -> int:
    """Remove the entities of these devices, or all. Returns how many there were."""
    topics, found = Topics(site.topic_name), set[str]()
    async with home.connect(f"peerfix-ha-{site.topic_name}-removal", lambda topic, _: found.add(topic)) as session:
        await session.require(read=[topics.announcement("+", "+")], write=[topics.availability])
        await session.subscribe([topics.announcement("+", "+")])
        await session.settle()
        await asyncio.sleep(0.5)  # not every broker hands over what it retains before it answers
        gone = [topic for topic in found if not devices or entities.announced_device(topic) in devices]
        await session.publish([(topic, b"") for topic in gone + [topics.availability] * (not devices)], retain=True)
    return len(gone)


class _Service:
    def __init__(self, feed: SiteFeed, broker: Broker, home: Broker, group: asyncio.TaskGroup) -> None:
        self._feed, self._broker, self._home, self._group = feed, broker, home, group
        self._announcer = Announcer(feed.site)
        self._topics = self._announcer.topics
        self.on_broker = asyncio.Event()
        self._marking: set[asyncio.Task[None]] = set()

    async def follow_fleet(self) -> None:
        site, view = self._feed.site, self._announcer.view
        filters = [messages.Address(site.topic_name, "+", messages.POSITION).topic, *health_topics(site)]
        await follow_topics(self._broker, filters, lambda *message: view.add(elapsed(), *message), self.on_broker)

    async def run_session(self, on_connected: OnConnected) -> None:
        topics = self._topics
        gone = topics.availability, b"offline"
        filters = [BIRTH, *(topics.of_device("+", kind) for kind in (MARK, UNDO))]
        announcements = topics.announcement("+", "+")
        client_id = f"peerfix-ha-{topics.site}"
        async with self._home.connect(client_id, self._obey, will=gone, on_retained=self._recall) as session:
            await session.require(read=filters, write=[topics.availability, announcements])
            await session.subscribe([*filters, announcements])
            await session.settle()
            await session.unsubscribe([announcements])
            on_connected()
            _log.info("telling the Home Assistant on %s", self._home)
            try:
                self._announcer.start_over()
                await self._tell(session)  # first, or the last run's states would show for a moment
                await session.publish([(topics.availability, b"online")], retain=True)
                async with alongside(session.watch(), "connection"):
                    while True:
                        await asyncio.sleep(_TELL_EVERY)
                        await self._tell(session)
            except asyncio.CancelledError:
                with suppress(BrokerError):
                    await session.publish([gone], retain=True)
                raise

    async def _tell(self, session: Session) -> None:
        announcer, now = self._announcer, elapsed()
        if announcer.site is not self._feed.site:
            announcer.set_site(self._feed.site)
        announcer.view.note_connection(now, self.on_broker.is_set())
        retained, passing = announcer.due(now)
        await session.publish(retained, retain=True)
        await session.publish(passing)

    def _recall(self, topic: str, payload: bytes) -> None:
        """A retained command is not obeyed: it says where somebody was."""
        if topic.endswith("/config"):
            self._announcer.note_announcement(topic)

    def _obey(self, topic: str, payload: bytes) -> None:
        *_, device, kind = topic.split("/")
        if topic == BIRTH:
            if payload == b"online":
                self._announcer.start_over()
        elif kind in (MARK, UNDO) and payload and is_id(device) and len(self._marking) < _MAX_MARKS_UNDER_WAY:
            choice = payload.decode(errors="replace") if kind == MARK else None
            task = self._group.create_task(self._mark(device, choice), name="mark")
            self._marking.add(task)
            task.add_done_callback(self._marking.discard)

    async def _mark(self, device: str, choice: str | None) -> None:
        """With no choice, take back the last mark."""
        site = self._feed.site
        room = entities.room_choices(site).get(choice or "")
        try:
            if choice is not None and room is None:
                raise PeerfixError("the site has no such room")
            await send_mark(self._broker, site, device, room=room, undo=choice is None)
        except PeerfixError as error:
            _log.warning("%s: a mark from Home Assistant was not taken: %s", device, error)
            self._announcer.note_mark(elapsed(), device, None, f"not taken: {error}")
        else:
            self._announcer.note_mark(elapsed(), device, choice, "undone" if choice is None else f"taken: {choice}")
