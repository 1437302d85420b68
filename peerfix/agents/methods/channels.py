"""The method of the body-shadowing paper: a range per anchor and channel, and trilateration on all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from peerfix.agents.methods.base import Estimate, Estimator, Evidence, NoEstimate
from peerfix.agents.methods.paper import Paper
from peerfix.agents.methods.site_trained import SiteTrained
from peerfix.agents.stages.base import Stage
from peerfix.agents.stages.epoch_stage import EpochStage
from peerfix.models.lateration import laterate
from peerfix.models.path_loss import distance_at
from peerfix.models.shadowing_detectors import Detector, ShadowNetworks
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.shared.arrays import Floats
from peerfix.shared.observations import CHANNELS
from peerfix.shared.site import Site

TEXTBOOK_EXPONENT = 2.5
_LIFETIME = 10.0  # s that a channel's last level stands in for lost packets


@dataclass(frozen=True)
class Channels(SiteTrained):
    model: ShadowNetworks | None = None
    """Gives the path-loss fits and, unless one of the two below is set, corrects the levels."""
    _: KW_ONLY
    shadowing: ShadowingNetwork | None = None
    detector: Detector | None = None
    """One of the paper's baselines."""

    def stages(self) -> list[Stage]:
        detector = self.detector or self.model
        return [EpochStage(detector)] if detector and not self.shadowing else super().stages()

    def fallbacks(self, site: Site, devices: Sequence[str], peers: bool) -> Iterator[str]:
        if not self.model:
            yield f"No --model for this site: every channel gets the exponent {TEXTBOOK_EXPONENT}."
            yield from Paper().fallbacks(site, devices, peers=False)

    def with_model(self, path: Path) -> Self:
        return replace(self, model=ShadowNetworks(path))

    def estimator(self, site: Site, device: str) -> Estimator:
        return _ChannelsEstimator(self, site, device)


class _ChannelsEstimator(Estimator):
    def __init__(self, settings: Channels, site: Site, device: str) -> None:
        self._lines: Mapping[str, Floats] = {
            anchor: np.array(lines) for anchor, lines in (settings.model.facts.lines if settings.model else {}).items()
        }
        self._textbook = np.tile([site.facts(device).rssi_1m or Paper.rssi_1m, TEXTBOOK_EXPONENT], (3, 1))
        self._latest: dict[tuple[str, int | None], tuple[float, float]] = {}

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        anchors = evidence.site.places
        heard = defaultdict(list)
        for sample in evidence.samples:
            if sample.far in anchors:
                heard[sample.far, sample.channel].append(sample.rssi)
        self._latest = {
            key: kept
            for key, kept in self._latest.items()
            if evidence.now - kept[0] < _LIFETIME and key[0] not in evidence.distrusted
        }
        self._latest.update({key: (evidence.now, sum(levels) / len(levels)) for key, levels in heard.items()})
        if not self._latest:
            return NoEstimate("no link to an anchor")
        places, ranges = [], []
        for (far, channel), (_, level) in self._latest.items():
            lines = self._lines.get(far, self._textbook)
            rssi_1m, exponent = lines[CHANNELS.index(channel)] if channel else lines.mean(axis=0)
            places.append(anchors[far])
            ranges.append(distance_at(np.array(level), rssi_1m, exponent))
        used = tuple({far for far, _ in self._latest})
        point = laterate(np.array(places), np.array(ranges), evidence.site.area, 0)
        return Estimate(point, standalone=point, anchors=used, notes=("under three anchors",) * (len(used) < 3))
