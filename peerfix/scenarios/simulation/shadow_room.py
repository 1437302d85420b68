"""The body-shadowing paper's room and its two test cases, simulated.

The room, the four transmitters on its walls, the rates and the routes are the paper's. The exponent, the
shadowing and the Rician K are those of 3GPP TR 38.901 for an office in line of sight. Heights and walking
speed are assumed. Case 2 repeats the paper's pair of laps three times, so that some can be held out.
"""

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared.errors import InputError

TRANSMITTERS = ((0, 5.5), (3, 0), (6, 5.5), (3, 11))
EMPTY_ROOM = Air(
    rssi_1m=-55, exponent=1.73, shadowing_db=3, rician_k=5, rician_spread_db=4, stirred_share=0.02, obstructed_share=0
)
_CYCLE = 7.5  # s: 50 epochs, half of them blocked, as in the paper's figure 2
_STEP = 0.4  # s to step in or out
_LAP = np.array([(1, 3), (5, 3), (5, 8), (1, 8), (1, 3)], float)
_LAP_SPEED = 0.6


def simulate_shadow_room(case: int, seed: int = 0, visit: int = 0) -> Recording:
    """Case 1: ten stops, with someone stepping into one link. Case 2: laps, with someone 1 m ahead.

    Each `visit` to one room has its own fading, as if every stop were a hand's breadth from the last.
    """
    if case not in (1, 2):
        raise InputError(f"the room has cases 1 and 2, not {case}")
    building, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, case, visit])
    carrier, obstacle = _stops(rng) if case == 1 else _laps()
    nodes = [
        Node(
            Route.standing(np.array(place), 0),
            transmit_db=building.normal(0, 1),
            channel_db=tuple(building.normal(0, 1.5, 3)),
            rate=50,
            catch=0,
        )
        for place in TRANSMITTERS
    ]
    nodes.append(Node(carrier, rate=0, catch=0.9, height=1.2 if case == 1 else 1.75, body_db=8 * (case == 1)))
    scene = Scene(Floor(np.array([6.0, 11.0])), EMPTY_ROOM, nodes, 4, channel_dwell=0.05, people=[obstacle])
    site = site_of(scene, "simulated-room", ["tx1", "tx2", "tx3", "tx4", "receiver"])
    return record(scene, site, int(carrier.times[-1]), rng, building, truth_step=0.25)


def _route(knots: list[tuple[float, float, float]]) -> Route:
    table = np.array(knots)
    return Route(table[:, 0], table[:, 1:], np.full(len(table), np.pi / 2))


def _stops(rng: np.random.Generator) -> tuple[Route, Route]:
    carrier, obstacle = [], []
    for stop, y in enumerate(np.linspace(1, 9.5, 10).tolist()):
        start = stop * 3 * _CYCLE
        carrier += [(start, 3.0, y), (start + 3 * _CYCLE - 1, 3.0, y)]
        for begins in (start + _CYCLE * np.arange(3)).tolist():
            ahead = y + rng.uniform(1, min(3, 10.7 - y))
            for after, x in ((2.2, 4.5), (2.2 + _STEP, 3), (5.8, 3), (5.8 + _STEP, 4.5)):
                obstacle.append((begins + after, x, ahead))
    return _route(carrier), _route(obstacle)


def _laps() -> tuple[Route, Route]:
    corners = np.vstack([_LAP[:1], *[_LAP[1:]] * 6])
    times = np.append(0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))) / _LAP_SPEED
    carrier = Route(times, corners, np.zeros(len(times)))
    moments = np.arange(0, times[-1], 0.1)
    ahead = carrier.at((moments + 1 / _LAP_SPEED) % times[-1])[:, :2]
    ahead[moments // (times[-1] / 6) % 2 == 0] = (-5, -5)  # out of the room in every other lap
    return carrier, Route(moments, ahead, np.zeros(len(moments)))
