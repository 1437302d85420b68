"""Simulated scenes, laid side by side as one batch and served a tick at a time.

Each node gets what an agent would have: its own readings at once, the far end's a tick later, the links
that `link_choice` picks, and no position until a chain of links reaches an anchor. Delivery is simpler than
an agent's in two ways. A node gets all the readings of a far end that it does not follow, not only a notice
now and then. And a neighbour that stops is dropped at once, not after five seconds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peerfix.models import link_choice
from peerfix.models import link_statistics as stats
from peerfix.models import tracker_layout as layout
from peerfix.models.tracker_layout import LINK_TIMEOUT, MAX_LINKS
from peerfix.scenarios.simulation.radio import Packets, Radio, Scene
from peerfix.scenarios.simulation.variety import draw_scene, log_uniform
from peerfix.shared.arrays import Flags, Floats, Integers

ROWS = 192  # nodes that run the network; a fixed shape lets PyTorch compile it once
NARROW = 12  # links per node in a batch of small scenes, which then carries little padding


class Tick(NamedTuple):
    """Per row, or per row and link."""

    active: Flags
    truth: Floats  # at the middle of the time that this tick's fix stands for
    far_row: Integers  # the far end's row, where it broadcasts
    far: Floats  # the columns of `Far`, with true places in the site's coordinates
    sums: Floats


class Part(NamedTuple):
    """One scene, with all that was drawn for it."""

    scene: Scene
    rows: int  # its last nodes: the devices, after any anchors that run the network
    liars: Flags
    truth: Floats  # per tick and node; an anchor's is its place as surveyed
    facts: Floats  # per node, the height and the level at 1 m that the site file states
    bounds: Floats
    packets: Packets


class Episode:
    def __init__(self, parts: Sequence[Part], links: int) -> None:
        self._links = links
        sizes = np.array([len(part.scene.nodes) for part in parts])
        nodes, first_nodes = int(sizes.sum()), np.cumsum(sizes) - sizes
        scene_of_node = np.repeat(np.arange(len(parts)), sizes)
        from_end = (first_nodes + sizes)[scene_of_node] - np.arange(nodes)
        self._node_of_row = np.flatnonzero(from_end <= np.array([p.rows for p in parts])[scene_of_node])
        self._row_of_node = np.full(nodes, -1)
        self._row_of_node[self._node_of_row] = np.arange(len(self._node_of_row))
        self._is_anchor = np.concatenate([np.arange(len(p.scene.nodes)) < p.scene.anchors for p in parts])
        scene_of_row = scene_of_node[self._node_of_row]

        # A row's links are numbered by the far end's place in their scene.
        self._width = max(int(sizes.max()), links)
        self._far_node = np.minimum(first_nodes[scene_of_row, None] + np.arange(self._width), nodes - 1)
        self._truth = np.hstack([part.truth for part in parts]).astype(np.float32)
        self._facts = np.vstack([part.facts for part in parts]).astype(np.float32)
        self._readings = self._by_tick(parts, first_nodes)

        self.bounds = np.array([part.bounds for part in parts])[scene_of_row]
        self.pinned = self._is_anchor[self._node_of_row]
        self.facts = self._facts[self._node_of_row]
        self.liars = np.concatenate([part.liars[-part.rows :] for part in parts])
        self.error_scale = np.array([_anchor_spacing(part.scene) for part in parts])[scene_of_row]

    def _by_tick(self, parts: Sequence[Part], first_nodes: Integers) -> list[tuple[Floats, ...]]:
        """Per tick, the readings that reach a row: (cell of the sums, age, RSSI, channel)."""
        columns = []
        for part, first in zip(parts, first_nodes, strict=True):
            time, receiver, transmitter, rssi, channel = part.packets
            for delay, (near, far) in enumerate([(receiver, transmitter), (transmitter, receiver)]):
                row, tick = self._row_of_node[first + near], time.astype(np.int64) + delay
                cell = (row * self._width + far) * 2 + delay
                columns.append(np.stack([tick, cell, tick + 1 - time, rssi, channel], dtype=np.float32)[:, row >= 0])
        table = np.hstack(columns)
        table = table[:, np.argsort(table[0].astype(np.int16), kind="stable")]
        cuts = np.searchsorted(table[0], np.arange(1, len(self._truth) + 1))
        return [tuple(block[1:]) for block in np.split(table, cuts, axis=1)[:-1]]

    def __iter__(self) -> Iterator[Tick]:
        count, shape = len(self._far_node), self._far_node.shape
        sums = np.zeros((*shape, 2, stats.COLUMNS), np.float32)
        silences = np.full(shape, np.inf, np.float32)
        standing = np.zeros((*shape, len(link_choice.Standing)), np.float32)
        followed = np.zeros(shape, bool)
        # In these two, the last entry stands for the nodes without a row.
        broadcasting, anchor_ages = np.zeros(count + 1, bool), np.zeros(count + 1)
        far_row, to_anchor = self._row_of_node[self._far_node], self._is_anchor[self._far_node]
        rows = np.arange(count)[:, None]
        for truth, (cell, age, rssi, channel) in zip(self._truth, self._readings, strict=True):
            stats.fade(sums, 1.0)
            silences += 1
            forgotten = (silences >= LINK_TIMEOUT) & np.isfinite(silences)
            sums[forgotten], standing[forgotten], silences[forgotten] = 0, 0, np.inf
            cells = cell.astype(np.int64)
            stats.accumulate(sums, cells, age, rssi, channel.astype(np.int64))
            np.minimum.at(silences.reshape(-1), cells // 2, age)

            known = np.isfinite(silences)
            has_state = known & followed & broadcasting[far_row]
            strengths = stats.strength(sums, np.minimum(silences, LINK_TIMEOUT))
            in_use, followed = link_choice.choose(
                strengths, to_anchor, known, (known & to_anchor) | has_state, standing, self._links
            )
            ages = layout.anchor_age(silences, to_anchor, np.minimum(anchor_ages[far_row], LINK_TIMEOUT), np.maximum)
            ages = ages.min(-1, where=in_use, initial=np.inf)
            active = ~layout.is_lost(self.pinned, in_use.sum(1), ages)

            chosen = rows, np.argsort(~in_use, kind="stable")[:, : self._links]
            node = self._far_node[chosen]
            far = layout.far_columns(
                place=np.moveaxis(truth[node], -1, 0),
                used=in_use[chosen],
                anchor=to_anchor[chosen],
                broadcasts=(in_use & has_state)[chosen],
                height=self._facts[node, 0],
                rssi_1m=self._facts[node, 1],
            )
            yield Tick(active, truth[self._node_of_row], far_row[chosen], np.stack(far, -1), sums[chosen])
            broadcasting[:count], anchor_ages[:count] = active, np.where(self.pinned, 0, ages)


def draw_part(rng: Generator, scene: Scene, rows: int, liars: Flags, ticks: int) -> Part:
    truth = np.stack([node.route.at(np.arange(ticks) + 1.5)[:, :2] for node in scene.nodes], 1)
    truth[:, : scene.anchors] += rng.normal(0, 0.1, (scene.anchors, 2))  # surveyed by tape
    packets = Radio(scene, rng).packets(0, ticks)
    if not scene.channel_dwell and rng.random() < 0.65:
        packets = packets._replace(channel=np.full_like(packets.channel, stats.NO_CHANNEL))
    return Part(scene, rows, liars, truth, _declared_facts(rng, scene), _draw_bounds(rng, scene), packets)


def draw_parts(rng: Generator, links: int, ticks: int) -> list[Part]:
    """Scenes with `ROWS` rows in all."""
    parts, left = [], ROWS
    while left:
        narrow = links < MAX_LINKS
        peer_links = left > 8 and rng.random() < (0.14 if narrow else 0.28)
        if peer_links:
            size = (
                rng.integers(6, NARROW + 2) if narrow else int(log_uniform(rng, 12, 30 if rng.random() < 0.4 else 190))
            )
            size = min(int(size), left)
            anchors = int(np.clip(log_uniform(rng, 3.5, 6 + size**0.55), 3, size - 2))
            devices = int(size) - anchors
        else:
            anchors = int(log_uniform(rng, 3, NARROW + 1) if narrow else log_uniform(rng, 10, 40))
            devices = min(left, 2 if narrow else 3)
        scene = draw_scene(rng, anchors, devices, peer_links, ticks)
        anchors_run = peer_links and scene.nodes[0].catch > 0
        if peer_links and anchors_run and rng.random() < 0.1:  # a fleet of tags
            scene = replace(scene, peer_links=False)
        liars = np.zeros(anchors + devices, bool)
        if peer_links and devices > 3 and rng.random() < 0.2:
            liars[anchors + rng.integers(devices, size=1 + devices // 15)] = True
            for liar in np.flatnonzero(liars & (rng.random(len(liars)) < 0.4)):  # about its readings too
                scene.nodes[liar] = replace(scene.nodes[liar], receive_db=rng.uniform(10, 40))
        parts.append(draw_part(rng, scene, devices + anchors * anchors_run, liars, ticks))
        left -= parts[-1].rows
    return parts


def _declared_facts(rng: Generator, scene: Scene) -> Floats:
    """Each node's height and level at 1 m, as roughly and as rarely as site files give them."""
    count = len(scene.nodes)
    facts = np.array([(node.height, scene.air.rssi_1m + node.receive_db) for node in scene.nodes])
    facts[:, 1] += np.mean([node.transmit_db for node in scene.nodes[: scene.anchors]])
    # An anchor's figure is what a typical device hears from it.
    facts[: scene.anchors, 1] = [scene.air.rssi_1m + node.transmit_db for node in scene.nodes[: scene.anchors]]
    facts += rng.normal(0, [0.15, rng.uniform(1, 5)], (count, 2))
    shares = [rng.choice([0, 0.7, 1], p=[0.45, 0.1, 0.45]), rng.choice([0, 0.5, 1], p=[0.75, 0.07, 0.18])]
    given = rng.random((count, 2)) < shares
    given[: scene.anchors, 1] &= rng.random() < 0.4
    return np.where(given, facts, np.nan)


def _draw_bounds(rng: Generator, scene: Scene) -> Floats:
    """Bounds that fit the floor, leave a margin, or take in much that nobody enters."""
    size = scene.floor.size
    margins = rng.choice(
        [np.full(4, 0.05), rng.uniform(0.1, 1) + rng.random(4), rng.random(4) * 0.4 * size.min()], p=[0.4, 0.5, 0.1]
    )
    return np.concatenate([-margins[:2], size + margins[2:]])


def _anchor_spacing(scene: Scene) -> float:
    """The size of an ordinary error here, so that large and small sites count alike in training."""
    places = np.array([node.route.points[0] for node in scene.nodes])
    samples = np.vstack([places[scene.anchors :], scene.floor.places(np.random.default_rng(0), 16)])
    distances = np.sort(np.linalg.norm(samples[:, None] - places[: scene.anchors], axis=-1))
    return float(distances[:, :3].mean()) / 2.5
