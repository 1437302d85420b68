"""The trained tracker network on onnxruntime: one tick of one node per call."""

import os
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerfix.models.provenance import read_provenance
from peerfix.models.runtime import Reloading, open_session, reading_model
from peerfix.models.tracker_layout import INPUT_NAMES, LAYOUT_VERSION, OUTPUT_NAMES, Inputs
from peerfix.shared.arrays import Floats

SHIPPED_MODEL = Path(__file__).with_name("tracker.onnx")


class Outputs(NamedTuple):
    move: Floats
    memory: Floats
    broadcast: Floats


class TrackerNetwork(Reloading):
    """Holds no state, so one serves all the agents of a process."""

    def __init__(self, path: str | os.PathLike[str] = SHIPPED_MODEL) -> None:
        self._path = Path(path)
        with reading_model(self._path, "`peerfix retrain`; for one from `peerfix train`, add --method") as model:
            self._session = open_session(model, INPUT_NAMES)
            self.provenance = read_provenance(self._session, model, LAYOUT_VERSION, self._path)
        self.checksum = zlib.crc32(model[: self.provenance.network_bytes])
        """A digest means something only to the network that wrote it."""

    def step(self, inputs: Inputs[Floats]) -> Outputs:
        feeds = {name: array.astype(np.float32, copy=False) for name, array in zip(INPUT_NAMES, inputs, strict=True)}
        return Outputs(*self._session.run(OUTPUT_NAMES, feeds))
