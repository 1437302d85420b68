"""Save a live site: its observations, the marks that its agents took, and its edits."""

import asyncio
import logging
import math
from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

from peerfix.broker.reconnect import follow_topics
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.formats.journal import Journal
from peerfix.services.arrivals import Arrival, Arrivals
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import Address, Mark, Marked, Observations, Status
from peerfix.shared.observations import Observation
from peerfix.shared.patterns import DevicePatterns
from peerfix.shared.site import Device
from peerfix.shared.tasks import alongside

_FLUSH_EVERY = 0.5  # s
_SILENCE = 30.0  # s without an observation, after which that is logged
_MOST_UNANSWERED = 1000  # marks
_MOST_UNLISTED = 1000  # devices
_KINDS = messages.OBSERVATIONS, messages.MARK, messages.MARKED, messages.STATUS
_log = logging.getLogger(__name__)


class _SeenMark(NamedTuple):
    device: str
    mark: Mark
    arrived: float
    follows: Arrival | None
    """The observations that came just before it, and so waited as long."""


class SiteRecorder:
    """Readings are timed by their arrival here, less their wait and their age, so the agents' clocks do not matter."""

    def __init__(self, feed: SiteFeed, journal: Journal) -> None:
        self._feed, self._journal, self._site = feed, journal, feed.site
        self._heard_at = elapsed()
        self._arrivals = Arrivals(self._heard_at)
        self._latest: Arrival | None = None
        self._unanswered: dict[tuple[str, int], _SeenMark] = {}
        self._taken: deque[_SeenMark] = deque()
        self._unlisted: dict[str, str] = {}  # by their lower case, in which a site's ids differ
        self._listed = 0
        self._silence, self._troubles = LogLimiter(_log), LogLimiter(_log)
        self.dropped: Counter[str] = Counter()
        self.marks = 0

    @property
    def why_silent(self) -> str:
        topic = Address(self._site.topic_name, "+", messages.OBSERVATIONS).topic
        return (
            f"no observations came on {topic}; do agents run under this site name, and may this login read that topic?"
        )

    async def run(self, broker: Broker) -> None:
        """Raises `DeniedError` if the broker says that these credentials may not read the site's topics."""
        topics = [Address(self._site.topic_name, "+", kind).topic for kind in _KINDS]
        try:
            async with alongside(follow_topics(broker, topics, self._deliver), "broker"):
                while True:
                    await asyncio.sleep(_FLUSH_EVERY)
                    self._flush(elapsed())
                    if elapsed() - self._heard_at > _SILENCE:
                        self._silence.warn(self.why_silent)
        finally:
            self._flush(math.inf)

    def _flush(self, now: float) -> None:
        if self._feed.site is not self._site or self._listed < len(self._unlisted):
            self._store_site()
        self._journal.add(
            (arrival.sender, Observation(arrival.sent - age / 1000, transmitter, rssi, channel))
            for arrival in self._arrivals.take(now)
            for transmitter, readings in arrival.batch.readings.items()
            for age, rssi, channel in readings
        )
        while self._taken and not ((follows := self._taken[0].follows) and follows.delay is None):
            device, mark, arrived, _ = self._taken.popleft()
            try:
                self._journal.add_mark(arrived - (follows.arrived - follows.sent if follows else 0), device, mark)
                self.marks += -min(self.marks, 1) if mark.undo else 1
            except InputError as error:
                self._troubles.warn(f"a mark was not recorded: {error}")

    def _store_site(self) -> None:
        site = self._site = self._feed.site
        self._listed = len(self._unlisted)
        unlisted = {name: Device() for name in self._unlisted.values() if not site.resolve(name)}
        self._journal.set_site(replace(site, devices={**site.devices, **unlisted}))

    def _deliver(self, topic: str, payload: bytes) -> None:
        try:
            address, message = messages.read(topic, payload)
        except messages.BadMessageError:
            self.dropped["malformed message"] += 1
            return
        device, now = address.device, elapsed()
        match message:
            case Observations():
                if self._arrivals.add(arrival := Arrival(device, message, now)):
                    self._latest, self._heard_at = arrival, now
                    self._silence.reset("observations are coming again")
            case Mark():
                follows = self._latest if now - self._heard_at < _FLUSH_EVERY else None
                self._unanswered[device, message.serial] = _SeenMark(device, message, now, follows)
                if len(self._unanswered) > _MOST_UNANSWERED:
                    del self._unanswered[next(iter(self._unanswered))]
            case Marked():
                if (seen := self._unanswered.pop((device, message.serial), None)) and not message.refusal:
                    self._taken.append(seen)
            case Status(role="device", host=str()) if self._site.espresense != DevicePatterns():
                self._list(device)

    def _list(self, device: str) -> None:
        """A device that a bridge tracks by pattern only transmits, so a replay would drop it unless it is listed."""
        if len(self._unlisted) < _MOST_UNLISTED and not self._site.resolve(device):
            self._unlisted.setdefault(device.lower(), device)
