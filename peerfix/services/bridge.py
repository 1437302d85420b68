"""Runs an agent for each gateway that reports, and for each tag, from the reports on another system's broker."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex

from platformdirs import user_state_path

from peerfix.agents.host import Host
from peerfix.broker.reconnect import OnConnected, keep_connected
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker, Session
from peerfix.formats.files import write_secret
from peerfix.radio import proxies
from peerfix.radio.gateways import Gateways
from peerfix.radio.reports import ESPRESENSE, PROXY, THEENGS, report_filters
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import GATEWAY_TOPICS
from peerfix.shared.names import claim_id, is_id
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside, task_group

_FIRST_SUMMARY, _SUMMARY_EVERY = 15.0, 300.0  # s
_SAVE_AFTER, _SAVE_EVERY = 5.0, 1800.0  # s: after a change, and without one
_log = logging.getLogger(__name__)


def own_id(site: Site, login: str | None) -> str:
    """A secured broker goes by the login. That of another broker may be any text, or a member's id by chance."""
    members = {name.lower() for name in (*site.anchors, *site.devices)}
    return claim_id(members, login if login and is_id(login) else "bridge", "bridge")


class Bridge:
    def __init__(
        self, feed: SiteFeed, host: Host, theirs: Broker, tags: Sequence[str] = (), base_topics: Sequence[str] = ()
    ) -> None:
        """With `tags`, no other device is hosted here."""
        self._feed, self._host, self._theirs, self._chosen = feed, host, theirs, tags
        self._filters = report_filters(base_topics)
        self.gateways = Gateways(feed.site, host, patterns=not tags)
        self._tags: set[str] = set()
        self._inventory: proxies.Inventory | None = None
        self._ask_now = asyncio.Event()
        self._doubts = LogLimiter(_log, most=50)

    async def run(self) -> None:
        self._set_site(self._feed.site)
        async with task_group() as group:
            group.create_task(self._host.run(), name="host")
            group.create_task(keep_connected(self._run_session), name="gateways")
            group.create_task(self._summarise(), name="summary")
            if not self._chosen:
                group.create_task(self._remember_matched(), name="matched devices")
            async for site in self._feed.changes():
                self._set_site(site)

    def _set_site(self, site: Site) -> None:
        self.gateways.set_site(site)  # first, as it gives up the ids that the site now lists
        tags = {name for name, device in site.devices.items() if device.identities}
        if self._chosen:
            tags = site.devices.keys() & set(self._chosen)
        for gone in self._tags - tags:
            self._host.remove(gone)
        for tag in sorted(tags - self._tags):
            self._host.add(tag)
        self._tags = tags
        if not (tags or site.espresense.track_any):
            _log.warning("the site lists no device with identities, so nothing is located yet")
        self._compare_with_inventory()

    async def _run_session(self, on_connected: OnConnected) -> None:
        client_id = f"peerfix-bridge-{token_hex(4)}"
        async with self._theirs.connect(client_id, self._deliver, on_retained=self._recall) as session:
            await session.require(read=GATEWAY_TOPICS)
            await session.subscribe(self._filters)
            on_connected()
            _log.info("listening for gateways on %s", self._theirs)
            async with alongside(self._keep_asking(session), "proxies"):
                await session.watch()

    def _deliver(self, topic: str, payload: bytes) -> None:
        if topic == proxies.INVENTORY:
            self._recall(topic, payload)
        else:
            self.gateways.receive(elapsed(), topic, payload)

    def _recall(self, topic: str, payload: bytes) -> None:
        """A retained report may be days old, so only the inventory is read."""
        if topic == proxies.INVENTORY:
            with suppress(ValueError):
                self._inventory = proxies.read_inventory(payload)
                self._compare_with_inventory()

    def _compare_with_inventory(self) -> None:
        self._ask_now.set()  # the site has changed, or Home Assistant may just have started
        for doubt in proxies.disagreements(self._feed.site, self._inventory) if self._inventory else ():
            self._doubts.warn(doubt)

    async def _keep_asking(self, session: Session) -> None:
        """Tell Home Assistant's integration what to look for. It stops by itself when this does."""
        subscribed = False
        while True:
            self._ask_now.clear()
            if proxies.has_proxies(site := self._feed.site):
                topic, payload = proxies.request(site)
                if not subscribed:
                    filters = [proxies.INVENTORY, proxies.heard_filter(site)]
                    await session.require(read=filters, write=[topic])
                    await session.subscribe(filters)
                    subscribed = True
                await session.publish([(topic, payload)])
            with suppress(TimeoutError):
                async with asyncio.timeout(proxies.ASK_EVERY):
                    await self._ask_now.wait()

    async def _summarise(self) -> None:
        watch, due, heard = self.gateways.watch, elapsed(), None
        while True:
            await asyncio.sleep(_FIRST_SUMMARY)
            self.gateways.expire(now := elapsed())
            if now >= due or heard != watch.tallies.keys():
                due, heard = now + _SUMMARY_EVERY, set(watch.tallies)
                if heard:
                    _log.info("%s", watch.summary(now, _gateway_anchors(self._feed.site)))
                else:
                    _log.warning("no gateway has reported on %s; %s", self._theirs, self._advice())

    async def _remember_matched(self) -> None:
        """A file that cannot be read or written costs only what it remembers."""
        path = user_state_path("peerfix") / "matched" / f"{self._feed.site.topic_name}.json"
        matched, faults = self.gateways.matched, LogLimiter(_log)
        try:
            matched.restore(elapsed(), path.read_bytes())
        except (OSError, ValueError) as error:
            if not isinstance(error, FileNotFoundError):
                faults.warn(f"{path}: cannot be read: {error}")
        saved, saved_at = matched.members, elapsed()
        while True:
            await asyncio.sleep(_SAVE_AFTER)
            if matched.members != saved or (saved and elapsed() - saved_at > _SAVE_EVERY):
                saved, saved_at = matched.members, elapsed()
                try:
                    await asyncio.to_thread(write_secret, path, matched.save(saved_at))
                except (OSError, InputError) as error:
                    faults.warn(f"cannot remember the devices that fit a pattern: {error}")

    def _advice(self) -> str:
        if proxies.has_proxies(self._feed.site):
            return "is the peerfix integration added in Home Assistant, and is this its broker?"
        return "if they use another broker, name it with --their-broker, and a longer base topic with --base-topic"


def _gateway_anchors(site: Site) -> set[str]:
    """Those that are known to be gateways. One that goes by its id alone might be a beacon or an agent."""
    prefixes = tuple(f"{system}:" for system in (ESPRESENSE, THEENGS, PROXY))
    anchors = site.anchors.items()
    return {name for name, anchor in anchors for identity in anchor.identities if identity.startswith(prefixes)}
