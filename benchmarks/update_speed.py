"""One update of the default method, against solvers that people use, on the same ranges. Each has a learned map."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice, product
from typing import NamedTuple

import localization
import numpy as np
from scipy.optimize import least_squares

import peerfix
from peerfix import Core, Learned, Observation
from peerfix.agents.crew import Crew
from peerfix.formats.calibration_file import Calibration
from peerfix.formats.lessons import from_lesson
from peerfix.models.path_loss import distance_at
from peerfix.scenarios.shards import AgentSettings, Shard
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk
from peerfix.shared.arrays import Floats
from peerfix.shared.lessons import Lessons
from peerfix.shared.observations import Log
from peerfix.shared.site import Anchor, Bounds, Device, Plan, Room, Site

LEARNING, TICKS, ROUNDS = 600, 150, 6  # ticks before the clock starts; in a round; rounds, in which jobs take turns
TAGS, TAG_TICKS = 500, 40
Job = Callable[[], float]
"""Gives the seconds of CPU for one update in the next round."""


class Script(NamedTuple):
    """What one device has learned, and then what it hears and is sent in each tick."""

    site: Site
    lessons: Lessons
    ticks: list[tuple[list[Observation], list[tuple[str, bytes]]]]


def _localization(places: Floats, ranges: Floats) -> None:
    project = localization.Project(mode="2D", solver="LSE")
    target, _ = project.add_target()
    for number, (place, distance) in enumerate(zip(places, ranges, strict=True)):
        project.add_anchor(number, tuple(place))
        target.add_measure(number, distance)
    with contextlib.redirect_stdout(io.StringIO()):
        project.solve()


PEERS: dict[str, Callable[[Floats, Floats], object]] = {
    "SciPy's Levenberg-Marquardt": lambda at, d: least_squares(
        lambda p: np.hypot(*(at - p).T) - d, at.mean(0), method="lm"
    ),
    "Localization": _localization,
    "BPS's method": lambda at, d: least_squares(lambda p: (np.hypot(*(at - p).T) - d) / d, at.mean(0)),
}


def _floors_of_rooms(columns: int, rows: int, floors: int, size: tuple[float, float]) -> Site:
    """A grid of equal rooms, with an anchor in each."""
    width, depth = size[0] / columns, size[1] / rows
    rooms, anchors = {}, {}
    for floor, column, row in product(range(floors), range(columns), range(rows)):
        west, south, name = column * width, row * depth, f"{floor}-{column}-{row}"
        corners = (west, south), (west + width, south), (west + width, south + depth), (west, south + depth)
        rooms[name] = Room(corners, floor=f"floor-{floor}")
        anchors[f"beacon-{name}"] = Anchor(west + 0.3 * width, south + 0.6 * depth, f"floor-{floor}")
    plans = {f"floor-{floor}": Plan() for floor in range(floors)}
    return Site("building", Bounds(0, 0, *size), anchors, rooms=rooms, floors=plans)


def _flat() -> Site:
    return _floors_of_rooms(4, 2, 1, (12, 8))


def _building() -> Site:
    return _floors_of_rooms(10, 6, 5, (100, 100))


def _hall() -> Site:
    return replace(_floors_of_rooms(4, 2, 1, (20, 12)), rooms={})


def _walk(site: Site, seconds: int, seed: int = 0) -> list[list[Observation]]:
    """A device walks the middle floor from the second 1, and hears its eight nearest anchors."""
    rng, (_, _, east, north) = np.random.default_rng(seed), site.area
    names, places = list(site.anchors), np.array(list(site.places.values()))
    floors = np.array([list(site.floors).index(anchor.floor) for anchor in site.anchors.values()])
    slabs = np.abs(floors - len(site.floors) // 2)
    floor = Floor(np.array([east, north]))
    route, ticks = draw_walk(rng, floor, floor.places(rng, 1)[0], Gait(), seconds), []
    for now, place in enumerate(route.at(np.arange(seconds))[:, :2], 1):
        levels = -60 - 23 * np.log10(np.linalg.norm(places - place, axis=1) + 1) - 10 * slabs
        nearest = np.argsort(-levels)[:8].tolist()
        ticks.append([Observation(now - 0.5, names[far], round(levels[far] + rng.normal(0, 4))) for far in nearest])
    return ticks


def _alone(site: Site) -> Script:
    walk, core = _walk(site, LEARNING + ROUNDS * TICKS), Core(site, "walker-1", Learned())
    for now, heard in enumerate(walk[:LEARNING], 1):
        core.tick(now, heard)
    return Script(site, core.lessons(), [(heard, []) for heard in walk[LEARNING:]])


def _among_neighbours(plan: Site) -> Script:
    """33 walkers and 8 anchors, with nearly always a packet a second on each link. All go on learning and teaching."""
    walkers = peerfix.simulate_site(
        static=0, walkers=33, anchors=8, size=plan.area[2:], seconds=LEARNING + ROUNDS * TICKS
    )
    site = replace(walkers.site, rooms={name: replace(room, floor=None) for name, room in plan.rooms.items()})
    names, rows = walkers.log.names, walkers.log.rows
    _, once = np.unique([rows.time // 1, rows.receiver, rows.transmitter], axis=1, return_index=True)
    rows = rows.where(np.sort(once))
    shard, ticks, inbox = Shard(site, walkers.agents, AgentSettings(Learned())), [], []
    me = next(core for core in shard.cores if core.device == "walker-1")
    for now in range(1, LEARNING + ROUNDS * TICKS + 1):
        packets = Log(names, rows.where(slice(*np.searchsorted(rows.time, [now - 1, now]))))
        ticks.append(([seen for _, seen in packets.heard_by({me.device})], inbox))
        shard.deliver(now, said := shard.tick_all(now, packets)[1])
        inbox = [(topic, payload) for topic, payload in said if me in shard.subscriptions.subscribers(topic)]
        if now == LEARNING:
            lessons = me.lessons()
    return Script(site, lessons, ticks[LEARNING:])


def _calibration(plan: Site) -> Calibration:
    """Of a ten-minute walk past the plan's anchors."""
    floor, rng = Floor(np.array(plan.area[2:], float)), np.random.default_rng(1)
    nodes = [Node(Route.standing(np.array(place), 0), catch=0) for place in plan.places.values()]
    nodes.append(Node(draw_walk(rng, floor, floor.places(rng, 1)[0], Gait(), LEARNING)))
    site = replace(plan, devices={"surveyor": Device()})
    return peerfix.calibrate(record(Scene(floor, Air(), nodes, len(plan.anchors)), site, LEARNING, rng))


def _one_agent(script: Script, method: Learned) -> Job:
    from_lesson.cache_clear()  # it must read each lesson for itself, as in a process of its own
    core, ticks = Core(script.site, "walker-1", method), enumerate(script.ticks, LEARNING + 1)
    core.restore(script.lessons)

    def job() -> float:
        started = time.process_time()
        for now, (heard, inbox) in islice(ticks, TICKS):
            for topic, payload in inbox:
                core.receive(now - 1, topic, payload)
            core.tick(now, heard)
        return (time.process_time() - started) / TICKS

    return job


def _hosted(script: Script, method: Learned) -> Job:
    """Walking tags, and the anchors that hear them, in one host. Its whole cost is put down to the tags."""
    site = replace(script.site, devices={f"tag-{number}": Device() for number in range(TAGS)})
    walks = {tag: _walk(site, 2 * ROUNDS * TAG_TICKS, seed) for seed, tag in enumerate(site.devices)}
    crew, clock = Crew(0, site, "host", lambda site, id_: Core(site, id_, method), False), count(1)
    for member in (*site.anchors, *site.devices):
        crew.add(0, member)
    for core in crew.cores:
        core.restore(script.lessons)

    def job() -> float:
        spent = 0.0
        for now in islice(clock, TAG_TICKS):
            for tag, walk in walks.items():
                for seen in walk[now - 1]:
                    crew.hear(seen.transmitter, seen._replace(transmitter=tag))
            started = time.process_time()
            crew.tick(now, now, None)
            spent += time.process_time() - started
        return spent / TAG_TICKS / TAGS

    for _ in range(ROUNDS):  # in which the tags find their anchors and their teachers
        job()
    return job


def _peer(solve: Callable[[Floats, Floats], object], script: Script) -> float:
    problems = [
        (
            np.array([script.site.places[seen.transmitter] for seen in heard]),
            distance_at(np.array([seen.rssi for seen in heard]), -62, 2.1),
        )
        for heard, _ in script.ticks[:TICKS]
    ]
    started = time.process_time()
    for problem in problems:
        solve(*problem)
    return (time.process_time() - started) / len(problems)


def against_peers() -> Iterator[tuple[str, str]]:
    method, flat, hall = Learned(), _alone(_flat()), _alone(_hall())
    jobs = {name: partial(_peer, solve, hall) for name, solve in PEERS.items()}
    jobs |= {
        "peerfix in a flat of 8 rooms": _one_agent(flat, method),
        "in 100 x 100 m, with 5 floors and 300 rooms and anchors": _one_agent(_alone(_building()), method),
        "in a flat, calibrated": _one_agent(flat, Learned(_calibration(_flat()))),
        "in a hall": _one_agent(hall, method),
        "in a hall, calibrated": _one_agent(hall, Learned(_calibration(_hall()))),
        "in a hall, with --shadowing": _one_agent(hall, Learned(shadowing=peerfix.ShadowingNetwork())),
        "in a flat, with 32 neighbours": _one_agent(_among_neighbours(_flat()), method),
        "in a hall, with 32 neighbours": _one_agent(_among_neighbours(_hall()), method),
        f"per tag, with {TAGS} hosted in a flat": _hosted(flat, method),
        f"per tag, with {TAGS} hosted in a hall": _hosted(hall, method),
    }
    costs = np.mean([[job() for job in jobs.values()] for _ in range(ROUNDS)], axis=0)
    for name, cost in zip(jobs, costs, strict=True):
        yield name, f"{cost * 1e6:.0f} µs, {costs[: len(PEERS)].min() / cost:.2f} times the speed of the fastest peer"


def learning() -> Iterator[tuple[str, str]]:
    """Half an hour of one device's ticks, from a blank map."""
    for name, site in (("Flat", _flat()), ("Building", _building())):
        walk, costs = _walk(site, 1800), {}
        for learns in (False, True):
            core, costs[learns] = Core(site, "walker-1", Learned(learning=learns)), []
            for now, heard in enumerate(walk, 1):
                started = time.process_time()
                core.tick(now, heard)
                costs[learns].append(time.process_time() - started)
        added = np.mean(costs[True]) - np.mean(costs[False])
        yield name, f"learning adds {added:.3%} of a core; the longest tick takes {max(costs[True]) * 1e3:.0f} ms"
