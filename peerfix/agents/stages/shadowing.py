"""The stage between observations and positioning that finds people in links and makes up for them."""

from collections.abc import Set

import numpy as np

from peerfix.agents.links import CHANNEL_NUMBERS, Sample
from peerfix.agents.stages.base import Stage
from peerfix.models.shadowing_detectors import BLOCKED_FROM
from peerfix.models.shadowing_network import ShadowingNetwork, moments_of


class ShadowingStage(Stage):
    """Gives the samples as they would be with nobody in the way."""

    def __init__(self, network: ShadowingNetwork) -> None:
        self._network = network
        self._columns: dict[str, int] = {}
        self._states = network.start(0)

    def correct(self, now: float, samples: list[Sample], followed: Set[str]) -> list[Sample]:
        if followed != self._columns.keys():
            self._follow(followed)
        columns = self._columns
        if not columns:
            self.blocked = ()
            return samples
        judged = [sample for sample in samples if sample.far in columns]
        moments = moments_of(
            np.array([columns[sample.far] for sample in judged], int),
            np.array([sample.by_far_end for sample in judged], bool),
            np.array([CHANNEL_NUMBERS[sample.channel] for sample in judged], int),
            np.array([sample.age for sample in judged]),
            np.array([sample.rssi for sample in judged]),
            len(columns),
        )
        self._states, scores, gains = self._network.step(self._states, moments)
        self.blocked = tuple(
            far for far, score in zip(columns, scores[0].tolist(), strict=True) if score >= BLOCKED_FROM
        )
        if not self.blocked:
            return samples
        lifts = {far: gains[:, columns[far]].tolist() for far in self.blocked}
        return [
            sample.raised(lifts[sample.far][sample.by_far_end]) if sample.far in lifts else sample for sample in samples
        ]

    def _follow(self, followed: Set[str]) -> None:
        names = sorted(followed)
        with_new = np.hstack([self._states, self._network.start(1)])
        self._states = with_new.take([self._columns.get(far, -1) for far in names], 1)
        self._columns = {far: column for column, far in enumerate(names)}
