"""A simulated hall with beacons and any number of standing or walking devices."""

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import check_packet_count, record, site_of
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk
from peerfix.scenarios.simulation.variety import spread_out
from peerfix.shared.errors import InputError

MAX_NODES = 5000
MAX_SECONDS = 7 * 86_400


def simulate_site(
    *,
    static: int = 4,
    walkers: int = 4,
    people: int = 0,
    anchors: int = 6,
    size: tuple[float, float] = (20.0, 12.0),
    seconds: int = 120,
    rate: float = 3.0,
    seed: int = 0,
    building_seed: int | None = None,
) -> Recording:
    """Unregistered phones that send `rate` packets a second, and `people` who carry none.

    Recordings with one `building_seed` share their anchors and shadowing; it defaults to `seed`.
    """
    nodes = anchors + static + walkers + people
    if min(static, walkers, people) < 0 or static + walkers < 1 or anchors < 1 or nodes > MAX_NODES:
        raise InputError(f"simulate at least one anchor and one device, and at most {MAX_NODES} in all")
    if not (all(2 <= side <= 10_000 for side in size) and 1 <= seconds <= MAX_SECONDS and 0 < rate <= 100):
        raise InputError("sides must be 2 to 10,000 m, the duration 1 s to a week, and the rate at most 100 a second")
    check_packet_count((static + walkers) * nodes * rate * seconds)
    building = np.random.default_rng([seed if building_seed is None else building_seed, 0])
    rng = np.random.default_rng([seed, 1])
    floor = Floor(np.array(size, float))
    beacons = [
        Node(
            Route.standing(place.round(2), building.uniform(-np.pi, np.pi)),
            height=2.2,
            transmit_db=building.normal(0, 2),
            lobes_db=(1, 1),
            rate=rate,
            catch=0,
        )
        for place in spread_out(floor.places(building, 10 * anchors), anchors)
    ]
    places = floor.places(rng, static + walkers)
    routes = [Route.standing(place, rng.uniform(-np.pi, np.pi)) for place in places[:static]]
    routes += [draw_walk(rng, floor, place, Gait(), seconds) for place in places[static:]]
    phones = [
        Node(
            route,
            transmit_db=rng.normal(0, 3),
            receive_db=rng.normal(0, 3),
            lobes_db=(1, 1),
            body_db=6 * (number >= static),
            rate=rate,
        )
        for number, route in enumerate(routes)
    ]
    passers_by = [draw_walk(rng, floor, place, Gait(), seconds) for place in floor.places(rng, people)]
    air = Air(obstructed_share=0) if people else Air()  # people take the place of obstructions at random
    scene = Scene(floor, air, beacons + phones, anchors, people=passers_by)
    counts = {"beacon": anchors, "static": static, "walker": walkers}
    ids = [f"{kind}-{number + 1}" for kind, count in counts.items() for number in range(count)]
    return record(scene, site_of(scene, "simulated-site", ids), seconds, rng, building)
