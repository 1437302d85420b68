"""What `replay` and the training commands are given, and what they must not touch."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import peerfix
from peerfix import Core
from peerfix.cli.main import main
from peerfix.formats.marks import TimedMark
from peerfix.formats.site_writing import format_site
from peerfix.scenarios import replay_job
from peerfix.shared.messages import Mark

V1 = Path(__file__).parent / "stored/v1"


@pytest.fixture
def here(tmp_path, monkeypatch):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def replayed(options):
    assert main(f"replay recording --out fixes.csv {options}".split()) == 0
    with Path("fixes.csv").open() as file:
        return [(float(row["time"]), row["device"], float(row["x"])) for row in csv.DictReader(file)]


def brief(fixes):
    return [(fix.time, fix.device, fix.x) for fix in fixes]


async def test_replay_works_inside_a_running_event_loop(office):
    assert len(peerfix.replay(office)) > 150
    with pytest.raises(peerfix.InputError, match="max_neighbours"):
        peerfix.replay(office, max_neighbours=-1)


def test_the_command_ablates_as_the_api_does(here):
    recording = peerfix.load_recording("recording")
    anchor = next(iter(recording.site.anchors))
    Path("fewer.toml").write_text(format_site(recording.without(anchor).site))
    cases = {
        "": peerfix.replay(recording),
        f"--without {anchor} static-1": peerfix.replay(recording.without(anchor, "static-1")),
        "--site fewer.toml": peerfix.replay(recording.without(anchor)),
        "--max-neighbours 1": peerfix.replay(recording, max_neighbours=1),
        "--from 2 --to 5": peerfix.replay(recording.between(2, 5)),
    }
    for options, fixes in cases.items():
        assert replayed(options) == brief(fixes), options
    assert len({tuple(brief(fixes)) for fixes in cases.values()}) == len(cases)
    assert not any(anchor in fix.anchor_ids + fix.neighbours for fix in cases["--site fewer.toml"])


@pytest.mark.parametrize(("options", "used"), [("", "memory"), ("--broker embedded", "embedded")])
def test_a_replay_that_nobody_watches_opens_no_socket(here, monkeypatch, options, used):
    opened, open_broker = [], replay_job.open_broker
    monkeypatch.setattr(replay_job, "open_broker", lambda name: opened.append(name) or open_broker(name))
    replayed(options)
    assert opened == [used]


@pytest.mark.parametrize(
    "line",
    [
        "replay recording --calibration site.cal --out site.cal",
        "replay recording --method paper --model ranges.onnx --out ranges.onnx",
        "replay recording --out site.cal",
        "train recording --out recording/truth.csv",
        "train recording --out shadows.onnx",
        "retrain --updates 1 --out ranges.onnx",
        "retrain shadowing --updates 1 --out tracker.onnx",
    ],
)
def test_no_result_replaces_an_input_or_a_file_of_another_kind(here, capsys, line):
    if line.startswith("retrain"):
        pytest.importorskip("torch")
    out = line.split()[-1]
    assert main(line.split()) != 0
    assert out in capsys.readouterr().err
    assert Path(out).read_bytes() == (V1 / out).read_bytes()


@pytest.mark.parametrize("line", ["replay late --out new.csv", "train late --out new.onnx"])
def test_truth_on_another_clock_stops_the_command_before_it_writes(here, capsys, line):
    recording = peerfix.load_recording("recording")
    late = {device: track._replace(time=track.time + 3600) for device, track in recording.truth.items()}
    replace(recording, truth=late).save("late")
    assert main(line.split()) != 0
    assert "truth.csv: the truth of" in capsys.readouterr().err
    assert not list(Path().glob("new.*"))


def test_a_site_that_was_edited_while_recording_changes_at_its_time(office):
    extra = next(iter(office.site.anchors))
    fixes = peerfix.replay(replace(office, earlier_sites=[(15, office.without(extra).site)]))
    assert min(fix.time for fix in fixes if extra in fix.anchor_ids) == 15


def test_a_mark_reaches_its_device_at_its_time(office, monkeypatch):
    device, arrivals, receive = office.agents[0], [], Core.receive

    def spy(core, now, topic, payload):
        if topic.endswith("/mark"):
            arrivals.append((core.device, now))
        receive(core, now, topic, payload)

    monkeypatch.setattr(Core, "receive", spy)
    peerfix.replay(replace(office, marks=[TimedMark(7.5, device, Mark(v=1, x=1, y=1))]))
    assert arrivals == [(device, 8)]
