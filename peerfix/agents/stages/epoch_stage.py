"""The shadowing stage for the paper's detectors, which read each link as a series of epochs."""

import math
from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import astuple

from peerfix.agents.links import Sample
from peerfix.agents.stages.base import Stage
from peerfix.models.epochs import Epoch, EpochAssembler, EpochMemory
from peerfix.models.shadowing_detectors import BLOCKED_FROM, Detector
from peerfix.models.tracker_layout import LINK_TIMEOUT
from peerfix.shared.arrays import Floats
from peerfix.shared.observations import CHANNELS

_VERDICT_LIFETIME = 3.0  # s


@dataclass
class _Direction:
    assembler: EpochAssembler = field(default_factory=EpochAssembler)
    memory: EpochMemory = field(default_factory=EpochMemory)
    waiting: list[Epoch] = field(default_factory=list)
    trends: Floats | None = None  # at the last epoch
    last_epoch: float = -math.inf
    last_packet: float = -math.inf
    blocked: bool = False
    gains: dict[int | None, float] = field(default_factory=dict)  # dB, by channel


class EpochStage(Stage):
    """Each direction of a link is judged alone, since the two ends report different levels."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._directions: dict[tuple[str, bool], _Direction] = {}

    def correct(self, now: float, samples: list[Sample], followed: Set[str]) -> list[Sample]:
        directions = self._directions = {
            key: direction
            for key, direction in self._directions.items()
            if key[0] in followed and now - direction.last_packet < LINK_TIMEOUT
        }
        for far, by_far_end, age, rssi, channel in map(astuple, samples):
            if far in followed:
                direction = directions.get((far, by_far_end)) or directions.setdefault((far, by_far_end), _Direction())
                direction.waiting += direction.assembler.add(now - age, rssi, channel)
                direction.last_packet = now - age
        self._judge(now)
        self.blocked = tuple(sorted({far for (far, _), direction in directions.items() if direction.blocked}))
        return [
            sample.raised(judged.gains[sample.channel])
            if (judged := directions.get((sample.far, sample.by_far_end))) and judged.gains
            else sample
            for sample in samples
        ]

    def _judge(self, now: float) -> None:
        ready, around = [], {}
        for (far, by_far_end), direction in self._directions.items():
            epochs, direction.waiting = (
                direction.waiting + direction.assembler.flush(now - by_far_end),
                [],
            )  # the far end's come a tick late
            if epochs:
                series = direction.memory.extend(epochs)
                direction.trends, direction.last_epoch = series.trends[-1], epochs[-1].time
                ready.append((far, direction, series))
            if epochs or now - direction.last_epoch > _VERDICT_LIFETIME:
                direction.blocked, direction.gains = False, {}
            if direction.trends is not None and not (by_far_end and far in around):
                around[far] = direction.trends
        for far, direction, series in ready:
            if (verdicts := self._detector.judge(far, series, around)) is not None:
                gains = np.mean(verdicts[:, :3] - series.levels, axis=0).tolist()
                direction.blocked = bool(verdicts[-1, 3] >= BLOCKED_FROM)
                direction.gains = {None: sum(gains) / 3, **dict(zip(CHANNELS, gains, strict=True))}
