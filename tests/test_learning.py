"""Learning from use, from marks and from other devices. All sites here are simulated."""

from dataclasses import replace
from itertools import count

import msgpack
import numpy as np
import pytest
from flats import flat, heard, share, sitting, unmeasured
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support import ROOM, hear_anchors

import peerfix
from peerfix import Core, Learned, Paper
from peerfix.agents.teaching import MAX_TEACHERS
from peerfix.cli.main import main
from peerfix.formats.lessons import from_lesson, to_lesson
from peerfix.formats.marks import TimedMark
from peerfix.formats.tracks import read_tracks
from peerfix.models.layout import Places, layout_of
from peerfix.models.survey import MAX_SPOTS, Survey, Surveys
from peerfix.scenarios.evaluation import score as score_tracks
from peerfix.scenarios.replay import replay_with
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.simulation.homes import simulate_home
from peerfix.shared import messages
from peerfix.shared.messages import Mark

HALL = {"static": 0, "walkers": 1, "anchors": 8, "building_seed": 1}
GAINS = np.array([7, -6, 0, 5, -7, 0, 6, -5, 0], np.float32)  # of the anchors, which nobody has stated


def hall(seconds, seed, gains=GAINS):
    recording = peerfix.simulate_site(seconds=seconds, seed=seed, **HALL)
    rows = recording.log.rows
    return recording.with_rows(rows._replace(rssi=rows.rssi + gains[rows.transmitter]))


def ticks(recording):
    by_second = [[] for _ in range(int(recording.log.span[1]) + 1)]
    for receiver, seen in recording.log:  # a link reads the same from either end
        by_second[int(seen.time)].append(
            seen._replace(transmitter=receiver) if receiver in recording.site.anchors else seen
        )
    return enumerate(by_second, 1)


def score(recording, lessons, learning=True):
    """Of a new device that hears these lessons repeated on the broker."""
    core, fixes = Core(recording.site, *recording.site.devices, Learned(learning=learning)), []
    for now, observations in ticks(recording):
        for teacher, lesson in lessons.items() if now % 20 == 1 else ():
            core.receive(now, f"peerfix/{recording.site.name}/{teacher}/learned", messages.encode(lesson))
        fixes.append(core.tick(now, observations).position)
    return peerfix.evaluate(recording, [fix for fix in fixes if isinstance(fix, peerfix.Fix)])


def error(recording, lessons, learning=True):
    return score(recording, lessons, learning).mean


def lesson_from(recording):
    return replay_with(recording, AgentSettings(Learned())).lessons["walker-1"]


@pytest.fixture(scope="module")
def lesson():
    return lesson_from(hall(1500, 1))


@pytest.fixture(scope="module")
def visit():
    return hall(400, 2)


@pytest.fixture(scope="module")
def blank_error(visit):
    return error(visit, {}, learning=False)


def test_use_makes_wrong_rooms_rarer_and_a_new_device_profits_at_once():
    wrong = {"blank": 0, "taught": 0}
    for building in range(3):
        home = {"rooms": 12, "nodes": 6, "stay": 5, "building_seed": building}
        lessons = replay_with(simulate_home(seconds=2000, seed=1, **home), AgentSettings(Learned())).lessons
        visit = simulate_home(seconds=500, seed=2, **home)
        for name, taught in (("blank", {}), ("taught", {"old": lessons["phone-1"]})):
            wrong[name] += 1 - score(visit, taught).rooms.right
    assert wrong["taught"] < 0.92 * wrong["blank"]


def test_without_learning_nothing_is_taken_or_given(lesson, visit, blank_error):
    assert error(visit, {"old": lesson}, learning=False) == blank_error
    core = Core(visit.site, "walker-1", Learned(learning=False))
    said = {topic for now, observations in ticks(visit) for topic, _ in core.tick(now, observations).publications}
    assert not any(topic.endswith("learned") for topic in said | core.subscriptions)
    assert not core.lessons()


@pytest.mark.parametrize("lie", ["mirrored", "gains", "noise"])
def test_a_liar_does_not_spoil_the_map(lesson, visit, lie):
    layout, rng = layout_of(visit.site), np.random.default_rng(0)
    places, levels, weights = from_lesson(layout, lesson).used
    if lie == "mirrored":
        places = places._replace(x=20 - places.x)
    else:
        levels = levels - 3 * GAINS[:8] if lie == "gains" else rng.uniform(-100, -40, levels.shape)
    false = Survey(places, levels, np.full_like(weights, 12))
    assert error(visit, {"old": lesson, "liar": to_lesson(layout, Surveys(false, false))}) < 1.02 * error(
        visit, {"old": lesson}
    )


def test_a_device_that_lies_still_teaches_next_to_nothing():
    core, rng = Core(ROOM, "me", Learned()), np.random.default_rng(0)
    for now in range(3000):
        core.tick(now, [seen._replace(rssi=seen.rssi + rng.normal(0, 2)) for seen in hear_anchors(now, (3, 2))])
    assert from_lesson(layout_of(ROOM), core.lessons()["me"]).worth < 30


def test_an_anchor_that_stops_reading_like_itself_is_named_and_learned_anew(lesson):
    core = Core((later := hall(700, 3, GAINS - 22 * np.eye(9)[0])).site, "walker-1", Learned())
    core.restore({"walker-1": lesson})
    for now, observations in ticks(later):
        core.tick(now, observations)
    assert (lesson.changed, core.lessons()["walker-1"].changed) == ((), ("beacon-1",))
    before, after = (from_lesson(layout_of(later.site), own).used for own in (lesson, core.lessons()["walker-1"]))
    fall = np.average(before.levels, 0, before.weights) - np.average(after.levels, 0, after.weights)
    assert fall[0] > 15 > 5 > np.abs(fall[1:]).max()


def test_moving_an_anchor_in_the_site_file_forgets_that_anchor_only(lesson, visit):
    site, core = visit.site, Core(visit.site, "walker-1", Learned())
    core.restore({"walker-1": lesson})
    moved = replace(site, anchors={**site.anchors, "beacon-2": replace(site.anchors["beacon-2"], x=10.0, y=6.0)})
    core.set_site(moved)
    known = from_lesson(layout_of(moved), core.lessons()["walker-1"]).used.weights.sum(axis=0)
    assert (known > 0).tolist() == [name != "beacon-2" for name in site.anchors]


def test_only_a_few_of_a_large_fleet_teach_and_each_agent_keeps_only_those(lesson, visit):
    core = Core(visit.site, "me", Learned())
    for now in range(10):
        for number in range(30):
            core.receive(now, f"peerfix/simulated-site/t{now}-{number}/learned", messages.encode(lesson))
        core.tick(now, [])
    said = [topic for now, seen in ticks(visit) for topic, _ in core.tick(10 + now, seen).publications]
    assert "peerfix/simulated-site/me/learned" not in said
    assert len(core.lessons().keys() - {"me"}) == MAX_TEACHERS


def test_a_survey_stays_bounded_and_its_lesson_fits_a_message():
    anchors = {
        f"anchor-{number}": replace(ROOM.anchors["a"], x=number % 20 * 5.0, y=number // 20 * 6.0)
        for number in range(300)
    }
    layout, rng = (
        layout_of(replace(ROOM, anchors=anchors, bounds=ROOM.bounds._replace(east=100, north=100))),
        np.random.default_rng(0),
    )
    places = Places(*rng.uniform(0, 100, (2, 3000)), np.zeros(3000, int))
    survey = (
        Survey(places, rng.uniform(-100, -50, (3000, 300)), rng.uniform(0, 50, (3000, 300))).merged(layout).bounded()
    )
    payload = messages.encode(to_lesson(layout, Surveys(survey, survey)))
    assert len(survey.levels) == MAX_SPOTS
    assert len(payload) < messages.MAX_PAYLOAD_BYTES
    assert msgpack.unpackb(payload)["slots"] == 20


@given(st.integers(0, 10_000))
def test_a_survey_survives_the_wire(seed):
    layout, rng = layout_of(ROOM), np.random.default_rng(seed)
    places = Places(np.array([0.7, 3.5, 6.3]) + rng.uniform(-0.5, 0.5, 3), rng.uniform(0, 1.3, 3), np.zeros(3, int))
    survey = Survey(places, rng.uniform(-110, -30, (3, 4)), rng.uniform(0.1, 12, (3, 4)))
    back = from_lesson(layout, messages.decode("learned", messages.encode(to_lesson(layout, Surveys(survey, survey)))))
    assert back.told.levels == pytest.approx(survey.levels, abs=0.26)
    assert back.used.weights == pytest.approx(survey.weights, abs=0.03)
    assert back.used.places.x == pytest.approx(places.x, abs=0.01)


@given(st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_no_damage_to_a_lesson_stops_an_agent(lesson, visit, at, damage):
    payload, core = messages.encode(structs.replace(lesson, told=lesson.used[:420])), Core(visit.site, "me", Learned())
    core.receive(0, "peerfix/simulated-site/old/learned", payload[:at] + damage + payload[at + len(damage) :])
    fix = core.tick(1, hear_anchors(1, (5, 5), visit.site)).position
    assert visit.site.area.contains(fix.x, fix.y)


class Phone:
    """A core that stands at one place of a flat."""

    def __init__(self, site, place, method=None):
        self.core, self._levels, self._clock = Core(site, "me", method or Learned()), (place, flat(0)), count()

    def wait(self, seconds):
        for now in (next(self._clock) for _ in range(seconds)):
            self.output = self.core.tick(now, hear_anchors(now, *self._levels))
        return self.output.position

    def mark(self, **fields):
        self.core.receive(0, "peerfix/flat/me/mark", messages.encode(Mark(v=1, serial=7, **fields)))
        self.wait(1)
        answer = messages.decode("marked", dict(self.output.publications)["peerfix/flat/me/marked"])
        assert answer.serial == 7
        return answer.refusal


def test_a_mark_corrects_the_fix_at_once_lasts_and_can_be_undone():
    phone = Phone(flat(0), (3, 2))
    assert phone.wait(30).room == "kitchen"
    assert not phone.mark(room="lounge")
    assert phone.output.position.room == "lounge"
    assert phone.wait(200).room == "lounge"
    assert not phone.mark(undo=True)
    assert phone.wait(15).room == "kitchen"
    assert not phone.core.lessons()["me"].told
    assert "no mark to undo" in phone.mark(undo=True)
    assert not phone.mark(x=1.0, y=3.0)
    assert (phone.output.position.x, phone.output.position.y) == (1, 3)


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [({"room": "attic"}, "no room attic"), ({"x": 50.0, "y": 1.0}, "outside"), ({"x": 1.0}, "both x and y")],
)
def test_a_mark_that_cannot_be_right_is_refused_with_the_reason(fields, refusal):
    phone = Phone(flat(0), (3, 2))
    phone.wait(2)
    assert refusal in phone.mark(**fields)
    assert "takes no marks" in Phone(flat(0), (3, 2), Paper()).mark(room="lounge")


def test_marks_teach_a_site_with_no_coordinates_a_room_that_has_no_anchor():
    site = flat(0, nodes=("kitchen", "lounge", "bedroom"))
    study = site.area.east - 1.5, site.area.north - 1.5
    recording = heard(site, 0, sitting(study, 0, 60) + sitting((2, 2), 60, 160) + sitting(study, 160, 220))
    recording = replace(recording, site=unmeasured(site))
    marks = [TimedMark(time, "phone", Mark(v=1, room="study")) for time in (10, 30)]
    plain, marked = peerfix.replay(recording), peerfix.replay(replace(recording, marks=marks))
    assert share(plain[170:], "study") == 0
    assert min(share(marked[70:160], "kitchen"), share(marked[170:], "study")) > 0.9


def test_a_replay_starts_blank_saves_its_map_and_smooths_with_hindsight(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (home := simulate_home(rooms=7, nodes=5, seconds=900, stay=15, seed=1)).save("walk")
    runs = {
        "blank": ["--save-map", "walk.map"],
        "again": [],
        "given": ["--calibration", "walk.map"],
        "smooth": ["--smooth"],
    }
    right = {}
    for name, flags in runs.items():
        assert main(["replay", "walk", "--out", f"{name}.csv", *flags]) == 0
        right[name] = score_tracks(home.site, home.truth, read_tracks(tmp_path / f"{name}.csv", home.site)).rooms.right
    assert min(right["smooth"], right["given"]) > right["blank"] == right["again"]
    assert (tmp_path / "walk.map").stat().st_mode & 0o077 == 0


def test_devices_that_teach_each_other_give_the_same_fixes_on_every_transport():
    recording = simulate_home(people=3, seconds=200, stay=5)
    fixes, lessons = replay_with(recording, AgentSettings(Learned()))
    assert len(lessons) == 3
    assert fixes != peerfix.replay(recording, Learned(learning=False))
    assert fixes == peerfix.replay(recording, broker="embedded")


def test_a_replay_says_which_marks_were_refused(caplog):
    recording = heard(flat(0), 0, sitting((2, 2), 0, 10))
    peerfix.replay(replace(recording, marks=[TimedMark(5, "phone", Mark(v=1, room="garage"))]))
    assert "A mark at 5 s was refused: the site has no room garage" in caplog.text
