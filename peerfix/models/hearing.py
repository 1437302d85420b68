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
    """An entry per anchor of a patch."""

    level: Floats
    """dBm. For a silent anchor, what it stayed under."""
    weight: Floats
    """From 0 to 1: how much the level counts."""
    silence: Floats
    """Likewise, how much its silence counts."""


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
        sums = self._sums = {
            anchor: [packets * kept, amplitudes * kept, slowly * kept_slowly]
            for anchor, (packets, amplitudes, slowly) in self._sums.items()
            if slowly > _NEXT_TO_NOTHING
        }
        for anchor, rssi in readings:
            row = sums.get(anchor) or sums.setdefault(anchor, [0.0, 0.0, 0.0])
            row[0] += 1
            row[1] += 10 ** (rssi / AMPLITUDE_DB)
            row[2] += 1
        anchors, levels = zip(*readings, strict=True)
        self._silence_level = min(self._silence_level, min(levels) + _ABOVE_FAINTEST)
        interval = now - max(self.heard_at.get(anchor, -math.inf) for anchor in set(anchors))
        self.heard_at.update(dict.fromkeys(anchors, now))
        if interval < math.inf:
            self._intervals_seen = min(self._intervals_seen + 1, _INTERVALS_AVERAGED)
            self._interval += (min(interval, 4 * self._interval + 1) - self._interval) / self._intervals_seen

    def levels(self, rows: Mapping[int, int], precision: float) -> Levels:
        """For the anchors in `rows`. More packets pay only until they are as sure as the map, which has `precision`."""
        most = max(row[2] for row in self._sums.values())
        silent = _SILENCE_WEIGHT * most / (most + _SILENCE_PACKETS)
        level, weight, silence = ([value] * len(rows) for value in (self._silence_level, 0.0, silent))
        half_weight = _PACKET_DB**2 * precision
        for anchor, (packets, amplitudes, slowly) in self._sums.items():
            if (row := rows.get(anchor)) is not None:
                silence[row] *= math.exp(-slowly / most / _SILENCE_SHARE)
                if packets > _NEXT_TO_NOTHING:
                    weight[row] = packets / (packets + half_weight)
                    if weight[row] > silence[row]:
                        level[row] = AMPLITUDE_DB * math.log10(amplitudes / packets)
        return Levels(*np.array([level, weight, silence], np.float32))

    def at_work(self, rows: Mapping[int, int]) -> list[int]:
        """The rows of the anchors that were heard in the last minutes. The others may be dead."""
        return [row for anchor, row in rows.items() if self._now - self.heard_at.get(anchor, -math.inf) < _FORGET_AFTER]

    @property
    def loudest(self) -> int:
        return max(self._sums, key=lambda anchor: self._sums[anchor][1] / (self._sums[anchor][0] + 0.1))
