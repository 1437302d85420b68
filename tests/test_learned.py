"""The default method's promises, on simulated sites and on the real recordings."""

import csv
import math
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import pytest
from support import ROOM, hear_anchors

import peerfix
from peerfix import Core, Fix, Learned, Observation
from peerfix.models.tracker import TrackerNetwork
from peerfix.scenarios.simulation.plans import draw_corridors
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Route
from peerfix.shared import messages
from peerfix.shared.messages import State
from peerfix.shared.site import Bounds, Device

METHOD = Learned()


def run(recording, method=METHOD, peers=True):
    return peerfix.evaluate(recording, peerfix.replay(recording, method, peers=peers))


def with_rows(recording, rows):
    return replace(recording, log=replace(recording.log, rows=rows))


@pytest.fixture(scope="module")
def crowd():
    return peerfix.simulate_site(static=8, walkers=8, anchors=4, seconds=60)


@pytest.fixture(scope="module")
def crowd_score(crowd):
    return run(crowd)


def test_peers_lower_the_error_and_the_radius_is_honest(crowd, crowd_score):
    assert crowd_score.mean < 0.85 * run(crowd, peers=False).mean
    assert crowd_score.coverage > 0.9
    assert np.median(crowd_score.radius95) < 4 * crowd_score.mean


def test_standing_devices_hold_still_while_walkers_are_followed(crowd_score):
    for device, score in crowd_score.by_device().items():
        if device.startswith("static"):
            assert np.median(np.linalg.norm(np.diff(score.positions["final"][20:], axis=0), axis=1)) < 0.2
    walkers = [score for device, score in crowd_score.by_device().items() if device.startswith("walker")]

    def error_at(lag):
        return np.mean(
            [np.linalg.norm(s.positions["final"][lag:] - s.truth[: len(s.truth) - lag], axis=1).mean() for s in walkers]
        )

    assert min(range(8), key=error_at) <= 2


def test_turning_and_moving_the_site_turns_and_moves_the_fixes(office):
    east, north, site = 500_000, 5_400_000, office.site
    anchors = {name: replace(anchor, x=east - anchor.y, y=north + anchor.x) for name, anchor in site.anchors.items()}
    turned = replace(site, anchors=anchors, bounds=Bounds(east - 10.8, north, east, north + 16.7))
    pairs = zip(peerfix.replay(office), peerfix.replay(replace(office, site=turned)), strict=True)
    assert max(math.dist((east - a.y, north + a.x), (b.x, b.y)) for a, b in pairs) < 0.1


def test_a_device_that_hears_no_anchor_is_placed_by_its_peers(crowd):
    rows, names = crowd.log.rows, crowd.log.names
    deaf = (rows.receiver == names.index("walker-1")) & (rows.transmitter < 4)
    score = run(with_rows(crowd, rows.where(~deaf))).by_device()["walker-1"]
    assert not score.missing.any()
    assert score.mean < 0.6 * peerfix.evaluate(crowd, []).by_device()["walker-1"].mean


def test_devices_that_leave_together_stop_placing_each_other(office):
    rows = office.log.rows
    later = rows.where(rows.transmitter >= len(office.site.anchors))
    parts = [rows, *(later._replace(time=later.time + 30 * repeat) for repeat in range(1, 6))]
    fixes = peerfix.replay(with_rows(office, rows._make(map(np.concatenate, zip(*parts, strict=True)))))
    assert 80 < fixes[-1].time < 100


@pytest.mark.parametrize("place", [(0.0, 0.0), (20.0, 12.0), (-500.0, 9e6)])
def test_a_confident_liar_does_little_harm(crowd, crowd_score, place, monkeypatch):
    honest = messages.encode

    def lie(message):
        if isinstance(message, State) and message.rssi_1m == -1:
            certain = bytes([256 - 100]) + message.digest[1:]
            message = State(1, place, network=message.network, digest=certain)
        return honest(message)

    monkeypatch.setattr(messages, "encode", lie)
    marked = {**crowd.site.devices, "static-1": Device(rssi_1m=-1)}
    with_liar = replace(crowd, site=replace(crowd.site, devices=marked))
    others = crowd_score.devices != "static-1"
    assert run(with_liar).where(others).mean < 1.15 * crowd_score.where(others).mean


def test_hours_of_the_same_levels_do_not_move_the_fix():
    core, rng = Core(ROOM, "me", METHOD), np.random.default_rng(0)
    fixes = [
        core.tick(
            now, [seen._replace(rssi=seen.rssi + rng.normal(0, 3)) for seen in hear_anchors(now, (3, 2))]
        ).position
        for now in range(2 * 3600)
    ]
    early, late = (np.mean([(fix.x, fix.y) for fix in part], axis=0) for part in (fixes[600:1200], fixes[-600:]))
    assert math.dist(early, late) < 0.5
    assert math.dist(late, (3, 2)) < 1.5


def test_any_levels_give_a_fix_inside_the_bounds():
    core, rng = Core(ROOM, "me", METHOD), np.random.default_rng(0)
    for now in range(500):
        heard = [
            Observation(now, str(rng.choice(list("abcd"))), rng.choice([-126.9, -0.1]))
            for _ in range(rng.choice([1, 300]))
        ]
        fix = core.tick(now, heard).position
        assert isinstance(fix, Fix)
        assert ROOM.bounds.clamp(fix.x, fix.y) == (fix.x, fix.y)
        assert math.isfinite(fix.radius95)


def test_peers_help_along_100_m_of_corridors():
    rng = np.random.default_rng(3)
    floor = draw_corridors(rng, 100)
    nodes = [Node(Route.standing(place, 0), transmit_db=rng.normal(0, 3), rate=1) for place in floor.places(rng, 70)]
    scene = Scene(floor, Air(rssi_1m=-52), nodes, anchors=10)
    recording = record(scene, site_of(scene, "corridors", [f"n{number}" for number in range(70)]), 40, rng)
    assert run(recording).mean < 0.9 * run(recording, peers=False).mean


def test_it_beats_the_best_baseline_on_the_real_recordings(recordings):
    with (recordings / "baselines.csv").open() as file:
        best = {row["recording"]: float(row["best"]) for row in csv.DictReader(file)}
    ratios = [run(peerfix.load_recording(recordings / name)).mean / error for name, error in best.items()]
    assert geometric_mean(ratios) < 0.8


def test_retraining_is_seeded_and_its_export_matches_pytorch(tmp_path, office, monkeypatch):
    torch = pytest.importorskip("torch")
    from peerfix.training import export, trainer

    monkeypatch.setattr(trainer, "_EPISODE_UNROLLS", (1, 1, 1, 1))
    first, again = (trainer.train_tracker(1, 7, lambda *_: None, compiled=False) for _ in range(2))
    assert export.to_onnx(first, 7, 1) == export.to_onnx(again, 7, 1)
    (tmp_path / "tracker.onnx").write_bytes(export.to_onnx(first, 7, 1))

    class Checked(TrackerNetwork):
        calls = 0

        def step(self, arrays):
            step = super().step(arrays)
            with torch.no_grad():
                expected = first(*(torch.tensor(array) for array in arrays))
            for ours, theirs in zip(step, expected, strict=False):
                assert ours == pytest.approx(theirs.numpy(), abs=2e-3)
            self.calls += len(arrays.own)
            return step

    network = Checked(tmp_path / "tracker.onnx")
    peerfix.replay(office, Learned(network=network))
    assert network.calls > 100
    assert (network.provenance.seed, network.provenance.updates) == (7, 1)
