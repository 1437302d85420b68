"""The recent messages, for the page's Messages tab."""

from collections import OrderedDict, deque
from typing import NamedTuple

import msgspec
from paho.mqtt.matcher import MQTTMatcher

from peerfix.shared import messages

_NEWEST_KEPT, _TOPICS_KEPT = 2000, 4000
_KEPT_BYTES, _KEPT_TOPIC = 16 << 10, 300
_SHOWN, _SHOWN_CHARACTERS = 100, 2000


class _Entry(NamedTuple):
    number: int
    topic: str
    payload: bytes | None
    """None if it was too long to keep."""


class MessageLog:
    """Keeps the newest messages, and also each topic's last, so that a busy fleet hides nobody."""

    def __init__(self) -> None:
        self._count = 0
        self._newest: deque[_Entry] = deque(maxlen=_NEWEST_KEPT)
        self._last: OrderedDict[str, _Entry] = OrderedDict()

    def add(self, topic: str, payload: bytes) -> None:
        self._count += 1
        entry = _Entry(self._count, topic[:_KEPT_TOPIC], payload if len(payload) <= _KEPT_BYTES else None)
        self._newest.append(entry)
        self._last[entry.topic] = entry
        self._last.move_to_end(entry.topic)
        if len(self._last) > _TOPICS_KEPT:
            self._last.popitem(last=False)

    def search(self, wanted: str) -> dict[str, object]:
        """`wanted` is an MQTT filter if it has a wildcard, and otherwise any part of a topic, in any letter case."""
        topics = self._topics_like(wanted)
        found = sorted({entry for entry in (*self._last.values(), *self._newest) if entry.topic in topics})
        return {
            "filter": wanted,
            "newest": [_shown(entry) for entry in reversed(found[-_SHOWN:])],
            "matching": len(found),
            "senders": len({tuple(topic.split("/")[:3]) for topic in topics}),
        }

    def _topics_like(self, wanted: str) -> set[str]:
        if "+" not in wanted and "#" not in wanted:
            return {topic for topic in self._last if wanted.lower() in topic.lower()}
        matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        matcher[wanted] = True
        return {topic for topic in self._last if any(matcher.iter_match(topic))}  # type: ignore[no-untyped-call]


def _shown(entry: _Entry) -> dict[str, object]:
    too_long = "too long to show here; see `peerfix watch --json`"
    described = {"error": too_long} if entry.payload is None else messages.describe(entry.topic, entry.payload)
    text = str(described.get("error") or msgspec.json.encode(described["message"]).decode())
    if len(text) > _SHOWN_CHARACTERS:
        text = f"{text[:_SHOWN_CHARACTERS]} … {too_long}"
    return {"number": entry.number, "topic": entry.topic, "text": text}
