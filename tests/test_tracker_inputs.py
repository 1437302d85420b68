"""Training and the agent give the tracker the same inputs, and its files say which inputs they take."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from support import ROOM, hear_anchors

from peerfix import Core, InputError, Learned, Observation, ShadowingNetwork
from peerfix.agents.methods.tracking import Tracking
from peerfix.models import tracker_layout as layout
from peerfix.models.provenance import stamped
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_layout import MAX_LINKS, Far
from peerfix.scenarios.simulation.plans import draw_corridors
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared import messages
from peerfix.shared.site import Anchor, Bounds, Device, Site
from peerfix.training.episodes import Episode, draw_part

V1 = Path(__file__).parent / "stored/v1"
TICKS = 12


class Recorded(TrackerNetwork):
    latest = None

    def step(self, inputs):
        outputs = super().step(inputs)
        own, far, sums, heard, memory = (array[0] for array in inputs)
        used = far[:, Far.USED] > 0
        self.latest = layout.Inputs(own, far[used], sums[used], heard[used], memory), [array[0] for array in outputs]
        return outputs


class TrackerAlone(Learned):
    """Episodes have no belief over rooms, which would move the positions that neighbours are told."""

    def estimator(self, site, device):
        return Tracking(self.network, site, device)


def site_of(part, names):
    facts = [
        {key: None if np.isnan(value) else float(value) for key, value in zip(("z", "rssi_1m"), row, strict=True)}
        for row in part.facts
    ]
    count = part.scene.anchors
    anchors = {names[n]: Anchor(*part.truth[0, n].tolist(), **facts[n]) for n in range(count)}
    devices = {names[n]: Device(**facts[n]) for n in range(count, len(names))}
    return Site("s", Bounds(*part.bounds.tolist()), anchors, devices)


def run_agents(part):
    """Per tick and row, the network's inputs and outputs. As in an episode, a reading always reaches the far end."""
    names = [f"n{number}" for number in range(len(part.scene.nodes))]
    site, network = site_of(part, names), Recorded()
    running = names[-part.rows :]
    cores = [Core(site, name, TrackerAlone(network=network), peers=name in running) for name in names]
    heard = defaultdict(list)
    for time, receiver, transmitter, rssi, channel in zip(*(column.tolist() for column in part.packets), strict=True):
        seen = Observation(time, names[transmitter], rssi, (37, 38, 39, None)[channel])
        heard[int(time) + 1, names[receiver]].append(seen)
    for now in range(1, TICKS + 1):
        steps, said = {}, []
        for core in cores:
            network.latest = None
            said += (publications := core.tick(now, heard[now, core.device]).publications)
            states = [messages.read(*one)[1] for one in publications if one[0].endswith("/state")]
            steps[core.device] = network.latest if states and states[0].digest else None
        for topic, payload in said:
            address, message = messages.read(topic, payload)
            for core in cores:
                if topic in core.subscriptions:
                    core.receive(now, topic, payload)
                elif address.kind == messages.OBSERVATIONS and core.device in message.readings:
                    notice = messages.encode(messages.Heard(1, message.readings[core.device]))
                    core.receive(now, address._replace(kind=messages.HEARD, target=core.device).topic, notice)
        yield [steps[name] for name in running]


@pytest.mark.parametrize(("nodes", "anchors", "anchors_run"), [(12, 4, True), (50, 14, False)])
def test_an_episode_and_a_core_give_the_network_equal_inputs(nodes, anchors, anchors_run, monkeypatch):
    monkeypatch.setattr("peerfix.agents.links.RANK_EVERY", 1)  # as episodes do
    torch = pytest.importorskip("torch")
    from peerfix.training import trainer
    from peerfix.training.network import Outputs

    rng = np.random.default_rng(nodes)
    floor = draw_corridors(rng, 15)
    members = [Node(Route.standing(place, 0), rate=2) for place in floor.places(rng, nodes)]
    scene = Scene(floor, Air(rssi_1m=-45), members, anchors=anchors)
    part = draw_part(rng, scene, nodes - anchors * (not anchors_run), np.zeros(nodes, bool), TICKS)
    # The wire carries whole milliseconds. Whole decibels would leave equally loud links to chance.
    time, rssi = np.floor(part.packets.time * 1000) / 1000, part.packets.rssi + rng.random(len(part.packets.rssi))
    part = part._replace(packets=part.packets._replace(time=time, rssi=rssi))
    episode = Episode([part], MAX_LINKS)
    constants, rows = trainer.begin(episode)
    no_lies, link_counts = torch.full((part.rows, 2 + layout.BROADCAST_SIZE), np.nan), []

    for tick, steps in zip(episode, run_agents(part), strict=True):
        assert tick.active.tolist() == [step is not None for step in steps]

        def compare(*batch, steps=steps):
            """Stands in for the network, and answers as it did in the agents, so that rounding cannot add up."""
            outputs = [torch.zeros(part.rows, size) for size in (2, layout.MEMORY_SIZE, layout.BROADCAST_SIZE)]
            for row, step in enumerate(steps):
                if step:
                    ours, theirs = layout.Inputs(*(array[row].numpy() for array in batch)), step[0]
                    used = np.flatnonzero(ours.far[:, Far.USED])
                    link_counts.append(len(used))
                    assert len(theirs.far) == len(used)
                    # The network takes links in any order.
                    order = [np.argsort(sums.sum((1, 2))) for sums in (ours.sums[used], theirs.sums)]
                    for name, tolerance in (("far", 1e-3), ("sums", 0.02), ("heard", 1e-6)):
                        expected = getattr(theirs, name)[order[1]]
                        np.testing.assert_allclose(getattr(ours, name)[used][order[0]], expected, 1e-5, tolerance)
                    np.testing.assert_allclose(ours.own, theirs.own, atol=1e-4)
                    np.testing.assert_allclose(ours.memory, theirs.memory, atol=1e-6)
                    for output, value in zip(outputs, step[1], strict=True):
                        output[row] = torch.from_numpy(value)
            return Outputs(*outputs, torch.zeros(part.rows, MAX_LINKS))

        rows, *_ = trainer.advance_rows(compare, constants, rows, tuple(map(torch.from_numpy, tick)), no_lies)
    assert max(link_counts) == min(nodes - 1, MAX_LINKS)
    assert len(link_counts) > 0.8 * TICKS * part.rows


def test_the_shipped_networks_say_how_they_were_trained_and_keep_their_checksum():
    assert [network.provenance.updates for network in (TrackerNetwork(), ShadowingNetwork())] == [11_500, 3000]
    assert TrackerNetwork().checksum == 1159912962  # as agents of release 0.1.0 send it


def test_networks_retrained_before_files_had_a_layout_still_run(tmp_path):
    method = Learned(shadowing=ShadowingNetwork(V1 / "blockage.onnx"), network=TrackerNetwork(V1 / "tracker.onnx"))
    assert Core(ROOM, "me", method).tick(0, hear_anchors(0, (3, 2))).position.anchors == 4
    bare = (V1 / "tracker.onnx").read_bytes()
    (tmp_path / "stamped.onnx").write_bytes(stamped(bare, 1, 0, 1))
    assert TrackerNetwork(tmp_path / "stamped.onnx").checksum == method.checksum == zlib.crc32(bare)


@pytest.mark.parametrize(("load", "name"), [(TrackerNetwork, "tracker.onnx"), (ShadowingNetwork, "blockage.onnx")])
def test_a_network_of_another_layout_is_refused(tmp_path, load, name):
    (tmp_path / name).write_bytes(stamped((V1 / name).read_bytes(), 2, 0, 1))
    with pytest.raises(InputError, match=f"{name}.*layout 2"):
        load(tmp_path / name)
