import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOM, hear_anchors

import peerfix
from peerfix import Channels, Core, Learned, Paper, ShadowingNetwork, ShadowNetworks
from peerfix.cli.main import main
from peerfix.formats.clearances import labels_at
from peerfix.models.epochs import MEMORY, Epoch, EpochAssembler, EpochMemory
from peerfix.models.onnx_chain import to_onnx
from peerfix.models.path_loss import fit_line
from peerfix.models.radial_basis import RadialBasis
from peerfix.models.runtime import open_session
from peerfix.models.shadowing_detectors import ConstantLoss, ThresholdDetector
from peerfix.scenarios.simulation.bodies import passage
from peerfix.scenarios.simulation.routes import Route
from peerfix.scenarios.simulation.shadow_room import simulate_shadow_room
from peerfix.training.link_ticks import link_scores
from peerfix.training.shadow_examples import collect_examples
from peerfix.training.shadow_training import train_shadows

HERE = (3, 2)


@pytest.fixture(scope="module")
def room():
    return simulate_shadow_room(1)


def assemble(packets):
    assembler = EpochAssembler()
    return [epoch for packet in packets for epoch in assembler.add(*packet)] + assembler.flush(math.inf)


def test_epochs_average_repeats_and_close_on_a_lost_channel():
    first, second = assemble([(0, -60, 37), (0.1, -62, 37), (0.2, -70, 39), (0.3, -65, 38), (0.4, -50, 38)])
    assert first == (0.3, (-61, -65, -70), True)
    assert second.levels == pytest.approx((math.nan, -50, math.nan), nan_ok=True)
    assert assemble([(0, -60, None), (0.1, -80, None), (0.2, -70, None)]) == [(0.2, (-80, -70, -60), False)]


@given(st.lists(st.tuples(st.floats(0, 30), st.just(-60), st.sampled_from([37, 38, 39, None])), min_size=1))
def test_any_packets_give_ordered_epochs_that_hold_something(packets):
    epochs = assemble(sorted(packets, key=lambda packet: packet[0]))
    assert [epoch.time for epoch in epochs] == sorted(epoch.time for epoch in epochs)
    assert epochs[-1].time == max(time for time, *_ in packets)
    assert all(np.nanmax(epoch.levels) == np.nanmin(epoch.levels) == -60 for epoch in epochs)


def test_a_body_costs_what_two_knife_edges_do_and_more_near_an_end():
    def loss_db(x, y):
        ends = np.array([[0.0], [0], [0.3]]), np.array([[6.0], [0], [0.3]])
        field = passage([Route.standing(np.array([x, y]), 0)], np.zeros(1), *ends, np.array([0.125])).direct
        return -20 * math.log10(abs(field[0]))

    v = 0.225 * math.sqrt(2 / 0.125 * (1 / 2 + 1 / 4))
    one_edge = 6.9 + 20 * math.log10(math.hypot(v - 0.1, 1) + v - 0.1)  # the usual approximation
    assert loss_db(2, 0) == pytest.approx(one_edge - 6, abs=0.7)
    assert loss_db(0.3, 0) > loss_db(3, 0) + 4
    assert abs(loss_db(3, 2.5)) < 0.7
    assert loss_db(-1, 0) == 0


def epochs_of(levels):
    return [Epoch(0, tuple(row), True) for row in levels]


LEVELS = st.tuples(st.integers(-99, -30), *[st.integers(-99, -30) | st.just(math.nan)] * 2)


@given(st.lists(LEVELS, min_size=2, max_size=70), st.data())
def test_windows_and_trends_do_not_depend_on_how_epochs_arrive(levels, data):
    cut, memory = data.draw(st.integers(1, len(levels) - 1)), EpochMemory()
    whole = EpochMemory().extend(epochs_of(levels))
    parts = memory.extend(epochs_of(levels[:cut])), memory.extend(epochs_of(levels[cut:]))
    assert np.vstack([part.windows for part in parts]) == pytest.approx(whole.windows)
    assert np.vstack([part.trends for part in parts]) == pytest.approx(whole.trends)
    assert whole.trends[-1, [0, 3]] == pytest.approx([np.mean([row[0] for row in levels[-n:]]) for n in (10, 30)])


def test_the_threshold_rule_needs_all_three_channels_to_drop():
    def last_verdict(detector, levels):
        return list(detector.judge("a", EpochMemory().extend(epochs_of([(-60, -65, -70)] * 9 + [levels])), {})[-1])

    *restored, score = last_verdict(ThresholdDetector(), (-66, -71, -76))
    assert (restored, score > 0.5) == ([-60, -65, -70], True)
    assert last_verdict(ThresholdDetector(), (-80, -85, -70))[3] < 0.5
    assert last_verdict(ConstantLoss(4), (-60, -65, math.nan))[:3] == [-56, -61, -66]


def test_a_path_loss_line_is_recovered():
    distances = np.linspace(1, 10, 50)
    assert fit_line(distances, -52 - 28 * np.log10(distances)) == pytest.approx((-52, 2.8), abs=0.2)


def test_radial_basis_networks_fit_and_each_row_picks_its_own_in_onnx():
    inputs = np.random.default_rng(0).uniform(-10, 10, (300, 2))
    networks = [RadialBasis(inputs, sign * np.sin(inputs[:, :1] / 4), 20, 0) for sign in (1, -1)]
    session = open_session(to_onnx([network.chain() for network in networks], {}, 2))
    outputs = session.run(None, {"inputs": inputs, "network": np.arange(300) % 2})[0]
    assert np.abs(outputs[:, 0] - np.sin(inputs[:, 0] / 4) * (1 - np.arange(300) % 2 * 2)).mean() < 0.1


def test_no_training_row_shares_an_epoch_with_a_testing_row(room):
    for examples in collect_examples(room):
        training, testing = np.flatnonzero(examples.training), np.flatnonzero(examples.testing)
        assert len(testing) > (200 if examples.anchor == "tx4" else 150)
        assert np.abs(training[:, None] - testing).min() >= MEMORY


@pytest.mark.parametrize("architecture", ["shadow-mlp", "shadow-rbf"])
def test_the_papers_networks_detect_and_lower_the_error(room, tmp_path, architecture):
    trained = train_shadows([room], architecture)
    assert trained.detected > trained.false_alarms + 0.3
    (tmp_path / "model.onnx").write_bytes(trained.onnx)
    model = ShadowNetworks(tmp_path / "model.onnx")
    corrected, plain = (
        peerfix.evaluate(room, peerfix.replay(room, Channels(model=model, detector=detector))).mean
        for detector in (None, ConstantLoss(0))
    )
    assert corrected < plain


def test_the_joint_networks_beat_classic_on_another_visit_and_outlive_an_anchor(room, tmp_path):
    (tmp_path / "model.onnx").write_bytes(train_shadows([room], "shadow-joint").onnx)
    model, visit = ShadowNetworks(tmp_path / "model.onnx"), simulate_shadow_room(1, visit=1)
    rows = visit.log.rows
    without_one = replace(visit, log=replace(visit.log, rows=rows.where(rows.transmitter != 0)))
    for recording, share in ((visit, 0.6), (without_one, 1)):
        joint, classic = (
            peerfix.evaluate(recording, peerfix.replay(recording, Channels(model=model, detector=detector))).mean
            for detector in (None, ConstantLoss(model.facts.body_loss_db))
        )
        assert joint < share * classic


def listen(core, seconds, place_at, loss_at, channels=(37, 38, 39)):
    """Nine packets a second from each anchor, with a loss on the link to `a`."""
    rng = np.random.default_rng(0)
    fixes = []
    for now in range(1, seconds + 1):
        heard = [
            seen._replace(
                rssi=seen.rssi + slot % 3 + rng.normal(0, 0.7) - loss_at(now) * (seen.transmitter == "a"),
                channel=channels[slot % 3],
            )
            for slot in range(9)
            for seen in hear_anchors(now - 1 + (slot + 1) / 9, place_at(now + slot / 9))
        ]
        fixes.append(core.tick(now, heard).position)
    return fixes


@pytest.mark.parametrize("channels", [(37, 38, 39), (None,) * 3], ids=["channels", "no channels"])
def test_shadowing_that_outlasts_the_window_is_reported_and_corrected(channels):
    def run(detector):
        core = Core(ROOM, "me", Paper(window=2, shadowing=detector))
        return listen(core, 170, lambda _: HERE, lambda now: 8 * (30 < now <= 150), channels)

    fixes, plain = run(ShadowingNetwork()), run(None)
    assert {fix.blocked for fix in fixes[31:150]} == {("a",)}
    assert {fix.blocked for fix in fixes[10:30] + fixes[155:]} == {()}
    for tick, share in ((48, 0.4), (148, 0.6)):  # the baseline creeps, so the correction fades
        corrected, uncorrected = (math.dist((track[tick].x, track[tick].y), HERE) for track in (fixes, plain))
        assert corrected < share * uncorrected


def test_walking_away_is_not_corrected_away():
    walks = peerfix.simulate_site(static=0, walkers=2, seconds=120, rate=9)
    on, off = (peerfix.replay(walks, Learned(shadowing=detector)) for detector in (ShadowingNetwork(), None))
    assert np.mean([len(fix.blocked) for fix in on]) < 0.1 * 7
    assert peerfix.evaluate(walks, on).mean < 1.05 * peerfix.evaluate(walks, off).mean


@pytest.mark.parametrize("channels", [(37, 38, 39), (None,) * 3], ids=["channels", "no channels"])
def test_a_device_that_is_carried_off_is_followed(channels):
    def place_at(now):
        return np.interp(now, [30, 34], [HERE[0], 6]), np.interp(now, [30, 34], [HERE[1], 4])

    fixes = listen(Core(ROOM, "me", Paper(window=2, shadowing=ShadowingNetwork())), 60, place_at, lambda _: 0, channels)
    assert {fix.blocked for fix in fixes} == {()}
    assert math.dist((fixes[-1].x, fixes[-1].y), place_at(60)) < 1


@pytest.mark.parametrize("db_per_second", [0.2, 1])
def test_one_level_that_slides_down_is_not_shadowed(db_per_second):
    core = Core(ROOM, "me", Learned(shadowing=ShadowingNetwork()))
    fixes = listen(core, 90, lambda _: HERE, lambda now: np.clip((now - 30) * db_per_second, 0, 15))
    assert {fix.blocked for fix in fixes} == {()}


def test_an_agent_judges_links_as_training_does():
    hall = peerfix.simulate_site(static=3, walkers=0, people=2, anchors=3, size=(6, 5), seconds=90, rate=9)
    scores = link_scores(hall.log, ShadowingNetwork())
    agreements = [
        (far in fix.blocked, series[round(fix.time) - 1] >= 0.5)
        for fix in peerfix.replay(hall, Learned(shadowing=ShadowingNetwork()))
        for (device, far), series in scores.items()
        if device == fix.device and 20 < fix.time < len(series)
    ]
    in_agent, in_training = np.transpose(agreements)
    assert (in_agent & in_training).sum() > 0.7 * (in_agent | in_training).sum() > 10


def test_the_shipped_detector_finds_a_real_passer_by(recordings):
    utah = peerfix.load_recording(recordings / "utah-passer-by")
    by_link = link_scores(utah.log, ShadowingNetwork())
    scores = np.concatenate(list(by_link.values()))
    blocked, clear = np.hstack(
        [labels_at(utah.clearances, link, np.arange(len(series)) + 1) for link, series in by_link.items()]
    )
    assert np.mean(scores[blocked] > np.quantile(scores[clear], 0.94)) > 0.58  # the threshold rule finds 0.16


def test_from_the_simulated_room_to_blocked_links_in_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in (
        "simulate room --out room",
        "train room --architecture shadow-mlp --out m.onnx",
        "replay room --method channels --model m.onnx --out fixes.csv",
        "evaluate room fixes.csv --report report.html",
    ):
        assert main(line.split()) == 0
    assert "shadowing detected" in capsys.readouterr().out
    assert "<td>receiver</td><td>tx4</td>" in Path("report.html").read_text()


def test_the_detector_retrains_from_its_seed(monkeypatch):
    pytest.importorskip("torch")
    from peerfix.training import export, shadowing_trainer

    monkeypatch.setattr(shadowing_trainer, "_LINKS", 8)
    first, again, other = (
        export.detector_to_onnx(shadowing_trainer.train_detector(1, seed, lambda *_: None, compiled=False), 0, 1)
        for seed in (1, 1, 2)
    )
    assert first == again != other
