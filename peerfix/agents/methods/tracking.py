"""One step of the tracker network per tick: the part of the default method that works with neighbours."""

import math
from collections.abc import Mapping

import numpy as np

from peerfix.agents.links import Links
from peerfix.agents.methods.base import NOTHING_HEARD, Briefing, Estimate, Estimator, Evidence, NoEstimate
from peerfix.models import link_statistics as stats
from peerfix.models import tracker_layout as layout
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_layout import BROADCAST_SIZE, LINK_TIMEOUT, MEMORY_SIZE, Inputs
from peerfix.shared.arrays import Floats
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

_CENTROID_DB = 13.5  # weights of 1/d², at a path-loss exponent of 2.7
# On radius95. Real sites vary more than the network can tell, and real neighbours' errors are more alike.
_CAUTION, _CAUTION_WITH_PEERS = 1.15, 1.45
_FEW_ANCHORS = 0.25  # widens it by this over their number squared: it was trained with three or more
_STRAY = 1.0  # m outside a changed site's bounds, from which tracking starts afresh
_SILENCE = bytes(BROADCAST_SIZE)
_NO_MEMORY = np.zeros(MEMORY_SIZE, np.float32)


class Tracking(Estimator):
    """An anchor runs one too: it stays put, but learns its own gain and tells its neighbours."""

    def __init__(self, network: TrackerNetwork, site: Site, device: str) -> None:
        self._network, self._device = network, device
        self._pinned = device in site.anchors
        self._position: Point = site.area.centre
        self._memory: Floats | None = None
        self._last_update = -math.inf
        self._briefing = Briefing()
        self.corrections: Mapping[str, float] = {}
        """dB to add to each anchor's levels, since the network expects a site with no quirks."""
        self.adopt(site)

    def adopt(self, site: Site) -> bool:
        self._site, self._bounds, self._facts = site, site.area, site.facts(self._device)
        if self._pinned:
            self._position = site.places[self._device]
        return self._pinned or math.dist(self._bounds.clamp(*self._position), self._position) < _STRAY

    def can_use(self, state: State) -> bool:
        return self.understands(self._site, state)

    @staticmethod
    def understands(site: Site, state: State) -> bool:
        return len(state.digest) == BROADCAST_SIZE and site.area.contains(*state.position)

    def briefing(self) -> Briefing:
        return self._briefing

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        links, rows, states = evidence.links, evidence.rows, evidence.states
        names = [links.names[row] for row in rows.tolist()]
        neighbours = tuple(name for name in names if name not in self._site.anchors)
        far_ages = np.array([states[name].anchor_age if name in states else 0.0 for name in names])
        anchor_age = float(layout.anchor_age(links.silence[rows], links.to_anchor[rows], far_ages))
        lost = layout.is_lost(self._pinned, len(names), anchor_age)
        if lost or evidence.now - self._last_update >= LINK_TIMEOUT:
            self._memory = None
        self._last_update = evidence.now
        if lost:
            return NOTHING_HEARD

        sums = links.sums.take(rows, 0)
        if self.corrections and not neighbours:  # among neighbours, anchors learn their own gains
            stats.shift(sums, np.array([self.corrections.get(name, 0) for name in names], np.float32))
        move, self._memory, broadcast = self._network.step(self._inputs(names, states, sums))
        x, y = self._position
        east, north = move.tolist()
        self._position = x + east, y + north
        caution = (_CAUTION_WITH_PEERS if neighbours else _CAUTION) * (1 + _FEW_ANCHORS / len(self._site.anchors) ** 2)
        position, radius95 = self._position, math.exp(broadcast[0]) * caution
        self._briefing = Briefing(layout.pack_broadcast(broadcast), 0 if self._pinned else anchor_age)
        return Estimate(
            position,
            radius95,
            standalone=self._centroid(links, rows.tolist()) if neighbours else position,
            anchors=tuple(name for name in names if name in self._site.anchors),
            neighbours=neighbours,
        )

    def _inputs(self, names: list[str], states: Mapping[str, State], sums: Floats) -> Inputs[Floats]:
        site, facts, fresh = self._site, self._facts, self._memory is None
        own = layout.own_columns(
            bounds=self._bounds, fresh=fresh, pinned=self._pinned, height=facts.z, rssi_1m=facts.rssi_1m
        )
        far = []
        for name in names:
            anchor = site.anchors.get(name)
            end = anchor or states[name]
            far.append(
                layout.far_columns(
                    place=site.places[name] if anchor else states[name].position,
                    used=True,
                    anchor=anchor is not None,
                    broadcasts=name in states,
                    height=end.z,
                    rssi_1m=end.rssi_1m,
                )
            )
        heard = layout.unpack_broadcasts([states[name].digest if name in states else _SILENCE for name in names])
        memory = _NO_MEMORY if self._memory is None else self._memory
        known = Inputs(np.array(own, float), np.array(far, float), sums, heard, memory)  # None becomes NaN
        return layout.seen_from(np.array(self._position), known, np.concatenate)

    def _centroid(self, links: Links, rows: list[int]) -> Point | None:
        """Of the anchors heard: to show beside the fix, at far less cost than running the network twice."""
        east = north = total = 0.0
        strengths = stats.strength(links.sums, 0, stats.RECENT).tolist()
        for row in rows:
            if place := self._site.places.get(links.names[row]):
                weight = 10 ** (strengths[row] / _CENTROID_DB)
                east, north, total = east + weight * place[0], north + weight * place[1], total + weight
        return (east / total, north / total) if total else None
