"""Levels that one device has met around the site: a mean per spot and anchor, with no times and no order."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from peerfix.models.layout import Layout, Places
from peerfix.models.patch import Patch
from peerfix.shared.arrays import Flags, Floats, Integers

MAX_SPOTS = 400
MAX_SPOT_WEIGHT = 12.0  # visits, from which on new ones push out old ones
_MAX_TOTAL_WEIGHT = 1500.0  # likewise for a whole survey, so that an early mistake fades
_HALF_SAY = 2.0  # visits


class Survey(NamedTuple):
    """A row per spot; `levels` and `weights` have a column per anchor. A weight counts visits."""

    places: Places
    levels: Floats
    weights: Floats

    @classmethod
    def empty(cls, layout: Layout) -> "Survey":
        levels, weights = np.zeros((2, 0, len(layout.anchors)), np.float32)
        return cls(Places(np.zeros(0), np.zeros(0), np.zeros(0, int)), levels, weights)

    @property
    def visits(self) -> Floats:
        """Of each spot."""
        visits: Floats = self.weights.max(axis=1)
        return visits

    @property
    def say(self) -> Floats:
        """From 0 to 1, like `weights`: further visits to one spot add less and less."""
        return self.weights / (self.weights + _HALF_SAY)

    def where(self, rows: Flags | Integers | slice) -> "Survey":
        x, y, zones = self.places
        return Survey(Places(x[rows], y[rows], zones[rows]), self.levels[rows], self.weights[rows])

    def within(self, patch: Patch) -> tuple["Survey", Integers]:
        """With the patch's anchors only; and the patch's cell of each spot."""
        cells = patch.cells_of(self.places)
        if patch.is_whole_site and patch.layout.site.measured:
            return self, cells
        places, levels, weights = self.where(inside := cells >= 0)
        return Survey(places, levels[:, patch.anchors], weights[:, patch.anchors]), cells[inside]

    def without(self, anchors: Set[int]) -> "Survey":
        weights = self.weights.copy()
        weights[:, list(anchors)] = 0
        return self._replace(weights=weights)

    def joined(self, *others: "Survey") -> "Survey":
        if not any(len(other.levels) for other in others):
            return self
        places, levels, weights = zip(self, *others, strict=True)
        columns = map(np.concatenate, zip(*places, strict=True))
        return Survey(Places._make(columns), np.concatenate(levels), np.concatenate(weights))

    def merged(self, layout: Layout) -> "Survey":
        """With one row for all that share a spot."""
        if len(self.levels) < 2:
            return self
        x, y, zones = self.places
        keys = (zones * 2.0**16 + y // layout.spot) * 2**16 + x // layout.spot
        _, first, spot = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) == len(keys):
            return self.where(first)
        visits = self.visits + 1e-9
        mean_x, mean_y = (np.bincount(spot, axis * visits) / np.bincount(spot, visits) for axis in (x, y))
        later, columns = np.flatnonzero(first[spot] != np.arange(len(spot))), self.levels.shape[1]
        cells = (spot[later, None] * columns + np.arange(columns)).ravel()  # `add.at` is fast on one axis only
        weights = self.weights.take(first, 0)
        sums = weights * self.levels.take(first, 0)
        np.add.at(weights.reshape(-1), cells, self.weights[later].ravel())
        np.add.at(sums.reshape(-1), cells, (self.weights[later] * self.levels[later]).ravel())
        return Survey(Places(mean_x, mean_y, zones[first]), sums / (weights + 1e-9), weights)

    def heaviest(self, count: int) -> "Survey":
        if len(self.levels) <= count:
            return self
        return self.where(np.sort(np.argsort(-self.visits, kind="stable")[:count]))

    def capped(self) -> "Survey":
        """A week in one chair says no more than a few visits."""
        return self._replace(weights=self.weights * np.minimum(MAX_SPOT_WEIGHT / (self.visits + 1e-9), 1)[:, None])

    def bounded(self) -> "Survey":
        """The same size and weight however long the device has been about."""
        kept = self.heaviest(MAX_SPOTS).capped()
        return kept._replace(weights=kept.weights * min(_MAX_TOTAL_WEIGHT / (float(kept.visits.sum()) + 1e-9), 1))


@dataclass(frozen=True, eq=False)
class Surveys:
    """All that one device has to teach."""

    used: Survey
    """At the places that it worked out for itself."""
    told: Survey
    """At the places that marks or a calibration walk gave."""
    changed: frozenset[int] = frozenset()
    """Anchors that stopped reading like themselves, and that it has learned anew since."""

    @cached_property
    def worth(self) -> float:
        """To choose among many teachers. Anything told comes before any amount of use."""
        told = float(self.told.visits.sum())
        return float(self.used.visits.sum()) + told + _MAX_TOTAL_WEIGHT * (told > 0)

    def trusting(self, changed: Set[int]) -> "Surveys":
        """Without what it learned of these anchors before they changed."""
        if stale := changed - self.changed:
            return Surveys(self.used.without(stale), self.told.without(stale), self.changed)
        return self
