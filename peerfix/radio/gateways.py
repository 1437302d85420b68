"""ESPresense nodes and Theengs or OpenMQTTGateway gateways as listening anchors.

They run no peerfix, so their reports are turned into packets, and an agent is run for each elsewhere.
"""

import asyncio
from collections import Counter

import msgspec

from peerfix.radio.sources import Packet, Source
from peerfix.shared.messages import MAX_READINGS
from peerfix.shared.names import canonical_identity
from peerfix.shared.observations import UNKNOWN_TRANSMITTER
from peerfix.shared.site import Site

_MAX_PAYLOAD_BYTES = 16 << 10


class _Report(msgspec.Struct):
    """The fields used. Others, such as ESPresense's secret `irk`, are never read."""

    rssi: float
    id: str = ""
    mac: str = ""
    uuid: str = ""
    major: int = 0
    minor: int = 0


_DECODER = msgspec.json.Decoder(_Report, strict=False)


class Gateways:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._queues: dict[str, asyncio.Queue[Packet]] = {}
        self.newcomers: asyncio.Queue[str] = asyncio.Queue()
        """Each anchor, once, when its gateway first reports."""
        self.dropped: Counter[str] = Counter()

    async def source(self, anchor: str) -> Source:
        while True:
            yield await self._queues[anchor].get()

    def receive(self, topic: str, payload: bytes) -> None:
        try:
            if len(payload) > _MAX_PAYLOAD_BYTES:
                raise ValueError
            receiver, transmitter, rssi = self._read(topic, _DECODER.decode(payload))
        except (ValueError, RecursionError):
            self.dropped["malformed report"] += 1
            return
        if receiver is None or receiver not in self._site.anchors or transmitter is None:
            self.dropped[UNKNOWN_TRANSMITTER if receiver in self._site.anchors else "unknown gateway"] += 1
            return
        if receiver not in self._queues:
            self._queues[receiver] = asyncio.Queue(MAX_READINGS)
            self.newcomers.put_nowait(receiver)
        queue = self._queues[receiver]
        if queue.full():
            queue.get_nowait()
        queue.put_nowait(Packet(transmitter, rssi))

    def _read(self, topic: str, report: _Report) -> tuple[str | None, str | None, float]:
        site = self._site

        def named(system: str, name: str) -> str | None:
            return site.resolve(f"{system}:{name}") or site.resolve(name)

        def by_radio(*names: str) -> str | None:
            identities = list(filter(None, map(canonical_identity, names)))
            return site.recognise(identities) if identities else None

        match topic.split("/"):
            case ["espresense", "devices", device, node]:
                transmitter = named("espresense", device.removeprefix("node:")) or by_radio(report.id, report.mac)
                return named("espresense", node), transmitter, report.rssi
            case ["home", gateway, "BTtoMQTT", address]:
                beacon = f"ibeacon:{report.uuid}:{report.major}:{report.minor}"
                return named("theengs", gateway), by_radio(beacon, address, report.id), report.rssi
        raise ValueError(topic)
