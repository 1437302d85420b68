"""One update of the default method, against solvers that people use, on the same ranges. Each has a learned map."""

import contextlib
import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

import localization
import numpy as np
from scipy.optimize import least_squares

import peerfix
from peerfix import Core, Learned, Observation
from peerfix.models.path_loss import distance_at
from peerfix.scenarios.shards import AgentSettings, Shard
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.routes import Gait, draw_walk
from peerfix.shared.arrays import Floats
from peerfix.shared.site import Anchor, Bounds, Plan, Room, Site

TICKS, ROUNDS = 150, 5
Script = list[tuple[list[Observation], list[tuple[str, bytes]]]]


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


def _steps(site: Site, seconds: int) -> Script:
    """A device walks the middle floor until the time `TICKS`, and hears its eight nearest anchors."""
    rng, (_, _, east, north) = np.random.default_rng(0), site.area
    names, places = list(site.anchors), np.array(list(site.places.values()))
    floors = np.array([list(site.floors).index(anchor.floor) for anchor in site.anchors.values()])
    slabs = np.abs(floors - len(site.floors) // 2)
    route = draw_walk(rng, Floor(np.array([east, north])), np.array([east, north]) / 2, Gait(), seconds)
    script: Script = []
    for now, place in enumerate(route.at(np.arange(seconds))[:, :2], 1 + TICKS - seconds):
        levels = -60 - 23 * np.log10(np.linalg.norm(places - place, axis=1) + 1) - 10 * slabs
        nearest = np.argsort(-levels)[:8].tolist()
        script.append(
            ([Observation(now - 0.5, names[far], round(levels[far] + rng.normal(0, 4))) for far in nearest], [])
        )
    return script


def _walk(site: Site) -> tuple[Core, Script]:
    """A core that has learned for ten minutes, and the rest of its walk."""
    script, core = _steps(site, 600 + TICKS), Core(site, "walker-1", Learned())
    for now, (heard, _) in enumerate(script[:600], -599):
        core.tick(now, heard)
    return core, script[600:]


def _script(anchors: int, others: int) -> tuple[Core, Script]:
    """What one device hears and is sent in each tick, with a packet a second on each link."""
    recording = peerfix.simulate_site(static=0, walkers=others + 1, anchors=anchors, seconds=TICKS, rate=8, seed=3)
    ticks: list[dict[str, dict[str, Observation]]] = [defaultdict(dict) for _ in range(TICKS + 1)]
    for receiver, seen in recording.log:
        ticks[int(seen.time)][receiver][seen.transmitter] = seen
    shard = Shard(recording.site, recording.agents, AgentSettings(Learned()))
    script, inbox = [], []
    for now, tick in enumerate(ticks[:TICKS], 1):
        heard = {receiver: list(latest.values()) for receiver, latest in tick.items()}
        script.append((heard["walker-1"], inbox))
        inbox = []
        for topic, payload in [said for _, output in shard.tick(now, heard) for said in output.publications]:
            for core in shard.subscriptions.subscribers(topic):
                core.receive(now, topic, payload)
                inbox += [(topic, payload)] * (core.device == "walker-1")
    return shard.cores[0], script


def against_peers() -> Iterator[tuple[str, str]]:
    def ours(model: Core, script: Script, method: Learned | None = None) -> None:
        core = Core(model.site, model.device, method or model.method)
        core.restore(model.lessons())
        for now, (heard, inbox) in enumerate(script, 1):
            for topic, payload in inbox:
                core.receive(now - 1, topic, payload)
            core.tick(now, heard)

    alone, crowded = _script(8, 0), _script(8, 32)
    flat, building = _walk(_flat()), _walk(_building())
    with_stage = Learned(shadowing=peerfix.ShadowingNetwork())
    anchors = alone[0].site.anchors
    problems = [
        (
            np.array([(anchors[seen.transmitter].x, anchors[seen.transmitter].y) for seen in heard]),
            distance_at(np.array([seen.rssi for seen in heard]), -62, 2.1),
        )
        for heard, _ in alone[1]
    ]
    jobs = {name: lambda solve=solve: [solve(*problem) for problem in problems] for name, solve in PEERS.items()}
    jobs |= {
        "peerfix, 8 anchors in a hall": lambda: ours(*alone),
        "peerfix, 8 anchors in a flat of 8 rooms": lambda: ours(*flat),
        "peerfix, 100 x 100 m, 5 floors, 300 rooms and anchors": lambda: ours(*building),
        "peerfix, 8 anchors and 32 neighbours in range": lambda: ours(*crowded),
        "peerfix, 8 anchors, with --shadowing": lambda: ours(*alone, with_stage),
    }
    costs = dict.fromkeys(jobs, np.inf)
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            started = time.process_time()
            job()
            costs[name] = min(costs[name], (time.process_time() - started) / TICKS)
    fastest = min(costs[name] for name in PEERS)
    for name, cost in costs.items():
        yield name, f"{cost * 1e6:.0f} µs, {fastest / cost:.2f} times the speed of the fastest peer"


def learning() -> Iterator[tuple[str, str]]:
    """Half an hour of one device's ticks, from a blank map."""
    for name, site in (("Flat", _flat()), ("Building", _building())):
        script, costs = _steps(site, 1800), {}
        for learns in (False, True):
            core, costs[learns] = Core(site, "walker-1", Learned(learning=learns)), []
            for now, (heard, _) in enumerate(script, 1 + TICKS - len(script)):
                started = time.process_time()
                core.tick(now, heard)
                costs[learns].append(time.process_time() - started)
        added = np.mean(costs[True]) - np.mean(costs[False])
        yield name, f"learning adds {added:.3%} of a core; the longest tick takes {max(costs[True]) * 1e3:.0f} ms"
