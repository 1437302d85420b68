"""How long a device has been silent, and whether that means that it is away."""

import math

_AT_LEAST, _AT_MOST = 60.0, 600.0  # s of silence
_GAPS = 3.0  # times the longest recent gap between packets
_FIRST_GAP, _FIRST_GAP_KEPT = 60.0, 0.93  # s, taken until packets show better; the share left after each
_GAP_KEPT = 0.98


class Presence:
    def __init__(self) -> None:
        self._heard_at = self._in_reach_at = -math.inf
        self._assumed_gap, self._longest_gap = 0.0, 0.0
        self._ever_heard = False

    def update(self, now: float, heard: bool, anchor_age: float) -> None:
        """`anchor_age` is the time since an anchor was heard: 0 in this tick, and more through neighbours.

        Devices that leave together go on hearing each other, so only that counts for being in the site.
        """
        if self._heard_at == -math.inf:
            self._heard_at = self._in_reach_at = now
        if not heard:
            return
        if not self._ever_heard:
            self._ever_heard, self._assumed_gap = True, _FIRST_GAP
        self._heard_at = now
        if (gap := now - anchor_age - self._in_reach_at) > 0:
            self._in_reach_at += gap
            if gap < _AT_MOST:  # anything longer was an absence
                self._longest_gap = max(self._longest_gap * _GAP_KEPT, min(gap, self._patience))
            self._assumed_gap *= _FIRST_GAP_KEPT

    def age(self, now: float) -> float:
        return now - self._heard_at

    def is_away(self, now: float, away_after: float | None) -> bool:
        return now - self._in_reach_at >= (away_after or self._patience)

    @property
    def _patience(self) -> float:
        return min(max(_GAPS * max(self._assumed_gap, self._longest_gap), _AT_LEAST), _AT_MOST)
