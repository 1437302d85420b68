from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import peerfix
from peerfix import InputError, Learned
from peerfix.cli.main import main
from peerfix.training.calibration import find_holes


def run(recording, calibration=None, peers=True):
    return peerfix.evaluate(recording, peerfix.replay(recording, Learned(calibration=calibration), peers=peers))


@pytest.fixture(scope="module")
def survey():
    return peerfix.simulate_site(static=0, walkers=1, seconds=900, seed=11, building_seed=1)


@pytest.fixture(scope="module")
def visitors():
    """Other devices than the surveyor's, and all 12 dB deafer."""
    recording = peerfix.simulate_site(static=3, walkers=3, seconds=60, seed=1)
    rows = recording.log.rows
    return replace(recording, log=replace(recording.log, rows=rows._replace(rssi=rows.rssi - 12)))


@pytest.mark.parametrize("peers", [True, False])
def test_a_map_helps_other_devices(survey, visitors, peers):
    calibrated = run(visitors, peerfix.calibrate(survey), peers)
    assert calibrated.mean < 0.9 * run(visitors, peers=peers).mean
    assert calibrated.coverage > 0.85


def test_away_from_the_survey_the_map_does_no_harm_and_the_hole_is_reported(survey, visitors):
    rows, walk = survey.log.rows, survey.truth["walker-1"]
    in_the_west = rows.where(np.interp(rows.time, walk.time, walk.position[:, 0]) < 7)
    radio_map = peerfix.calibrate(replace(survey, log=replace(survey.log, rows=in_the_west)))
    calibrated, plain = run(visitors, radio_map), run(visitors)
    in_the_east = plain.truth[:, 0] > 11
    assert calibrated.where(in_the_east).mean < 1.02 * plain.where(in_the_east).mean
    hole = find_holes(radio_map)[0]
    assert 120 < hole.area < 170
    assert hole.deepest[0] > 19


def test_the_commands_write_and_use_a_calibration_for_its_site_only(
    survey, office_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    survey.save("survey")
    peerfix.simulate_site(seconds=10, seed=1).save("visit")
    assert main(["calibrate", "survey", "--site", "visit/site.toml", "--out", "site.cal"]) == 0
    assert "Cross-validated" in capsys.readouterr().out
    assert peerfix.load_calibration("site.cal").levels == pytest.approx(peerfix.calibrate(survey).levels, abs=0.07)
    for name, flags in (("with", ["--calibration", "site.cal"]), ("without", [])):
        assert main(["replay", "visit", "--out", f"{name}.csv", *flags]) == 0
    assert Path("with.csv").read_text() != Path("without.csv").read_text()
    assert main(["replay", str(office_folder), "--calibration", "site.cal"]) == 2
    assert "calibration is of site" in capsys.readouterr().err


def test_a_damaged_calibration_is_refused(survey, tmp_path):
    path = tmp_path / "site.cal"
    peerfix.calibrate(survey).save(path)
    whole = path.read_bytes()
    for content in (b"", whole[:-100], whole.replace(b"\xa7version\x01", b"\xa7version\x02")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"site\.cal: "):
            peerfix.load_calibration(path)


def test_a_survey_whose_truth_is_on_another_clock_is_refused(survey):
    walk = survey.truth["walker-1"]
    with pytest.raises(InputError, match="ids and clock"):
        peerfix.calibrate(replace(survey, truth={"walker-1": walk._replace(time=walk.time + 1e6)}))
