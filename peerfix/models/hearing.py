"""What a device has lately heard of the anchors, and which of them have been silent."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from peerfix.models.link_statistics import NEPERS_PER_DB
from peerfix.shared.arrays import Floats

_MEMORY = 0.35  # s, of a level
_MEMORY_IN_INTERVALS = 0.7  # for a slow device, whose anchors report one by one
_SILENCE_MEMORY = 2.0  # intervals: one lost packet is no silence
_INTERVALS_AVERAGED = 20
_DB_PER_DOUBLING = math.log(2) / NEPERS_PER_DB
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


class _Sums(Struct, gc=False):
    """Of one anchor. They fade with time."""

    packets: float = 0.0
    amplitudes: float = 0.0
    slowly: float = 0.0  # packets too, with a longer memory


class Hearing:
    """Kept by anchor number, for the anchors that were heard lately."""

    def __init__(self) -> None:
        self._sums: dict[int, _Sums] = {}
        self.heard_at: dict[int, float] = {}
        self._now = -math.inf
        self._interval = 1.0  # s between two ticks in which one anchor is heard
        self._intervals_seen = 0
        self._silence_level = _SENSITIVITY

    def add(self, now: float, readings: Sequence[tuple[int, float]]) -> None:
        """A tick's anchors and levels, at least one."""
        self._fade(now - self._now)
        self._now, by_anchor, heard_at, last_heard = now, self._sums, self.heard_at, -math.inf
        for anchor, rssi in readings:
            sums = by_anchor.get(anchor) or by_anchor.setdefault(anchor, _Sums())
            sums.packets += 1.0
            sums.amplitudes += math.exp(rssi * NEPERS_PER_DB)  # deep fades would drag down a mean in dB
            sums.slowly += 1.0
            if rssi + _ABOVE_FAINTEST < self._silence_level:
                self._silence_level = rssi + _ABOVE_FAINTEST
            if last_heard < (before := heard_at.get(anchor, now)) < now:
                last_heard = before
            heard_at[anchor] = now
        if (interval := now - last_heard) < math.inf:
            self._intervals_seen = min(self._intervals_seen + 1, _INTERVALS_AVERAGED)
            self._interval += (min(interval, 4 * self._interval + 1) - self._interval) / self._intervals_seen

    def levels(self, rows: Mapping[int, int], precision: float) -> Levels:
        """For the anchors in `rows`. More packets pay only until they are as sure as the map, which has `precision`."""
        most = max([sums.slowly for sums in self._sums.values()])
        silent, count, loudest = _SILENCE_WEIGHT * most / (most + _SILENCE_PACKETS), len(rows), -math.inf
        table = array("f", [self._silence_level]) * count + array("f", [0]) * count + array("f", [silent]) * count
        half_weight, hushing = _PACKET_DB**2 * precision, -1 / most / _SILENCE_SHARE
        for anchor, sums in self._sums.items():
            if (row := rows.get(anchor)) is not None:
                table[2 * count + row] = silence = silent * math.exp(sums.slowly * hushing)
                if (packets := sums.packets) > _NEXT_TO_NOTHING:
                    table[count + row] = weight = packets / (packets + half_weight)
                    if weight > silence:
                        table[row] = level = math.log2(sums.amplitudes / packets) * _DB_PER_DOUBLING
                        if level > loudest:
                            loudest = level
        return Levels(np.ndarray((3, count), np.float32, table), loudest)

    def at_work(self, rows: Mapping[int, int]) -> tuple[int, ...]:
        """The rows of the anchors that were heard in the last minutes. The others may be dead."""
        heard_at, since = self.heard_at, self._now - _FORGET_AFTER
        return tuple([row for anchor, row in rows.items() if anchor in heard_at and heard_at[anchor] > since])

    @property
    def loudest(self) -> int:
        return max([(sums.amplitudes / (sums.packets + 0.1), anchor) for anchor, sums in self._sums.items()])[1]

    def _fade(self, seconds: float) -> None:
        kept = math.exp(-seconds / max(_MEMORY, _MEMORY_IN_INTERVALS * (self._interval - 1)))
        kept_slowly, gone = math.exp(-seconds / (_SILENCE_MEMORY * self._interval)), []
        for anchor, sums in self._sums.items():
            if sums.slowly <= _NEXT_TO_NOTHING:
                gone.append(anchor)
            sums.packets *= kept
            sums.amplitudes *= kept
            sums.slowly *= kept_slowly
        for anchor in gone:
            del self._sums[anchor]
