"""What a device has lately heard of the anchors, and which of them have been silent."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from peerfix.shared.arrays import Floats

_MEMORY = 0.35  # s, of a level
_MEMORY_IN_INTERVALS = 0.7  # for a slow device, whose anchors report one by one
_SILENCE_MEMORY = 2.0  # intervals: one lost packet is no silence
_INTERVALS_AVERAGED = 20
AMPLITUDE_DB = 20.0  # amplitudes are averaged, since deep fades drag down a mean in dB
_PACKET_DB = 3.0  # the error of a single packet
_SILENCE_WEIGHT = 0.9  # against an anchor that is heard
_SILENCE_PACKETS = 2.0  # that others must have heard, for a silence to count half
_SILENCE_SHARE = 0.125  # of the best anchor's packets, at which an anchor is mostly no longer silent
_SENSITIVITY, _ABOVE_FAINTEST = -85.0, 3.0  # silence means under this level, and under the faintest heard plus this
_FORGET_AFTER = 600.0  # s
_NEXT_TO_NOTHING = 1e-3  # packets


class Levels(NamedTuple):
    table: Floats
    """A column per anchor of a patch, and three rows: its level in dBm, or for a silent one what it stayed under;
    how much that level counts, from 0 to 1; and likewise how much its silence counts."""
    loudest: float
    """Of the anchors that are not silent."""


class Hearing:
    """Kept by anchor number, for the anchors that were heard lately."""

    def __init__(self) -> None:
        self._sums: dict[int, list[float]] = {}  # packets, amplitudes, slowly fading packets
        self.heard_at: dict[int, float] = {}
        self._now = -math.inf
        self._interval = 1.0  # s between two ticks in which one anchor is heard
        self._intervals_seen = 0
        self._silence_level = _SENSITIVITY

    def add(self, now: float, readings: Sequence[tuple[int, float]]) -> None:
        """A tick's anchors and levels, at least one."""
        kept = math.exp((self._now - now) / max(_MEMORY, _MEMORY_IN_INTERVALS * (self._interval - 1)))
        kept_slowly = math.exp((self._now - now) / (_SILENCE_MEMORY * self._interval))
        self._now = now
        sums, heard_at, faintest, last_heard = self._sums, self.heard_at, math.inf, -math.inf
        for anchor, row in list(sums.items()):
            if row[2] > _NEXT_TO_NOTHING:
                row[:] = row[0] * kept, row[1] * kept, row[2] * kept_slowly
            else:
                del sums[anchor]
        for anchor, rssi in readings:
            row = sums.get(anchor) or sums.setdefault(anchor, [0.0, 0.0, 0.0])
            row[:] = row[0] + 1.0, row[1] + 10.0 ** (rssi / AMPLITUDE_DB), row[2] + 1.0
            if rssi < faintest:
                faintest = rssi
            if last_heard < (at := heard_at.get(anchor, -math.inf)) < now:
                last_heard = at
            heard_at[anchor] = now
        self._silence_level = min(self._silence_level, faintest + _ABOVE_FAINTEST)
        interval = now - last_heard
        if interval < math.inf:
            self._intervals_seen = min(self._intervals_seen + 1, _INTERVALS_AVERAGED)
            self._interval += (min(interval, 4 * self._interval + 1) - self._interval) / self._intervals_seen

    def levels(self, rows: Mapping[int, int], precision: float) -> Levels:
        """For the anchors in `rows`. More packets pay only until they are as sure as the map, which has `precision`."""
        most = max([row[2] for row in self._sums.values()])
        silent, count, loudest = _SILENCE_WEIGHT * most / (most + _SILENCE_PACKETS), len(rows), -math.inf
        table = [self._silence_level] * count + [0.0] * count + [silent] * count
        half_weight, hushing = _PACKET_DB**2 * precision, -1 / most / _SILENCE_SHARE
        for anchor, (packets, amplitudes, slowly) in self._sums.items():
            if (row := rows.get(anchor)) is not None:
                table[2 * count + row] = silence = silent * math.exp(slowly * hushing)
                if packets > _NEXT_TO_NOTHING:
                    table[count + row] = weight = packets / (packets + half_weight)
                    if weight > silence:
                        table[row] = level = AMPLITUDE_DB * math.log10(amplitudes / packets)
                        if level > loudest:
                            loudest = level
        return Levels(np.fromiter(table, np.float32, 3 * count).reshape(3, count), loudest)

    def at_work(self, rows: Mapping[int, int]) -> tuple[int, ...]:
        """The rows of the anchors that were heard in the last minutes. The others may be dead."""
        heard_at, since = self.heard_at, self._now - _FORGET_AFTER
        return tuple([row for anchor, row in rows.items() if anchor in heard_at and heard_at[anchor] > since])

    @property
    def loudest(self) -> int:
        return max(self._sums, key=lambda anchor: self._sums[anchor][1] / (self._sums[anchor][0] + 0.1))
