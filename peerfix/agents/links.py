"""An agent's radio links: who is in range, how strongly, and which of them to work with."""

from collections.abc import Container, Iterable, Sequence, Set

import numpy as np
from msgspec import Struct

from peerfix.models import link_choice
from peerfix.models import link_statistics as stats
from peerfix.models.link_choice import Standing
from peerfix.models.tracker_layout import LINK_TIMEOUT, MAX_LINKS
from peerfix.shared.arrays import Flags, Floats, Integers

MAX_KNOWN_LINKS = 512
CHANNEL_NUMBERS = {37: 0, 38: 1, 39: 2, None: stats.NO_CHANNEL}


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
    """A row per link, in `names` and in each array."""

    def __init__(self) -> None:
        self._anchors: Container[str] = ()
        self._standing: Floats = np.zeros((0, len(Standing)))
        self._rows: dict[str, int] = {}
        self._now: float | None = None
        self.names: list[str] = []
        self.sums: Floats = np.zeros((0, 2, stats.COLUMNS), np.float32)
        self.silences: Floats = np.zeros((0, 2))
        """Seconds since this end, and since the far end, last measured the link."""
        self.to_anchor: Flags = np.zeros(0, bool)
        self.chosen: Integers = np.zeros(0, int)
        """The rows to work with, at most `MAX_LINKS`."""
        self.followed: Set[str] = frozenset()
        """The far ends whose messages are wanted: those of `chosen`, and those on trial."""
        self.passed_over: Set[str] = frozenset()
        """The far ends of the other links."""

    @property
    def silence(self) -> Floats:
        """Seconds since either end measured each link."""
        return np.minimum(self.silences[:, 0], self.silences[:, 1])

    def set_anchors(self, anchors: Container[str]) -> None:
        self._anchors = anchors
        self.to_anchor = np.array([name in anchors for name in self.names], bool)

    def update(self, now: float, samples: Sequence[Sample]) -> None:
        elapsed = 0.0 if self._now is None else now - self._now
        self._now = now
        stats.fade(self.sums, elapsed)
        self.silences += elapsed
        if self.names and self.silence.max() >= LINK_TIMEOUT:
            self._keep(self.silence < LINK_TIMEOUT)
        if samples:
            self._add(samples)
        if len(self.names) > MAX_KNOWN_LINKS:
            claims = link_choice.claims(stats.strength(self.sums, self.silence), self.to_anchor, self._standing)
            self._keep(link_choice.best(claims, np.ones(len(claims), bool), MAX_KNOWN_LINKS))

    def choose(self, neighbours: Iterable[str], barred: Iterable[str], max_neighbours: int | None = None) -> None:
        """Set `chosen` and `followed`. Links to anchors and to `neighbours` are usable, unless they are `barred`."""
        usable = self.to_anchor.copy()
        for names, flag in ((neighbours, True), (barred, False)):
            if rows := [self._rows[name] for name in names if name in self._rows]:
                usable[rows] = flag
        if len(usable) <= MAX_LINKS:  # no choice to make
            self._standing[:, Standing.IN_USE] = used = usable
            self.followed, self.passed_over = set(self.names), frozenset()
        else:
            strengths, known = stats.strength(self.sums, self.silence), np.ones(len(usable), bool)
            used, followed = link_choice.choose(strengths, self.to_anchor, known, usable, self._standing, MAX_LINKS)
            self.followed = {self.names[row] for row in np.flatnonzero(followed).tolist()}
            self.passed_over = self._rows.keys() - self.followed
        if max_neighbours is not None:
            loudest = link_choice.best(stats.strength(self.sums, self.silence), used & ~self.to_anchor, max_neighbours)
            used = used & self.to_anchor | loudest
        self.chosen = used.nonzero()[0]

    def _add(self, samples: Sequence[Sample]) -> None:
        if new := list({sample.far: None for sample in samples if sample.far not in self._rows}):
            self._rows.update((name, row) for row, name in enumerate(new, len(self.names)))
            self.names += new
            self.sums = np.concatenate([self.sums, np.zeros((len(new), 2, stats.COLUMNS), np.float32)])
            self.silences = np.concatenate([self.silences, np.full((len(new), 2), np.inf)])
            self._standing = np.concatenate([self._standing, np.zeros((len(new), len(Standing)))])
            self.to_anchor = np.append(self.to_anchor, [name in self._anchors for name in new])
        cells = np.array([2 * self._rows[sample.far] + sample.by_far_end for sample in samples])
        age = np.array([sample.age for sample in samples])
        numbers = np.array([CHANNEL_NUMBERS[sample.channel] for sample in samples])
        stats.accumulate(self.sums, cells, age, np.array([sample.rssi for sample in samples]), numbers)
        np.minimum.at(self.silences.reshape(-1), cells, age)

    def _keep(self, kept: Flags) -> None:
        self._standing = self._standing[kept]
        self.names = [name for name, keep in zip(self.names, kept, strict=True) if keep]
        self._rows = {name: row for row, name in enumerate(self.names)}
        self.sums, self.silences, self.to_anchor = self.sums[kept], self.silences[kept], self.to_anchor[kept]
