"""A site as cells: where a device can be, in which room, and what lies between it and each anchor.

A site with no coordinates has a cell per room.
"""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from peerfix.models.polygons import area, contains, depth
from peerfix.shared.arrays import Flags, Floats, Integers
from peerfix.shared.site import Anchor, Bounds, Plan, Point, Room, Site

_CELL = 0.7  # m, unless the anchors are so far apart that finer cells would tell nothing
_CELLS_BETWEEN_ANCHORS, _MAX_CELLS = 14, 250_000
# One belief covers a patch. A site that is longer than one has fewer, larger cells, if its anchors and rooms allow.
_PATCH_SIDE = 32  # cells
_LARGE, _TALL = (8, 3), (6, 2.3)  # cells between anchors, and such spacings across a patch; tall is three floors
_LARGE_CELLS_ACROSS_A_ROOM = 6
_CELLS_ACROSS_A_SPOT = 2
_FAR = 1e3  # m: stands for the way between floors, or between rooms that have no places
_MARGIN = 0.01  # m inside an outline, so that rounding cannot put a fix over it
_SKETCHED_REACH = 7.0  # m
_HALL, _MANY_ROOMS = 200.0, 3  # m² from which a room is a hall
STOREY = 3.0  # m
_NEAREST = 1.0  # m that heights keep between a device and an anchor
_MAX_WALLS = 3  # beyond which a signal finds a way round
_WALLS_ACROSS_FLOORS = 0.5  # a slanting ray passes over or under the others
# Without coordinates, an anchor is in this room or it is not.
_METRES_IN_ROOM, _METRES_ELSEWHERE = 2.0, 7.0
# Prior chances of a cell, against one in an ordinary room.
_WITH_ANCHOR = 1.6  # people put anchors where they spend time
_UNDRAWN = 0.03  # outside every outline, on a floor that is nearly all drawn
_UNMARKED = 0.02  # with neither an outline nor an anchor: only a mark can say what it sounds like

DECADES, WALLS, SLABS = range(3)
"""The terms of a path: log10 of its length in metres, and what it passes through."""


class Place(NamedTuple):
    """`zone` numbers the site's rooms, and then each floor's space outside all rooms."""

    x: float
    y: float
    zone: int


class Places(NamedTuple):
    """The same, as columns."""

    x: Floats
    y: Floats
    zone: Integers


class Layout:
    """Coordinates are relative to `origin`, which lets them be float32."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.anchors = list(site.anchors)
        self.anchor_numbers = {name: number for number, name in enumerate(self.anchors)}
        self.floors: list[str | None] = [*site.floors] or [None]
        self.rooms: list[str | None] = [*site.rooms, *[None] * len(self.floors)]
        """By zone."""
        self.room_numbers = {room: zone for zone, room in enumerate(site.rooms)}
        floors = [*(room.floor for room in site.rooms.values()), *self.floors]
        self.floor_of_zone = np.array([self.floor_number(floor) for floor in floors])
        self.origin: Point = site.area[:2] if site.measured else (0.0, 0.0)
        self.cell, self.patch_side = 1.0, len(site.rooms)
        self.spot = 1.0
        """The side of the squares by which surveys are kept."""
        self._sketched: set[int] = set()  # the rooms that have no outline yet, but an anchor with a place
        self.shape = 1, 1, len(site.rooms)
        """Floors, rows and columns."""
        if site.measured:
            self._rasterise()
        else:
            self.zones = np.arange(len(site.rooms)).reshape(self.shape)
        self.anchor_places = self._place_anchors()

    def floor_number(self, floor: str | None) -> int:
        return self.floors.index(floor) if floor in self.floors else 0

    def cell_at(self, x: float, y: float) -> tuple[int, int]:
        """The row and column of one place; for that, NumPy is slow."""
        (width, height), (_, rows, columns) = self.cell_size, self.shape
        return min(max(int(y / height), 0), rows - 1), min(max(int(x / width), 0), columns - 1)

    def zone_at(self, floor: int, x: float, y: float) -> int:
        """Exactly, by the outlines. Of nested rooms, the smallest counts."""
        point = x + self.origin[0], y + self.origin[1]
        for zone, (west, south, east, north), outline in self._outlines[floor]:
            if west <= point[0] <= east and south <= point[1] <= north and contains(outline, *point):
                return zone
        if self._sketched and (zone := self.zones.item(floor, *self.cell_at(x, y))) in self._sketched:
            return zone
        return len(self.site.rooms) + floor

    def paths(self, anchors: Integers, places: Places, floors: int) -> Floats:
        """The terms of the path from each anchor to each place: (terms, anchors, places).

        The places are the same cells on each of so many `floors`.
        """
        start_x, start_y, start_zone = Places._make(column[anchors, None, None] for column in self.anchor_places)
        x, y, zone = Places._make(column.reshape(floors, -1) for column in places)
        floor = self.floor_of_zone[zone[:, :1]]
        slabs = np.abs(floor - self.floor_of_zone[start_zone]).astype(np.float32)
        if self.site.measured:
            east, north = x - start_x, y - start_y
            squared = east**2 + north**2 + (STOREY * slabs) ** 2 + _NEAREST**2
            walls = np.zeros(squared.shape, np.uint8)
            before: Integers = np.where(slabs == 0, start_zone, self.zones_at(floor, start_x, start_y))
            clear_of_anchor = self.cell / np.sqrt(squared)  # an anchor in a wall's cell is still in its own room
            for share in np.arange(1, self._ray_steps, dtype=np.float32) / self._ray_steps:
                here = self.zones_at(floor, start_x + share * east[:, :1], start_y + share * north[:, :1])
                np.copyto(here, before, where=share <= clear_of_anchor)
                walls += here != before
                before = here
            walls += zone != before
            crossed = np.minimum(walls, _MAX_WALLS) * np.where(slabs, np.float32(_WALLS_ACROSS_FLOORS), 1)
            terms = np.log10(squared) / 2, crossed, np.broadcast_to(slabs, squared.shape)
        else:
            elsewhere, slabs = zone != start_zone, np.abs(self.floor_of_zone[zone] - self.floor_of_zone[start_zone])
            terms = np.log10(np.where(elsewhere, _METRES_ELSEWHERE, _METRES_IN_ROOM)), elsewhere * (slabs == 0), slabs
        return np.array(terms, np.float32).reshape(3, len(anchors), -1)

    def is_well_inside(self, zone: int, x: float, y: float) -> bool:
        floor = self.floor_of_zone.item(zone)
        if self._inner_zones.item(floor, *self.cell_at(x, y)) == zone:
            return True
        if box := self._plain_boxes.get(zone):
            return box[0] < x < box[2] and box[1] < y < box[3]
        return self.zone_at(floor, x - _MARGIN, y - _MARGIN) == zone == self.zone_at(floor, x + _MARGIN, y + _MARGIN)

    def anchor_place(self, anchor: int) -> Place:
        x, y, zone = self.anchor_places
        return Place(float(x[anchor]), float(y[anchor]), int(zone[anchor]))

    def room_place(self, zone: int) -> Place | None:
        """Well inside it. None for a room that has no cell, on a site with coordinates."""
        if not self.site.measured:
            return Place(0.0, 0.0, zone)
        x, y = self.centres[:, self.zones == zone]
        cell = np.argmin((x - x.mean()) ** 2 + (y - y.mean()) ** 2) if len(x) else None
        return None if cell is None else Place(float(x[cell]), float(y[cell]), zone)

    def distances(self, first: Places, second: Places) -> Floats:
        """From each of the first to each of the second."""
        if not self.site.measured:
            return np.asarray(np.float32(_FAR) * (first.zone[:, None] != second.zone))
        (x, y, rise), (far_x, far_y, far_rise) = (
            np.array([x, y, _FAR * self.floor_of_zone[zone]], np.float32) for x, y, zone in (first, second)
        )
        squares = np.square(x[:, None] - far_x) + np.square(y[:, None] - far_y) + np.square(rise[:, None] - far_rise)
        return np.asarray(np.minimum(np.sqrt(squares), 50))  # farther, and exponentials of it would be subnormal

    @property
    def _ray_steps(self) -> int:
        """In which a path is searched for walls."""
        return self.patch_side // 2 if self.site.rooms else 1

    @cached_property
    def _outlines(self) -> list[list[tuple[int, list[float], tuple[Point, ...]]]]:
        """By floor, smallest first: the zone, its box and its corners."""
        outlines: list[list[tuple[int, list[float], tuple[Point, ...]]]] = [[] for _ in self.floors]
        drawn = [(zone, room.points) for zone, room in enumerate(self.site.rooms.values()) if room.points]
        for zone, points in sorted(drawn, key=lambda room: area(room[1])):
            box = [*np.min(points, axis=0).tolist(), *np.max(points, axis=0).tolist()]
            outlines[self.floor_of_zone[zone]].append((zone, box, points))
        return outlines

    @cached_property
    def _plain_boxes(self) -> dict[int, list[float]]:
        """Of the rectangular rooms that no other reaches into, as most are: what lies well inside."""
        boxes = {}
        for outlines in filter(None, self._outlines):
            inner = np.array([box for _, box, _ in outlines]) - self.origin * 2 + np.multiply(_MARGIN, [1, 1, -1, -1])
            for (zone, box, points), own in zip(outlines, inner, strict=True):
                overlapping = ((inner[:, :2] < own[2:]) & (inner[:, 2:] > own[:2])).all(axis=1)
                if overlapping.sum() == 1 and math.isclose(area(points), (box[2] - box[0]) * (box[3] - box[1])):
                    boxes[zone] = own.tolist()
        return boxes

    @cached_property
    def is_walled(self) -> bool:
        """Whether it is mostly rooms, and not a hall with a few drawn into it."""
        cells = np.bincount(self.zones.ravel(), minlength=len(self.rooms))[: len(self.site.rooms)]
        small = cells[(cells > 0) & (cells * self.cell**2 < _HALL)]
        return len(small) >= _MANY_ROOMS and 2 * int(small.sum()) > self.zones.size

    @cached_property
    def _inner_zones(self) -> Integers:
        """The zone of each cell that has only its own kind all round, and -1 for the others."""
        around = sliding_window_view(np.pad(self.zones, ((0, 0), (1, 1), (1, 1)), constant_values=-1), (3, 3), (1, 2))
        return np.where((around == self.zones[..., None, None]).all(axis=(3, 4)), self.zones, -1)

    def _rasterise(self) -> None:
        site = self.site
        width, height = np.subtract(site.area[2:], site.area[:2]).tolist()
        self._choose_cell(width, height)
        self.shape = floors, rows, columns = (
            len(self.floors),
            math.ceil(height / self.cell),
            math.ceil(width / self.cell),
        )
        self.cell_size = width / columns, height / rows
        self.zones = np.arange(floors)[:, None, None] + np.full(self.shape, len(site.rooms))
        xs, ys = ((np.arange(count) + 0.5) * size for count, size in zip((columns, rows), self.cell_size, strict=True))
        self.centres = np.array([np.broadcast_to(axis, self.shape) for axis in (xs, ys[:, None])], np.float32)
        self._sketch()
        for floor, outlines in enumerate(self._outlines):
            for zone, _, points in reversed(outlines):
                self._draw(floor, zone, np.subtract(points, self.origin))

    def _choose_cell(self, width: float, height: float) -> None:
        surface, length = width * height * len(self.floors), max(width, height)
        spacing = math.sqrt(surface / len(self.site.anchors))
        fine = max(_CELL, spacing / _CELLS_BETWEEN_ANCHORS, math.sqrt(surface / _MAX_CELLS), length / 5000)
        self.cell, self.spot, self.patch_side = fine, _CELLS_ACROSS_A_SPOT * fine, _PATCH_SIDE
        if length > _PATCH_SIDE * fine:
            room = math.sqrt(
                median([area(room.points) for room in self.site.rooms.values() if room.points] or [surface])
            )
            between, spacings = _LARGE if len(self.floors) < 3 else _TALL
            self.cell = max(fine, min(spacing / between, room / _LARGE_CELLS_ACROSS_A_ROOM))
            across = max(spacings * spacing, _PATCH_SIDE * fine)
            self.patch_side = min(2 * round(across / self.cell / 2), _PATCH_SIDE)

    def _sketch(self) -> None:
        """A room with no outline takes the cells around its anchors, so that giving those places loses no room."""
        site, nearest = self.site, np.full(self.shape, _SKETCHED_REACH)
        for name, anchor in site.anchors.items():
            if anchor.room in self.room_numbers and not site.rooms[anchor.room].points:
                zone, (x, y) = self.room_numbers[anchor.room], np.subtract(site.places[name], self.origin)
                floor = self.floor_of_zone[zone]
                metres = np.hypot(self.centres[0, floor] - x, self.centres[1, floor] - y)
                self.zones[floor][metres < nearest[floor]] = zone
                nearest[floor] = np.minimum(nearest[floor], metres)
                self._sketched.add(zone)

    def _draw(self, floor: int, zone: int, corners: Floats) -> None:
        first, last = (self.cell_at(*corner) for corner in (corners.min(axis=0), corners.max(axis=0)))
        box = floor, slice(first[0], last[0] + 1), slice(first[1], last[1] + 1)
        inside = contains(corners.tolist(), self.centres[0][box], self.centres[1][box])
        self.zones[box] = np.where(inside, zone, self.zones[box])
        if not np.any(inside):  # a cupboard between the centres takes over the cell that it lies in
            middle = np.subtract([*self.site.rooms.values()][zone].middle, self.origin)
            cell = floor, *self.cell_at(*middle)
            self.zones[cell] = zone
            self.centres[:, *cell] = middle

    def cells_at(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        _, rows, columns = self.shape
        width, height = self.cell_size
        row, column = (y / height).clip(0, rows - 1), (x / width).clip(0, columns - 1)
        return row.astype(np.int32), column.astype(np.int32)

    def zones_at(self, floor: Integers, x: Floats, y: Floats) -> Integers:
        (_, rows, columns), (row, column) = self.shape, self.cells_at(x, y)
        zones: Integers = self.zones.take(floor * (rows * columns) + (row * columns + column))
        return zones

    def _place_anchors(self) -> Places:
        site, rows = self.site, []
        for name, anchor in site.anchors.items():
            x, y = np.subtract(site.places[name], self.origin).tolist() if site.measured else (0.0, 0.0)
            floor = self.floor_number(anchor.floor)
            zone = self.room_numbers[anchor.room] if anchor.room in self.room_numbers else self.zone_at(floor, x, y)
            if self.rooms[zone] is None and site.measured:  # in a wall, just outside the outline of its room
                depths = {near: depth(points, site.places[name]) for near, _, points in self._outlines[floor]}
                zone = max(depths, key=depths.__getitem__) if max(depths.values(), default=-1) > -0.5 else zone
            rows.append((x, y, zone))
        x_column, y_column, zones = np.array(rows, np.float32).T
        return Places(x_column, y_column, zones.astype(int))

    @property
    def is_indoors(self) -> Flags:
        """By zone: all but what is left undrawn around a drawn floor."""
        return self.zone_priors >= 1

    @cached_property
    def zone_priors(self) -> Floats:
        """The chance of a cell of each zone, against one of an ordinary room."""
        priors = np.full(len(self.rooms), 1.0 if self.site.measured else _UNMARKED)
        if self.site.measured:
            drawn = (self.zones < len(self.site.rooms)).mean(axis=(1, 2))
            priors[len(self.site.rooms) :] = np.interp(drawn, (0.2, 0.6), (1, _UNDRAWN))
        with_anchor = self.anchor_places.zone
        priors[with_anchor[with_anchor < len(self.site.rooms)]] = _WITH_ANCHOR if self.site.measured else 1
        return priors


def layout_of(site: Site) -> Layout:
    """One for all the agents of a process, and the same one after an edit that leaves the building as it is."""
    anchors = tuple((name, replace(anchor, identities=(), name="")) for name, anchor in site.anchors.items())
    return _layout_of(site.bounds, anchors, tuple(site.rooms.items()), tuple(site.floors))


@lru_cache(4)
def _layout_of(
    bounds: Bounds | None,
    anchors: tuple[tuple[str, Anchor], ...],
    rooms: tuple[tuple[str, Room], ...],
    floors: tuple[str, ...],
) -> Layout:
    return Layout(Site("", bounds, dict(anchors), rooms=dict(rooms), floors=dict.fromkeys(floors, Plan())))
