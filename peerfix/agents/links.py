"""An agent's radio links: who is in range, how strongly, and which of them to work with."""

import math
from array import array
from collections import deque
from collections.abc import Container, Iterable, Sequence, Set
from itertools import compress

import numpy as np
from msgspec import Struct

from peerfix.models import link_choice
from peerfix.models import link_statistics as stats
from peerfix.models.link_choice import TRIAL_TICKS, Standing
from peerfix.models.tracker_layout import LINK_TIMEOUT, MAX_LINKS
from peerfix.shared.arrays import Flags, Floats
from peerfix.shared.lockstep import Routine

MAX_KNOWN_LINKS = 512
CHANNEL_NUMBERS = {37: 0, 38: 1, 39: 2, None: stats.NO_CHANNEL}
RANK_EVERY = 2.5  # s, while the same links stay usable: their strengths are means over far longer
_MAX_UNSUMMED_SAMPLES = 300  # of one tick, so that a flood is not held in memory
_MAX_UNSUMMED_TICKS = 30  # sums that nobody has wanted for longer miss the ticks before


class Sample(Struct, frozen=True, gc=False):
    """A reading of the link to `far`, by either end."""

    far: str
    by_far_end: bool
    age: float  # s
    rssi: float
    channel: int | None

    def raised(self, gain_db: float) -> "Sample":
        return Sample(self.far, self.by_far_end, self.age, min(self.rssi + gain_db, -1), self.channel)


class Links:
    """A row per link, in `names` and in each array. Samples are summed only when somebody wants the sums."""

    def __init__(self) -> None:
        self._anchors: Container[str] = ()
        self._standing: Floats = np.zeros((0, len(Standing)))
        self._sums: Floats = np.zeros((0, 2, stats.COLUMNS), np.float32)
        self._unsummed: deque[tuple[float, Sequence[Sample]]] = deque(maxlen=_MAX_UNSUMMED_TICKS)
        self._rows: dict[str, int] = {}
        # Two per link: when this end, and when the far end, last measured it. Python and NumPy both read it fast.
        self._heard_at = array("d")
        self._now = self._summed_at = self._chosen_at = self._first_timeout = -math.inf
        self._last_choice: tuple[list[str], bytearray] | None = None
        self.names: list[str] = []
        self.to_anchor = bytearray()
        self.chosen: Sequence[int] = ()
        """The rows to work with, at most `MAX_LINKS`."""
        self.followed: Set[str] = frozenset()
        """The far ends whose messages are wanted: those of `chosen`, and those on trial."""

    @property
    def sums(self) -> Floats:
        if self._unsummed:
            self._sum([self])
        return self._sums

    def summing(self) -> Routine[None]:
        """Brings `sums` up to date together with other agents', which is cheaper."""
        if self._unsummed:
            yield Links._sum, self._now - self._summed_at, self

    @property
    def silence(self) -> Floats:
        """Seconds since either end measured each link."""
        heard_at = np.frombuffer(self._heard_at)
        silence: Floats = self._now - np.maximum(heard_at[::2], heard_at[1::2])
        return silence

    def silence_of(self, row: int) -> float:
        own, far = self._heard_at[2 * row], self._heard_at[2 * row + 1]
        return self._now - (own if own > far else far)

    def unheard_by(self, names: Iterable[str], seconds: float) -> list[str]:
        """Those of these devices that have not measured their link for so long."""
        rows, heard_at, since = self._rows, self._heard_at, self._now - seconds
        return [
            far for far in names if far in rows and heard_at[2 * rows[far] + 1] < since and far not in self._anchors
        ]

    def set_anchors(self, anchors: Container[str]) -> None:
        self._anchors = anchors
        self.to_anchor = bytearray(name in anchors for name in self.names)

    def update(self, now: float, samples: Sequence[Sample]) -> None:
        if now >= self._first_timeout:
            self._forget_the_silent(now)
        if not self.names:
            self._summed_at = now
        self._now = now
        self._unsummed.append((now, tuple(samples)))
        rows, heard_at = self._rows, self._heard_at
        for sample in samples:
            if (row := rows.get(sample.far)) is None:
                row = self._add(sample.far)
                self._first_timeout = min(self._first_timeout, now - sample.age + LINK_TIMEOUT)
            if (at := now - sample.age) > heard_at[end := 2 * row + sample.by_far_end]:
                heard_at[end] = at
        if new := len(rows) - len(self._sums):
            self._sums = np.concatenate([self._sums, np.zeros((new, 2, stats.COLUMNS), np.float32)])
            self._standing = np.concatenate([self._standing, np.zeros((new, len(Standing)))])
        if len(samples) > _MAX_UNSUMMED_SAMPLES:
            self._sum([self])
        if len(rows) > MAX_KNOWN_LINKS:
            claims = link_choice.claims(self._strengths(), np.array(self.to_anchor, bool), self._standing)
            self._keep(link_choice.best(claims, np.ones(len(claims), bool), MAX_KNOWN_LINKS))

    def choose(self, neighbours: Iterable[str], barred: Iterable[str], max_neighbours: int | None = None) -> None:
        """Set `chosen` and `followed`. Links to anchors and to `neighbours` are usable, unless they are `barred`."""
        names, rows, usable = self.names, self._rows, self.to_anchor.copy()
        for fars, flag in ((neighbours, True), (barred, False)):
            for far in fars:
                if far in rows:
                    usable[rows[far]] = flag
        ranks = len(names) > MAX_LINKS or max_neighbours is not None
        if (names, usable) == self._last_choice and not (ranks and self._now - self._chosen_at >= RANK_EVERY):
            return
        ticks, self._chosen_at = round(min(self._now - self._chosen_at, TRIAL_TICKS)) or 1, self._now
        used, self._last_choice = np.frombuffer(usable, bool), (names.copy(), usable)
        if len(names) <= MAX_LINKS:  # no choice to make
            self._standing[:, Standing.IN_USE] = used
            self.followed = frozenset(names)
        else:
            to_anchor = np.array(self.to_anchor, bool)
            used, followed = link_choice.choose(
                self._strengths(), to_anchor, True, used, self._standing, MAX_LINKS, ticks
            )
            self.followed = frozenset([names[row] for row in followed.nonzero()[0].tolist()])
        if max_neighbours is not None:
            to_anchor = np.array(self.to_anchor, bool)
            used = used & to_anchor | link_choice.best(self._strengths(), used & ~to_anchor, max_neighbours)
        self.chosen = used.nonzero()[0].tolist()

    def _strengths(self) -> Floats:
        return stats.strength(self.sums, self.silence)

    def _add(self, name: str) -> int:
        self._rows[name] = row = len(self.names)
        self.names.append(name)
        self._heard_at.extend([-math.inf] * 2)
        self.to_anchor.append(name in self._anchors)
        return row

    def _forget_the_silent(self, now: float) -> None:
        silence = self.silence + (now - self._now)
        if np.count_nonzero(kept := silence < LINK_TIMEOUT) < len(kept):
            self._keep(kept)
        self._first_timeout = now + LINK_TIMEOUT - max(silence[kept].tolist(), default=0)

    def _keep(self, kept: Flags) -> None:
        self._sums, self._standing = self._sums[kept], self._standing[kept]
        self._heard_at = array("d", np.frombuffer(self._heard_at)[kept.repeat(2)].tobytes())
        self.names, self.to_anchor = list(compress(self.names, kept)), bytearray(compress(self.to_anchor, kept))
        self._rows = {name: row for row, name in enumerate(self.names)}

    @staticmethod
    def _sum(batch: list["Links"]) -> list[None]:
        """Of agents whose sums are equally old."""
        readings: list[float] = []
        first = 0
        for links in batch:
            rows = links._rows
            for then, samples in links._unsummed:
                waited = links._now - then
                for sample in samples:
                    if (row := rows.get(sample.far)) is not None:
                        cell = 2 * (first + row) + sample.by_far_end
                        readings += cell, CHANNEL_NUMBERS[sample.channel], sample.age + waited, sample.rssi
            first += len(rows)
        sums = np.concatenate([links._sums for links in batch])
        stats.fade(sums, batch[0]._now - batch[0]._summed_at)
        cells, channels, ages, levels = np.fromiter(readings, np.float32, len(readings)).reshape(-1, 4).T
        stats.accumulate(sums, cells.astype(np.intp), ages, levels, channels.astype(np.intp))
        first = 0
        for links in batch:
            links._sums[...] = sums[first : (first := first + len(links._sums))]
            links._unsummed.clear()
            links._summed_at = links._now
        return [None] * len(batch)
