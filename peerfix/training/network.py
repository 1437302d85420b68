"""The tracker network: one tick of one node, for a batch of nodes.

Theory of operation. A node holds a position and a memory. Each tick it
1. reads every link: its levels, how they disagree with the present geometry, and what the far end
   broadcast. The four edges of the bounds are read as four more links;
2. pools those readings into its memory, which so learns its own gain, its antenna's lobes, whether
   it is moving, and how well this building obeys distance;
3. reads the links again in that light, and has each vote for a place with a precision. The votes
   and the node's own inertia are combined as a Kalman filter would combine them;
4. broadcasts a digest of its memory, with its uncertainty.

No weight sees a coordinate. Directions enter only as projections on a link's bearing, so turning or
moving the site turns or moves the answer. A "direction" is a vector; an "axis" is a vector of twice
the bearing, and so stands for what is the same both ways, such as a dipole's lobes or an aisle.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from peerfix.models.tracker_layout import (
    BROADCAST_SCALARS,
    BROADCAST_SIZE,
    LOG_RADIUS_LIMIT,
    MEMORY_SCALARS,
    Far,
    Own,
)
from peerfix.training.features import (
    PER_LINK,
    PER_NODE,
    Signals,
    column,
    height_difference,
    link_mean,
    read_signals,
)

_WIDTH = 64
_VOTE_WIDTH = 32
_HEADS = 4
_DIRECTIONS, _AXES, _PACES = 4, 2, 2  # vectors in memory; a pace is a running mean of moves
_LEARNED = _DIRECTIONS + _AXES
_VECTORS = _LEARNED + _PACES
_GEOMETRY, _FIT = 11, 2
_EDGES = 4


class Outputs(NamedTuple):
    move: Tensor  # metres, to the mean position over the coming tick
    memory: Tensor
    broadcast: Tensor
    log_ranges: Tensor  # a guess at each link's length, which only training uses


def _normalised(inputs: int, outputs: int) -> nn.Module:
    """Without the norm, most units of a node's layers drift below zero and fall silent."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs))


class Tracker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = PER_LINK + _GEOMETRY + 1 + BROADCAST_SCALARS + 3
        self.read_link = nn.Linear(inputs, _WIDTH, bias=False)
        self.read_edge = nn.Linear(3, _WIDTH)
        self.read_bearing = nn.Linear(_VECTORS, _WIDTH, bias=False)
        self.read_node = nn.Linear(MEMORY_SCALARS + PER_NODE + _FIT, _WIDTH)
        self.digest = nn.Linear(_WIDTH, _WIDTH)
        self.attend = nn.Linear(_WIDTH, _HEADS + _LEARNED)
        self.summarise = _normalised(2 * _WIDTH + PER_NODE + _FIT + 2 * _VECTORS + _LEARNED, 96)
        self.remember = nn.Linear(96 + MEMORY_SCALARS, 2 * MEMORY_SCALARS)
        self.think = _normalised(96 + MEMORY_SCALARS, 96)
        self.decide = nn.Linear(96, _LEARNED + _PACES + 2 + BROADCAST_SCALARS)
        self.vote_link = nn.Linear(_WIDTH, _VOTE_WIDTH, bias=False)
        self.vote_bearing = nn.Linear(_VECTORS, _VOTE_WIDTH, bias=False)
        self.vote_node = nn.Linear(96, _VOTE_WIDTH)
        self.vote = nn.Linear(_VOTE_WIDTH, 4)
        with torch.no_grad():
            self.vote.weight *= 0.1
            self.decide.weight *= 0.3
            self.remember.bias[:MEMORY_SCALARS] = torch.linspace(-4, 1, MEMORY_SCALARS)

    def forward(self, own: Tensor, far: Tensor, sums: Tensor, heard: Tensor, memory: Tensor) -> Outputs:
        """Shapes: own (n, Own), far (n, links, Far), sums (n, links, 2, columns),
        heard (n, links, broadcast), memory (n, memory)."""
        signals = read_signals(own, far, sums)
        scalars, vectors = memory[:, :MEMORY_SCALARS], memory[:, MEMORY_SCALARS:].reshape(-1, _VECTORS, 2)
        used, free = column(far, Far.USED), 1 - column(own, Own.PINNED)

        nearness = (signals.levels[..., 2:3] / 5 - 100 * (1 - used)).softmax(1)
        start = (nearness * far[..., : Far.Y + 1]).sum(1) * column(own, Own.FRESH) * free
        low, high = (corner - start for corner in torch.split(own[:, : Own.NORTH + 1], 2, -1))
        offsets = far[..., : Far.Y + 1] - start[:, None]
        spans = (offsets.square().sum(-1, keepdim=True) + 0.01).sqrt()
        scale = link_mean(spans, used) + 0.5

        # From here on the edges of the bounds follow the links along axis 1.
        to_edges = torch.cat([-low, high], -1)[..., None].clamp(min=0)
        normals = torch.tensor([[-1.0, 0], [0, -1], [1, 0], [0, 1]]).expand(own.shape[0], -1, -1)
        bearings = torch.cat([offsets / spans, normals], 1)
        east, north = torch.split(bearings, 1, -1)
        doubled = torch.cat([(east - north) * (east + north), 2 * east * north], -1)
        basis = torch.cat([bearings, doubled], -1)
        present = torch.cat([used, torch.ones_like(to_edges)], 1)

        extents = (high - low).repeat(1, 2)[..., None]
        edges = torch.cat([torch.log(to_edges + 0.5), torch.log(extents) - 2, 2 * to_edges / extents - 1], -1)
        links, fit = self._link_inputs(own, far, signals, heard, spans, scale, bearings, doubled)
        per_node = torch.cat([signals.per_node, fit], -1)
        reading = torch.cat([self.read_link(links), self.read_edge(edges)], 1)
        reading = reading + self.read_bearing(_project(vectors, basis))
        reading = silu(reading + self.read_node(torch.cat([scalars, per_node], -1))[:, None])
        reading = reading + silu(self.digest(reading))

        logits, pulls = self.attend(reading).float().split([_HEADS, _LEARNED], -1)
        attention = (logits - 100 * (1 - present)).softmax(1)
        by_head = reading.reshape(own.shape[0], -1, _HEADS, _WIDTH // _HEADS)
        attended = (by_head * attention[..., None]).sum(1).flatten(1)
        pulls = pulls * present / present.sum(1, keepdim=True).sqrt()
        pooled = pulls.transpose(1, 2) @ basis
        pooled = _squash(torch.cat([pooled[:, :_DIRECTIONS, :2], pooled[:, _DIRECTIONS:, 2:]], 1))
        old, paces = vectors[:, :_LEARNED], vectors[:, _LEARNED:]
        summary = [
            attended,
            link_mean(reading, present)[:, 0],
            per_node,
            _length(vectors),
            _length(pooled),
            (old * pooled).sum(-1),
            (paces * pooled[:, :_PACES]).sum(-1),
        ]
        gist = silu(self.summarise(torch.cat(summary, -1)))
        gate, news = self.remember(torch.cat([gist, scalars], -1)).float().chunk(2, -1)
        scalars = scalars + gate.sigmoid() * (news.tanh() - scalars)
        thought = silu(self.think(torch.cat([gist, scalars], -1)))
        rates, momentum, inertia, log_radius, digest = (
            self.decide(thought).float().split([_LEARNED, _PACES, 1, 1, BROADCAST_SCALARS], -1)
        )
        learned = old + (rates[..., None] - 1).sigmoid() * (pooled - old)

        ballot = self.vote_link(reading) + self.vote_node(thought)[:, None]
        ballot = ballot + self.vote_bearing(_project(torch.cat([learned, paces], 1), basis))
        votes = self.vote(silu(ballot)).float()
        coast = (momentum[..., None].tanh() * paces).sum(1)
        move = _combine(votes, torch.cat([spans, to_edges], 1), bearings, present, scale, inertia, coast)
        move = torch.minimum(torch.maximum(move, low), high) * free

        paces = paces + torch.tensor([[0.4], [0.1]]) * (3 * _squash(move[:, None] / 3) - paces)
        log_radius = (log_radius + 0.5 * torch.log(scale[:, 0])).clamp(-LOG_RADIUS_LIMIT, LOG_RADIUS_LIMIT)
        directions = [learned[:, 0], learned[:, 1], learned[:, _DIRECTIONS]]
        return Outputs(
            start + move,
            torch.cat([scalars, learned.flatten(1), paces.flatten(1)], -1),
            torch.cat([log_radius, digest.tanh(), *directions], -1),
            votes[:, :-_EDGES, 3] + torch.log(spans[..., 0] + 0.5),
        )

    @staticmethod
    def _link_inputs(
        own: Tensor,
        far: Tensor,
        signals: Signals,
        heard: Tensor,
        spans: Tensor,
        scale: Tensor,
        bearings: Tensor,
        doubled: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """What each link is read from, and the slope and scatter of a line through all of them."""
        rise, rise_known = height_difference(own, far)
        log_distance = 0.5 * torch.log(spans * spans + rise * rise + 0.1)
        # What is left of a level once free-space loss over the present distance is taken out.
        surplus = signals.levels[..., 0::2] / 8 + log_distance
        used = column(far, Far.USED)
        surplus = surplus - link_mean(surplus, used)
        spread = (log_distance - link_mean(log_distance, used)) * used
        slope = (spread * surplus[..., 1:2]).sum(1, keepdim=True) / (spread.square().sum(1, keepdim=True) + 1)
        misfit = surplus[..., 1:2] - slope * spread
        scatter = (link_mean(misfit.square(), used) + 0.05).sqrt()
        geometry = [
            spread,
            misfit / scatter,
            log_distance - 1.5,
            torch.log((spans + 0.1) / scale),
            surplus,
            rise / (spans + 1),
            rise_known,
            far[..., Far.ANCHOR : Far.BROADCASTS + 1],
        ]
        digest, theirs = heard[..., : BROADCAST_SIZE - 6], heard[..., BROADCAST_SIZE - 6 :]
        towards = torch.cat([bearings, bearings, doubled], -1)[:, :-_EDGES]
        facing = (theirs * towards).reshape(own.shape[0], -1, 3, 2).sum(-1)
        fit = torch.cat([2 * slope, 3 * scatter - 2], -1)[:, 0]
        return torch.cat([signals.per_link, *geometry, digest, facing], -1), fit


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-4).sqrt()


def _squash(vectors: Tensor) -> Tensor:
    """Shorten vectors to under 1 without turning them."""
    return vectors / (vectors.square().sum(-1, keepdim=True) + 1).sqrt()


def _project(vectors: Tensor, basis: Tensor) -> Tensor:
    """Each of a node's vectors along each of its links: (nodes, links, vectors)."""
    direction, axis = [1.0, 1, 0, 0], [0.0, 0, 1, 1]
    padded = torch.cat([vectors, vectors], -1) * torch.tensor(
        [direction] * _DIRECTIONS + [axis] * _AXES + [direction] * _PACES
    )
    return basis @ padded.transpose(1, 2)


def _combine(
    votes: Tensor, spans: Tensor, bearings: Tensor, present: Tensor, scale: Tensor, inertia: Tensor, coast: Tensor
) -> Tensor:
    """Solve (m I + sum a u u' + sum b I) move = m coast + sum a s u + sum b d u.

    A link of bearing u and length d votes, with precision a, for a step s along itself, as in
    lateration; and with precision b for its far end, as in a weighted centroid.
    """
    logs, stride = torch.split(torch.tanh(votes[..., :3] / torch.tensor([4.0, 4, 2])), [2, 1], -1)
    along, toward = torch.split(torch.exp(8 * logs - torch.tensor([1.0, 3.0])) * present, 1, -1)
    step = stride * (spans + scale)
    mass = torch.exp(8 * torch.tanh(inertia / 4) + 1)
    force = ((along * step + toward * spans) * bearings).sum(1) + mass * coast
    weighted = along * bearings
    diagonal = (weighted * bearings + toward).sum(1) + mass
    cross = (weighted * bearings.flip(-1)).sum(1)
    turned = diagonal.flip(-1)
    return (turned * force - cross * force.flip(-1)) / (1.0001 * diagonal * turned - cross * cross)
