"""Random homes as people equip them: fewer nodes than rooms, at sockets, and residents who mostly sit."""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from peerfix.formats.recording import Recording
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import check_packet_count, record, site_of
from peerfix.scenarios.simulation.routes import Route
from peerfix.scenarios.simulation.variety import log_uniform
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.errors import InputError
from peerfix.shared.site import Bounds, Room

_ROOMS_PER_FLOOR = 7
_DOOR, _SEATS = 0.9, 3  # m wide; per room
_STAIRS_SECONDS = 6.0


@dataclass
class HomePlan(Floor):
    """Rectangular rooms on one or more storeys, with a loss of its own for each wall."""

    rooms: list[tuple[int, Bounds]] = field(default_factory=list)
    doors: dict[int, dict[int, Floats]] = field(default_factory=dict)
    """From each room to those beside it, and the place between them. Stairs count as a door."""
    partitions: list[tuple[int, int, float, float, float, float]] = field(default_factory=list)
    """Storey, the axis across the wall, its offset there, both ends along it, and dB."""

    def walls_db(self, points: Floats, storeys: Integers) -> Floats:
        loss = np.zeros(points.shape[-1])
        for storey, axis, offset, start, end, wall_db in self.partitions:
            (near, far), (near_along, far_along) = points[axis] - offset, points[1 - axis]
            share = near / (near - far + 1e-9)
            along = near_along + share * (far_along - near_along)
            at_storey = np.where(share < 0.5, storeys[0], storeys[1]) == storey
            loss += wall_db * ((near * far < 0) & (along >= start) & (along <= end) & at_storey)
        return loss


def _draw_plan(rng: Generator, rooms: int) -> HomePlan:
    storeys = -(-rooms // _ROOMS_PER_FLOOR)
    stretch, surface = rng.uniform(1, 1.4), rooms / storeys * rng.uniform(9, 18)
    plan = HomePlan((surface**0.5 * np.array([stretch, 1 / stretch])).round(1))
    usual_db = log_uniform(rng, 2, 11)  # from plasterboard to brick
    for storey in range(storeys):
        boxes = [np.array([[0, 0], plan.size])]
        for _ in range(len(range(storey, rooms, storeys)) - 1):
            box = boxes.pop(int(np.argmax([np.diff(box, axis=0).prod() * rng.uniform(0.5, 1) for box in boxes])))
            axis = int(np.diff(box, axis=0).argmax())
            cut = round(box[0, axis] + rng.uniform(0.35, 0.65) * (box[1, axis] - box[0, axis]), 1)
            low, high = box.copy(), box.copy()
            low[1, axis] = high[0, axis] = cut
            boxes += [low, high]
            plan.partitions.append(
                (storey, axis, cut, box[0, 1 - axis], box[1, 1 - axis], usual_db * rng.lognormal(0, 0.4))
            )
        plan.rooms += [(storey, Bounds(*box.ravel().tolist())) for box in boxes]
    _add_doors(plan, stairs=rng.uniform(0.3, 0.7, 2) * plan.size)
    return plan


def _add_doors(plan: HomePlan, stairs: Floats) -> None:
    for number, (storey, box) in enumerate(plan.rooms):
        plan.doors[number] = {}
        for other, (other_storey, other_box) in enumerate(plan.rooms[:number]):
            low, high = np.maximum(box[:2], other_box[:2]), np.minimum(box[2:], other_box[2:])
            if storey == other_storey and min(high - low) == 0 and max(high - low) >= _DOOR:
                plan.doors[number][other] = plan.doors[other][number] = (low + high) / 2
            elif storey == other_storey + 1 and Bounds(*low, *high).contains(*stairs):
                plan.doors[number][other] = plan.doors[other][number] = stairs


def _way(plan: HomePlan, start: int, goal: int) -> list[int]:
    """Through the fewest rooms."""
    ways, seen = deque([[start]]), {start}
    while (way := ways.popleft())[-1] != goal:
        ways += [[*way, room] for room in plan.doors[way[-1]] if room not in seen]
        seen.update(plan.doors[way[-1]])
    return way


def _place_in(rng: Generator, box: Bounds, margin: float) -> Floats:
    return rng.uniform(np.add(box[:2], margin), np.subtract(box[2:], margin))


def _draw_day(rng: Generator, plan: HomePlan, seats: Floats, liking: Floats, stay: float, seconds: int) -> Route:
    """From seat to seat through the doors. A stay lasts `stay` seconds as a rule, and now and then ten times that."""
    room = int(rng.choice(len(liking), p=liking))
    knots = [(0.0, *rng.choice(seats[room]), plan.rooms[room][0])]

    def go(place: Floats, storey: int, speed: float) -> None:
        time, x, y, before = knots[-1]
        taken = _STAIRS_SECONDS if storey != before else float(np.hypot(*(place - (x, y)))) / speed + 0.01
        knots.append((time + taken, *place, storey))

    while knots[-1][0] < seconds:
        storey, seat, leaves = (
            plan.rooms[room][0],
            np.array(knots[-1][1:3]),
            knots[-1][0] + stay * rng.lognormal(0, 1.1),
        )
        while knots[-1][0] < leaves:  # people shift in their seats, which changes the fading
            knots.append((min(knots[-1][0] + log_uniform(rng, 3, 120), leaves), *knots[-1][1:]))
            go(seat + rng.normal(0, 0.08, 2), storey, 0.3)
        goal, speed = int(rng.choice(len(liking), p=liking)), rng.uniform(0.6, 1.2)
        for here, there in pairwise(_way(plan, room, goal)):
            for side in (here, there):
                go(plan.doors[here][there], plan.rooms[side][0], speed)
        room = goal
        storey, box = plan.rooms[room]
        go(rng.choice(seats[room]) if rng.random() < 0.7 else _place_in(rng, box, 0.5), storey, speed)
    table = np.array(knots)
    turns = np.diff(table[:, 1:3], axis=0, append=table[-1:, 1:3])
    walked = np.hypot(*turns.T) > 0.5
    headings = np.arctan2(turns[:, 1], turns[:, 0])[np.maximum.accumulate(np.arange(len(table)) * walked)]
    return Route(table[:, 0], table[:, 1:3], headings, storeys=table[:, 3])


def simulate_home(
    *,
    rooms: int = 8,
    nodes: int = 4,
    people: int = 1,
    seconds: int = 1800,
    rate: float = 1.0,
    stay: float = 120.0,
    seed: int = 0,
    building_seed: int | None = None,
) -> Recording:
    """Listening nodes, and a phone for each person that sends `rate` packets a second.

    Recordings with one `building_seed` share their home and its nodes; it defaults to `seed`.
    """
    if not (1 <= nodes <= rooms <= 28 and 1 <= people <= 50 and 0 < rate <= 20):
        raise InputError("simulate up to 28 rooms, with at most a node each, 1 to 50 people, and a rate of at most 20")
    check_packet_count(people * nodes * rate * seconds)
    building = np.random.default_rng([seed if building_seed is None else building_seed, 2])
    rng = np.random.default_rng([seed, 3])
    plan = _draw_plan(building, rooms)
    air = Air(
        rssi_1m=building.uniform(-68, -54),
        exponent=building.uniform(1.7, 2.6),
        shadowing_db=building.uniform(2.5, 4.5),
        shadowing_length=building.uniform(1.2, 3),
        floor_db=log_uniform(building, 4, 18),
    )
    liking = np.array([(box.east - box.west) * (box.north - box.south) for _, box in plan.rooms])
    liking *= building.lognormal(0, 0.8, rooms)
    liking /= liking.sum()
    seats = np.array([[_place_in(building, box, 0.5) for _ in range(_SEATS)] for _, box in plan.rooms])
    radios = []
    for room in np.argsort(-liking * building.lognormal(0, 0.8, rooms))[:nodes]:
        storey, box = plan.rooms[room]
        socket, side = _place_in(building, box, 0.15), building.integers(4)
        socket[side % 2] = box[side] + (0.1 if side < 2 else -0.1)
        route = Route.standing(socket.round(2), building.uniform(-np.pi, np.pi), storey)
        height, gain_db = building.choice([0.3, 1.1]), building.normal(0, 3)
        radios.append(Node(route, height=height, receive_db=gain_db, lobes_db=(1.5, 1.5), rate=0, catch=0.8))
    for _ in range(people):
        habits = liking * rng.lognormal(0, 0.4, rooms)
        route = _draw_day(rng, plan, seats, habits / habits.sum(), stay, seconds)
        body_db, gain_db = rng.uniform(2, 9), rng.normal(0, 4)
        radios.append(
            Node(route, 0.9, transmit_db=gain_db, lobes_db=(1, 1), body_db=body_db, drift_db=1, rate=rate, catch=0)
        )
    scene = Scene(plan, air, radios, nodes, peer_links=False, anchor_links=False)
    ids = [f"{kind}-{number + 1}" for kind, count in (("node", nodes), ("phone", people)) for number in range(count)]
    floors = [f"floor-{storey}" for storey in range(plan.rooms[-1][0] + 1)]
    outlines = {
        f"room-{number}": Room(((west, south), (east, south), (east, north), (west, north)), floor=floors[storey])
        for number, (storey, (west, south, east, north)) in enumerate(plan.rooms, 1)
    }
    site = site_of(scene, "simulated-home", ids, floors=floors)
    return record(scene, replace(site, rooms=outlines), seconds, rng, building)
