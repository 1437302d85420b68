"""What the default method's main constants are worth on a site that had no say in them.

Each site is scored with the setting that does best on simulation and on all the other sites.
Usage: python benchmarks/left_out.py RECORDINGS
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
from common import print_table, run

import peerfix
from peerfix.models import belief, layout, locator, patch, radio_map, room_choice

# The two SPHERE recordings are of one house, so they are left out together. Neighbours' fixes hardly depend on these.
SITES = [
    ["rooms/sphere-stays", "rooms/sphere-house"],
    ["rooms/groningen-home"],
    ["rooms/cetc-three-floors"],
    *([f"recordings/{name}"] for name in ("cnr-worn-tag", "tetam-walks", "uji-library", "uji-office-sparse")),
]
SETTINGS = {
    "as shipped": (locator, "_SHARE", locator._SHARE),
    "belief's share 0.1": (locator, "_SHARE", 0.1),
    "belief's share 0.6": (locator, "_SHARE", 0.6),
    "tick weight 0.8": (belief, "_TICK_WEIGHT", 0.8),
    "tick weight 2.2": (belief, "_TICK_WEIGHT", 2.2),
    "4 dB a wall": (radio_map, "_LOSSES_DB", np.array([23, 4, 9], np.float32)),
    "8 dB a wall": (radio_map, "_LOSSES_DB", np.array([23, 8, 9], np.float32)),
    "no favour for anchors' rooms": (layout, "_WITH_ANCHOR", 1.0),
    "threefold favour": (layout, "_WITH_ANCHOR", 3.0),
    "edges like the middle": (patch, "_BY_THE_EDGE", 1.0),
    "little loyalty": (room_choice, "_LOYALTY", 2.0),
}


def loss(recording: peerfix.Recording) -> float:
    """The percentage of wrong rooms where there are rooms, and otherwise the mean error."""
    score = run(recording, peerfix.Learned())
    return 100 * (1 - score.rooms.right) if recording.site.rooms else score.mean


def main(root: Path) -> None:
    real = {name: peerfix.load_recording(root / name) for site in SITES for name in site}
    simulated = [peerfix.simulate_home(nodes=5, seconds=600, stay=15, seed=seed) for seed in range(5)]
    simulated += [peerfix.simulate_site(static=0, walkers=1, seconds=300, seed=seed) for seed in range(5)]
    losses, in_simulation = {}, {}
    for setting, change in SETTINGS.items():
        layout._layout_of.cache_clear()
        with mock.patch.object(*change):
            losses[setting] = {name: loss(recording) for name, recording in real.items()}
            in_simulation[setting] = np.log([loss(recording) for recording in simulated]).mean()
    rows = []
    for site in SITES:
        on_the_rest = {
            setting: in_simulation[setting] + np.log([found[name] for name in real if name not in site]).mean()
            for setting, found in losses.items()
        }
        chosen = min(on_the_rest, key=on_the_rest.get)
        rows += [[Path(name).name, losses["as shipped"][name], losses[chosen][name], chosen] for name in site]
    print_table(["Wrong rooms in %, or mean error in m", "As shipped", "Left out", "Chosen without it"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).parent)
