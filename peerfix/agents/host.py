"""The asyncio shell around live cores: one clock and one connection for all the ids that a process speaks for."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Set
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Protocol

from peerfix.agents.connection import Connection, announcement, goodbye, open_connection
from peerfix.agents.core import TICK, Core
from peerfix.agents.crew import Crew, MakeCore, OnPosition
from peerfix.agents.lesson_file import LessonFile, lessons_folder
from peerfix.agents.memory import Memory
from peerfix.broker.errors import DeniedError
from peerfix.broker.reconnect import OnConnected, keep_connected
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker, Publication
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.observations import Observation
from peerfix.shared.tasks import alongside

_BREATHER = 0.1  # s between two ticks at least, for the messages
_SLOW_TICK = 1.5  # s
_log = logging.getLogger(__name__)


class Extension(Protocol):
    """Something else that uses the host's connection and its ticks."""

    @property
    def subscriptions(self) -> Set[str]: ...

    def receive(self, now: float, topic: str, payload: bytes, retained: bool) -> None:
        """Every message that the host gets."""

    def tick(self, now: float) -> list[Publication]:
        """Called before the cores' tick."""


class Host:
    """Ticks never wait for the network, so fixes go on while the broker is away."""

    def __init__(
        self,
        feed: SiteFeed,
        broker: Broker,
        name: str,
        make_core: MakeCore,
        *,
        share_tags: bool = False,
        remember: bool | Path = True,
    ) -> None:
        """`name` is its own id. With `share_tags` it takes its share of the site's tags, while it is an anchor.

        To `remember` is to keep what is learned on disk: in the user's state folder, or in the file given.
        """
        usual = lessons_folder(feed.site.topic_name) / f"{name}.map"
        file = LessonFile(usual if remember is True else remember) if remember else None
        self._memory = memory = Memory(feed.site.topic_name, file)
        self._feed, self._broker = feed, broker
        self.crew = Crew(
            elapsed(), feed.site, name, lambda site, id_: memory.seed(elapsed(), make_core(site, id_)), share_tags
        )
        self.extensions: list[Extension] = []
        self._outbox: asyncio.Queue[tuple[float, list[Publication]]] = asyncio.Queue(1)
        self._connection: Connection | None = None
        self._tick_starts: deque[float] = deque(maxlen=6)
        self._refusals, self._slowness = LogLimiter(_log), LogLimiter(_log)

    @property
    def cores(self) -> list[Core]:
        return self.crew.cores

    @property
    def dropped(self) -> Counter[str]:
        return sum((core.dropped for core in self.cores), Counter())

    def add(self, device: str) -> None:
        """Run an agent for this id, unless its own agent does. Raises `InputError` if the method cannot."""
        self.crew.set_site(now := elapsed(), self._feed.site)
        self.crew.add(now, device)

    def remove(self, device: str) -> None:
        self.crew.remove(device)

    def hear(self, receiver: str, transmitter: str, rssi: float, channel: int | None = None) -> None:
        """A packet that one of the added ids has received just now."""
        self.crew.hear(receiver, Observation(elapsed(), transmitter, rssi, channel))

    def hear_bystander(self, receiver: str) -> None:
        """A packet of no use, which still shows that the receiver is not deaf."""
        self.crew.hear_bystander(elapsed(), receiver)

    async def run(
        self,
        on_position: OnPosition | None = None,
        clock: Callable[[], float] | None = None,
        until: asyncio.Future[None] | None = None,
    ) -> None:
        """Until cancelled, or a tick after `until` is done. `clock`, by default Unix time, only stamps the fixes."""
        # No refusal ends an agent: it still has its own fixes, and an administrator can mend it from afar.
        async with (
            alongside(self._memory.keep_saving(), "memory"),
            alongside(keep_connected(self._run_session, lambda _: None), "broker"),
        ):
            due = time.monotonic() + TICK / 2  # an early first fix
            while not (until and until.done()):
                await asyncio.sleep(max(due - time.monotonic(), _BREATHER))
                self._note_pace(started := time.monotonic())
                due = max(due + TICK, started + TICK / 2)  # after a stall, do not race to catch up
                self._tick(round((clock or time.time)(), 3), on_position)
            until.result()
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK):
                    await self._outbox.join()

    def _note_pace(self, now: float) -> None:
        starts = self._tick_starts
        starts.append(now)
        periods = [later - earlier for earlier, later in pairwise(starts)]
        if len(starts) == starts.maxlen and min(periods) > _SLOW_TICK:
            pace = f"fixes come every {median(periods):.1f} s"
            self._slowness.warn(f"{len(self.cores)} agent(s) need more time than this machine has; {pace}", key="slow")
        elif periods and max(periods) < _SLOW_TICK:
            self._slowness.reset("fixes come every second again")

    def _tick(self, stamp: float, on_position: OnPosition | None) -> None:
        now = elapsed()
        self.crew.set_site(now, self._feed.site)
        if self._connection:
            self.crew.access = self._connection.session.access
        publications = [publication for extension in self.extensions for publication in extension.tick(now)]
        publications += self.crew.tick(now, stamp, on_position)
        publications += self._memory.after_tick(now, self.crew.cores, publications)
        if self._outbox.full():  # a tick that could not be sent in time is stale
            self._outbox.get_nowait()
            self._outbox.task_done()
        self._outbox.put_nowait((now, publications))

    def _deliver(self, topic: str, payload: bytes, retained: bool = False) -> None:
        now = elapsed()
        for extension in self.extensions:
            extension.receive(now, topic, payload, retained)
        if not self._memory.receive(now, topic, payload):
            return
        # A retained mark would be taken anew at each connection, wherever the device is by then.
        if topic.startswith(f"{messages.ROOT}/") and not (retained and topic.endswith(f"/{messages.MARK}")):
            self.crew.receive(now, topic, payload)

    def _deliver_retained(self, topic: str, payload: bytes) -> None:
        self._deliver(topic, payload, retained=True)

    async def _run_session(self, on_connected: OnConnected) -> None:
        crew, own = self.crew, self.crew.own
        status = crew.status(elapsed(), own)
        async with open_connection(self._broker, own.address, status, self._deliver, self._deliver_retained) as opened:
            session = opened.session
            try:
                await session.require()
                self._connection = opened
                crew.connected(elapsed(), session.access)
                await self._announce(opened)  # first, or a status retained from before a crash would seem a rival's
                await self._follow(opened)
                await session.settle()  # an order to forget must be in before any lesson goes out
                self._memory.connected()
                _log.info("%s: connected to %s", own.device, self._broker)
                on_connected()
                async with alongside(session.watch(), "connection"):
                    await self._send(opened)
            finally:
                self._connection = None
                farewells = crew.disconnected(elapsed())
                with suppress(BrokerError):
                    await session.publish(farewells)
                    await session.publish(goodbye(own.address, status) if own.speaks(elapsed()) else [], retain=True)

    async def _follow(self, connection: Connection) -> None:
        filters = self.crew.subscriptions(elapsed()).union(*(extension.subscriptions for extension in self.extensions))
        filters |= self._memory.subscriptions(stands_by=self.crew.is_sharing(elapsed()))
        try:
            await connection.follow(filters)
        except DeniedError as error:
            self._refusals.warn(f"{self.crew.own.device}: {error}")

    async def _send(self, connection: Connection) -> None:
        crew, session = self.crew, connection.session
        while True:
            ticked_at, publications = await self._outbox.get()
            try:
                await self._follow(connection)  # first, so that a new status comes back
                await self._announce(connection)
                publications = self._memory.still_valid(ticked_at, publications)
                await session.publish([*crew.hosted_statuses(elapsed()), *publications])
            finally:
                self._outbox.task_done()

    async def _announce(self, connection: Connection) -> None:
        now, own = elapsed(), self.crew.own
        if own.should_announce(now, status := self.crew.status(now, own)):
            await connection.session.publish(announcement(own.address, status), retain=True)
