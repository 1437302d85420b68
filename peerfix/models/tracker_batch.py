"""One tick of the tracker for all the nodes of a process: from what each knows to the network's arrays, and back."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peerfix.models import link_statistics as stats
from peerfix.models import tracker_layout as layout
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_layout import BROADCAST_SIZE, Far, Inputs, Own
from peerfix.shared.arrays import Floats
from peerfix.shared.lockstep import Request

# Rows are gathered as bytes, which NumPy takes in far faster than lists.
pack_own = struct.Struct(f"{len(Own) + 2}d").pack
"""The columns of `Own`, and the node's x and y."""
pack_far = struct.Struct(f"{len(Far) + 3}d").pack
"""The columns of `Far`; the link's silence, the far end's anchor age, and dB to add to the link's levels."""
SILENCE = bytes(BROADCAST_SIZE)
_PADDING = pack_far(*[0] * len(Far), math.inf, 0, 0)
_LINKS_PADDED_TO = 4  # or a multiple, so that nodes with nearly as many links share a call
_SILENCE, _FAR_AGE, _GAIN = range(len(Far), len(Far) + 3)


class Node(NamedTuple):
    own: bytes
    far: Sequence[bytes]  # an item per link, as in the next two
    sums: Floats
    heard: Sequence[bytes]
    memory: Floats


class Step(NamedTuple):
    move: list[float]
    radius95: float
    anchor_age: float
    digest: bytes
    memory: Floats


def step_of(network: TrackerNetwork, node: Node) -> Request:
    """Is answered with a `Step`."""
    return _step, (network, _padded(node)), (network, node)


def _padded(node: Node) -> int:
    return len(node.far) + -len(node.far) % _LINKS_PADDED_TO


def _step(questions: list[tuple[TrackerNetwork, Node]]) -> list[Step]:
    network, nodes = questions[0][0], [node for _, node in questions]
    shape = count, links = len(nodes), _padded(nodes[0])
    far_rows: list[bytes] = []
    digests: list[bytes] = []
    sums = np.zeros((*shape, 2, stats.COLUMNS), np.float32)
    for row, node in enumerate(nodes):
        far_rows += *node.far, _PADDING * (links - len(node.far))
        digests += *node.heard, SILENCE * (links - len(node.far))
        sums[row, : len(node.far)] = node.sums
    own = np.frombuffer(b"".join([node.own for node in nodes])).reshape(count, -1)
    far = np.frombuffer(b"".join(far_rows)).reshape(*shape, -1)
    if np.count_nonzero(gains := far[..., _GAIN]):
        stats.shift(sums, gains.astype(np.float32))
    heard, memory = layout.unpack_broadcasts(digests).reshape(*shape, -1), np.array([node.memory for node in nodes])
    known = Inputs(own[:, : len(Own)], far[..., : len(Far)], sums, heard, memory)
    inputs = layout.seen_from(own[:, len(Own) :], known, np.concatenate)
    moves, memories, broadcasts = network.step(Inputs._make([part.astype(np.float32, copy=False) for part in inputs]))
    ages = layout.anchor_age(far[..., _SILENCE], far[..., Far.ANCHOR], far[..., _FAR_AGE])
    radii = map(math.exp, broadcasts[:, 0].tolist())
    return list(map(Step, moves.tolist(), radii, ages.tolist(), layout.pack_broadcasts(broadcasts), memories))
