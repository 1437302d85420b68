"""Files as each released format version wrote them. They are never regenerated; a new version adds a folder."""

from pathlib import Path

import pytest

import peerfix
from peerfix import Channels, Learned, Paper, RangeNetwork, ShadowNetworks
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


def test_shadow_networks_of_version_1_still_find_blockages():
    fixes = peerfix.replay(simulate_shadow_room(1), Channels(model=ShadowNetworks(V1 / "shadows.onnx")))
    assert {far for fix in fixes for far in fix.blocked} >= {"tx4"}
