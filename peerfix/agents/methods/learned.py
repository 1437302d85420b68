"""The default method: one round of the tracker network per tick."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from peerfix.agents.links import Links
from peerfix.agents.methods.base import NOTHING_HEARD, Estimate, Evidence, to_millimetres
from peerfix.agents.stages.shadowing import Shadowing
from peerfix.models import link_statistics as stats
from peerfix.models.map_filter import MapFilter
from peerfix.models.radio_map import RadioMap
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
from peerfix.shared.messages import VERSION, State
from peerfix.shared.site import Point, Site

_CENTROID_DB = 13.5  # weights of 1/d², at a path-loss exponent of 2.7
# On radius95. Real sites vary more than the network can tell, and real neighbours' errors are more alike.
_CAUTION, _CAUTION_WITH_PEERS = 1.15, 1.35
# Training lasts minutes. Without a leak, the slowest cells would creep on for hours into states it never saw.
_RETENTION = 0.999
_SILENCE = bytes(BROADCAST_SIZE)


@dataclass(frozen=True, kw_only=True)
class Learned:
    name: ClassVar[str] = "learned"

    network: TrackerNetwork = field(default_factory=TrackerNetwork)
    calibration: RadioMap | None = None
    shadowing: Shadowing | None = None

    def stand_ins(self, site: Site, devices: Sequence[str], peers: bool) -> Iterable[str]:
        return ()

    def estimator(self, site: Site, device: str) -> "_LearnedEstimator":
        if self.calibration:
            self.calibration.require_site(site)
        return _LearnedEstimator(self, site, device)


class _LearnedEstimator:
    """An anchor runs one too: it stays put, but learns its own gain and tells its neighbours."""

    def __init__(self, settings: Learned, site: Site, device: str) -> None:
        self._network, self._site = settings.network, site
        self._facts, self._anchor = site.facts(device), site.anchors.get(device)
        self._position: Point = (self._anchor.x, self._anchor.y) if self._anchor else site.bounds.centre
        self._memory: Floats | None = None
        self._last_update = -math.inf
        self._map = None if self._anchor else settings.calibration
        self._map_filter: MapFilter | None = None

    def update(self, evidence: Evidence) -> Estimate | str:
        links, anchors = evidence.links, self._site.anchors
        x, y = self._position
        rows, far, digests, neighbours = [], [], [], []
        anchor_age = math.inf
        for row, silence in zip(evidence.rows.tolist(), links.silence[evidence.rows].tolist(), strict=True):
            name = links.names[row]
            state = self._trusted(evidence.states.get(name))
            if anchor := anchors.get(name):
                far.append((anchor.x - x, anchor.y - y, 1, 1, state is not None, anchor.z, anchor.rssi_1m))
                anchor_age = min(anchor_age, silence)
            elif state:
                far_x, far_y = state.position
                far.append((far_x - x, far_y - y, 1, 0, True, state.z, state.rssi_1m))
                anchor_age = min(anchor_age, max(silence, state.anchor_age + 1))
                neighbours.append(name)
            else:
                continue
            rows.append(row)
            digests.append(state.digest if state else _SILENCE)

        # Devices that leave together would otherwise go on placing each other in the site for ever.
        lost = len(rows) < MIN_ANCHOR_LINKS if self._anchor else anchor_age >= LINK_TIMEOUT
        if lost or evidence.now - self._last_update >= LINK_TIMEOUT:
            self._memory = self._map_filter = None
        self._last_update = evidence.now
        if lost:
            return NOTHING_HEARD

        west, south, east, north = self._site.bounds
        fresh, facts = self._memory is None, self._facts
        own = west - x, south - y, east - x, north - y, fresh, self._anchor is not None, facts.z, facts.rssi_1m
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
        position = to_millimetres(self._site, position)
        state = State(
            VERSION,
            position,
            standalone=self._centroid(links, rows) if neighbours else position,
            z=facts.z,
            rssi_1m=facts.rssi_1m,
            radius95=round(radius95, 2),
            anchor_age=0 if self._anchor else anchor_age,
            network=self._network.checksum,
            digest=pack_broadcast(broadcast),
        )
        return Estimate(state, None, len(rows) - len(neighbours), tuple(sorted(neighbours)))

    def _centroid(self, links: Links, rows: list[int]) -> Point | None:
        """Of the anchors heard: to show beside the fix, at far less cost than running the network twice."""
        east = north = total = 0.0
        strengths = stats.strength(links.sums, 0, stats.RECENT).tolist()
        for row in rows:
            if anchor := self._site.anchors.get(links.names[row]):
                weight = 10 ** (strengths[row] / _CENTROID_DB)
                east, north, total = east + weight * anchor.x, north + weight * anchor.y, total + weight
        return to_millimetres(self._site, (east / total, north / total)) if total else None

    def _trusted(self, state: State | None) -> State | None:
        """Only a state that this same network could have written, in these same bounds."""
        if state is None or state.network != self._network.checksum or len(state.digest) != BROADCAST_SIZE:
            return None
        return state if self._site.bounds.contains(*state.position) else None
