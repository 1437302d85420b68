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
from peerfix.shared.site import Point

# Rows are gathered as bytes, which NumPy takes in far faster than lists.
pack_own = struct.Struct(f"{len(Own) + 2}d").pack
"""The columns of `Own`, and the node's x and y."""
pack_far = struct.Struct(f"{len(Far) + 1}d").pack
"""The columns of `Far`, and dB to add to the link's levels."""
SILENCE = bytes(BROADCAST_SIZE)
_PADDING = pack_far(*[0] * len(Far), 0)
_CENTROID_DB = 13.5  # weights of 1/d², at a path-loss exponent of 2.7
_LINKS_PADDED_TO = 4  # or a multiple, so that nodes with nearly as many links share a call


class Node(NamedTuple):
    own: bytes
    far: Sequence[bytes]  # an item per link, as in the next two
    sums: Floats
    heard: Sequence[bytes]
    memory: Floats
    wants_centroid: bool


class Step(NamedTuple):
    move: list[float]
    radius95: float
    digest: bytes
    memory: Floats
    centroid: Point | None
    """Of the anchors heard: to show beside the fix, at far less cost than running the network twice."""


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
    if np.count_nonzero(gains := far[..., -1]):
        stats.shift(sums, gains.astype(np.float32))
    heard, memory = layout.unpack_broadcasts(digests).reshape(*shape, -1), np.array([node.memory for node in nodes])
    known = Inputs(own[:, : len(Own)], far[..., : len(Far)], sums, heard, memory)
    inputs = layout.seen_from(own[:, len(Own) :], known, np.concatenate)
    moves, memories, broadcasts = network.step(Inputs._make([part.astype(np.float32, copy=False) for part in inputs]))
    radii = map(math.exp, broadcasts[:, 0].tolist())
    centroids = _centroids(far, sums) if any(node.wants_centroid for node in nodes) else [None] * count
    said = layout.pack_broadcasts(broadcasts)
    return list(map(Step, moves.tolist(), radii, said, memories, centroids))


def _centroids(far: Floats, sums: Floats) -> Sequence[Point | None]:
    weights = np.exp(stats.strength(sums, 0, stats.RECENT) * (math.log(10) / _CENTROID_DB)) * far[..., Far.ANCHOR]
    moments = (weights[:, None] @ far[..., : Far.USED + 1])[:, 0].tolist()
    return [(east / total, north / total) if total else None for east, north, total in moments]
