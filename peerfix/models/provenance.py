"""What a file from `peerfix retrain` says of itself: the layout of its arrays, and how it was trained.

It is appended to the finished network, which protobuf allows. So the network's own bytes, and their
checksum, are the same with it and without.
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from peerfix.shared.errors import InputError, quote

METADATA_KEY = "peerfix.provenance"
_FIRST_LAYOUT = 1  # of the files that say nothing


class Provenance(msgspec.Struct, frozen=True):
    layout: int
    network_bytes: int
    """The length of the file before this was added."""
    seed: int | None = None
    updates: int | None = None
    """None where it is not known."""
    checksum: int | None = None
    """Of the file that first held these weights, if this one is a later export of them."""


def stamped(model: bytes, layout: int, seed: int | None, updates: int | None, checksum: int | None = None) -> bytes:
    import onnx  # slow to load, and agents only read

    stamp = onnx.ModelProto()
    value = msgspec.json.encode(Provenance(layout, len(model), seed, updates, checksum)).decode()
    stamp.metadata_props.add(key=METADATA_KEY, value=value)
    return model + bytes(stamp.SerializeToString())


def read_provenance(session: Any, model: bytes, layout: int, path: Path) -> Provenance:
    """Raises `InputError` unless the network in this onnxruntime session takes arrays of this `layout`."""
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    stored = json.loads(text) if text else {"layout": _FIRST_LAYOUT, "network_bytes": len(model)}
    if stored["layout"] != layout:
        cause = f"this network takes inputs of layout {quote(stored['layout'])}, and this peerfix gives {layout}"
        raise InputError(f"{cause}; use the release that trained it, or run `peerfix retrain` again", path)
    return msgspec.convert(stored, Provenance)
