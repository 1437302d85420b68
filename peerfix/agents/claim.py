"""Which of several agents for one id may speak. Each follows the id's status topic, and the highest rank wins.

A device's own agent outranks a host that was told to track it, which outranks an anchor that took it as its share.
"""

import math
import secrets

from peerfix.shared.messages import Status

DRAW_BITS = 30  # the part of a rank that breaks ties
_SETTLED, _TRACKED, _SHARED = 1 << DRAW_BITS, -(2 << DRAW_BITS), -(3 << DRAW_BITS)
_SETTLED_AFTER = 3.0  # s of speaking, from which a newcomer cannot take the id
_PROBE_EVERY, _RIVAL_GONE_AFTER = 4.0, 7.0  # s
_REPEAT_EVERY = 10.0  # s: neighbours know an unlisted agent by its status, which a broker may lose
STATUS_LIFETIME = 25.0  # s
_HOSTED_REPEAT_EVERY, _HOSTED_LIFETIME = 1.5, 5.0  # s: every other tick, and one may be lost
_FIRST_LISTEN = 2.5  # s, in which a host that is there already will be heard
_TURN = 2.0  # s between one stand-by and the next


class OwnClaim:
    """One that sees a weaker rival's status, or none, writes its own again.

    One that sees a stronger rival's falls silent, and writes its own now and then to learn if that is still there.
    """

    def __init__(self, now: float) -> None:
        self._draw = secrets.randbits(DRAW_BITS)
        self._speaks_from = now
        self._announced = now
        self._overwritten = False

    def rank(self, now: float) -> int:
        return (now - self._speaks_from >= _SETTLED_AFTER) * _SETTLED + self._draw

    def may_speak(self, now: float) -> bool:
        return now >= self._speaks_from

    def receive(self, now: float, status: Status | None) -> None:
        if status and status.online and status.rank in (self._draw, _SETTLED + self._draw):
            self._overwritten = False
        elif status and status.online and status.rank > self.rank(now):
            self._speaks_from = now + _RIVAL_GONE_AFTER
        else:
            self._overwritten = True

    def should_announce(self, now: float, changed: bool) -> bool:
        quiet_for = now - self._announced
        if self.may_speak(now):
            due = changed or self._overwritten or quiet_for >= _REPEAT_EVERY
        else:
            due = quiet_for >= _PROBE_EVERY
        if due:
            self._announced, self._overwritten = now, False
        return due


class HostedClaim:
    """A host repeats a hosted id's status often. The others stand by in silence, and step in by turns when it stops."""

    def __init__(self, now: float, weight: int | None = None) -> None:
        """With no `weight` the id is tracked by choice. Else it is an anchor's share."""
        self.shared = weight is not None
        self.place = 0
        """How many anchors come before this one."""
        self._draw = secrets.randbits(DRAW_BITS) if weight is None else weight
        self.speaking = False
        self.rival: Status | None = None
        self._since = self._announced = -math.inf
        self._free_from = now + _FIRST_LISTEN * self.shared
        self._contested = False

    def rank(self, now: float) -> int:
        if self.shared:
            return _SHARED + self._draw
        return _TRACKED + (now - self._since >= _SETTLED_AFTER) * _SETTLED + self._draw

    def may_speak(self, now: float) -> bool:
        return self.speaking

    def step_in(self, now: float, informed: bool) -> None:
        """If it is its turn. A rival's silence proves nothing to a host that is not `informed`."""
        if not informed and (self.shared or self.rival):
            self._free_from = max(self._free_from, now + 2 * _HOSTED_LIFETIME)
        elif not self.speaking and now >= self._free_from + _TURN * max(self.place - bool(self.rival), 0):
            self.speaking, self.rival, self._since, self._contested = True, None, now, True

    def receive(self, now: float, status: Status | None) -> None:
        if not (status and status.online):
            self.rival_is_gone(now)
        elif status.rank > self.rank(now):
            self.speaking, self.rival = False, status
            self._free_from = now + (_HOSTED_LIFETIME if status.host else STATUS_LIFETIME)
        elif status.rank % _SETTLED != self._draw:
            self._contested = True

    def rival_is_gone(self, now: float) -> None:
        self._contested = True
        if self.rival:
            self._free_from = now

    def should_announce(self, now: float, changed: bool) -> bool:
        due = self.speaking and (changed or self._contested or now - self._announced >= _HOSTED_REPEAT_EVERY)
        if due:
            self._announced, self._contested = now, False
        return due
