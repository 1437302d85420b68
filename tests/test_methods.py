"""Methods that users write, and what the core makes of their estimates."""

import math
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import msgpack
import pytest
from support import PEERFIX, ROOM, hear_anchors

import peerfix
from peerfix import Briefing, Channels, Core, Estimate, InputError, Learned, NoEstimate, NoFix, Observation, Paper
from peerfix.agents.methods.registry import make_method
from peerfix.shared import messages
from peerfix.shared.site import Anchor, Plan, Room, Site

HERE = (3.0, 2.0)
HOME = Site(
    "room",
    None,
    {"a": Anchor(room="hall", floor="down"), "b": Anchor(room="loft", floor="up")},
    rooms={"hall": Room(floor="down"), "loft": Room(floor="up")},
    floors={"down": Plan(), "up": Plan()},
)


class Scripted(peerfix.Method, peerfix.Estimator):
    """Answers as it is told, and keeps what it was given."""

    needs_coordinates = False

    def __init__(self, answer, stages=()):
        self.answer, self._stages = answer, stages

    def estimator(self, site, device):
        return self

    def stages(self):
        return list(self._stages)

    def update(self, evidence):
        self.evidence = evidence
        return self.answer

    def briefing(self):
        return Briefing(b"hello")


def said(output):
    return {
        messages.parse_topic(topic).kind: messages.read(topic, payload)[1] for topic, payload in output.publications
    }


def test_an_estimate_becomes_a_fix_inside_the_site_and_a_state_for_the_neighbours():
    method = Scripted(Estimate((-4, 2.00004), 1.234, anchors=("b", "a")))
    published = said(Core(ROOM, "me", method).tick(0, hear_anchors(0, HERE)))
    fix, state = published["position"], published["state"]
    assert (fix.x, fix.y, fix.radius95, fix.anchors, fix.anchor_ids) == (0, 2, 1.23, 2, ("a", "b"))
    assert (state.position, state.digest, state.geometry) == ((0, 2), b"hello", ROOM.geometry)


def test_an_estimate_may_be_only_a_room_and_the_core_knows_age_and_absence():
    method = Scripted(Estimate(room="loft", room_probability=0.8))
    method.finds_floor = True
    core = Core(HOME, "me", method)
    published = said(core.tick(0, [Observation(0, "a", -50), Observation(0, "b", -80)]))
    fix = published["position"]
    assert (fix.x, fix.floor, fix.room, fix.room_probability, fix.age) == (None, "up", "loft", 0.8, 0)
    assert "state" not in published
    assert {sample.far for sample in method.evidence.samples} == {"a", "b"}
    assert core.tick(4, []).position.age == 4
    for now, away in ((5, False), (900, True)):
        method.answer = NoEstimate("silent")
        assert said(core.tick(now, []))["position"].away is away


@pytest.mark.parametrize("answer", [Estimate((math.nan, 1)), Estimate((1, 1), math.inf), Estimate(room="attic")])
def test_an_impossible_estimate_is_no_fix(answer):
    assert isinstance(said(Core(ROOM, "me", Scripted(answer)).tick(0, []))["position"], NoFix)


def test_stages_run_in_their_order():
    class Changing(peerfix.Stage):
        def __init__(self, gain_at):
            self._gain_at = gain_at

        def correct(self, now, samples, followed):
            return [sample.raised(self._gain_at(sample.rssi)) for sample in samples]

    method = Scripted(Estimate(), [Changing(lambda _: 10), Changing(lambda rssi: -rssi / 2)])
    Core(ROOM, "me", method).tick(0, [Observation(0, "a", -70)])
    assert method.evidence.samples[0].rssi == -30


@pytest.mark.parametrize("method", [Paper(), Channels()], ids=lambda method: method.name)
def test_a_method_that_needs_coordinates_refuses_a_site_without(method):
    with pytest.raises(InputError, match=f"{method.name} needs coordinates"):
        Core(HOME, "me", method)


def test_an_anchors_offset_corrects_what_it_measured_and_is_not_published():
    site = replace(ROOM, anchors={**ROOM.anchors, "a": replace(ROOM.anchors["a"], rssi_offset=-18)})
    at_device, at_anchor = Scripted(Estimate()), Scripted(Estimate())
    at_anchor.runs_on_anchors = True
    device, output = Core(site, "me", at_device), Core(site, "a", at_anchor).tick(0, [Observation(0, "me", -50)])
    assert said(output)["observations"].readings == {"me": [(0, -50, None)]}
    assert at_anchor.evidence.samples[0].rssi == -68
    device.receive(0, "peerfix/room/a/heard/me", dict(output.publications)["peerfix/room/a/heard/me"])
    device.tick(1, [Observation(1, "a", -60)])
    assert [(sample.by_far_end, sample.rssi) for sample in at_device.evidence.samples] == [(False, -60), (True, -68)]


def test_the_method_of_the_api_page_runs_from_the_command_line(office_folder, tmp_path):
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    source = next(block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "class Centroid" in block)
    assert len([line for line in source.splitlines() if line]) <= 20
    (tmp_path / "mine.py").write_text(source)
    # -P keeps the working folder off the path, as the installed command does.
    command = [PEERFIX[0], "-P", *PEERFIX[1:], "replay", office_folder, "--method", "mine:Centroid", "--processes", "2"]
    done = subprocess.run([*command, "--out", "f.csv"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "centroid" in done.stdout, done.stderr
    assert len((tmp_path / "f.csv").read_text().splitlines()) > 150


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("lerned", {}, "choose learned, paper, channels or module:Name"),
        ("nowhere:Method", {}, "No module named 'nowhere'"),
        ("math:Nothing", {}, "no attribute 'Nothing'"),
        ("math:pi", {}, "subclass of peerfix.Method"),
        ("peerfix:Method", {}, "defines `estimator`"),
        ("test_methods:Scripted", {}, "needs a default.*'answer'"),
        ("test_methods:Scripted", {"window": 5}, "--window needs a parameter"),
        ("learned", {"window": 5}, "use --method paper"),
    ],
)
def test_a_method_that_cannot_be_made_says_why(name, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        make_method(name, settings)


def test_the_plain_msgpack_package_reads_every_binary_payload():
    output = Core(ROOM, "me", Learned()).tick(1, [*hear_anchors(1, HERE), Observation(0.5, "p", -60, 38)])
    plain = {
        messages.parse_topic(topic).kind: msgpack.unpackb(payload)
        for topic, payload in output.publications
        if not payload.startswith(b"{")
    }
    assert plain["observations"]["readings"]["p"] == plain["heard"]["readings"] == [[500, -60, 38]]
    assert plain["state"]["position"] == [output.position.x, output.position.y]
    assert plain["state"]["digest"] == said(output)["state"].digest
