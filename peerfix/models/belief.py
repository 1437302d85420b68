"""One Bayes filter over the cells of every floor.

Each tick the belief spreads as a person could move, and is weighed by how well each cell explains the levels:

    level of anchor a = map(a, cell) + the device's gain + an error common to all anchors + an error of its own

The common error is integrated out, and the others follow Student's t, so that one odd anchor cannot decide.
Errors last for as long as a device stays put. A plain filter would count them anew each second and grow sure
of a wrong cell, so this one forgets: its logarithm shrinks a little with every tick.
"""

import math

import numpy as np

from peerfix.models.hearing import Levels
from peerfix.models.motion import motion_in
from peerfix.models.patch import Patch
from peerfix.models.radio_map import RadioMap
from peerfix.shared.arrays import Floats

_MAX_ANCHORS = 16  # that one tick weighs
_HEARD_FIRST_DB = 10.0  # in choosing those
_TAILS = 6.0  # degrees of freedom of Student's t
_RETENTION, _RETENTION_IF_TOLD = 0.8, 0.88  # of the belief's logarithm, per tick
_JUMP = 3e-3  # chance of being anywhere after a second: by the stairs, at a run, or through a mistake
_JUMP_GROWTH = 1.3  # with the length of a gap, as a power
_TICK_WEIGHT = 1.4  # with the retention, this sets how sure a device that stays put becomes
_MAX_STEPS = 4  # of motion over a gap, after which the jump covers the rest
_UNKNOWN_GAIN_DB, _POCKET_DB = 8.0, 2.0  # common errors: a new radio's, and what comes and goes
_GAIN_SETTLES, _GAIN_MEMORY = 60.0, 1000.0  # ticks


class Belief:
    def __init__(self, patch: Patch) -> None:
        self.gain = 0.0
        """dB by which this device's levels exceed the map's."""
        self._gain_ticks = 0.0
        self.start_over(patch)

    def start_over(self, patch: Patch) -> None:
        self.patch, self._motion = patch, motion_in(patch)
        self.cells = self.ahead = patch.prior
        """The chance of each, at the time of the readings and a second later."""
        self.velocity = [0.0, 0.0]
        # Sums are faster as products with these.
        self._ones, self._cell_ones = (np.ones(len(axis), np.float32) for axis in (self._motion.shares, self.cells))
        self._by_gait = self._motion.shares * self.cells

    def move_to(self, patch: Patch) -> None:
        """Keep what lies in both patches."""
        _, old, new = np.intersect1d(self.patch.cell_numbers, patch.cell_numbers, True, True)
        kept = self._by_gait[:, old]
        self.start_over(patch)
        self._by_gait *= _JUMP
        self._by_gait[:, new] += kept
        self._by_gait /= self._by_gait.sum()
        self.cells = self.ahead = self._ones @ self._by_gait

    def weigh(self, radio_map: RadioMap, heard: Levels) -> tuple[Floats, Floats]:
        """Per cell, the logarithm of prior times likelihood, and the dB by which all levels are off."""
        levels, precisions, log_spreads = radio_map.levels, radio_map.precisions, radio_map.log_spreads
        level, weight, silence = heard
        if len(levels) > _MAX_ANCHORS:
            loudness = np.where(weight > silence, level + _HEARD_FIRST_DB * weight, levels @ self.cells + self.gain)
            rows = np.argsort(-loudness, kind="stable")[:_MAX_ANCHORS]
            levels, precisions, log_spreads, level, weight, silence = (
                values[rows] for values in (levels, precisions, log_spreads, *heard)
            )
        common_precision = 1 / (_POCKET_DB**2 + _UNKNOWN_GAIN_DB**2 / (1 + self._gain_ticks / _GAIN_SETTLES))
        surprise = (level - self.gain)[:, None] - levels
        total_precision = weight @ precisions + common_precision
        common = weight @ (surprise * precisions) / total_precision
        surprise -= common
        misfit = surprise * surprise
        misfit *= precisions
        misfit += _TAILS
        misfit = np.log(misfit, out=misfit)
        misfit -= math.log(_TAILS)
        # A silent anchor objects only to the cells in which it would be loud.
        penalty = (_TAILS + 1) * (weight @ misfit + silence @ (misfit * (surprise < 0)))
        penalty += common * common * common_precision + np.log(total_precision)
        return radio_map.log_prior - 0.5 * penalty - weight @ log_spreads, common

    def plausibility(self, radio_map: RadioMap, heard: Levels) -> float:
        """The log likelihood of these levels on that map, from anywhere."""
        logs = self.weigh(radio_map, heard)[0] - radio_map.log_prior
        return float(logs.max() + np.log(np.exp(np.maximum(logs - logs.max(), -50)) @ radio_map.patch.prior))

    def update(self, seconds: float, log_likelihood: Floats, told: float) -> None:
        """Leaves the belief a second ahead, since a fix stands for the second that follows it."""
        for _ in range(min(round(seconds), _MAX_STEPS) - 1):
            self._by_gait = self._motion.step(self._by_gait)
        odds_of_a_jump = math.expm1(min(_JUMP * max(seconds, 1) ** _JUMP_GROWTH, 10))
        self._by_gait += self._motion.shares * (odds_of_a_jump * self.patch.prior)
        before = self._ones @ self._by_gait
        retention = _RETENTION + told * (_RETENTION_IF_TOLD - _RETENTION)
        logs = _TICK_WEIGHT * log_likelihood - (1 - retention) * np.log(before)
        factors = np.exp(np.maximum(logs - logs.max(), -50))  # subnormal numbers are slow
        factors /= before @ factors
        self.cells = before * factors
        self._by_gait *= factors
        self._by_gait = self._motion.step(self._by_gait)
        self.ahead = self._ones @ self._by_gait
        self.velocity = (self._by_gait @ self._cell_ones @ self._motion.velocities).tolist()

    def learn_gain(self, common: Floats) -> None:
        self._gain_ticks = min(self._gain_ticks + 1, _GAIN_MEMORY)
        self.gain += float(self.cells @ common) / (self._gain_ticks + 2)
