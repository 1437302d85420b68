from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import peerfix
from peerfix import InputError, Learned
from peerfix.cli.main import main
from peerfix.formats.marks import TimedMark
from peerfix.scenarios.evaluation import score
from peerfix.scenarios.simulation.homes import simulate_home
from peerfix.services.coverage import Coverage
from peerfix.shared.messages import Mark
from peerfix.training.calibration import cross_validate, harms


def run(recording, calibration=None, peers=True):
    return peerfix.evaluate(recording, peerfix.replay(recording, Learned(calibration, learning=False), peers=peers))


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
    assert calibrated.where(in_the_east).mean < 1.05 * plain.where(in_the_east).mean
    hole = Coverage(radio_map.lessons).holes(survey.site)[0]
    assert 120 < hole.area < 170
    assert hole.deepest[0] > 19


def test_the_commands_write_and_use_a_calibration_for_its_site_only(
    survey, office_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    survey.save("survey")
    peerfix.simulate_site(seconds=10, seed=1).save("visit")
    assert main(["calibrate", "survey", "--site", "visit/site.toml", "--out", "site.cal"]) == 0
    printed = capsys.readouterr().out
    assert ("Cross-validated" in printed, "Pass it to" in printed) == (True, True)
    assert peerfix.load_calibration("site.cal").lessons == peerfix.calibrate(peerfix.load_recording("survey")).lessons
    for name, flags in (("with", ["--calibration", "site.cal"]), ("without", [])):
        assert main(["replay", "visit", "--out", f"{name}.csv", *flags]) == 0
    assert Path("with.csv").read_text() != Path("without.csv").read_text()
    assert main(["replay", str(office_folder), "--calibration", "site.cal"]) == 2
    assert "calibration is of site" in capsys.readouterr().err


def test_a_map_that_does_worse_than_none_is_written_but_advised_against(tmp_path, capsys, caplog):
    walk = peerfix.simulate_site(static=0, walkers=1, seconds=600, seed=1)
    without_its_turns = walk.truth["walker-1"].where(slice(None, None, 30))
    replace(walk, truth={"walker-1": without_its_turns}).save(tmp_path / "survey")
    assert main(["calibrate", str(tmp_path / "survey"), "--out", str(tmp_path / "site.cal")]) == 0
    assert "worse than none: the mean error rose" in caplog.text
    assert "Pass it to" not in capsys.readouterr().out
    assert peerfix.load_calibration(tmp_path / "site.cal").lessons


def test_more_wrong_rooms_count_against_a_map_and_a_small_difference_does_not():
    home = simulate_home(seconds=104)
    perfect = score(home.site, home.truth, home.truth)

    def wrong_in(rows):
        rooms = perfect.labels["room"].copy()
        rooms[:rows, 1] = ""
        return replace(perfect, labels={**perfect.labels, "room": rooms})

    assert harms(wrong_in(10), wrong_in(15)) == ["wrong rooms rose from 10% to 15%"]
    assert harms(wrong_in(10), wrong_in(11)) == harms(wrong_in(15), wrong_in(10)) == []


def test_cross_validation_holds_out_the_marks_of_a_stretch_too(caplog):
    home = simulate_home(seconds=240, rate=3)
    track = home.truth["phone-1"]
    marks = [TimedMark(track.time[row], "phone-1", Mark(v=1, room=track.room[row])) for row in range(10, 230, 20)]
    assert cross_validate(replace(home, marks=marks))
    assert "refused" not in caplog.text


def test_a_damaged_calibration_is_refused(survey, tmp_path):
    path = tmp_path / "site.cal"
    peerfix.calibrate(survey).save(path)
    whole = path.read_bytes()
    for content in (b"", whole[:-100], whole.replace(b"\xa7version\x02", b"\xa7version\x03")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"site\.cal: "):
            peerfix.load_calibration(path)


def test_a_survey_whose_truth_is_on_another_clock_is_refused(survey):
    walk = survey.truth["walker-1"]
    with pytest.raises(InputError, match="clock"):
        peerfix.calibrate(replace(survey, truth={"walker-1": walk._replace(time=walk.time + 1e6)}))


@pytest.mark.parametrize("given", ["places", "rooms", "nothing"])
def test_a_home_of_two_floors_is_calibrated_by_places_by_rooms_or_by_mere_use(given):
    home = {"rooms": 10, "nodes": 6, "stay": 8, "building_seed": 2}
    walk, visit = simulate_home(seconds=1500, seed=1, **home), simulate_home(seconds=600, seed=2, **home)
    track = walk.truth["phone-1"]
    truth = {"places": track, "rooms": track._replace(position=track.position * np.nan)}.get(given)
    calibration = peerfix.calibrate(replace(walk, truth=truth and {"phone-1": truth}))
    assert {square.floor for square in Coverage(calibration.lessons).cells(walk.site)} == set(walk.site.floors)
    assert run(visit, calibration).mean < (1 if given == "nothing" else 0.9) * run(visit).mean


def test_calibrate_leaves_a_file_of_another_kind(survey, tmp_path, capsys):
    survey.save(tmp_path / "survey")
    (other := tmp_path / "model.onnx").write_bytes(b"weights")
    assert main(["calibrate", str(tmp_path / "survey"), "--out", str(other)]) == 2
    assert "not a calibration" in capsys.readouterr().err
    assert other.read_bytes() == b"weights"


def test_a_calibration_outlives_an_edit_of_one_anchor(survey, visitors):
    name, anchor = next(iter(visitors.site.anchors.items()))
    anchors = {**visitors.site.anchors, name: replace(anchor, x=anchor.x + 2), "spare": replace(anchor, y=5)}
    site, calibration = replace(visitors.site, anchors=anchors), peerfix.calibrate(survey)
    assert Coverage(calibration.lessons_for(site)).unheard(site) == [name, "spare"]
