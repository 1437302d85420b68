"""The radio map: the level to expect from each anchor in each cell of a patch.

A blank map is a path-loss line with a loss for each wall and each floor. Surveys bend it in three steps:

1. the three losses are fitted for the whole patch, each device having a gain of its own;
2. a Gaussian process per anchor (a gain, a part per room, a smooth field) takes up what use has shown;
3. another, bolder one takes up what is left of the places that were told. It comes last, so that hours of
   a device's own guesses cannot outvote a minute of being told.
"""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from peerfix.models.layout import DECADES, SLABS, WALLS, Places
from peerfix.models.patch import Patch
from peerfix.models.survey import Survey, Surveys
from peerfix.shared.arrays import Floats, Integers

_LEVEL_AT_1M = -60.0
_LOSSES_DB = np.array([23.0, 6.0, 9.0], np.float32)  # per decade of distance, wall and floor
_LOSS_DOUBTS_DB = np.array([1.5, 1.0, 3.0])  # how far surveys may readily move them
# The spread of a level about the map: fading, and what the map does not know.
_FADING_DB, _NEAR_ANCHOR_DB = 2.6, 3.0
_UNKNOWN_DB, _PER_WALL_DB, _PER_SLAB_DB = 4.0, 2.0, 3.0
_TOLD_REMOVES = 0.65  # at most, of the unknown variance
_MAX_SURPLUS_DB = 12.0  # that any one spot may claim
_OUTLANDISH_DB, _OUTLANDISH_SAY = 8.5, 5.0  # a few spots are given the benefit of the doubt
_QUIET_SHARE = 0.05  # of the site, which may be fainter than what counts as its faintest place
_MAX_FITTED_SPOTS = 300  # the cost grows with the cube
_HAUNT_LENGTH, _KNOWN_LENGTH = 0.55, 1.5  # m around a spot: where people go, and where the map has been
_TOLD_GAIN_WEIGHT = 5.0  # a told spot says more of a device's gain than a guessed one


class _Process(NamedTuple):
    """Standard deviations in dB of what an anchor's map may hold, and of what is noise."""

    gain: float
    room: float
    field: float
    length: float  # m, of the field
    spot: float
    visit: float
    haunt: float  # the prior that a visited cell gains, against the likeliest of a blank map
    known_after: float  # spots nearby, for the map to be half trusted


_USED = _Process(gain=3.0, room=2.0, field=2.0, length=5.0, spot=3.0, visit=6.0, haunt=0.3, known_after=1.0)
_TOLD = _Process(gain=3.0, room=3.0, field=4.0, length=6.0, spot=1.3, visit=4.0, haunt=4.0, known_after=0.5)


@dataclass(frozen=True, eq=False)
class RadioMap:
    """A row per anchor of the patch, and a column per cell."""

    patch: Patch
    terms: Floats
    """The levels in dBm, their precisions in 1 / dB², and the logarithms of their spreads in dB."""
    log_prior: Floats
    known: Floats
    """Two rows, from 0 to 1: how well each cell is known from use, and from being told."""
    learned: Floats | None
    """The part of `levels` that no path-loss line explains, unless the map is blank."""

    _faintest: dict[tuple[int, ...], float] = field(default_factory=dict)

    @cached_property
    def levels(self) -> Floats:
        levels: Floats = self.terms[0]
        return levels

    @cached_property
    def precision(self) -> float:
        return float(self.terms[1].mean())

    def faintest(self, rows: tuple[int, ...]) -> float:
        """The level of the loudest of these anchors, at the faintest place indoors."""
        if rows not in self._faintest:
            if len(self._faintest) > 64:
                self._faintest.clear()
            inside = self.levels.take(rows, 0).max(axis=0)[self.patch.indoors]
            rank = int(_QUIET_SHARE * len(inside))
            self._faintest[rows] = float(np.partition(inside, rank)[rank])
        return self._faintest[rows]

    def gain_of(self, surveys: Surveys) -> float | None:
        """dB by which the device that made these surveys reads above this map."""
        total = weight = 0.0
        for whole, factor in ((surveys.used, 1), (surveys.told, _TOLD_GAIN_WEIGHT)):
            if len(whole.levels):
                survey = _above(self.levels, *whole.within(self.patch))
                total += factor * float(np.vdot(say := survey.say, survey.levels))
                weight += factor * float(say.sum())
        return total / weight if weight > 1 else None


class _Contribution:
    """What one device's surveys say of one patch, worked out once for every map that they go into."""

    def __init__(self, patch: Patch, surveys: Surveys) -> None:
        survey, cells = surveys.used.joined(surveys.told).within(patch)
        self.is_empty = not survey.weights.any()
        self.outlandish = False, False
        """Without and with an allowance for each anchor's gain."""
        if self.is_empty:
            return
        self._used = len(surveys.used.within(patch)[1]) if len(surveys.told.levels) else len(cells)
        terms = patch.paths.take(cells, 2).transpose(0, 2, 1).reshape(3, -1)
        surplus, say = survey.levels - (_LEVEL_AT_1M - _LOSSES_DB @ terms).reshape(survey.levels.shape), survey.say
        halves = [(surplus[rows], say[rows]) for rows in self._halves if len(say[rows])]
        self.outlandish = any(_is_far(*half, None) for half in halves), any(_is_far(*half, 0) for half in halves)
        surplus -= np.vdot(surplus, say) / say.sum()  # the device's own gain
        self._surplus = survey._replace(levels=surplus.clip(-_MAX_SURPLUS_DB, _MAX_SURPLUS_DB))
        precision = (survey.weights / ((_USED.spot**2 + _USED.field**2) * survey.weights + _USED.visit**2)).ravel()
        self.pivot, self.total = terms @ precision, precision.sum()
        self._terms = terms - (self.pivot / self.total)[:, None]  # the device's gain has taken the mean
        self.normal = (self._terms * precision) @ self._terms.T
        self.moments = self._terms @ (precision * self._surplus.levels.ravel())

    @property
    def _halves(self) -> tuple[slice, slice]:
        return slice(self._used), slice(self._used, None)

    def rest(self, slopes: Floats) -> tuple[Survey, Survey]:
        """What these changes to the losses leave of its used and its told spots."""
        places, levels, weights = self._surplus
        rest = Survey(places, levels - (slopes @ self._terms).reshape(levels.shape), weights)
        used, told = self._halves
        return rest.where(used), rest.where(told)


# Each entry lasts for as long as some agent of the process needs it, and all of them share it.
_CONTRIBUTIONS: WeakKeyDictionary[Surveys, WeakKeyDictionary[Patch, _Contribution]] = WeakKeyDictionary()
_BLANK: WeakKeyDictionary[Patch, Floats] = WeakKeyDictionary()
_MAPS: WeakValueDictionary[tuple[Patch, tuple[_Contribution, ...]], RadioMap] = WeakValueDictionary()


def _contribution(patch: Patch, surveys: Surveys) -> _Contribution:
    by_patch = _CONTRIBUTIONS.get(surveys) or _CONTRIBUTIONS.setdefault(surveys, WeakKeyDictionary())
    return by_patch.get(patch) or by_patch.setdefault(patch, _Contribution(patch, surveys))


def bears_on(patch: Patch, surveys: Surveys) -> bool:
    return not _contribution(patch, surveys).is_empty


def is_outlandish(patch: Patch, surveys: Surveys, allow_gains: bool) -> bool:
    """Whether its levels lie farther from the blank map than a real building's do, with or without anchors' gains."""
    return _contribution(patch, surveys).outlandish[allow_gains]


def fit_map(patch: Patch, teachers: Sequence[Surveys], changed: Set[int] = frozenset()) -> RadioMap:
    """Of the `changed` anchors, only news since the change counts."""
    contributions = (_contribution(patch, surveys.trusting(changed)) for surveys in teachers)
    key = patch, tuple(part for part in contributions if not part.is_empty)
    return _MAPS.get(key) or _MAPS.setdefault(key, _fit(*key))


@lru_cache(8)  # for a device that goes to and fro between patches
def _fit(patch: Patch, parts: tuple[_Contribution, ...]) -> RadioMap:
    terms = (_BLANK[patch] if patch in _BLANK else _BLANK.setdefault(patch, _blank_terms(patch.paths))).copy()
    known, haunts = np.zeros((2, len(patch.prior)), np.float32), np.float32(0)
    learned = None
    if parts:
        correction, used, told = _fit_losses(patch, parts)
        learned = np.zeros_like(correction)
        for number, (process, spots) in enumerate(((_USED, used), (_TOLD, told))):
            if not len(spots.levels):
                continue
            if process is _TOLD:
                spots = _above(learned, spots, patch.cells_of(spots.places))
            apart = patch.layout.distances(spots.places, patch.places)
            bend, explained = _regress(patch, spots, apart, process)
            learned += bend
            if process is _TOLD:
                terms[1:] = _spread_terms(patch.paths, explained)
            say = spots.say.max(axis=1)
            near, around = (say.dot(np.exp(apart * (-1 / length))) for length in (_HAUNT_LENGTH, _KNOWN_LENGTH))
            haunts = np.maximum(haunts, process.haunt * near / (1 + near))
            known[number] = around / (around + process.known_after)
        terms[0] += correction + learned
    log_prior = np.log(np.hypot(patch.prior / patch.prior.max(), haunts), dtype=np.float32)
    return RadioMap(patch, terms, log_prior, known, learned)


def _blank_terms(paths: Floats) -> Floats:
    return np.array([_LEVEL_AT_1M - _along(paths, _LOSSES_DB), *_spread_terms(paths, 0)], np.float32)


def _spread_terms(paths: Floats, explained: Floats | float) -> tuple[Floats, Floats]:
    unknown = _UNKNOWN_DB**2 + _PER_WALL_DB**2 * paths[WALLS] + _PER_SLAB_DB**2 * paths[SLABS]
    near_anchor = _NEAR_ANCHOR_DB**2 * np.exp(paths[DECADES] * math.log(0.01))
    variance = _FADING_DB**2 + near_anchor + (1 - _TOLD_REMOVES * explained) * unknown
    return 1 / variance, np.log(variance) / 2


def _along(paths: Floats, losses: Floats) -> Floats:
    return np.asarray(losses @ paths.reshape(3, -1)).reshape(paths.shape[1:])


def _is_far(surplus: Floats, say: Floats, axis: int | None) -> bool:
    centred = surplus - (say * surplus).sum(axis=axis) / (say.sum(axis=axis) + 1e-9)
    return bool(np.vdot(say, centred * centred) > _OUTLANDISH_DB**2 * (say.sum() + _OUTLANDISH_SAY))


def _above(levels: Floats, survey: Survey, cells: Integers) -> Survey:
    """A survey less a map's levels in its spots' cells."""
    return survey._replace(levels=survey.levels - levels.take(cells, 1).T)


def _fit_losses(patch: Patch, parts: Sequence[_Contribution]) -> tuple[Floats, Survey, Survey]:
    """Ridge regression on the paths' terms. Returns what it adds to each level, and what it leaves of the surveys."""
    normal = np.diag(_LOSS_DOUBTS_DB**-2) + sum(part.normal for part in parts)
    slopes = np.linalg.solve(normal, sum(part.moments for part in parts)).astype(np.float32)
    pivot = sum(part.pivot for part in parts) / sum(part.total for part in parts)
    rests = zip(*(part.rest(slopes) for part in parts), strict=True)
    used, told = (Survey.joined(*rest).merged(patch.layout).heaviest(_MAX_FITTED_SPOTS) for rest in rests)
    return _along(patch.paths, slopes) - float(slopes @ pivot), used, told


def _regress(patch: Patch, spots: Survey, apart: Floats, process: _Process) -> tuple[Floats, Floats | float]:
    """Each anchor's mean in each cell; and for told spots, the share of the variance that they explain.

    All anchors share one covariance, so this is a single solve. One that was heard less at a spot pulls less.
    """

    def covariance(others: Places, distances: Floats) -> Floats:
        one_room = (spots.places.zone[:, None] == others.zone) & (others.zone < len(patch.layout.site.rooms))
        smooth = np.exp(distances / -process.length)
        return np.asarray(process.gain**2 + np.float32(process.room**2) * one_room + process.field**2 * smooth)

    noise, own_noise = (process.spot**2 + process.visit**2 / (w + 1e-6) for w in (spots.visits, spots.weights))
    among = covariance(spots.places, patch.layout.distances(spots.places, spots.places)) + np.diag(noise)
    reach, pulling = covariance(patch.places, apart), spots.levels * noise[:, None] / own_noise
    if process is not _TOLD:
        return np.linalg.solve(among, pulling).astype(np.float32).T @ reach, 0.0
    inverse, prior = np.linalg.inv(among).astype(np.float32), process.gain**2 + process.room**2 + process.field**2
    return (inverse @ pulling.astype(np.float32)).T @ reach, ((inverse @ reach) * reach).sum(axis=0) / prior
