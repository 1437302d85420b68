import csv
import math
from dataclasses import replace

import numpy as np
import pytest

import peerfix
from peerfix import Fix, InputError, Learned, Paper, RangeNetwork
from peerfix.formats.tracks import Track, TrackCollector
from peerfix.models.range_network import OFFICE_MODEL
from peerfix.scenarios import replay as replaying
from peerfix.scenarios.evaluation import score
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.simulation.office import CONFIGURATIONS, TRAINING
from peerfix.training.range_training import collect_examples, train_ranges

each_method = pytest.mark.parametrize("method", [Paper(), Learned()], ids=lambda method: method.name)


def only(recording, rows):
    return replace(recording, log=replace(recording.log, rows=recording.log.rows.where(rows)))


@each_method
def test_the_embedded_broker_gives_the_fixes_of_memory(office, method):
    fixes = peerfix.replay(office, method)
    assert sum(len(fix.neighbours) == 4 for fix in fixes) > 100
    assert peerfix.replay(office, method, broker="embedded") == fixes


@each_method
def test_mosquitto_gives_the_fixes_of_memory_while_neighbours_change(mosquitto, method):
    crowd = peerfix.simulate_site(static=5, walkers=35, seconds=8, rate=1)
    assert peerfix.replay(crowd, method, broker=mosquitto.url) == peerfix.replay(crowd, method)


async def test_a_replay_fails_when_its_broker_dies(office, mosquitto, monkeypatch):
    monkeypatch.setattr(replaying, "_PATIENCE", 0.5)
    playing = replaying.play(
        office, AgentSettings(Paper()), peerfix.MqttBroker(mosquitto.url), lambda now, _: now == 5 and mosquitto.stop()
    )
    with pytest.raises(peerfix.BrokerError):
        await playing


@each_method
def test_fixes_depend_neither_on_the_future_nor_on_the_truth(office, method):
    blind = replace(only(office, office.log.rows.time <= 15), truth=None)
    early = [[fix for fix in peerfix.replay(recording, method) if fix.time <= 15] for recording in (office, blind)]
    assert early[0] == early[1]
    assert len(early[0]) >= 5 * 15


@each_method
def test_without_peers_the_links_between_devices_do_not_matter(office, method):
    to_anchors = only(office, office.log.rows.transmitter < len(office.site.anchors))
    assert peerfix.replay(office, method, peers=False) == peerfix.replay(to_anchors, method, peers=False)


@each_method
def test_a_year_of_silence_is_skipped_and_forgotten(office, method):
    method = replace(method, learning=False) if isinstance(method, Learned) else method
    rows, year = office.log.rows, 31_536_000
    both = rows._make(np.tile(column, 2) for column in rows)._replace(time=np.append(rows.time, rows.time + year))
    fixes = peerfix.replay(replace(office, log=replace(office.log, rows=both)), method)
    before, after = ([fix for fix in fixes if start < fix.time <= start + 30] for start in (0, year))
    assert len(fixes) < 1000
    assert max(math.dist((a.x, a.y), (b.x, b.y)) for a, b in zip(before, after, strict=True)) < 0.1


def test_scoring_takes_the_latest_fix_and_the_centre_for_one_that_is_missing_or_old(office):
    truth = {"p": Track.from_rows(np.array([[time, 0, 0] for time in (5.0, 10, 11.5, 72, 72.5)]))}
    fixes = TrackCollector().add([Fix(time=12, device="p", x=0, y=1), Fix(time=10, device="p", x=3, y=4)]).tracks()
    centre = math.hypot(16.7 / 2, 10.8 / 2)
    result = score(office.site, truth, fixes)
    assert result.errors() == pytest.approx([centre, 5, 5, 1, centre])
    assert result.summary()["rmse"] == pytest.approx(math.sqrt((2 * centre**2 + 51) / 5))
    assert score(office.site, truth, {}).mean == pytest.approx(centre)


def test_training_examples_hold_the_distances_of_the_papers_table(office):
    places = CONFIGURATIONS[1]
    distances = {round(math.dist(a, b), 6) for a in places for b in places if a != b}
    examples = collect_examples([office], Paper())
    assert set(examples.distances.round(6)) == distances
    assert set(examples.inputs[:, 5]) == {-68.88, -74.75, -62.39, -62.99, -78.79}


def test_the_shipped_model_is_what_the_training_configurations_give(office, tmp_path):
    trained = train_ranges([peerfix.simulate_office(number) for number in TRAINING], [office])
    (tmp_path / "model.onnx").write_bytes(trained.onnx)
    inputs = collect_examples([office], Paper()).inputs
    again, shipped = (RangeNetwork(path).ranges(inputs) for path in (tmp_path / "model.onnx", OFFICE_MODEL))
    assert np.abs(again - shipped).mean() < 0.5


def test_a_model_changes_the_fixes_of_its_site_and_is_refused_elsewhere(office):
    method = Paper(model=RangeNetwork(OFFICE_MODEL))
    with_model, without = peerfix.replay(office, method)[-1], peerfix.replay(office, Paper())[-1]
    assert with_model.standalone == without.standalone
    assert with_model.collaborative != without.collaborative
    moved = {**office.site.anchors, "beacon-1": replace(office.site.anchors["beacon-1"], x=1.0)}
    with pytest.raises(InputError, match="simulated-office"):
        peerfix.replay(replace(office, site=replace(office.site, anchors=moved)), method)


def test_simulation_follows_its_seed():
    first, again, other = (list(peerfix.simulate_site(seconds=3, seed=seed).log) for seed in (1, 1, 2))
    assert first == again != other


def test_scoring_reproduces_the_published_centre_baseline(recordings):
    with (recordings / "baselines.csv").open() as file:
        for row in csv.DictReader(file):
            recording = peerfix.load_recording(recordings / row["recording"])
            assert peerfix.evaluate(recording, []).mean == pytest.approx(float(row["centre"]), abs=0.006)


def test_every_real_recording_replays_with_a_fix_for_nearly_all_its_truth(recordings):
    for site_file in sorted(recordings.glob("*/site.toml")):
        recording = peerfix.load_recording(site_file.parent)
        assert peerfix.evaluate(recording, peerfix.replay(recording, Paper())).missing.mean() < 0.02, site_file


def test_a_real_recording_gives_the_same_fixes_on_both_brokers(recordings, mosquitto):
    lunch = peerfix.load_recording(recordings / "epfl-lunch")
    assert peerfix.replay(lunch, broker="embedded") == peerfix.replay(lunch, broker=mosquitto.url)
