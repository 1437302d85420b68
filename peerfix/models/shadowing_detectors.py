"""The paper's detectors of people in a link. Each judges an epoch by the ones before it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from peerfix.models.epochs import TRENDS, Series
from peerfix.models.site_network import SiteFacts, SiteNetwork
from peerfix.shared.arrays import Floats

BLOCKED_FROM = 0.5  # score
METADATA_KEY = "peerfix.shadow_networks"

Trends = Mapping[str, Floats]
"""The `Series.trends` of each of a device's links, by far end: one row for each epoch, or one for all."""


class Detector(Protocol):
    def judge(self, far: str, series: Series, around: Trends) -> Floats | None:
        """Per epoch, three corrected levels and a score. None if this link cannot be judged."""


class ThresholdDetector:
    """The authors' earlier rule: all three channels a standard deviation below their recent means."""

    def judge(self, far: str, series: Series, around: Trends) -> Floats:
        earlier = series.windows[:, :-3].reshape(len(series.windows), -1, 3)
        means = earlier.mean(axis=1)
        deviations = (means - series.levels) / np.maximum(earlier.std(axis=1), 0.5)  # levels are whole decibels
        scores = BLOCKED_FROM * deviations.min(axis=1, keepdims=True)
        return np.hstack([np.where(scores >= BLOCKED_FROM, means, series.levels), scores])


@dataclass(frozen=True)
class ConstantLoss:
    """The paper's "classic" baseline, which allows for a body in every link at all times."""

    loss_db: float

    def judge(self, far: str, series: Series, around: Trends) -> Floats:
        return np.column_stack([series.levels + self.loss_db, np.ones(len(series.levels))])


def network_inputs(windows: Floats, around: Trends, usual_levels: Mapping[str, float]) -> Floats:
    """The windows, then the trends of the anchors in `usual_levels`, which stands in for one that is not heard."""
    columns = [windows]
    for anchor, usual in usual_levels.items():
        trends = np.broadcast_to(around.get(anchor, np.nan), (len(windows), TRENDS))
        columns.append(np.where(np.isnan(trends), usual, trends))
    return np.hstack(columns, dtype=np.float64)


class ShadowFacts(SiteFacts, kw_only=True):
    lines: dict[str, tuple[tuple[float, float], tuple[float, float], tuple[float, float]]]
    """Per anchor, in the order of the networks, and per channel: the level at 1 m and the exponent."""
    body_loss_db: float
    usual_levels: dict[str, float] = msgspec.field(default_factory=dict)
    """Of the anchors whose trends every network reads too. The paper's networks read none."""


class ShadowNetworks(SiteNetwork[ShadowFacts]):
    """An MLP or RBF network for each anchor of one site, from `peerfix train`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path, METADATA_KEY, ShadowFacts, "`peerfix train --architecture shadow-mlp` or `shadow-rbf`")
        self._numbers = {anchor: number for number, anchor in enumerate(self.facts.lines)}

    def judge(self, far: str, series: Series, around: Trends) -> Floats | None:
        # The networks learned each channel's own level, so they cannot judge packets of unknown channel.
        if far not in self._numbers or not series.by_channel:
            return None
        inputs = network_inputs(series.windows, around, self.facts.usual_levels)
        feeds = {"inputs": inputs, "network": np.full(len(inputs), self._numbers[far], np.int64)}
        return np.asarray(self._session.run(None, feeds)[0])
