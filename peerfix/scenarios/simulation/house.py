"""A simulated house of two floors, with rooms, for trying rooms, floors and the map."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.scenarios.simulation.plans import Floor, Walls
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk
from peerfix.shared.site import Room

FLOORS = ("ground", "upstairs")
_XS, _YS = (0, 5.5, 9.5, 14), (0, 4.5, 9)
_ROOMS = (
    ("Living room", "Hall", "Study", "Kitchen", "Dining room", "Workshop"),
    ("Bedroom", "Landing", "Guest room", "Studio", "Bathroom", "Loft"),
)
_CARRIED = {"phone-1": 0, "phone-2": 0, "watch": 0, "phone-3": 1, "tablet": 0}  # the floor each starts on
_LYING = {"laptop": 0, "speaker": 0, "keys": 0, "printer": 1, "radio": 1}


class House(NamedTuple):
    recording: Recording
    scene: Scene


def simulate_house(seconds: int = 300, seed: int = 0, floor_db: float = Air.floor_db) -> House:
    """A beacon in each room. Half-way through, the tablet goes upstairs."""
    rng = np.random.default_rng(seed)
    walls = Walls(np.array(_XS[1:-1]), np.full(2, 4.0)), Walls(np.array(_YS[1:-1]), np.full(1, 4.0))
    floor = Floor(np.array([_XS[-1], _YS[-1]], float), walls, clearance=0.5)
    rooms, nodes, beacons = {}, [], []
    for storey, names in enumerate(_ROOMS):
        for number, name in enumerate(names):
            (west, east), (south, north) = _XS[number % 3 :][:2], _YS[number // 3 :][:2]
            id_ = name.lower().replace(" ", "-")
            rooms[id_] = Room(((west, south), (east, south), (east, north), (west, north)), name, FLOORS[storey])
            place = rng.uniform((west + 0.6, south + 0.6), (east - 0.6, north - 0.6)).round(2)
            route = Route.standing(place, rng.uniform(-np.pi, np.pi), storey)
            nodes.append(Node(route, height=2, transmit_db=rng.normal(0, 2), lobes_db=(1, 1), catch=0))
            beacons.append(f"b{len(nodes)}")
    for name, storey in (_CARRIED | _LYING).items():
        place, carried = floor.places(rng, 1)[0], name in _CARRIED
        route = draw_walk(rng, floor, place, Gait(0.7, 15), seconds) if carried else Route.standing(place, 0)
        climbed = (route.times >= seconds / 2) & (name == "tablet")
        nodes.append(
            Node(
                replace(route, storeys=storey + 1.0 * climbed),
                transmit_db=rng.normal(0, 3),
                receive_db=rng.normal(0, 3),
                lobes_db=(1, 1),
                body_db=6 * carried,
            )
        )
    scene = Scene(floor, Air(shadowing_db=3, floor_db=floor_db), nodes, len(beacons))
    site = site_of(scene, "simulated-house", [*beacons, *_CARRIED, *_LYING], floors=FLOORS)
    return House(record(scene, replace(site, rooms=rooms), seconds, rng), scene)
