"""The cells that one belief covers.

A home is a single patch. A larger site is covered by overlapping ones, so that a tick costs the same in any building.
"""

import math
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from peerfix.models.layout import STOREY, Layout, Place, Places
from peerfix.shared.arrays import Floats, Integers

_FLOORS, _ANCHORS = 3, 32
_BY_THE_EDGE = 0.3  # the prior chance of a cell at the bounds, against one in the middle
_EDGE_REACH, _EDGE_REACH_IN_ROOMS = 2.5, 1.5  # m over which that fades


class Patch:
    """A box of cells, flattened, with the anchors nearest to it."""

    def __init__(self, layout: Layout, box: tuple[slice, slice, slice]) -> None:
        self.layout = layout
        zones = layout.zones[box]
        self.shape, self.corner = zones.shape, tuple(side.start for side in box)
        self.is_whole_site = zones.size == layout.zones.size
        x, y = (axis[box].ravel() for axis in layout.centres) if layout.site.measured else np.zeros((2, zones.size))
        self.places = Places(x, y, zones.ravel())
        self.floor = layout.floor_of_zone[self.places.zone]
        self.anchors = self._nearest_anchors()
        self.anchors_within = int(np.count_nonzero(self.cells_of(layout.anchor_places) >= 0))
        self.names = [layout.anchors[anchor] for anchor in self.anchors]
        self.rows = {anchor: row for row, anchor in enumerate(self.anchors.tolist())}
        self.paths = layout.paths(self.anchors, self.places, self.shape[0])
        priors = layout.zone_priors[self.places.zone]
        if layout.site.measured:
            width, height = np.subtract(layout.site.area[2:], layout.origin)
            reach = _EDGE_REACH_IN_ROOMS if layout.is_walled else _EDGE_REACH
            for axis, length in ((x, width), (y, height)):
                priors = priors * _BY_THE_EDGE ** np.maximum(1 - np.minimum(axis, length - axis) / reach, 0)
        self.prior = (priors / priors.sum()).astype(np.float32)
        self.indoors = layout.is_indoors[self.places.zone] | ~layout.is_indoors[self.places.zone].any()
        self.middle = float(x.mean()), float(y.mean())
        east, north = x - self.middle[0], y - self.middle[1]
        self.moments = np.array([np.ones_like(x), east, north, east**2 + north**2], np.float32)
        """Times a belief, they give its total, its mean from `middle`, and its mean square."""
        self._moments_by_floor = [np.ascontiguousarray(part) for part in np.hsplit(self.moments, self.shape[0])]
        self._centres: dict[int, NDArray[np.complexfloating[Any]]] = {}
        self.spread = math.sqrt(self.moments[3] @ self.prior)

    def squares_from(self, x: float, y: float) -> Floats:
        """The squared distance of each cell, in the plane."""
        east, north = x - self.middle[0], y - self.middle[1]
        factors = np.array([east**2 + north**2 + 1e-3, -2 * east, -2 * north, 1], np.float32)
        squares: Floats = np.abs(factors.dot(self.moments))
        return squares

    def cells_of(self, places: Places) -> Integers:
        """-1 for a place beyond the patch."""
        layout = self.layout
        if not layout.site.measured:
            return np.where(places.zone < len(self.floor), places.zone, -1)
        floors, rows, columns = self._offsets
        row, column = layout.cells_at(places.x, places.y)
        cells: Integers = floors[layout.floor_of_zone[places.zone]] + rows[row] + columns[column]
        return cells.clip(-1)

    def moments_on(self, floor: int, belief: Floats) -> list[float]:
        """The belief's `moments` on one floor."""
        index = floor - self.corner[0]
        return list(self._moments_by_floor[index].dot(belief.reshape(self.shape[0], -1)[index]).tolist())

    def nearest_in(self, zone: int, x: float, y: float) -> Place:
        """Of the centres of the zone's cells."""
        if zone not in self._centres:
            self._centres[zone] = (self.places.x + 1j * self.places.y)[self.places.zone == zone]
        nearest = self._centres[zone].item(abs(self._centres[zone] - complex(x, y)).argmin())
        return Place(nearest.real, nearest.imag, zone)

    def overlap(self, other: "Patch") -> tuple[slice, ...]:
        """Of a stack of arrays of this patch's shape, the cells that the other has too."""
        shifts = np.subtract(other.corner, self.corner).tolist()
        sides = zip(shifts, other.shape, strict=True)
        return slice(None), *(slice(max(shift, 0), max(shift + count, 0)) for shift, count in sides)

    @cached_property
    def _offsets(self) -> list[Integers]:
        """By floor, row and column of the site: what each adds to a cell's number. Beyond the patch, far below 0."""
        offsets = [np.full(count, -len(self.floor)) for count in self.layout.shape]
        for axis, (first, count) in enumerate(zip(self.corner, self.shape, strict=True)):
            offsets[axis][first : first + count] = np.arange(count) * math.prod(self.shape[axis + 1 :])
        return offsets

    def is_around(self, place: Place, share: float) -> bool:
        """Whether the place lies within this share of the way from the middle to an edge that has cells beyond it."""
        layout = self.layout
        if not 0 <= layout.floor_of_zone.item(place.zone) - self.corner[0] < self.shape[0]:
            return False
        (west, east), (south, north) = self._reaches
        x, y = (place.x - self.middle[0]) / share, (place.y - self.middle[1]) / share
        return west <= x <= east and south <= y <= north

    @cached_property
    def _reaches(self) -> list[tuple[float, float]]:
        """Along x and y, from the middle to each edge. An edge of the site is infinitely far."""
        reaches = []
        for size, axis in zip(self.layout.cell_size, (2, 1), strict=True):
            first, count, half = self.corner[axis], self.shape[axis], size * self.shape[axis] / 2
            reaches.append(
                (-half if first else -math.inf, half if first + count < self.layout.shape[axis] else math.inf)
            )
        return reaches

    def _nearest_anchors(self) -> Integers:
        layout, (x, y, zones) = self.layout, self.layout.anchor_places
        if not layout.site.measured:
            return np.arange(len(zones))
        rise = 2 * STOREY * (layout.floor_of_zone[zones] - self.floor.mean())
        squared = (x - self.places.x.mean()) ** 2 + (y - self.places.y.mean()) ** 2 + rise**2
        within = len(zones) if self.is_whole_site else _ANCHORS
        return np.sort(np.argsort(squared, kind="stable")[:within])


_IN_USE: WeakValueDictionary[tuple[Layout, int, int, int], Patch] = WeakValueDictionary()


def patch_around(layout: Layout, place: Place) -> Patch:
    """The patch that has this place nearest to its middle."""
    if not layout.site.measured:
        return _patch_at(layout, 0, 0, 0)
    floors, rows, columns = layout.shape
    side, stride = layout.patch_side, layout.patch_side // 2
    row, column = (
        min(max(round((cell - stride) / stride) * stride, 0), max(count - side, 0))
        for cell, count in zip(layout.cell_at(place.x, place.y), (rows, columns), strict=True)
    )
    floor = min(max(int(layout.floor_of_zone[place.zone]) - 1, 0), max(floors - _FLOORS, 0))
    return _patch_at(layout, floor, row, column)


@lru_cache(32)
def _patch_at(layout: Layout, floor: int, row: int, column: int) -> Patch:
    """The one that some agent still uses, however many others have been made since."""
    if not (patch := _IN_USE.get((layout, floor, row, column))):
        side = layout.patch_side
        box = slice(floor, floor + _FLOORS), slice(row, row + side), slice(column, column + side)
        patch = _IN_USE[layout, floor, row, column] = Patch(layout, box)
    return patch
