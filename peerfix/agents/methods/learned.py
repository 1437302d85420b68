"""The default method: one round of the tracker network per tick."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from peerfix.agents.links import Links
from peerfix.agents.methods.base import NOTHING_HEARD, Briefing, Estimate, Estimator, Evidence, Method, NoEstimate
from peerfix.models import link_statistics as stats
from peerfix.models.map_filter import MapFilter
from peerfix.models.radio_map import RadioMap
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_layout import (
    BROADCAST_SIZE,
    LINK_TIMEOUT,
    MEMORY_SIZE,
    MIN_ANCHOR_LINKS,
    pack_broadcast,
    unpack_broadcasts,
)
from peerfix.shared.arrays import Floats
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

_CENTROID_DB = 13.5  # weights of 1/d², at a path-loss exponent of 2.7
# On radius95. Real sites vary more than the network can tell, and real neighbours' errors are more alike.
_CAUTION, _CAUTION_WITH_PEERS = 1.15, 1.35
# Training lasts minutes. Without a leak, the slowest cells would creep on for hours into states it never saw.
_RETENTION = 0.999
_STRAY = 1.0  # m outside a changed site's bounds, from which tracking starts afresh
_SILENCE = bytes(BROADCAST_SIZE)


@dataclass(frozen=True)
class Learned(Method):
    runs_on_anchors = True

    calibration: RadioMap | None = None
    shadowing: ShadowingNetwork | None = None
    _: KW_ONLY
    network: TrackerNetwork = field(default_factory=TrackerNetwork)

    @property
    def checksum(self) -> int:
        return self.network.checksum

    def with_model(self, path: Path) -> Self:
        return replace(self, network=TrackerNetwork(path))

    def require_site(self, site: Site) -> None:
        super().require_site(site)
        if self.calibration:
            self.calibration.require_site(site)

    def estimator(self, site: Site, device: str) -> Estimator:
        return _LearnedEstimator(self, site, device)


class _LearnedEstimator(Estimator):
    """An anchor runs one too: it stays put, but learns its own gain and tells its neighbours."""

    def __init__(self, settings: Learned, site: Site, device: str) -> None:
        self._network, self._device = settings.network, device
        self._pinned = device in site.anchors
        self._position: Point = site.area.centre
        self._memory: Floats | None = None
        self._last_update = -math.inf
        self._map = None if self._pinned else settings.calibration
        self._map_filter: MapFilter | None = None
        self._briefing = Briefing()
        self.adopt(site)

    def adopt(self, site: Site) -> bool:
        self._site, self._bounds, self._facts = site, site.area, site.facts(self._device)
        if self._pinned:
            self._position = site.places[self._device]
        return self._pinned or math.dist(self._bounds.clamp(*self._position), self._position) < _STRAY

    def can_use(self, state: State) -> bool:
        return len(state.digest) == BROADCAST_SIZE and self._bounds.contains(*state.position)

    def briefing(self) -> Briefing:
        return self._briefing

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        links, anchors, places = evidence.links, self._site.anchors, self._site.places
        x, y = self._position
        rows, far, digests, heard_anchors, neighbours = evidence.rows.tolist(), [], [], [], []
        anchor_age = math.inf
        for row, silence in zip(rows, links.silence[evidence.rows].tolist(), strict=True):
            name = links.names[row]
            state = evidence.states.get(name)
            if anchor := anchors.get(name):
                far_x, far_y = places[name]
                far.append((far_x - x, far_y - y, 1, 1, state is not None, anchor.z, anchor.rssi_1m))
                anchor_age = min(anchor_age, silence)
                heard_anchors.append(name)
            elif state:
                far_x, far_y = state.position
                far.append((far_x - x, far_y - y, 1, 0, True, state.z, state.rssi_1m))
                anchor_age = min(anchor_age, max(silence, state.anchor_age + 1))
                neighbours.append(name)
            digests.append(state.digest if state else _SILENCE)

        # Devices that leave together would otherwise go on placing each other in the site for ever.
        lost = len(rows) < MIN_ANCHOR_LINKS if self._pinned else anchor_age >= LINK_TIMEOUT
        if lost or evidence.now - self._last_update >= LINK_TIMEOUT:
            self._memory = self._map_filter = None
        self._last_update = evidence.now
        if lost:
            return NOTHING_HEARD

        west, south, east, north = self._bounds
        fresh, facts = self._memory is None, self._facts
        own = west - x, south - y, east - x, north - y, fresh, self._pinned, facts.z, facts.rssi_1m
        move, self._memory, broadcast = self._network.step(
            np.array(own, np.float32),  # None becomes NaN
            np.array(far, np.float32),
            links.sums.take(rows, 0),
            unpack_broadcasts(digests),
            np.zeros(MEMORY_SIZE, np.float32) if self._memory is None else self._memory * _RETENTION,
        )
        east, north = move.tolist()
        self._position = x + east, y + north
        position, radius95 = self._position, math.exp(broadcast[0]) * (_CAUTION_WITH_PEERS if neighbours else _CAUTION)
        if self._map:
            self._map_filter = self._map_filter or MapFilter(self._map, position, radius95)
            readings = [(sample.far, sample.rssi) for sample in evidence.samples]
            position, radius95 = self._map_filter.update(readings, position, radius95, bool(neighbours))
        self._briefing = Briefing(pack_broadcast(broadcast), 0 if self._pinned else anchor_age)
        return Estimate(
            position,
            radius95,
            standalone=self._centroid(links, rows) if neighbours else position,
            anchors=tuple(heard_anchors),
            neighbours=tuple(neighbours),
        )

    def _centroid(self, links: Links, rows: list[int]) -> Point | None:
        """Of the anchors heard: to show beside the fix, at far less cost than running the network twice."""
        east = north = total = 0.0
        strengths = stats.strength(links.sums, 0, stats.RECENT).tolist()
        for row in rows:
            if place := self._site.places.get(links.names[row]):
                weight = 10 ** (strengths[row] / _CENTROID_DB)
                east, north, total = east + weight * place[0], north + weight * place[1], total + weight
        return (east / total, north / total) if total else None
