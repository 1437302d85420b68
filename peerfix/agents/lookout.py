"""An anchor's side of a look. No I/O: a question and packets in, one answer out."""

import logging
from collections.abc import Sequence

import msgspec

from peerfix.shared.looks import Look, Seen, Sightings, look_topics
from peerfix.shared.messages import VERSION

_log = logging.getLogger(__name__)


class Lookout:
    def __init__(self, site: str, anchor: str, *, has_login: bool) -> None:
        """`site` is its name in topics. On a broker with no login anybody could ask and read, so it refuses there."""
        self.topic, self._answer_topic = look_topics(site, anchor)
        self._anchor, self._has_login = anchor, has_login
        self._look: Look | None = None
        self._ends_at = 0.0
        self._sightings = Sightings()
        self._refusal: Seen | None = None

    def receive(self, now: float, payload: bytes) -> None:
        """A message on `topic`, which must not be a retained one."""
        try:
            look = msgspec.json.decode(payload, type=Look)
        except (ValueError, RecursionError):
            return
        if not self._has_login:
            self._refusal = Seen(VERSION, look.serial, refusal="its broker has no logins, so anybody could read along")
        elif self._look:
            self._refusal = Seen(VERSION, look.serial, refusal="it is busy with another look")
        else:
            _log.info("%s: telling an administrator what is heard in the next %d s", self._anchor, look.seconds)
            self._look, self._ends_at = look, now + look.seconds

    def hear(self, transmitter: str | Sequence[str], rssi: float) -> None:
        """Every packet, before bystanders are dropped. Outside a look nothing is kept."""
        if self._look:
            self._sightings.add(transmitter, rssi)

    def answers(self, now: float) -> list[tuple[str, bytes]]:
        """What to publish at this tick."""
        due = [self._refusal] if self._refusal else []
        self._refusal = None
        if self._look and now >= self._ends_at:
            due.append(Seen(VERSION, self._look.serial, self._sightings.loudest()))
            self._look, self._sightings = None, Sightings()
        return [(self._answer_topic, msgspec.json.encode(seen)) for seen in due]
