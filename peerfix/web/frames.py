"""What the page is sent, twice a second: the fleet, one device in detail, and new messages."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import takewhile

import msgspec
from paho.mqtt.client import topic_matches_sub

from peerfix.services.fleet_view import FleetView
from peerfix.shared import messages
from peerfix.shared.messages import NoFix

_BACKLOG, _KEPT_BYTES = 4000, 16 << 10
_MESSAGES_PER_FRAME = 60


class Wishes(msgspec.Struct, tag="view"):
    """What one page is looking at."""

    selected: str | None = None
    messages: bool = False
    filter: str = ""


class Frames:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._view = FleetView()
        self._recent: deque[tuple[int, str, bytes]] = deque(maxlen=_BACKLOG)

    @property
    def count(self) -> int:
        return self._view.messages

    def receive(self, topic: str, payload: bytes) -> None:
        self._view.add(self._clock(), topic, payload)
        self._recent.append((self.count, topic[:300], payload[:_KEPT_BYTES]))

    def frame(self, wishes: Wishes, since: int) -> dict[str, object]:
        """`since` is the `count` at which this page got its last frame."""
        now = self._clock()
        self._view.expire(now)
        devices = [
            {
                "id": name,
                "condition": device.condition(now),
                "fix": device.last_fix,
                "reason": device.position.note if isinstance(device.position, NoFix) else None,
            }
            for (_, name), device in sorted(self._view.devices.items())
        ]
        return {
            "devices": devices,
            "links": sorted(self._links(wishes.selected, now), key=lambda link: -link[2]),
            "filter": wishes.filter,
            "messages": self._messages(wishes.filter, since) if wishes.messages else [],
        }

    def _links(self, selected: str | None, now: float) -> Iterator[tuple[str, bool, float, float]]:
        """The far end, whether it is the one that measured, dBm, and packets a second."""
        for (_, name), device in self._view.devices.items() if selected else ():
            far_ends = device.links if name == selected else [selected] if selected in device.links else []
            for far in far_ends:
                link = device.links[far or ""]
                measured = round(link.levels / link.packets, 1), round(link.rate(now), 1)
                yield (far or "", False, *measured) if name == selected else (name, True, *measured)

    def _messages(self, wanted: str, since: int) -> list[dict[str, object]]:
        """Newest first. `wanted` is an MQTT filter if it has a wildcard, and otherwise any part of a topic."""
        wild = "+" in wanted or "#" in wanted
        found = []
        for _, topic, payload in takewhile(lambda kept: kept[0] > since, reversed(self._recent)):
            if topic_matches_sub(wanted, topic) if wild else wanted in topic:
                too_long = {"topic": topic, "error": "too long to show here; see `peerfix watch --json`"}
                found.append(
                    messages.describe(topic, payload) if len(payload) < _KEPT_BYTES else dict[str, object](too_long)
                )
                if len(found) == _MESSAGES_PER_FRAME:
                    break
        return found
