"""The collaborative paper's network, which gives the distance to a neighbour, on onnxruntime."""

import json
import os
from pathlib import Path

import numpy as np

from peerfix.models.runtime import Reloading, open_session, reading_model
from peerfix.shared.arrays import Floats
from peerfix.shared.errors import require_version
from peerfix.shared.site import Site

INPUTS = ("rssi", "neighbour_x", "neighbour_y", "own_x", "own_y", "own_rssi_1m")
METADATA_KEY = "peerfix.range_network"
FORMAT_VERSION = 1
OFFICE_MODEL = Path(__file__).with_name("office.onnx")


def describe(site: Site, seed: int, epochs: int) -> str:
    """The metadata that ties a network to the site whose coordinates it learned, and says how it was trained."""
    return json.dumps(
        {"version": FORMAT_VERSION, "site": site.name, "geometry": site.geometry, "seed": seed, "epochs": epochs}
    )


class RangeNetwork(Reloading):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        with reading_model(self._path, "`peerfix train`, which --method paper needs") as model:
            self._session = open_session(model)
            about = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            require_version(about["version"], FORMAT_VERSION, "model", self._path)
            self._site, self._geometry = about["site"], about["geometry"]

    def require_site(self, site: Site) -> None:
        site.require_geometry(self._geometry, self._site, "model", "train", self._path)

    def ranges(self, inputs: Floats) -> Floats:
        """Metres, for rows of `INPUTS`."""
        ranges: Floats = self._session.run(None, {"inputs": inputs.astype(np.float64)})[0][:, 0]
        return ranges
