"""How devices move: stops joined by walks."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from peerfix.scenarios.simulation.plans import Floor
from peerfix.shared.arrays import Floats, Integers


@dataclass(frozen=True)
class Gait:
    """The habits of whoever carries a device."""

    speed: float = 1.0  # m/s
    mean_stop: float = 8.0  # s
    reach: float = np.inf  # m: the longest leg
    silent_on_the_move: bool = False  # as in a survey, which logs at its stops only


@dataclass(frozen=True)
class Route:
    """Knots between which a device moves at a steady pace."""

    times: Floats
    points: Floats
    headings: Floats  # radians, from each knot to the next
    silent_on_the_move: bool = False
    storeys: Floats | None = None  # at each knot; None stays on the lowest

    @classmethod
    def standing(cls, point: Floats, heading: float, storey: int = 0) -> "Route":
        return cls(np.zeros(1), np.array([point], float), np.array([heading]), storeys=np.array([storey], float))

    def storey_at(self, times: Floats) -> Integers:
        storeys = np.zeros(len(self.times)) if self.storeys is None else self.storeys
        return np.rint(np.interp(times, self.times, storeys)).astype(int)

    def at(self, times: Floats) -> Floats:
        """Columns x, y, heading and metres walked so far."""
        walked = np.append(0, np.cumsum(np.linalg.norm(np.diff(self.points, axis=0), axis=1)))
        x, y, odometer = (np.interp(times, self.times, column) for column in (*self.points.T, walked))
        knot = np.maximum(np.searchsorted(self.times, times, side="right") - 1, 0)
        return np.stack([x, y, self.headings[knot], odometer], axis=-1)


def draw_walk(rng: Generator, floor: Floor, start: Floats, gait: Gait, duration: float) -> Route:
    """Stops and walks from `start` that fill `duration` seconds."""
    times, points, headings = [0.0], [start], [rng.uniform(-np.pi, np.pi)]
    while times[-1] < duration:
        times.append(times[-1] + gait.mean_stop * rng.gamma(2, 0.5))
        points.append(points[-1])
        headings.append(headings[-1])
        left = gait.reach * rng.uniform(0.5, 1)
        speed = gait.speed * rng.uniform(0.8, 1.2)
        for corner in floor.path(points[-1], floor.places(rng, 1)[0])[1:]:
            leg = corner - points[-1]
            length = float(np.hypot(*leg)) + 1e-6
            covered = min(length, left)
            headings[-1] = float(np.arctan2(leg[1], leg[0]))
            times.append(times[-1] + covered / speed)
            points.append(points[-1] + leg * covered / length)
            headings.append(headings[-1])
            left -= covered
            if left <= 0:
                break
    return Route(np.array(times), np.array(points), np.array(headings), gait.silent_on_the_move)
