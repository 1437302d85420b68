"""Where a site has been learned, from the lessons seen on a broker or kept in a file."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from peerfix.agents.teaching import MAX_TEACHERS
from peerfix.formats.lessons import from_lesson
from peerfix.models.layout import layout_of
from peerfix.models.survey import Survey
from peerfix.shared.lessons import Lesson, Lessons
from peerfix.shared.site import Bounds, Point, Site

_TOLD_WEIGHT = 3.0  # a told visit against one that was worked out
_REACH = 2.0  # m from the nearest spot, beyond which there is a hole
_MIN_HOLE = 1.0  # m²


class Square(NamedTuple):
    floor: str | None
    x: float  # of its middle
    y: float
    size: float
    share: float  # from 0 to 1


class Hole(NamedTuple):
    """A connected area that no lesson comes near."""

    floor: str | None
    area: float
    box: Bounds
    deepest: Point
    """Its point farthest from any: the place to go next."""


class Coverage:
    def __init__(self, lessons: Lessons | None = None) -> None:
        self._lessons = dict(lessons or {})
        self.revision = 0

    def add(self, sender: str, lesson: Lesson) -> None:
        """Keeps those of the senders heard last, since only teachers go on speaking."""
        self.revision += self._lessons.pop(sender, None) != lesson
        self._lessons = dict([*self._lessons.items(), (sender, lesson)][-2 * MAX_TEACHERS :])

    def clear(self) -> None:
        self._lessons, self.revision = {}, self.revision + 1

    def cells(self, site: Site) -> list[Square]:
        if not site.measured:
            return []
        layout, spots = layout_of(site), self._spots(site)
        size, shares = layout.spot, dict[tuple[int, float, float], float]()
        x, y = (
            (axis // size + 0.5) * size + origin for axis, origin in zip(spots.places[:2], layout.origin, strict=True)
        )
        squares = zip(layout.floor_of_zone[spots.places.zone].tolist(), x.tolist(), y.tolist(), strict=True)
        for square, share in zip(squares, spots.say.max(axis=1).tolist(), strict=True):
            shares[square] = max(share, shares.get(square, 0))  # a wall may cut a square into two spots
        return [Square(layout.floors[floor], x, y, size, share) for (floor, x, y), share in shares.items()]

    def rooms(self, site: Site) -> dict[str, float]:
        """From 0 to 1: how well the best-known spot of each is known."""
        spots, shares = self._spots(site), np.zeros(len(layout_of(site).rooms))
        np.maximum.at(shares, spots.places.zone, spots.say.max(axis=1))
        return dict(zip(site.rooms, shares.tolist(), strict=False))

    def unheard(self, site: Site) -> list[str]:
        heard = self._spots(site).weights.sum(axis=0).tolist()
        return [anchor for anchor, known in zip(site.anchors, heard, strict=True) if not known]

    def holes(self, site: Site) -> list[Hole]:
        """Largest first."""
        from scipy import ndimage  # slow to load

        layout, places = layout_of(site), self._spots(site).places
        unvisited, size = np.ones(layout.shape, bool), np.array(layout.cell_size)
        unvisited[layout.floor_of_zone[places.zone], *layout.cells_at(places.x, places.y)] = False
        holes = []
        for floor, name in enumerate(layout.floors):
            gaps = np.asarray(ndimage.distance_transform_edt(unvisited[floor], size[::-1]))
            labels, count = ndimage.label((gaps > _REACH) | unvisited[floor].all())
            for inside in (labels == label for label in range(1, count + 1)):
                cells = layout.centres[:, floor, inside].T + layout.origin
                box = Bounds(*(cells.min(axis=0) - size / 2).tolist(), *(cells.max(axis=0) + size / 2).tolist())
                x, y = cells[gaps[inside].argmax()].tolist()
                holes.append(Hole(name, float(len(cells) * size.prod()), box, (x, y)))
        return sorted((hole for hole in holes if hole.area >= _MIN_HOLE), key=lambda hole: -hole.area)

    def _spots(self, site: Site) -> Survey:
        layout, parts = layout_of(site), []
        for lesson in self._lessons.values():
            with suppress(ValueError):  # agents leave a malformed one out too
                surveys = from_lesson(layout, lesson)
                parts += [surveys.used, surveys.told._replace(weights=_TOLD_WEIGHT * surveys.told.weights)]
        return Survey.empty(layout).joined(*parts).merged(layout)
