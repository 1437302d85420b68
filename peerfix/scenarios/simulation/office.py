"""The collaborative paper's office, simulated.

The places (its Table I), the phones' levels at 1 m (Table II), the exponent and the advertising
rates are the paper's. The rest is assumed, since its measurements are not available; the
loss in furniture is set so that stand-alone lateration errs about as much as the paper reports.
"""

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.scenarios.simulation.plans import Floor, Walls
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared.errors import InputError

BEACONS = ((0, 0), (0, 10.68), (3.78, 6.51), (6.68, 10.64), (9.2, 3.7), (14.2, 6.05), (16.65, 10.65))
PHONES = {"galaxy-s8": -68.88, "yoga-book": -74.75, "galaxy-a7": -62.39, "galaxy-s6": -62.99, "galaxy-a5": -78.79}
CONFIGURATIONS = {
    1: ((5.05, 3.7), (6.55, 4.55), (8.05, 0.7), (5.05, 0.7), (8.05, 3.7)),
    2: ((1.33, 6.1), (4.49, 3.05), (7.66, 0.1), (1.33, 0.1), (7.66, 6.1)),
    3: ((6.93, 1.3), (9.93, 1.3), (12.93, 1.3), (9.03, 0.1), (9.03, 3.7)),
    4: ((7.75, 6.1), (11.75, 2.75), (12.75, 0.1), (7.75, 0.1), (12.75, 6.1)),
    5: ((2.05, 9.7), (3.6, 3.3), (16.45, 2.5), (2.05, 2.5), (16.45, 9.7)),
    6: ((2.05, 9.7), (8.7, 6.4), (16.45, 2.5), (2.05, 2.5), (16.45, 9.7)),
    7: ((2.05, 9.7), (14.66, 6.45), (16.45, 2.5), (2.05, 2.5), (16.4, 9.7)),
}
TRAINING, TESTING = (2, 3, 6, 7), (1, 4, 5)
SECONDS = 120


def simulate_office(configuration: int, seconds: int = SECONDS, seed: int = 0) -> Recording:
    """One of the seven configurations. The seed picks the building, the same for all seven."""
    if configuration not in CONFIGURATIONS:
        raise InputError(f"the office has configurations 1 to 7, not {configuration}")
    building, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, configuration])
    air = Air(rssi_1m=-65.0)
    size = np.array([16.7, 10.8])
    shelves = Walls.draw(building, size[0], 3, 2), Walls.draw(building, size[1], 3, 2)
    nodes = [
        Node(
            Route.standing(np.array(place), building.uniform(-np.pi, np.pi)),
            height=2.0,
            transmit_db=building.normal(0, 2),
            lobes_db=(1, 1.5),
            catch=0,
        )
        for place in BEACONS
    ]
    nodes += [
        Node(
            Route.standing(np.array(place), rng.uniform(-np.pi, np.pi)),
            height=0.8,
            transmit_db=building.normal(0, 3),
            receive_db=rssi_1m - air.rssi_1m,
            lobes_db=(1.5, 1.5),
            rate=10,
            catch=0.4,
            sensitivity=-103,
        )
        for place, rssi_1m in zip(CONFIGURATIONS[configuration], PHONES.values(), strict=True)
    ]
    scene = Scene(Floor(size, shelves), air, nodes, len(BEACONS))
    ids = [*(f"beacon-{number}" for number in range(1, len(BEACONS) + 1)), *PHONES]
    return record(scene, site_of(scene, "simulated-office", ids, list(PHONES.values())), seconds, rng, building)
