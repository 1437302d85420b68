"""The method of the body-shadowing paper: a range per anchor and channel, and trilateration on all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from peerfix.agents.methods.base import Estimate, Evidence, to_millimetres
from peerfix.agents.methods.paper import Paper
from peerfix.agents.stages.shadowing import Shadowing
from peerfix.models.blockage import ShadowNetworks
from peerfix.models.lateration import laterate
from peerfix.models.path_loss import distance_at
from peerfix.shared.arrays import Floats
from peerfix.shared.messages import VERSION, State
from peerfix.shared.observations import CHANNELS
from peerfix.shared.site import Site

TEXTBOOK_EXPONENT = 2.5
_LIFETIME = 10.0  # s that a channel's last level stands in for lost packets


@dataclass(frozen=True, kw_only=True)
class Channels:
    name: ClassVar[str] = "channels"

    model: ShadowNetworks | None = None
    """Gives the path-loss fits and, unless `detector` is set, corrects the levels."""
    detector: Shadowing | None = None

    @property
    def shadowing(self) -> Shadowing | None:
        return self.detector or self.model

    def stand_ins(self, site: Site, devices: Sequence[str], peers: bool) -> Iterator[str]:
        if not self.model:
            yield f"No --model for this site: every channel gets the exponent {TEXTBOOK_EXPONENT}."
            yield from Paper().stand_ins(site, devices, peers=False)

    def estimator(self, site: Site, device: str) -> "_ChannelsEstimator | None":
        if self.model:
            self.model.require_site(site)
        return None if device in site.anchors else _ChannelsEstimator(self, site, device)


class _ChannelsEstimator:
    def __init__(self, settings: Channels, site: Site, device: str) -> None:
        self._site = site
        self._lines: Mapping[str, Floats] = {
            anchor: np.array(lines) for anchor, lines in (settings.model.facts.lines if settings.model else {}).items()
        }
        self._textbook = np.tile([site.facts(device).rssi_1m or Paper.rssi_1m, TEXTBOOK_EXPONENT], (3, 1))
        self._latest: dict[tuple[str, int | None], tuple[float, float]] = {}

    def update(self, evidence: Evidence) -> Estimate | str:
        anchors = self._site.anchors
        heard = defaultdict(list)
        for sample in evidence.samples:
            if sample.far in anchors:
                heard[sample.far, sample.channel].append(sample.rssi)
        self._latest = {key: kept for key, kept in self._latest.items() if evidence.now - kept[0] < _LIFETIME}
        self._latest.update({key: (evidence.now, sum(levels) / len(levels)) for key, levels in heard.items()})
        if not self._latest:
            return "no link to an anchor"
        places, ranges = [], []
        for (far, channel), (_, level) in self._latest.items():
            lines = self._lines.get(far, self._textbook)
            rssi_1m, exponent = lines[CHANNELS.index(channel)] if channel else lines.mean(axis=0)
            places.append((anchors[far].x, anchors[far].y))
            ranges.append(distance_at(np.array(level), rssi_1m, exponent))
        count = len({far for far, _ in self._latest})
        point = to_millimetres(self._site, laterate(np.array(places), np.array(ranges), self._site.bounds, 0))
        return Estimate(State(VERSION, point, point), anchors=count, notes=("under three anchors",) * (count < 3))
