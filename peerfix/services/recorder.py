"""Save a live site from its `observations` topics."""

import asyncio
from collections import Counter

from peerfix.broker.link import Broker
from peerfix.broker.reconnect import follow_topics
from peerfix.formats.journal import Journal
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.observations import Observation
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

_FLUSH_EVERY = 0.5  # s


class SiteRecorder:
    """Readings are timed by their arrival here, less their age, so the agents' clocks do not matter."""

    def __init__(self, site: Site, journal: Journal) -> None:
        self._site, self._journal = site, journal
        self._waiting: list[tuple[str, Observation]] = []
        self._serials: dict[str, int] = {}
        self.dropped: Counter[str] = Counter()

    async def run(self, broker: Broker) -> None:
        topics = messages.Address(self._site.topic_name, "+", messages.OBSERVATIONS).topic
        try:
            async with alongside(follow_topics(broker, [topics], self._deliver), "broker"):
                while True:
                    await asyncio.sleep(_FLUSH_EVERY)
                    self._flush()
        finally:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._journal.add(waiting)

    def _deliver(self, topic: str, payload: bytes) -> None:
        try:
            address, message = messages.read(topic, payload)
        except messages.BadMessageError:
            self.dropped["malformed message"] += 1
            return
        if (
            not isinstance(message, messages.Observations)
            or message.serial == self._serials.get(address.device, -1) != 0
        ):
            return
        self._serials[address.device], now = message.serial, elapsed()
        self._waiting += [
            (address.device, Observation(now - age / 1000, transmitter, rssi, channel))
            for transmitter, readings in message.readings.items()
            for age, rssi, channel in readings
        ]
