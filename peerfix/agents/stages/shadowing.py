"""The stage between observations and positioning that finds people in links and makes up for them."""

from collections.abc import Set
from typing import Protocol

import numpy as np

from peerfix.agents.links import CHANNEL_NUMBERS, Sample
from peerfix.agents.stages.epoch_stage import EpochStage
from peerfix.models.blockage import BLOCKED_FROM, Detector
from peerfix.models.blockage_network import BlockageNetwork, moments_of

Shadowing = BlockageNetwork | Detector


class Stage(Protocol):
    blocked: tuple[str, ...]
    """The far ends of the links that are blocked now."""

    def correct(self, now: float, samples: list[Sample], wanted: Set[str]) -> list[Sample]:
        """The samples as they would be with nobody in the way. Only links to `wanted` are judged."""


def stage_for(detector: Shadowing) -> Stage:
    return _TickStage(detector) if isinstance(detector, BlockageNetwork) else EpochStage(detector)


class _TickStage:
    def __init__(self, network: BlockageNetwork) -> None:
        self._network = network
        self._columns: dict[str, int] = {}
        self._states = network.start(0)
        self.blocked: tuple[str, ...] = ()

    def correct(self, now: float, samples: list[Sample], wanted: Set[str]) -> list[Sample]:
        if wanted != self._columns.keys():
            self._follow(wanted)
        columns = self._columns
        if not columns:
            self.blocked = ()
            return samples
        judged = [sample for sample in samples if sample.far in columns]
        moments = moments_of(
            np.array([columns[of.far] for of in judged], int),
            np.array([of.by_far_end for of in judged], bool),
            np.array([CHANNEL_NUMBERS[of.channel] for of in judged], int),
            np.array([of.age for of in judged]),
            np.array([of.rssi for of in judged]),
            len(columns),
        )
        self._states, scores, gains = self._network.step(self._states, moments)
        self.blocked = tuple(
            far for far, score in zip(columns, scores[0].tolist(), strict=True) if score >= BLOCKED_FROM
        )
        if not self.blocked:
            return samples
        lifts = {far: gains[:, columns[far]].tolist() for far in self.blocked}
        return [of.raised(lifts[of.far][of.by_far_end]) if of.far in lifts else of for of in samples]

    def _follow(self, wanted: Set[str]) -> None:
        names = sorted(wanted)
        with_new = np.hstack([self._states, self._network.start(1)])
        self._states = with_new.take([self._columns.get(far, -1) for far in names], 1)
        self._columns = {far: column for column, far in enumerate(names)}
