"""How a belief over cells spreads in a second: a device rests, or walks in one of eight directions."""

from functools import lru_cache

import numpy as np

from peerfix.models.layout import Patch
from peerfix.shared.arrays import Floats

_DIRECTIONS = (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)  # rows and columns
_SPEED = 0.6  # m/s
_START, _STOP, _TURN = 0.1, 0.1, 0.2  # chances a second
_THROUGH_A_WALL = 0.4  # doors are not drawn, so any wall can be passed, less readily


class Motion:
    """Beliefs have a row per gait, the first being rest, and a column per cell."""

    def __init__(self, patch: Patch) -> None:
        self.gaits = 1 + len(_DIRECTIONS) * patch.layout.site.measured
        self.velocities = np.zeros((self.gaits, 2), np.float32)
        if self.gaits == 1:
            self.shares = np.ones((1, 1), np.float32)
            return
        zones, cells = patch.places.zone, np.arange(patch.prior.size).reshape(patch.shape)
        padded = np.pad(cells, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
        _, rows, columns = patch.shape
        self._sources = np.zeros((self.gaits, cells.size), np.intp)
        self._arriving = np.zeros((self.gaits, cells.size), np.float32)
        for gait, (north, east) in enumerate(_DIRECTIONS, 1):
            source = padded[:, 1 - north : 1 - north + rows, 1 - east : 1 - east + columns].ravel()
            stride = min(_SPEED / patch.layout.cell / np.hypot(north, east), 1)
            self._arriving[gait] = stride * (source >= 0) * np.where(zones[source] == zones, 1, _THROUGH_A_WALL)
            self.velocities[gait] = stride * patch.layout.cell * np.array([east, north])
            self._sources[gait] = gait * cells.size + np.maximum(source, 0)
        leaving = np.bincount(self._sources.ravel(), self._arriving.ravel(), self._sources.size)
        self._staying = (1 - leaving).reshape(self._sources.shape).astype(np.float32)

        same = np.eye(len(_DIRECTIONS))
        veering = (np.roll(same, 1, 0) + np.roll(same, -1, 0)) / 4 + 1 / 16
        self._changes = np.zeros((self.gaits, self.gaits), np.float32)  # to, from
        self._changes[1:, 1:] = (1 - _STOP - _TURN) * same + _TURN * veering
        self._changes[0], self._changes[:, 0] = _STOP, _START / len(_DIRECTIONS)
        self._changes[0, 0] = 1 - _START
        self.shares = np.linalg.matrix_power(self._changes, 256)[:, :1]
        """Of the gaits, in the long run."""

    def step(self, belief: Floats) -> Floats:
        if self.gaits == 1:
            return belief
        belief = self._changes @ belief
        moved: Floats = belief.take(self._sources, mode="clip")
        moved *= self._arriving
        belief *= self._staying
        moved += belief
        return moved


motion_in = lru_cache(64)(Motion)
