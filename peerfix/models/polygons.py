"""Points and polygons in the plane."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from peerfix.shared.arrays import Floats
from peerfix.shared.site import Point

_Coordinates = TypeVar("_Coordinates", float, Floats)


def _edges(corners: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    return zip(corners, [*corners[1:], corners[0]], strict=True)


def area(corners: Sequence[Point]) -> float:
    x, y = corners[0]  # measured from a corner, so that a far origin costs no precision
    return abs(sum((x0 - x) * (y1 - y) - (x1 - x) * (y0 - y) for (x0, y0), (x1, y1) in _edges(corners))) / 2


def contains(corners: Sequence[Point], x: _Coordinates, y: _Coordinates) -> Any:
    """Whether a point is inside, or for arrays, which points are: a ray to the east crosses an odd number of edges."""
    inside: Any = False
    for (x0, y0), (x1, y1) in _edges(corners):
        if y0 != y1:
            inside = inside ^ (((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)))
    return inside


def nearest_on_outline(corners: Sequence[Point], point: Point) -> Point:
    x, y = point
    feet = []
    for (x0, y0), (x1, y1) in _edges(corners):
        run, rise = x1 - x0, y1 - y0
        along = min(max(((x - x0) * run + (y - y0) * rise) / (run * run + rise * rise or 1), 0), 1)
        feet.append((x0 + along * run, y0 + along * rise))
    return min(feet, key=lambda foot: math.dist(foot, point))


def depth(corners: Sequence[Point], point: Point) -> float:
    """The distance to the outline: positive inside, negative outside."""
    distance = math.dist(point, nearest_on_outline(corners, point))
    return distance if contains(corners, *point) else -distance
