"""Recordings as objects: arrays, ablation, stretches, and what `save` writes."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from support import ROOM

from peerfix import InputError, load_recording, load_site
from peerfix.formats.marks import TimedMark
from peerfix.formats.recording import Recording
from peerfix.shared.messages import Mark
from peerfix.shared.site import Device, Room

KEY = "4f1c9a7be2d03865b1a4c7d9e0f23a6b"
NOON = datetime(2025, 1, 31, 12, tzinfo=UTC).timestamp()
SITE = replace(ROOM, devices={"tag": Device()})
LINKS = [("me", "a"), ("me", "b"), ("a", "me"), ("a", "tag"), ("b", "tag"), ("you", "me")]


def made(start=0.0, site=SITE):
    time = start + np.repeat(np.arange(10), len(LINKS))
    receiver, transmitter = zip(*LINKS * 10, strict=True)
    truth = {device: [(start + second, 1, 2) for second in range(10)] for device in ("me", "tag")}
    recording = Recording.from_arrays(site, time, receiver, transmitter, -60.1, truth=truth)
    marks = [TimedMark(start + 2, "tag", Mark(v=1, room="den")), TimedMark(start + 7, "me", Mark(v=1, x=1, y=2))]
    return replace(recording, marks=marks)


def links(recording):
    return set(zip(recording.observations.receiver, recording.observations.transmitter, strict=True))


def test_arrays_are_sorted_resolved_and_given_back():
    recording = Recording.from_arrays(
        ROOM, [2, 1, 3, 4], "me", ["A", "b", "x", "a"], [-60.1, -70, -50, 0], [37, None, 0, 0]
    )
    columns = [column.tolist() for column in recording.observations]
    assert columns == [[1, 2], ["me", "me"], ["b", "a"], [-70, -60.1], [0, 37]]
    assert recording.log.skipped == {"unknown transmitter": 1, "impossible RSSI": 1}
    assert list(Recording.from_arrays(ROOM, *recording.observations).log) == list(recording.log)
    stamped = Recording.from_arrays(ROOM, np.array(["2025-01-31T12:00:00.5"], "M8[ns]"), "me", "a", -60)
    assert stamped.observations.time == [NOON + 0.5]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"time": [0, np.nan]}, r"time\[1\]"),
        ({"rssi": [-60]}, "rssi has the shape"),
        ({"rssi": ["loud", "faint"]}, "rssi must hold numbers"),
        ({"channel": [37, 1]}, r"channel\[1\]: 1 is not"),
        ({"receiver": "my phone"}, "cannot be an id"),
        ({"transmitter": "x"}, "2 unknown transmitter"),
        ({"truth": {"me": [[1, 2]]}}, "time, x and y"),
    ],
)
def test_wrong_arrays_are_refused(change, complaint):
    with pytest.raises(InputError, match=complaint):
        Recording.from_arrays(ROOM, **{"time": [0, 1], "receiver": "me", "transmitter": "a", "rssi": -60} | change)


def test_what_is_left_out_takes_its_readings_truth_and_marks_along():
    rest = made().without("A", "tag")
    assert (links(rest), rest.agents) == ({("me", "b"), ("you", "me")}, ["me", "you"])
    assert (list(rest.site.anchors), list(rest.truth), [mark.device for mark in rest.marks]) == (
        list("bcd"),
        ["me"],
        ["me"],
    )
    for ids, complaint in ((["e"], "'e' is no anchor or device"), ("abcd", "one anchor must stay")):
        with pytest.raises(InputError, match=complaint):
            made().without(*ids)


def test_an_anchor_that_another_site_lacks_does_not_become_a_peer(tmp_path):
    made().save(tmp_path)
    fewer = SITE.without(["a"])
    assert links(load_recording(tmp_path, fewer)) == links(made().with_site(fewer)) == links(made().without("a"))
    as_device = replace(fewer, devices={"a": Device(), "tag": Device()})
    assert links(load_recording(tmp_path, as_device)) == set(LINKS)


@pytest.mark.parametrize(
    ("origin", "start", "end"),
    [
        (0, "3", 7),
        (NOON, 3, "7.0"),
        (NOON, NOON + 3, datetime(2025, 1, 31, 12, 0, 7)),
        (NOON, "2025-01-31 12:00:03", "2025-01-31T13:00:07+01:00"),
    ],
)
def test_a_stretch_is_given_in_seconds_or_as_timestamps(tmp_path, origin, start, end):
    made(origin).save(tmp_path)
    stretch = load_recording(tmp_path, start=start, end=end)
    assert stretch.log.span == (origin + 3, origin + 7)
    assert (len(stretch.truth["me"].time), stretch.marks) == (5, made(origin).marks[1:])


@pytest.mark.parametrize(
    ("start", "end", "complaint"),
    [("noon", None, "not a time"), (5, 2, "before the end"), ("2025-02-01", None, "runs from 2025-01-31T12:00:00Z to")],
)
def test_a_wrong_stretch_is_refused(tmp_path, start, end, complaint):
    made(NOON).save(tmp_path)
    with pytest.raises(InputError, match=complaint):
        load_recording(tmp_path, start=start, end=end)


@pytest.mark.parametrize("comments", [False, True])
def test_a_saved_recording_has_its_marks_and_plans_and_no_key(tmp_path, monkeypatch, comments):
    monkeypatch.chdir(tmp_path)
    Path("home/plans").mkdir(parents=True)
    Path("home/plans/down.png").write_bytes(b"down")
    Path("up.jpg").write_bytes(b"up")
    Path("home/site.toml").write_text(
        f'# Ours. Old key: {KEY}\nanchors.a = {{room = "den", floor = "down"}}\nanchors.b.room = "den"\n'
        'floors.down.image = "plans/down.png"\nfloors.up.image = "../up.jpg"\n'
        f'[devices.tag]\nirk = "{KEY}"\nidentities = ["espresense:irk:{KEY}"]\n'
    )
    made(site=load_site("home/site.toml")).save("first", "home/site.toml" if comments else None)
    assert ("# Ours" in Path("first/site.toml").read_text()) == comments
    load_recording("first").save("second")
    loaded = load_recording("second")
    assert (loaded.site.name, loaded.marks) == ("home", made().marks)
    assert [Path("second", plan.image).read_bytes() for plan in loaded.site.floors.values()] == [b"down", b"up"]
    assert all(".." not in plan.image for plan in loaded.site.floors.values())
    assert not any(KEY.encode() in path.read_bytes() for path in Path("first").rglob("*.*"))


def test_a_recording_in_centimetres_opens_and_says_why_it_cannot_be_used(tmp_path):
    anchors = {name: replace(anchor, x=anchor.x * 100, y=anchor.y * 100) for name, anchor in SITE.anchors.items()}
    made(site=replace(SITE, anchors=anchors)).save(tmp_path)
    recording = load_recording(tmp_path)
    assert links(recording) == set(LINKS)
    with pytest.raises(InputError, match=r"site\.toml, line .*centimetres"):
        recording.check_site()
    load_recording(tmp_path, SITE).check_site()


def test_marks_that_no_agent_can_take_are_left_out_and_named(tmp_path, caplog):
    made(NOON).save(tmp_path / "rec")
    with (tmp_path / "rec/marks.csv").open("a") as file:
        file.write(f"{NOON - 3600},me,,9,9,,\n{NOON + 3600},me,,9,9,,\n{NOON + 3},mee,,9,9,,\n")
    assert load_recording(tmp_path / "rec").marks == made(NOON).marks
    assert "marks.csv: left out 2 of 5 marks, which lie outside the time of the observations" in caplog.text
    assert "marks.csv: left out the marks of 'mee'" in caplog.text
    caplog.clear()
    assert len(load_recording(tmp_path / "rec", start=5, end=9).marks) == 1
    assert not caplog.text


def test_the_truth_from_arrays_may_be_rooms():
    site = replace(ROOM, rooms={"den": Room(name="The den")})
    rooms = Recording.from_arrays(site, [1], "me", "a", -60, truth={"me": [(2, "the DEN"), (1.5, "den")]}).truth["me"]
    assert (rooms.time.tolist(), rooms.room.tolist()) == ([1.5, 2], ["den", "den"])
    with pytest.raises(InputError, match="'hall' is not one room of the site"):
        Recording.from_arrays(site, [1], "me", "a", -60, truth={"me": [(1, "hall")]})
