"""Which floor and which room a device is in, decided so as not to flicker."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping

from peerfix.agents.links import Links
from peerfix.models import link_statistics as stats
from peerfix.models.polygons import area, depth
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

_FLOOR_LOYALTY_DB = 2.0
_FLOOR_BLEND_DB = 12.0  # larger counts a floor's weaker anchors for more
_NEAR_WALL, _WELL_PAST_WALL = 0.3, 1.5  # m
_PATIENCE = 3  # ticks in a row that a move a little past a wall must last


def decide_floor(
    site: Site, links: Links, states: Mapping[str, State], current: str | None, ignored: Container[str]
) -> str | None:
    """The floor whose anchors are loudest, as a slab costs more than a few metres of air.

    Neighbours decide only if no anchor is heard; otherwise two close together could hold each other wrong.
    """
    by_anchors: dict[str | None, float] = defaultdict(float)
    by_neighbours: dict[str | None, float] = defaultdict(float)
    strengths = stats.strength(links.sums, links.silence, stats.RECENT)
    for name, strength in zip(links.names, strengths.tolist(), strict=True):
        if name in ignored:
            continue
        if anchor := site.anchors.get(name):
            by_anchors[anchor.floor] += 10 ** (strength / _FLOOR_BLEND_DB)
        elif (state := states.get(name)) and state.floor in site.floors:
            by_neighbours[state.floor] += 10 ** (strength / _FLOOR_BLEND_DB)
    loudness = by_anchors or by_neighbours
    if current in loudness:
        loudness[current] *= 10 ** (_FLOOR_LOYALTY_DB / _FLOOR_BLEND_DB)
    return max(loudness, key=loudness.__getitem__, default=None)


class Rooms:
    """Follows one device through the rooms of one floor. Of nested rooms, the smallest counts."""

    def __init__(self, site: Site, floor: str | None) -> None:
        outlines = {name: room.points for name, room in site.rooms.items() if room.floor == floor and room.points}
        self._outlines = dict(sorted(outlines.items(), key=lambda item: area(item[1])))
        self._boxes = {
            name: [edge(axis) for edge in (min, max) for axis in zip(*outline, strict=True)]
            for name, outline in self._outlines.items()
        }
        self._room: str | None = None
        self._doubts = 0

    def containing(self, point: Point) -> str | None:
        x, y = point
        around = (
            name
            for name, (west, south, east, north) in self._boxes.items()
            if west <= x <= east and south <= y <= north
        )
        return next((name for name in around if depth(self._outlines[name], point) >= 0), None)

    def update(self, point: Point) -> str | None:
        candidate = self.containing(point)
        if candidate == self._room:
            past_wall = 0.0
        elif self._room is None:
            past_wall = math.inf
        else:
            past_wall = -depth(self._outlines[self._room], point)
            if past_wall < 0 and candidate:  # into a room within this one
                past_wall = depth(self._outlines[candidate], point)
        self._doubts = self._doubts + 1 if past_wall > _NEAR_WALL else 0
        if past_wall > _WELL_PAST_WALL or self._doubts >= _PATIENCE:
            self._room, self._doubts = candidate, 0
        return self._room
