"""The shipped detector of people in links, on onnxruntime: one tick of all of a device's links per call.

A link has a cell for each direction and each channel, an unknown channel counting as a fourth. Arrays
have a column per link, which is the layout that onnxruntime joins and splits fastest.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerfix.models.provenance import read_provenance
from peerfix.models.runtime import Reloading, open_session, reading_model
from peerfix.shared.arrays import Flags, Floats, Integers

SHIPPED_DETECTOR = Path(__file__).with_name("shadowing.onnx")
LAYOUT_VERSION = 1  # of these arrays; stored in each network's file
CELLS, MOMENTS = 8, 4
INPUT_NAMES, OUTPUT_NAMES = ("states", "moments"), ["next_states", "scores", "gains"]


def moments_of(
    columns: Integers, by_far_end: Flags, channels: Integers, ages: Floats, rssi: Floats, width: int
) -> Floats:
    """Per cell, its readings' count, then the sums of 1, RSSI and RSSI² with the newest weighing most.

    The arrays have an entry per reading. Channels are numbered as in `link_statistics`.
    """
    cells = (CELLS // 2 * by_far_end + channels) * width + columns
    weights = (ages + 0.4) ** -2
    levels = weights * rssi
    sums = [np.bincount(cells, terms, CELLS * width) for terms in (None, weights, levels, levels * rssi)]
    return np.array(sums, np.float32).reshape(MOMENTS * CELLS, width)


class Verdicts(NamedTuple):
    states: Floats
    scores: Floats  # the chance of being blocked
    gains: Floats  # dB that would restore this end's readings, and the far end's


class ShadowingNetwork(Reloading):
    """Recurrent, and trained on simulation alone, for any site and any radio. One serves all agents."""

    def __init__(self, path: str | os.PathLike[str] = SHIPPED_DETECTOR) -> None:
        self._path = Path(path)
        with reading_model(self._path, "`peerfix retrain shadowing`") as model:
            self._session = open_session(model, INPUT_NAMES)
            self.provenance = read_provenance(self._session, model, LAYOUT_VERSION, self._path)
            self._size = int(self._session.get_inputs()[0].shape[0])

    def start(self, links: int) -> Floats:
        return np.zeros((self._size, links), np.float32)

    def step(self, states: Floats, moments: Floats) -> Verdicts:
        return Verdicts(*self._session.run(OUTPUT_NAMES, {"states": states, "moments": moments}))


BlockageNetwork = ShadowingNetwork  # its first name in the API
