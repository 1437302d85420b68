"""The radio map: the level to expect from each anchor in each cell of a patch.

A blank map is a path-loss line with a loss for each wall and each floor. Surveys bend it in three steps:

1. the three losses are fitted for the whole patch, each device having a gain of its own;
2. a Gaussian process per anchor (a gain, a part per room, a smooth field) takes up what use has shown;
3. another, bolder one takes up what is left of the places that were told. It comes last, so that hours of
   a device's own guesses cannot outvote a minute of being told.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from peerfix.models.layout import DECADES, SLABS, WALLS, Places
from peerfix.models.patch import Patch
from peerfix.models.survey import Survey, Surveys
from peerfix.shared.arrays import Floats

_LEVEL_AT_1M = -60.0
_LOSSES_DB = np.array([23.0, 6.0, 9.0], np.float32)  # per decade of distance, wall and floor
_LOSS_DOUBTS_DB = np.array([1.5, 1.0, 3.0])  # how far surveys may readily move them
# The spread of a level about the map: fading, and what the map does not know.
_FADING_DB, _NEAR_ANCHOR_DB = 2.6, 3.0
_UNKNOWN_DB, _PER_WALL_DB, _PER_SLAB_DB = 4.0, 2.0, 3.0
_TOLD_REMOVES = 0.65  # at most, of the unknown variance
_MAX_SURPLUS_DB = 12.0  # that any one spot may claim
_OUTLANDISH_DB, _OUTLANDISH_SAY = 8.5, 5.0  # a few spots are given the benefit of the doubt
_MAPS_KEPT = 32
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
    levels: Floats
    precisions: Floats  # 1 / dB²
    log_spreads: Floats  # log dB
    log_prior: Floats
    known: Floats
    """Two rows, from 0 to 1: how well each cell is known from use, and from being told."""
    learned: Floats | None
    """The part of `levels` that no path-loss line explains, unless the map is blank."""

    @cached_property
    def precision(self) -> float:
        return float(self.precisions.mean())

    def gain_of(self, surveys: Surveys) -> float | None:
        """dB by which the device that made these surveys reads above this map."""
        total = weight = 0.0
        for whole, factor in ((surveys.used, 1), (surveys.told, _TOLD_GAIN_WEIGHT)):
            survey = _above(self.patch, self.levels, whole.within(self.patch))
            total += factor * float((survey.say * survey.levels).sum())
            weight += factor * float(survey.say.sum())
        return total / weight if weight > 1 else None


@lru_cache(_MAPS_KEPT)
def fit_map(patch: Patch, teachers: tuple[Surveys, ...], changed: Set[int] = frozenset()) -> RadioMap:
    """Cached, so the agents of one process share it. Of the `changed` anchors, only news since the change counts."""
    levels = _LEVEL_AT_1M - np.tensordot(_LOSSES_DB, patch.paths, 1)
    known, haunts = np.zeros((2, len(patch.prior)), np.float32), 0.0
    explained: Floats | float = 0.0
    blank = levels
    if parts := [part for surveys in teachers if (part := _surplus(patch, levels, surveys.trusting(changed)))]:
        correction, used, told = _fit_losses(patch, parts)
        levels = levels + correction
        for number, (process, spots) in enumerate(((_USED, used), (_TOLD, told))):
            if not len(spots.levels):
                continue
            if process is _TOLD:
                spots = _above(patch, levels - correction - blank, spots)
            apart = patch.layout.distances(spots.places, patch.places)
            field, explained = _regress(patch, spots, apart, process)
            levels = levels + field
            say = spots.say.max(axis=1)
            near, around = (say @ np.exp(apart / -length) for length in (_HAUNT_LENGTH, _KNOWN_LENGTH))
            haunts = np.maximum(haunts, process.haunt * near / (1 + near))
            known[number] = around / (around + process.known_after)
    paths = patch.paths
    unknown = _UNKNOWN_DB**2 + _PER_WALL_DB**2 * paths[WALLS] + _PER_SLAB_DB**2 * paths[SLABS]
    variance = _FADING_DB**2 + _NEAR_ANCHOR_DB**2 * 0.01 ** paths[DECADES] + (1 - _TOLD_REMOVES * explained) * unknown
    log_prior = np.log(np.hypot(patch.prior / patch.prior.max(), haunts))
    learned = (levels - correction - blank).astype(np.float32) if parts else None
    levels, variance, log_prior = (values.astype(np.float32) for values in (levels, variance, log_prior))
    return RadioMap(patch, levels, 1 / variance, np.log(variance) / 2, log_prior, known, learned)


@lru_cache(64)
def is_outlandish(patch: Patch, surveys: Surveys, allow_gains: bool) -> bool:
    """Whether its levels lie farther from the blank map than a real building's do, with or without anchors' gains."""
    for survey in (surveys.used.within(patch), surveys.told.within(patch)):
        say = survey.say
        surplus = _above(patch, fit_map(patch, ()).levels, survey).levels
        axis = 0 if allow_gains else None
        surplus -= (say * surplus).sum(axis=axis) / (say.sum(axis=axis) + 1e-9)
        if (say * surplus**2).sum() > _OUTLANDISH_DB**2 * (say.sum() + _OUTLANDISH_SAY):
            return True
    return False


def _above(patch: Patch, levels: Floats, survey: Survey) -> Survey:
    """A survey within the patch, less a map's levels at its spots."""
    return survey._replace(levels=survey.levels - levels[:, patch.cells_of(survey.places)].T)


def _surplus(patch: Patch, line: Floats, surveys: Surveys) -> tuple[Survey, Survey] | None:
    """One device's levels above the blank map, less its own gain."""
    used, told = (_above(patch, line, survey.within(patch)) for survey in (surveys.used, surveys.told))
    both = used.joined(told)
    if not both.weights.any():
        return None
    gain = np.average(both.levels, weights=both.say)
    used, told = (
        survey._replace(levels=np.clip(survey.levels - gain, -_MAX_SURPLUS_DB, _MAX_SURPLUS_DB))
        for survey in (used, told)
    )
    return used, told


def _fit_losses(patch: Patch, parts: Sequence[tuple[Survey, Survey]]) -> tuple[Floats, Survey, Survey]:
    """Ridge regression on the paths' terms. Returns what it adds to each level, and what it leaves of the surveys."""
    normal, moments, pivot, total = np.diag(_LOSS_DOUBTS_DB**-2), np.zeros(3), np.zeros(3), 0.0
    centred = []
    for used, told in parts:
        both = used.joined(told)
        terms = patch.paths[:, :, patch.cells_of(both.places)].transpose(0, 2, 1).reshape(3, -1)
        precision = (both.weights / ((_USED.spot**2 + _USED.field**2) * both.weights + _USED.visit**2)).ravel()
        pivot, total = pivot + terms @ precision, total + precision.sum()
        terms = terms - (terms @ precision / precision.sum())[:, None]  # the device's gain has taken the mean
        normal += (terms * precision) @ terms.T
        moments += terms @ (precision * both.levels.ravel())
        centred.append(terms)
    slopes = np.linalg.solve(normal, moments)
    rests: tuple[list[Survey], list[Survey]] = [], []
    for part, terms in zip(parts, centred, strict=True):
        fitted = np.split((slopes @ terms).reshape(-1, len(patch.anchors)), [len(part[0].levels)])
        for rest, survey, levels in zip(rests, part, fitted, strict=True):
            rest.append(survey._replace(levels=survey.levels - levels))
    used, told = (Survey.joined(*rest).merged(patch.layout).heaviest(_MAX_FITTED_SPOTS) for rest in rests)
    return np.tensordot(slopes, patch.paths, 1) - slopes @ pivot / total, used, told


def _regress(patch: Patch, spots: Survey, apart: Floats, process: _Process) -> tuple[Floats, Floats | float]:
    """Each anchor's mean in each cell; and for told spots, the share of the variance that they explain.

    All anchors share one covariance, so this is a single solve. One that was heard less at a spot pulls less.
    """

    def covariance(others: Places, distances: Floats) -> Floats:
        one_room = (spots.places.zone[:, None] == others.zone) & (others.zone < len(patch.layout.site.rooms))
        field = np.exp(distances / -process.length)
        return np.asarray(process.gain**2 + np.float32(process.room**2) * one_room + process.field**2 * field)

    noise, own_noise = (process.spot**2 + process.visit**2 / (w + 1e-6) for w in (spots.visits, spots.weights))
    among = covariance(spots.places, patch.layout.distances(spots.places, spots.places)) + np.diag(noise)
    inverse, reach = np.linalg.inv(among).astype(np.float32), covariance(patch.places, apart)
    pulls = inverse @ (spots.levels * noise[:, None] / own_noise).astype(np.float32)
    prior = process.gain**2 + process.room**2 + process.field**2
    return pulls.T @ reach, ((inverse @ reach) * reach).sum(axis=0) / prior if process is _TOLD else 0.0
