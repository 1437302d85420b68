"""One step of the tracker network per tick: the part of the default method that works with neighbours."""

import math
from collections.abc import Mapping
from math import nan

import numpy as np

from peerfix.agents.methods.base import NOTHING_HEARD, Briefing, Estimate, Evidence, LockstepEstimator, NoEstimate
from peerfix.models import tracker_layout as layout
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_batch import SILENCE, Node, Step, pack_far, pack_own, step_of
from peerfix.models.tracker_layout import BROADCAST_SIZE, LINK_TIMEOUT, MEMORY_SIZE
from peerfix.shared.arrays import Floats
from peerfix.shared.lockstep import Routine
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

# On radius95. Real sites vary more than the network can tell, and real neighbours' errors are more alike.
_CAUTION, _CAUTION_WITH_PEERS = 1.15, 1.45
_FEW_ANCHORS = 0.25  # widens it by this over their number squared: it was trained with three or more
_STRAY = 1.0  # m outside a changed site's bounds, from which tracking starts afresh
_NO_MEMORY = np.zeros(MEMORY_SIZE, np.float32)


def understands(site: Site, state: State) -> bool:
    """Whether the network can use a neighbour that says this."""
    if len(state.digest) != BROADCAST_SIZE or not site.measured:
        return False
    x, y = state.position
    return site.area.contains(x, y)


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
        return understands(self._site, state)

    def briefing(self) -> Briefing:
        return self._briefing

    def updating(self, evidence: Evidence) -> Routine[Estimate | NoEstimate]:
        links, anchors = evidence.links, self._site.anchors
        names = [links.names[row] for row in evidence.rows]
        anchor_age = 0.0 if self._pinned else self._anchor_age(evidence)
        lost = layout.is_lost(self._pinned, len(names), anchor_age)
        if lost or evidence.now - self._last_update >= LINK_TIMEOUT:
            self._memory = None
        self._last_update = evidence.now
        if lost:
            return NOTHING_HEARD

        yield from links.summing()
        neighbours = tuple([name for name in names if name not in anchors])
        step: Step = yield step_of(self._network, self._node(evidence, names, bool(neighbours)))
        (x, y), (east, north) = self._position, step.move
        self._position = position = x + east, y + north
        self._memory, self._briefing = step.memory, Briefing(step.digest, anchor_age)
        caution = (_CAUTION_WITH_PEERS if neighbours else _CAUTION) * (1 + _FEW_ANCHORS / len(anchors) ** 2)
        return Estimate(
            position,
            step.radius95 * caution,
            standalone=step.centroid if neighbours and not self._pinned else position,
            anchors=tuple([name for name in names if name in anchors]),
            neighbours=neighbours,
        )

    @staticmethod
    def _anchor_age(evidence: Evidence) -> float:
        links, states, least = evidence.links, evidence.states, math.inf
        for row in evidence.rows:
            silence = links.silence_of(row)
            if silence < least:  # else the link cannot lower it
                far_age = state.anchor_age if (state := states.get(links.names[row])) else 0
                least = min(least, layout.anchor_age(silence, links.to_anchor[row], far_age, max))
        return least

    def _node(self, evidence: Evidence, names: list[str], among_neighbours: bool) -> Node:
        facts, links, states = self._facts, evidence.links, evidence.states
        own = layout.own_columns(
            bounds=self._bounds,
            fresh=self._memory is None,
            pinned=self._pinned,
            height=nan if facts.z is None else facts.z,
            rssi_1m=facts.rssi_1m or nan,
        )
        gains = {} if among_neighbours else self.corrections  # among neighbours, anchors learn their own gains
        far, heard, anchors, places = [], [], self._site.anchors, self._site.places
        for name in names:
            state, anchor = states.get(name), anchors.get(name)
            end = anchor or states[name]
            columns = layout.far_columns(
                place=places[name] if anchor else states[name].position,
                used=True,
                anchor=anchor is not None,
                broadcasts=state is not None,
                height=nan if end.z is None else end.z,
                rssi_1m=end.rssi_1m or nan,
            )
            far.append(pack_far(*columns, gains.get(name, 0.0)))
            heard.append(state.digest if state else SILENCE)
        sums = links.sums if len(far) == len(links.names) else links.sums.take(evidence.rows, 0)
        memory = _NO_MEMORY if self._memory is None else self._memory
        return Node(pack_own(*own, *self._position), far, sums, heard, memory, among_neighbours and not self._pinned)
