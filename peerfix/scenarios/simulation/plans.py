"""Floor plans: where one can stand, how one gets about, and what walls cost a signal."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from peerfix.shared.arrays import Floats, Integers


@dataclass
class Walls:
    """Parallel walls that cross the whole floor."""

    offsets: Floats = field(default_factory=lambda: np.zeros(0))
    losses_db: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def draw(cls, rng: Generator, length: float, spacing: float, loss_db: float) -> "Walls":
        offsets = np.cumsum(rng.uniform(0.6, 1.4, int(length / spacing) + 1) * spacing)
        return cls(offsets, loss_db * rng.uniform(0.4, 1.6, len(offsets)))

    def depth_db(self, coordinates: Floats) -> Floats:
        """Loss from the origin to each coordinate; a link loses the difference of its ends'."""
        depths: Floats = np.append(0.0, np.cumsum(self.losses_db))
        return depths[np.searchsorted(self.offsets, coordinates)]


@dataclass
class Floor:
    """A rectangle with a corner at the origin, in which people walk straight lines."""

    size: Floats
    walls: tuple[Walls, Walls] = field(default_factory=lambda: (Walls(), Walls()))
    clearance: float = 0.0  # m that places keep from the outer walls

    def places(self, rng: Generator, count: int) -> Floats:
        margin = np.minimum(self.clearance, self.size / 5)
        return rng.uniform(margin, self.size - margin, (count, 2))

    def path(self, start: Floats, end: Floats) -> Floats:
        """The corners passed on the way, both ends included."""
        return np.array([start, end])

    def walls_db(self, points: Floats, storeys: Integers) -> Floats:
        """What the walls cost each link. `points` is indexed by axis, end and link, and `storeys` by end and link."""
        depths = (walls.depth_db(axis).astype(np.float32) for walls, axis in zip(self.walls, points, strict=True))
        return np.asarray(sum(np.abs(far - near) for near, far in depths))


@dataclass
class Corridors(Floor):
    """A chain of straight corridors, with rooms along both sides."""

    corners: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    half_width: float = 1.2
    room_depth: float = 0.0

    def places(self, rng: Generator, count: int) -> Floats:
        legs = np.diff(self.corners, axis=0)
        lengths = np.linalg.norm(legs, axis=1)
        leg = rng.choice(len(legs), count, p=lengths / lengths.sum())
        reach = self.half_width + self.room_depth * (rng.random((count, 1)) < 0.5)
        along = self.corners[leg] + legs[leg] * rng.random((count, 1))
        places: Floats = along + reach * rng.uniform(-1, 1, (count, 2))
        return places

    def path(self, start: Floats, end: Floats) -> Floats:
        feet = self._feet(np.array([start, end]))
        first, last = np.linalg.norm(feet - [[start], [end]], axis=-1).argmin(axis=1)
        if first == last:
            return super().path(start, end)
        turns = self.corners[min(first, last) + 1 : max(first, last) + 1]
        return np.vstack([start, feet[0, first], turns[:: np.sign(last - first)], feet[1, last], end])

    def walls_db(self, points: Floats, storeys: Integers) -> Floats:
        """No wall stands between two places in one corridor."""
        ends = np.moveaxis(points, 0, -1)
        inside = np.abs(self._feet(ends) - ends[..., None, :]).max(axis=-1) <= self.half_width
        return np.where((inside[0] & inside[1]).any(axis=-1), 0, super().walls_db(points, storeys))

    def _feet(self, points: Floats) -> Floats:
        """The nearest point on the centre line of each corridor, all of which follow an axis."""
        ends = np.sort([self.corners[:-1], self.corners[1:]], axis=0)
        feet: Floats = np.clip(points[..., None, :], ends[0], ends[1])
        return feet


def draw_corridors(rng: Generator, length: float) -> Corridors:
    """One to four corridors at right angles, the longest about `length` metres."""
    count = rng.integers(1, 5)
    legs = np.zeros((count, 2))
    legs[np.arange(count), np.arange(count) % 2] = (
        length * np.append(1, rng.uniform(0.25, 0.7, count - 1)) * rng.choice([-1, 1], count)
    )
    corners = np.vstack([[0, 0], np.cumsum(legs, axis=0)])
    half_width, room_depth = rng.uniform(0.8, 2), rng.choice([0, rng.uniform(2, 6)])
    margin = half_width + room_depth
    corners += margin - corners.min(axis=0)
    size = corners.max(axis=0) + margin
    loss_db = rng.uniform(1.5, 7)
    walls = Walls.draw(rng, size[0], 4, loss_db), Walls.draw(rng, size[1], 4, loss_db)
    return Corridors(size, walls, corners=corners, half_width=half_width, room_depth=room_depth)
