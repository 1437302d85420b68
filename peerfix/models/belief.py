"""One Bayes filter over the cells of every floor.

Each tick the belief spreads as a person could move, and is weighed by the `likelihood` of the levels in each cell.
Errors last for as long as a device stays put. A plain filter would count them anew each second and grow sure
of a wrong cell, so this one forgets: its logarithm shrinks a little with every tick.
"""

import math

import numpy as np

from peerfix.models.likelihood import Radio
from peerfix.models.motion import motion_in
from peerfix.models.patch import Patch
from peerfix.shared.arrays import Floats

_RETENTION, _RETENTION_IF_TOLD = 0.8, 0.88  # of the belief's logarithm, per tick
_JUMP = 3e-3  # chance of being anywhere after a second: by the stairs, at a run, or through a mistake
_JUMP_GROWTH = 1.3  # with the length of a gap, as a power
_TICK_WEIGHT = np.float32(1.4)  # with the retention, this sets how sure a device that stays put becomes
_MAX_STEPS = 4  # of motion over a gap, after which the jump covers the rest
_FLOOR = np.float32(-50)  # nats: beyond it lie subnormal numbers, which are slow
_UNKNOWN_GAIN_DB, _POCKET_DB = 8.0, 2.0  # common errors: a new radio's, and what comes and goes
_GAIN_SETTLES, _GAIN_MEMORY = 60.0, 1000.0  # ticks


class Belief:
    def __init__(self, patch: Patch) -> None:
        self.gain = 0.0
        """dB by which this device's levels exceed the map's."""
        self._gain_ticks = 0.0
        self.start_over(patch)

    @property
    def radio(self) -> Radio:
        return self.gain, 1 / (_POCKET_DB**2 + _UNKNOWN_GAIN_DB**2 / (1 + self._gain_ticks / _GAIN_SETTLES))

    def start_over(self, patch: Patch) -> None:
        self.patch, self._motion = patch, motion_in(patch)
        self.cells = self.ahead = patch.prior
        """The chance of each, at the time of the readings and a second later."""
        self.velocity = [0.0, 0.0]
        self._by_gait = self._motion.anywhere.copy()

    def move_to(self, patch: Patch) -> None:
        """Keep what lies in both patches."""
        before = self._by_gait.reshape(-1, *self.patch.shape)[self.patch.overlap(patch)]
        in_both = patch.overlap(self.patch)
        self.start_over(patch)
        self._by_gait *= _JUMP
        self._by_gait.reshape(-1, *patch.shape)[in_both] += before
        self._by_gait /= self._by_gait.sum()
        self.cells = self.ahead = self._by_gait.sum(axis=0)

    def update(self, seconds: float, log_likelihood: Floats, told: float) -> None:
        """Leaves the belief a second ahead, since a fix stands for the second that follows it."""
        motion, by_gait = self._motion, self._by_gait
        for _ in range(min(round(seconds), _MAX_STEPS) - 1):
            motion.step(by_gait)
        odds_of_a_jump = math.expm1(min(_JUMP * max(seconds, 1) ** _JUMP_GROWTH, 10))
        by_gait += motion.anywhere * odds_of_a_jump
        before = motion.totals.dot(by_gait)
        retention = _RETENTION + told * (_RETENTION_IF_TOLD - _RETENTION)
        logs = np.log(before)
        logs *= retention - 1
        logs += log_likelihood * _TICK_WEIGHT
        logs -= logs[logs.argmax()]
        factors = np.exp(np.maximum(logs, _FLOOR))
        factors /= before.dot(factors)
        self.cells = before * factors
        by_gait *= factors
        motion.step(by_gait)
        self.ahead = motion.totals.dot(by_gait)
        self.velocity = by_gait.dot(self.patch.moments[0]).dot(motion.velocities).tolist()

    def learn_gain(self, common: Floats) -> None:
        self._gain_ticks = min(self._gain_ticks + 1, _GAIN_MEMORY)
        self.gain += float(self.cells.dot(common)) / (self._gain_ticks + 2)
