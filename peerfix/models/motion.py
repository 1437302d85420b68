"""How a belief over cells spreads in a second: a device rests, or it strolls or walks in one of eight directions."""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from peerfix.models.patch import Patch
from peerfix.shared.arrays import Floats, Integers

_DIRECTIONS = (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)  # rows and columns
_STROLL, _WALK = 0.45, 1.1  # m/s, in steps of one cell and, if those are too short, of two
_START, _STOP, _TURN, _CHANGE_PACE = 0.12, 0.1, 0.15, 0.05  # chances a second
_WALKING_SHARE = 0.4
_THROUGH_A_WALL = 0.5  # doors are not drawn, so any wall can be passed, less readily


class _Gaits(NamedTuple):
    """How each gait moves in a patch without walls."""

    sources: Integers  # for each gait and cell, where in a whole belief its arrivals come from
    arriving: Floats
    velocities: Floats
    changes: Floats
    shares: Floats  # in the long run


@lru_cache(8)
def _gaits(shape: tuple[int, ...], cell: float) -> _Gaits:
    """With a `cell` of no size, there is only rest."""
    paces = [(1, _STROLL), (1 + (cell < _WALK), _WALK)] if cell else []
    cells, (_, rows, columns) = np.arange(math.prod(shape)).reshape(shape), shape
    padded, count = np.pad(cells, ((0, 0), (2, 2), (2, 2)), constant_values=-1), 1 + len(paces) * len(_DIRECTIONS)
    sources = np.zeros((count, cells.size), np.intp)
    arriving, velocities = np.zeros((count, cells.size), np.float32), np.zeros((count, 2), np.float32)
    for gait, ((reach, speed), direction) in enumerate(product(paces, _DIRECTIONS), 1):
        north, east = reach * np.array(direction)
        source = padded[:, 2 - north : 2 - north + rows, 2 - east : 2 - east + columns].ravel()
        stepping = min(speed / cell / np.hypot(north, east), 1)
        sources[gait], arriving[gait] = gait * cells.size + np.maximum(source, 0), stepping * (source >= 0)
        velocities[gait] = stepping * cell * np.array([east, north])
    changes = _changes_of_gait() if paces else np.ones((1, 1), np.float32)
    return _Gaits(sources, arriving, velocities, changes, np.linalg.matrix_power(changes, 256)[:, :1])


class Motion:
    """Beliefs have a row per gait, the first being rest, and a column per cell. Rooms without places only rest."""

    def __init__(self, patch: Patch) -> None:
        gaits = _gaits(patch.shape, patch.layout.cell if patch.layout.site.measured else 0)
        self._sources, self._changes, self.velocities = gaits.sources, gaits.changes, gaits.velocities
        zones = np.tile(patch.places.zone, (len(gaits.sources), 1))
        self._arriving = np.where(zones.take(gaits.sources) == zones, gaits.arriving, gaits.arriving * _THROUGH_A_WALL)
        leaving = np.bincount(self._sources.ravel(), self._arriving.ravel(), self._sources.size)
        self._staying = np.maximum(1 - leaving.astype(np.float32), 0).reshape(self._sources.shape)
        self.anywhere = gaits.shares * patch.prior
        """The belief of one who knows nothing."""
        self.totals = np.ones(len(gaits.shares), np.float32)
        """Times a belief, it sums over the gaits, and faster than `sum`."""

    def step(self, belief: Floats) -> None:
        """In place: with many agents in a process, fresh memory costs as much as the sums."""
        changed = self._changes.dot(belief)
        changed.take(self._sources, None, belief, "clip")
        belief *= self._arriving
        changed *= self._staying
        belief += changed


def _changes_of_gait() -> Floats:
    """The chance of each row's gait after each column's."""
    same, count = np.eye(len(_DIRECTIONS)), len(_DIRECTIONS)
    veering = (np.roll(same, 1, 0) + np.roll(same, -1, 0)) / 4 + 0.5 / count
    pace_shares = np.array([[1 - _WALKING_SHARE], [_WALKING_SHARE]])
    paces = (1 - _CHANGE_PACE) * np.eye(2) + _CHANGE_PACE * pace_shares
    moving = (1 - _STOP) * np.kron(paces, (1 - _TURN) * same + _TURN * veering)
    starting = _START * pace_shares.repeat(count, 0) / count
    return np.block([[np.array([[1 - _START]]), np.full((1, 2 * count), _STOP)], [starting, moving]]).astype(np.float32)


_MOTIONS: WeakKeyDictionary[Patch, Motion] = WeakKeyDictionary()


def motion_in(patch: Patch) -> Motion:
    """Made once, and kept for as long as the patch is."""
    return _MOTIONS.get(patch) or _MOTIONS.setdefault(patch, Motion(patch))
