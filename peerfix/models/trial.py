"""Tries one teacher's lesson on a device's own readings, wherever those were taken."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from peerfix.models.hearing import Levels
from peerfix.models.likelihood import Radio, plausibility
from peerfix.models.patch import Patch
from peerfix.models.radio_map import bears_on, fit_map
from peerfix.models.survey import Surveys
from peerfix.shared.arrays import Floats

_MISLEADS = 0.5  # nats a reading that a lesson may be worse than a blank map
_THINNED_FROM = 128  # cells on a floor: a trial then takes every other row and column
_Thinned = WeakKeyDictionary[Patch, Floats]
_BLANK: _Thinned = WeakKeyDictionary()
_TAUGHT: WeakKeyDictionary[Surveys, _Thinned] = WeakKeyDictionary()  # shared by the agents of a process


def misleads(patch: Patch, surveys: Surveys, readings: Sequence[Levels], radio: Radio) -> bool:
    if not bears_on(patch, surveys):
        return False
    taught = _TAUGHT.setdefault(surveys, WeakKeyDictionary())
    for thinned, teachers in ((taught, [surveys]), (_BLANK, [])):
        if patch not in thinned:
            thinned[patch] = _thin(patch, fit_map(patch, teachers).terms)
    prior = _thin(patch, patch.prior)
    with_it, without = (plausibility(thinned[patch], prior, readings, radio) for thinned in (taught, _BLANK))
    return with_it < without - _MISLEADS


def _thin(patch: Patch, by_cell: Floats) -> Floats:
    step, leading = 1 + (patch.shape[1] * patch.shape[2] >= _THINNED_FROM), by_cell.shape[:-1]
    return np.ascontiguousarray(by_cell.reshape(*leading, *patch.shape)[..., ::step, ::step].reshape(*leading, -1))
