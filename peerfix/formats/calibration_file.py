"""The file of a radio map."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from peerfix.formats.files import replacing
from peerfix.models.radio_map import Grid, RadioMap
from peerfix.shared.errors import InputError, require_version
from peerfix.shared.site import Bounds

FORMAT_VERSION = 1
MAX_BYTES = 256 << 20
_KIND = "peerfix calibration"
_STEP_DB = 0.125  # stored values are whole multiples of this


class _Header(msgspec.Struct):
    kind: str
    version: int


class _File(_Header):
    site: str
    geometry: int
    bounds: Bounds
    columns: Annotated[int, msgspec.Meta(ge=1)]
    rows: Annotated[int, msgspec.Meta(ge=1)]
    anchors: list[str]
    levels: bytes
    doubts: bytes
    gaps: bytes


class Calibration(RadioMap):
    def save(self, path: str | os.PathLike[str]) -> None:
        levels, doubts, gaps = (
            np.clip(np.rint(values / _STEP_DB), -32767, 32767).astype("<i2").tobytes()
            for values in (self.levels, self.doubts, self.gaps)
        )
        grid = self.grid.bounds, self.grid.columns, self.grid.rows
        stored = _File(_KIND, FORMAT_VERSION, self.site, self.geometry, *grid, self.anchors, levels, doubts, gaps)
        with replacing(Path(path)) as draft:
            draft.write_bytes(msgspec.msgpack.encode(stored))


def load_calibration(path: str | os.PathLike[str]) -> Calibration:
    """Read a file from `peerfix calibrate`."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
        header = msgspec.msgpack.decode(content, type=_Header)
        if header.kind != _KIND:
            raise ValueError
        require_version(header.version, FORMAT_VERSION, "calibration", path)
        stored = msgspec.msgpack.decode(content, type=_File)
        levels, doubts, gaps = (
            np.frombuffer(packed, "<i2").reshape(count, stored.rows * stored.columns) * np.float32(_STEP_DB)
            for packed, count in (
                (stored.levels, len(stored.anchors)),
                (stored.doubts, len(stored.anchors)),
                (stored.gaps, 1),
            )
        )
        if not (stored.bounds.west < stored.bounds.east and stored.bounds.south < stored.bounds.north):
            raise ValueError
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (ValueError, RecursionError):
        raise InputError("this is not a whole file from `peerfix calibrate`", path) from None
    grid = Grid(stored.bounds, stored.columns, stored.rows)
    return Calibration(stored.site, stored.geometry, grid, stored.anchors, levels, doubts, gaps[0], path)
