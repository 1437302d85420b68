"""The collaborative paper's network, which gives the distance to a neighbour, on onnxruntime."""

import os
from pathlib import Path

import numpy as np

from peerfix.models.site_network import SiteFacts, SiteNetwork
from peerfix.shared.arrays import Floats

INPUTS = ("rssi", "neighbour_x", "neighbour_y", "own_x", "own_y", "own_rssi_1m")
METADATA_KEY = "peerfix.range_network"
OFFICE_MODEL = Path(__file__).with_name("office.onnx")


class RangeFacts(SiteFacts, kw_only=True):
    seed: int | None = None
    epochs: int | None = None
    """How it was trained, where the file says."""


class RangeNetwork(SiteNetwork[RangeFacts]):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path, METADATA_KEY, RangeFacts, "`peerfix train`, which --method paper needs")

    def ranges(self, inputs: Floats) -> Floats:
        """Metres, for rows of `INPUTS`."""
        ranges: Floats = self._session.run(None, {"inputs": inputs.astype(np.float64)})[0][:, 0]
        return ranges
