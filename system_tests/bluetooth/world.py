"""Write the site file of a simulated room, and the levels that its two devices hear, into a folder."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from peerfix.formats.site_writing import format_site
from peerfix.scenarios.simulation.plans import Floor, Walls
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Route

SIZE = (12.0, 9.0)
BEACONS = {"a": (0, 0), "b": (12, 0), "c": (12, 9), "d": (0, 9)}
DEVICES = {"pi": (2.0, 2.0), "laptop": (10.0, 7.0)}
_IBEACON = bytes.fromhex("0201061aff4c000215")
_UUID = bytes(range(16))


def write_world(folder):
    rng = np.random.default_rng(0)
    nodes = [Node(Route.standing(np.array(place), 0), catch=0) for place in BEACONS.values()]
    nodes += [Node(Route.standing(np.array(place), 0)) for place in DEVICES.values()]
    floor = Floor(np.array(SIZE), tuple(Walls.draw(rng, side, 3, 0) for side in SIZE))
    scene = Scene(floor, Air(shadowing_db=1, rician_k=20), nodes, len(BEACONS))
    site = site_of(scene, "room", [*BEACONS, *DEVICES])

    levels = {device: {} for device in DEVICES}
    for receiver, observation in record(scene, site, 60, rng).log:
        levels[receiver].setdefault(observation.transmitter, []).append(round(observation.rssi))
    anchors, beacons = {}, {}
    for minor, (name, anchor) in enumerate(site.anchors.items()):
        anchors[name] = replace(anchor, identities=(f"ibeacon:{_UUID.hex()}:0:{minor}",))
        beacons[name] = (_IBEACON + _UUID + bytes([0, 0, 0, minor, 0xC5])).hex()
    # The devices are not listed, so each must find the other by its advert.
    (folder / "site.toml").write_text(format_site(replace(site, anchors=anchors, devices={})))
    (folder / "world.json").write_text(json.dumps({"beacons": beacons, "levels": levels, "truth": DEVICES}))


if __name__ == "__main__":
    write_world(Path(sys.argv[1]))
