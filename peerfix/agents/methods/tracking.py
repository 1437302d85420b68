"""One step of the tracker network per tick: the part of the default method that works with neighbours."""

import math
from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from peerfix.agents.links import Links
from peerfix.agents.methods.base import NOTHING_HEARD, Briefing, Estimate, Evidence, LockstepEstimator, NoEstimate
from peerfix.models import link_statistics as stats
from peerfix.models import tracker_layout as layout
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_batch import SILENCE, Node, Step, pack_far, pack_own, step_of
from peerfix.models.tracker_layout import BROADCAST_SIZE, LINK_TIMEOUT, MEMORY_SIZE
from peerfix.shared.arrays import Floats
from peerfix.shared.lockstep import Routine
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

_CENTROID_DB = 13.5  # weights of 1/d², at a path-loss exponent of 2.7
# On radius95. Real sites vary more than the network can tell, and real neighbours' errors are more alike.
_CAUTION, _CAUTION_WITH_PEERS = 1.15, 1.45
_FEW_ANCHORS = 0.25  # widens it by this over their number squared: it was trained with three or more
_STRAY = 1.0  # m outside a changed site's bounds, from which tracking starts afresh
_NO_MEMORY = np.zeros(MEMORY_SIZE, np.float32)


class Tracking(LockstepEstimator):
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

    def updating(self, evidence: Evidence) -> Routine[Estimate | NoEstimate]:
        links, anchors = evidence.links, self._site.anchors
        names = [links.names[row] for row in evidence.rows]
        memory, self._memory = self._memory if evidence.now - self._last_update < LINK_TIMEOUT else None, None
        self._last_update = evidence.now
        if not names:
            return NOTHING_HEARD
        yield from links.summing()
        neighbours = tuple([name for name in names if name not in anchors])
        # Among neighbours, anchors learn their own gains.
        step: Step = yield step_of(self._network, self._node(evidence, memory, {} if neighbours else self.corrections))
        if layout.is_lost(self._pinned, len(names), step.anchor_age):
            return NOTHING_HEARD

        (x, y), (east, north) = self._position, step.move
        self._position = position = x + east, y + north
        self._memory, self._briefing = step.memory, Briefing(step.digest, 0 if self._pinned else step.anchor_age)
        caution = (_CAUTION_WITH_PEERS if neighbours else _CAUTION) * (1 + _FEW_ANCHORS / len(anchors) ** 2)
        return Estimate(
            position,
            step.radius95 * caution,
            standalone=self._centroid(links, evidence.rows) if neighbours else position,
            anchors=tuple([name for name in names if name in anchors]),
            neighbours=neighbours,
        )

    def _node(self, evidence: Evidence, memory: Floats | None, gains: Mapping[str, float]) -> Node:
        site, facts, links, states = self._site, self._facts, evidence.links, evidence.states
        own = layout.own_columns(
            bounds=self._bounds,
            fresh=memory is None,
            pinned=self._pinned,
            height=nan if facts.z is None else facts.z,
            rssi_1m=facts.rssi_1m or nan,
        )
        far, heard = [], []
        for row in evidence.rows:
            name = links.names[row]
            anchor, state = site.anchors.get(name), states.get(name)
            end = anchor or states[name]
            columns = layout.far_columns(
                place=site.places[name] if anchor else states[name].position,
                used=True,
                anchor=anchor is not None,
                broadcasts=state is not None,
                height=nan if end.z is None else end.z,
                rssi_1m=end.rssi_1m or nan,
            )
            silence = evidence.now - max(links.heard_at[row])
            far.append(pack_far(*columns, silence, state.anchor_age if state else 0, gains.get(name, 0)))
            heard.append(state.digest if state else SILENCE)
        sums = links.sums if len(far) == len(links.names) else links.sums.take(evidence.rows, 0)
        return Node(pack_own(*own, *self._position), far, sums, heard, _NO_MEMORY if memory is None else memory)

    def _centroid(self, links: Links, rows: Sequence[int]) -> Point | None:
        """Of the anchors heard: to show beside the fix, at far less cost than running the network twice."""
        east = north = total = 0.0
        strengths, places = stats.strength(links.sums, 0, stats.RECENT).tolist(), self._site.places
        for row in rows:
            if links.to_anchor[row]:
                weight, (x, y) = 10 ** (strengths[row] / _CENTROID_DB), places[links.names[row]]
                east, north, total = east + weight * x, north + weight * y, total + weight
        return (east / total, north / total) if total else None
