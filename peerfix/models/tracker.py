"""The trained tracker network on onnxruntime: one tick of many nodes per call."""

import os
import zlib
from collections.abc import Sequence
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
        self.checksum = self.provenance.checksum or zlib.crc32(model[: self.provenance.network_bytes])
        """A digest means something only to the network that wrote it."""
        self._takes_batches = len(self._session.get_inputs()[0].shape) > 1

    def step(self, inputs: Inputs[Floats]) -> Outputs:
        """The arrays are float32, with a row per node."""
        if self._takes_batches:
            return Outputs(*self._run(inputs))
        nodes = map(self._run, zip(*inputs, strict=True))  # as users' networks of release 0.1.0 take them
        return Outputs(*map(np.array, zip(*nodes, strict=True)))

    def _run(self, arrays: Sequence[Floats]) -> list[Floats]:
        outputs: list[Floats] = self._session.run(OUTPUT_NAMES, dict(zip(INPUT_NAMES, arrays, strict=True)))
        return outputs
