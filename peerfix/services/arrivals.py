"""When a message was sent, on this machine's clock, although it waited in a queue.

An agent sends once a tick, and its serial counts the ticks. So messages that come in a burst are a backlog,
whether the broker, the network or this process stalled, and their serials spread them out again.
"""

import math
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from peerfix.agents.core import TICK
from peerfix.shared.messages import Observations

_BURST = TICK / 4  # s between two messages, below which the first was held up
_LONGEST_HOLD = 5.0  # s, for a sender that never pauses
_LONGEST_GAP = 3600  # ticks. A restarted agent draws its serial anew
_STALL = 1.5  # s without a call


@dataclass
class Arrival:
    sender: str
    batch: Observations
    arrived: float
    delay: float | None = None
    """Seconds that it waited; None until its burst is over."""

    @property
    def sent(self) -> float:
        return self.arrived - (self.delay or 0)


@dataclass
class _Sender:
    latest: Arrival | None = None
    burst: list[Arrival] = field(default_factory=list)


class Arrivals:
    """Call `take` at least once a second: a longer pause counts as a stall."""

    def __init__(self, now: float) -> None:
        self._started = self._awake_at = now
        self._stall = (-math.inf, -math.inf)
        self._senders: dict[str, _Sender] = {}
        self._timed: list[Arrival] = []

    def add(self, arrival: Arrival) -> bool:
        """False for a repeat of its sender's last message, which is dropped."""
        self._note_awake(arrival.arrived)
        sender = self._senders.setdefault(arrival.sender, _Sender())
        last = sender.burst[-1] if sender.burst else sender.latest
        if last and arrival.batch.serial == last.batch.serial != 0:
            return False
        if sender.burst and arrival.arrived - sender.burst[-1].arrived >= _BURST:
            self._time(sender)
        sender.burst.append(arrival)
        return True

    def take(self, now: float) -> list[Arrival]:
        """Those whose burst is over by `now`, with their delays."""
        self._note_awake(now)
        for sender in self._senders.values():
            burst = sender.burst
            if burst and (now - burst[-1].arrived >= _BURST or now - burst[0].arrived > _LONGEST_HOLD):
                self._time(sender)
        timed, self._timed = self._timed, []
        return timed

    def _note_awake(self, now: float) -> None:
        if self._awake_at + _STALL < now < math.inf:
            self._stall = self._awake_at, now
        self._awake_at = now

    def _time(self, sender: _Sender) -> None:
        burst, latest = sender.burst, sender.latest
        offsets = list(accumulate((_between(*pair) or 0 for pair in pairwise(burst)), initial=0.0))
        first = burst[-1].arrived - offsets[-1]  # as if the last had not waited
        if latest and (since := _between(latest, burst[0])) is not None:
            still_behind = latest.arrived - latest.sent > _BURST and burst[0].arrived - latest.arrived < 2 * _BURST
            stall_began, woke = self._stall
            if len(burst) > 1 or still_behind:
                first = min(first, latest.sent + since)
            elif 0 <= first - woke < TICK:
                first = min(first, max(latest.sent + since, stall_began))
        # A burst that does not fit into the silence before it is no backlog, but a sender in a hurry.
        fits = first >= (latest.sent if latest else self._started)
        for arrival, offset in zip(burst, offsets, strict=True):
            arrival.delay = max(arrival.arrived - first - offset, 0) if fits else 0
        self._timed += burst
        sender.latest, sender.burst = burst[-1], []


def _between(earlier: Arrival, later: Arrival) -> float | None:
    """Seconds, or None across a restart. Messages with no serial count a tick each."""
    ticks = later.batch.serial - earlier.batch.serial if later.batch.serial else 1
    return ticks * TICK if 0 < ticks <= _LONGEST_GAP else None
