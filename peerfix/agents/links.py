"""An agent's radio links: who is in range, how strongly, and which of them to work with."""

import math
from collections.abc import Container, Sequence, Set
from itertools import compress

import numpy as np
from msgspec import Struct

from peerfix.models import link_choice
from peerfix.models import link_statistics as stats
from peerfix.models.link_choice import Standing
from peerfix.models.tracker_layout import LINK_TIMEOUT, MAX_LINKS
from peerfix.shared.arrays import Floats
from peerfix.shared.lockstep import Routine

MAX_KNOWN_LINKS = 512
CHANNEL_NUMBERS = {37: 0, 38: 1, 39: 2, None: stats.NO_CHANNEL}
_MAX_UNSUMMED_TICKS = 20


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
        self._unsummed: list[tuple[float, Sequence[Sample]]] = []
        self._rows: dict[str, int] = {}
        self._now = self._summed_at = self._first_timeout = -math.inf
        self.names: list[str] = []
        self.heard_at: list[list[float]] = []
        """When this end, and when the far end, last measured the link."""
        self.to_anchor: list[bool] = []
        self.chosen: Sequence[int] = ()
        """The rows to work with, at most `MAX_LINKS`."""
        self.followed: Set[str] = frozenset()
        """The far ends whose messages are wanted: those of `chosen`, and those on trial."""
        self.passed_over: Set[str] = frozenset()
        """The far ends of the other links."""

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
        silence: Floats = self._now - np.fromiter(map(max, self.heard_at), float)
        return silence

    def set_anchors(self, anchors: Container[str]) -> None:
        self._anchors = anchors
        self.to_anchor = [name in anchors for name in self.names]

    def update(self, now: float, samples: Sequence[Sample]) -> None:
        if len(self._unsummed) >= _MAX_UNSUMMED_TICKS:
            self._sum([self])
        if now >= self._first_timeout:
            self._forget_the_silent(now)
        if not self.names:
            self._summed_at = now
        self._now = now
        self._unsummed.append((now, tuple(samples)))
        rows, heard_at = self._rows, self.heard_at
        for sample in samples:
            if (row := rows.get(sample.far)) is None:
                row = self._add(sample.far)
            if now - sample.age > heard_at[row][sample.by_far_end]:
                heard_at[row][sample.by_far_end] = now - sample.age
        if new := len(rows) - len(self._sums):
            self._sums = np.concatenate([self._sums, np.zeros((new, 2, stats.COLUMNS), np.float32)])
            self._standing = np.concatenate([self._standing, np.zeros((new, len(Standing)))])
            self._first_timeout = -math.inf
        if len(rows) > MAX_KNOWN_LINKS:
            claims = link_choice.claims(self._strengths(), np.array(self.to_anchor), self._standing)
            self._keep(link_choice.best(claims, np.ones(len(claims), bool), MAX_KNOWN_LINKS).tolist())

    def choose(self, neighbours: Set[str], barred: Set[str], max_neighbours: int | None = None) -> None:
        """Set `chosen` and `followed`. Links to anchors and to `neighbours` are usable, unless they are `barred`."""
        names, anchors = self.names, self._anchors
        used = [(name in neighbours or name in anchors) and name not in barred for name in names]
        if len(names) <= MAX_LINKS:  # no choice to make
            self._standing[:, Standing.IN_USE] = used
            if self._rows.keys() != self.followed:
                self.followed = frozenset(names)
            self.passed_over = frozenset()
        else:
            flags = np.array([self.to_anchor, used])
            to_use, to_follow = link_choice.choose(
                self._strengths(), flags[0], True, flags[1], self._standing, MAX_LINKS
            )
            used, self.followed = to_use.tolist(), frozenset(compress(names, to_follow.tolist()))
            self.passed_over = self._rows.keys() - self.followed
        if max_neighbours is not None:
            in_use, to_anchor = np.array([used, self.to_anchor], bool)
            used = (
                in_use & to_anchor | link_choice.best(self._strengths(), in_use & ~to_anchor, max_neighbours)
            ).tolist()
        self.chosen = list(compress(range(len(names)), used))

    def _strengths(self) -> Floats:
        return stats.strength(self.sums, self.silence)

    def _add(self, name: str) -> int:
        self._rows[name] = row = len(self.names)
        self.names.append(name)
        self.heard_at.append([-math.inf, -math.inf])
        self.to_anchor.append(name in self._anchors)
        return row

    def _forget_the_silent(self, now: float) -> None:
        timeouts = [max(ends) + LINK_TIMEOUT for ends in self.heard_at]
        self._first_timeout = min(timeouts, default=math.inf)
        if now >= self._first_timeout:
            self._keep([now < timeout for timeout in timeouts])

    def _keep(self, kept: list[bool]) -> None:
        self._sums, self._standing = self.sums[kept], self._standing[kept]
        self.names, self.heard_at = list(compress(self.names, kept)), list(compress(self.heard_at, kept))
        self.to_anchor = list(compress(self.to_anchor, kept))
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
                    cell = 2 * (first + rows[sample.far]) + sample.by_far_end
                    readings += cell, CHANNEL_NUMBERS[sample.channel], sample.age + waited, sample.rssi
            first += len(rows)
        sums = np.concatenate([links._sums for links in batch])
        stats.fade(sums, batch[0]._now - batch[0]._summed_at)
        columns = np.fromiter(readings, np.float32, len(readings)).reshape(-1, 4).T
        cells, channels = columns[:2].astype(np.intp)
        stats.accumulate(sums, cells, columns[2], columns[3], channels)
        first = 0
        for links in batch:
            links._sums[...] = sums[first : (first := first + len(links._sums))]
            links._unsummed, links._summed_at = [], links._now
        return [None] * len(batch)
