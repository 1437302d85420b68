"""The arrays that pass in and out of the tracker network. Agents and training both build them here.

The functions take one node or a batch of nodes, and NumPy's arrays or PyTorch's tensors where they say so.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from peerfix.shared.arrays import Floats

LAYOUT_VERSION = 1  # of these arrays and of `link_statistics`; stored in each network's file
OUTPUT_NAMES = ["move", "next_memory", "broadcast"]
MAX_LINKS = 32
LINK_TIMEOUT = 60.0  # s of silence after which a link is forgotten
MIN_ANCHOR_LINKS = 4  # an anchor with fewer has learned nothing to pass on
# Episodes last minutes. Without a leak, the slowest cells would creep on for hours into states never trained.
RETENTION = 0.999

# A broadcast is [log of radius95, scalars, two directions, one axis]; all but the first in [-1, 1].
BROADCAST_SCALARS = 17
BROADCAST_SIZE = 1 + BROADCAST_SCALARS + 6
LOG_RADIUS_LIMIT = 5.0
MEMORY_SCALARS = 64
MEMORY_SIZE = MEMORY_SCALARS + 16

_Array = TypeVar("_Array")


class Own(IntEnum):
    """Columns of what a node knows of itself. The network gets the edges of the bounds relative to the node."""

    WEST = 0
    SOUTH = 1
    EAST = 2
    NORTH = 3
    FRESH = 4  # no position yet: start at the centroid of the links
    PINNED = 5  # an anchor
    HEIGHT = 6  # m, or NaN
    RSSI_1M = 7  # dBm, or NaN


class Far(IntEnum):
    """Columns of what a node knows of a link's far end. The network gets its position relative to the node."""

    X = 0
    Y = 1
    USED = 2  # 0 pads a batch
    ANCHOR = 3
    BROADCASTS = 4
    HEIGHT = 5
    RSSI_1M = 6


def own_columns(*, bounds: Any, fresh: Any, pinned: Any, height: Any, rssi_1m: Any) -> tuple[Any, ...]:
    """Numbers or arrays, in the order of `Own`."""
    return *bounds, fresh, pinned, height, rssi_1m


def far_columns(*, place: Any, used: Any, anchor: Any, broadcasts: Any, height: Any, rssi_1m: Any) -> tuple[Any, ...]:
    """Numbers or arrays, in the order of `Far`."""
    return *place, used, anchor, broadcasts, height, rssi_1m


class Inputs(NamedTuple, Generic[_Array]):
    own: _Array
    far: _Array  # a row per link, as in the next two
    sums: _Array
    heard: _Array  # the far ends' broadcasts
    memory: _Array


INPUT_NAMES = Inputs._fields


def seen_from(position: Any, known: Inputs[Any], concatenate: Callable[..., Any]) -> Inputs[Any]:
    """The network's inputs, from what a node knows in the site's coordinates. `concatenate` is NumPy's or PyTorch's."""
    own, far, sums, heard, memory = known
    edges = own[..., : Own.FRESH] - concatenate([position, position], -1)
    offsets = far[..., : Far.USED] - position[..., None, :]
    return Inputs(
        concatenate([edges, own[..., Own.FRESH :]], -1),
        concatenate([offsets, far[..., Far.USED :]], -1),
        sums,
        heard * far[..., Far.BROADCASTS, None],
        memory * RETENTION * (1 - own[..., Own.FRESH, None]),
    )


def anchor_age(silence: Any, to_anchor: Any, far_age: Any, maximum: Callable[[Any, Any], Any]) -> Any:
    """Seconds since an anchor was heard, over a link or beyond it. A neighbour's word is a tick old.

    A node's is the least of its links'. `maximum` is Python's or NumPy's.
    """
    return maximum(silence, (1 - to_anchor) * (far_age + 1))


def is_lost(pinned: Any, links: Any, anchor_age: Any) -> Any:
    """Whether a node has nothing to go on. Devices that leave together would otherwise place each other for ever."""
    return pinned & (links < MIN_ANCHOR_LINKS) | (pinned ^ True) & (anchor_age >= LINK_TIMEOUT)


# A byte per number: small on the air, and no byte that a neighbour can send is out of range.
QUANTA = (np.append(LOG_RADIUS_LIMIT, np.ones(BROADCAST_SIZE - 1)) / 127).astype(np.float32)


def in_quanta(broadcast: Any, quanta: Any = QUANTA) -> Any:
    """The whole numbers that go on the air. For a tensor, give `QUANTA` as one."""
    return (broadcast / quanta).round()


def pack_broadcasts(broadcasts: Floats) -> list[bytes]:
    packed = in_quanta(broadcasts).astype(np.int8).tobytes()
    return [packed[first : first + BROADCAST_SIZE] for first in range(0, len(packed), BROADCAST_SIZE)]


def unpack_broadcasts(packed: list[bytes]) -> Floats:
    broadcasts: Floats = np.frombuffer(b"".join(packed), np.int8).reshape(-1, BROADCAST_SIZE) * QUANTA
    return broadcasts
