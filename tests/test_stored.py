"""Files as earlier releases wrote them are opened and used. stored/README.md says where each came from."""

import asyncio
import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
from secured import exchange, file_of, member, reissue_stored_set_up, running_broker
from support import PEERFIX, hear_anchors, need

import peerfix
from peerfix import Channels, Core, Learned, Paper, RangeNetwork, ShadowNetworks
from peerfix.cli.main import main
from peerfix.scenarios.simulation.shadow_room import simulate_shadow_room

V1 = Path(__file__).parent / "stored/v1"


def test_a_recording_of_version_1_opens_whole():
    recording = peerfix.load_recording(V1 / "recording")
    assert len(list(recording.log)) == len((V1 / "recording/observations.csv").read_text().splitlines()) - 1
    assert (len(recording.site.anchors), len(recording.truth), recording.site.devices["static-1"].z) == (3, 4, 1.2)


@pytest.mark.parametrize("kind", ["calibration", "model"])
def test_a_calibration_and_a_model_of_version_1_still_fit_their_site(kind):
    recording = peerfix.load_recording(V1 / "recording")
    plain, fitted = {
        "calibration": (Learned(), Learned(calibration=peerfix.load_calibration(V1 / "site.cal"))),
        "model": (Paper(), Paper(model=RangeNetwork(V1 / "ranges.onnx"))),
    }[kind]
    errors = [
        peerfix.evaluate(recording, peerfix.replay(recording, method, peers=kind == "model")).mean
        for method in (plain, fitted)
    ]
    assert errors[1] < errors[0]  # both were learned from this very recording


@pytest.fixture(scope="module")
def shadow_room():
    return simulate_shadow_room(1).between(0, 60)


@pytest.mark.parametrize("name", ["shadows", "0.1.0/shadow-mlp", "0.1.0/shadow-rbf", "0.1.0/shadow-joint"])
def test_shadow_networks_of_version_1_still_find_blockages(shadow_room, name):
    fixes = peerfix.replay(shadow_room, Channels(model=ShadowNetworks(V1 / f"{name}.onnx")))
    blocked = [far for fix in fixes for far in fix.blocked]
    assert max(blocked, key=blocked.count) == "tx4"


@pytest.fixture
def old_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(V1 / "0.1.0", tmp_path / "old"))


def score(capsys, recording, fixes):
    capsys.readouterr()
    assert main(["evaluate", recording, fixes, "--json"]) == 0
    return json.loads(capsys.readouterr().out)["results"][0]


def replayed(capsys, recording, *options):
    assert main(["replay", recording, "--out", "new.csv", *map(str, options)]) == 0
    return score(capsys, recording, "new.csv")


@pytest.mark.parametrize(("name", "place", "room"), [("template", (3, 2), None), ("house", (3.8, 5.6), "kitchen")])
def test_a_device_is_located_on_an_old_site(old_folder, name, place, room):
    site = peerfix.load_site(f"{name}.toml")
    core = Core(site, "me", Learned())
    downstairs = [
        heard for heard in hear_anchors(0, place, site) if site.anchors[heard.transmitter].floor != "upstairs"
    ]
    for second in range(20):
        fix = core.tick(second, [heard._replace(time=second) for heard in downstairs]).position
    assert fix.room == room
    assert math.dist((fix.x, fix.y), place) < 2


def test_old_fixes_get_their_old_score_and_can_be_replaced(old_folder, capsys):
    old = score(capsys, "hall", "hall.csv")
    assert (old["points"], old["missing"], old["mean"]) == (144, 0, pytest.approx(1.209021))
    assert main(["replay", "hall", "--out", "hall.csv"]) == 0


def test_an_old_live_recording_is_replayed_against_its_survey(old_folder, capsys):
    found = replayed(capsys, "recorded")
    assert (found["points"], found["missing"]) == (2, 0)


@pytest.mark.parametrize(
    ("plain", "file"), [("--no-peers", "--calibration=hall.cal"), ("--method=paper", "--model=hall.onnx")]
)
def test_an_old_calibration_and_model_lower_the_error_on_their_recording(old_folder, capsys, plain, file):
    assert replayed(capsys, "hall", plain, file)["mean"] < 0.9 * replayed(capsys, "hall", plain)["mean"]


def test_an_old_retrained_tracker_takes_the_shipped_ones_place(old_folder, capsys):
    shipped, retrained = replayed(capsys, "hall"), replayed(capsys, "hall", "--model", V1 / "tracker.onnx")
    assert retrained["missing"] == 0
    assert shipped["mean"] < retrained["mean"] < 4  # it has had one update


def test_an_old_retrained_detector_takes_the_shipped_ones_place(shadow_room):
    shipped, retrained = (
        peerfix.replay(shadow_room, Learned(shadowing=peerfix.BlockageNetwork(*path)))
        for path in ([], [V1 / "blockage.onnx"])
    )
    assert [fix.time for fix in retrained] == [fix.time for fix in shipped]
    assert [fix.blocked for fix in retrained] != [fix.blocked for fix in shipped]


@pytest.fixture
def old_broker(old_folder):
    """Its port and certificates are made anew."""
    need("mosquitto")
    reissue_stored_set_up(28883)
    with running_broker():
        yield


async def test_each_role_of_an_old_set_up_keeps_its_permissions_and_an_administrator_can_join(old_broker):
    assert await asyncio.to_thread(subprocess.call, [*PEERFIX, "broker", "add", "admin", "--role", "admin"]) == 0
    own, tracked, mark = (
        f"peerfix/simulated-site/{end}" for end in ("static-1/state", "walker-2/state", "static-1/mark")
    )
    report = "espresense/devices/walker-2/beacon-1"
    for writer, reader, allowed in (
        ("static-1", "walker-1", [own]),
        ("bridge", "viewer", [tracked]),
        ("nodes", "bridge", [report]),
        ("ha", "static-1", [mark]),
        ("admin", "static-1", [mark]),
        ("viewer", "admin", []),
    ):
        assert await exchange(member(writer), member(reader), [own, tracked, mark, report]) == allowed, writer


def test_old_credentials_for_replays_give_the_fixes_of_a_replay_in_memory(old_broker, capsys):
    stretch = "hall", "--to", "10"
    assert replayed(capsys, *stretch, "--credentials", file_of("replay")) == replayed(capsys, *stretch)
