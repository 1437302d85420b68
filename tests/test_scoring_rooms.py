import base64
import csv
import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import peerfix
from peerfix import Fix, InputError
from peerfix.cli.main import main
from peerfix.formats.fixes import COLUMNS, writing_fixes
from peerfix.formats.marks import read_marks, write_marks
from peerfix.formats.site_file import parse_site
from peerfix.formats.tracks import Track, TrackCollector, read_tracks, write_truth
from peerfix.formats.truth import check_truth
from peerfix.scenarios.evaluation import Score, score
from peerfix.scenarios.report import render_report
from peerfix.shared.messages import Mark

UNMEASURED = 'name = "home"\n[anchors.a]\nroom = "kitchen"\n[anchors.b]\nroom = "Living room"\n'
MEASURED = """name = "home"
bounds = [[0, 0], [20, 6]]
floors = {down = {}, up = {}}
anchors.a = {x = 1, y = 1, floor = "down"}
anchors.b = {x = 19, y = 5, floor = "up"}
rooms.kitchen = {points = [[0, 0], [20, 0], [20, 6]], floor = "down"}
rooms.bath-1 = {name = "Bath", points = [[0, 0], [0, 6], [20, 6]], floor = "down"}
rooms.bath-2 = {name = "Bath", points = [[0, 0], [0, 6], [20, 6]], floor = "up"}
"""
HOME, HOUSE = (parse_site(text, Path("site.toml")) for text in (UNMEASURED, MEASURED))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="table.csv"):
    Path(name).write_text(text)
    return Path(name)


def walk(times, x=1.0, y=1.0):
    return {"p": Track.from_rows(np.column_stack(np.broadcast_arrays(times, x, y)))}


def test_a_site_with_no_coordinates_is_scored_by_room(capsys):
    saved(UNMEASURED, "site.toml")
    rooms = ["kitchen", "KITCHEN", "living_room", "Living room", "", "Living room", "Living room"]
    times = [0, 10, 20, 23, 24, 30, 91]
    saved("time,device,room\n" + "".join(f"{t},p,{room}\n" for t, room in zip(times, rooms, strict=True)), "truth.csv")
    with writing_fixes("fixes.csv") as add:
        add(Fix(time=t, device="p", room=room) for t, room in ((5, "kitchen"), (22, "Living-room"), (30, "kitchen")))
    assert main(["evaluate", ".", "fixes.csv", "--json", "--report", "report.html"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["mean"], result["floors"], result["missing"]) == (None, None, 2)
    assert result["rooms"] == {
        "points": 6,
        "right": pytest.approx(2 / 6),
        "changes": 4,
        "true_changes": 1,
        "changes_per_true_change": 4,
        "median_delay": 3,
        "confusion": {"Living-room": {"": 1, "Living-room": 1, "kitchen": 2}, "kitchen": {"": 1, "kitchen": 1}},
    }
    assert "33.3%" in Path("report.html").read_text()
    assert main(["evaluate", ".", "fixes.csv"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"Living room +25% +1 +2 +1\b", printed)
    assert "metres" not in printed


def test_metres_rooms_and_floors_each_count_the_rows_that_give_them():
    rows = "1,p,3,4,kitchen,down\n2,p,,,bath,UP\n3,p,0,0,,\n1,q,,,Bath,down\n"
    truth = read_tracks(saved("time,device,x,y,room,floor\n" + rows), HOUSE)
    assert [*truth["p"].room, *truth["q"].room] == ["kitchen", "bath-2", "", "bath-1"]
    assert truth["p"].at(2.0).tolist() == [1.5, 2]
    fixes = [Fix(time=0, device=device, x=0, y=0, room="kitchen", floor="down") for device in "pq"]
    result = score(HOUSE, truth, TrackCollector().add(fixes).tracks())
    assert result.errors().tolist() == [5, 0]
    assert (result.rooms.right, result.floors.right) == pytest.approx((1 / 3, 2 / 3))
    assert (result.rooms.true_changes, result.rooms.delays.tolist()) == (1, [np.inf])
    write_truth(Path("again.csv"), truth)
    for first, second in zip(truth["p"], read_tracks(Path("again.csv"), HOUSE)["p"], strict=True):
        np.testing.assert_array_equal(first, second)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["a", "b", ""])), min_size=1, max_size=30))
def test_delays_agree_with_a_plain_count(pairs):
    times = np.arange(len(pairs))[:, None]
    truth, fixes = ({"p": Track.from_rows(times, labels)} for labels in zip(*pairs, strict=True))
    expected = []
    for row, (true, given_) in enumerate(pairs):
        if row and true != pairs[row - 1][0]:
            expected.append(np.inf)
            since = row
        if expected and true == given_:
            expected[-1] = min(expected[-1], row - since)
    assert score(HOME, truth, fixes).rooms.delays.tolist() == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("time,device\n1,p\n", "line 1: the header lacks 'x' and 'y', or 'room'"),
        ("time,device,x,room\n1,p,1,kitchen\n", "line 1: the header lacks 'y'"),
        ("time,device,x,y\n1,p,1,1\n2,p,,\n", "line 3: x: the value is missing"),
        ("time,device,x,y,room\n1,p,1,,kitchen\n", "line 2: y: the value is missing"),
        ("time,device,room\n1,p,kitchen\n2,p,Bath\n", "line 3: room: 'Bath' could be bath-1 or bath-2"),
    ],
)
@pytest.mark.parametrize("read", [read_tracks, read_marks])
def test_a_bad_place_names_its_line(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(saved(text), HOUSE)


def test_marks_come_in_order_of_time_and_survive_writing():
    rows = "9,p,,,,,1\n5,q,Kitchen,,,,\n7,p,,1.5,2,up,\n"
    marks = read_marks(saved("time,device,room,x,y,floor,undo\n" + rows), HOUSE)
    assert marks == [
        (5, "q", Mark(v=1, room="kitchen")),
        (7, "p", Mark(v=1, x=1.5, y=2, floor="up")),
        (9, "p", Mark(v=1, undo=True)),
    ]
    assert read_marks(saved("time,device,room,undo\n9,p,,1.0\n"), HOUSE) == marks[2:]  # as pandas writes it
    write_marks(Path("marks.csv"), marks)
    assert read_marks(Path("marks.csv"), HOUSE) == marks
    with pytest.raises(InputError, match="line 3: room: give a room, or x and y"):
        read_marks(saved("time,device,room\n1,p,kitchen\n2,p,\n"), HOME)


TIMES, X, Y = np.arange(7200.0), np.linspace(1, 19, 7200), np.linspace(1, 5, 7200)


@pytest.mark.parametrize(
    ("truth", "complaint"),
    [
        (walk(TIMES, 100 * X, 100 * Y), "in centimetres"),
        (walk(TIMES, X / 0.3048, Y / 0.3048), "in feet"),
        (walk(TIMES, Y, X), "swapped"),
        (walk(TIMES, X + 30, Y), "own origin"),
        (walk(TIMES, np.where(TIMES == 7, 1900, X), Y), r"1 of 7,200 .* \(1900, "),
        (walk(TIMES + 1.7e9), "another clock"),
        (walk(TIMES * 1000), "another clock"),
        (walk(TIMES - 3600), "another clock.*1.0 hours apart"),
        ({"p": Track.from_rows(np.array([[1.0]]), ["cellar"])}, "rooms that the site lacks: cellar"),
    ],
)
def test_truth_that_cannot_be_of_this_recording_is_refused(truth, complaint):
    with pytest.raises(InputError, match=complaint):
        check_truth(HOUSE, truth, (0, 7200))


def test_truth_may_step_outside_and_outlast_the_recording():
    in_the_street = np.column_stack([TIMES, X, np.where(TIMES > 600, 20, Y)])
    for truth in (
        walk(TIMES, X, 6.5),
        walk(TIMES, X, np.where(TIMES > 5000, 20, Y)),
        {"p": Track.from_rows(in_the_street, np.where(TIMES > 600, "", "kitchen"))},
        walk([-500.0, 9000.0]),
        walk(TIMES[:100] + 5000),
        walk(TIMES * 2),
    ):
        assert check_truth(HOUSE, truth, (0, 7200)) is None


def test_scoring_stops_at_truth_on_another_clock_or_of_other_devices(office, capsys):
    late = {device: track._replace(time=track.time + 1e6) for device, track in office.truth.items()}
    with pytest.raises(InputError, match="another clock"):
        peerfix.evaluate(replace(office, truth=late), [])
    replace(office, truth=late).save("office")
    for device, complaint in (("yoga-book", "another clock"), ("nobody", "use the same ids")):
        assert main(["evaluate", "office", str(saved(f"time,device,x,y\n1,{device},1,1\n"))]) == 2
        assert complaint in capsys.readouterr().err


def test_fixes_are_written_in_the_form_that_their_suffix_names():
    fixes = [Fix(time=1, device="p", x=1.5, y=2, age=3, outside=True), Fix(time=2, device="p", room="kitchen")]
    for name in ("f.csv", "f.csv.gz", "f.GeoJSON") * 2:
        with writing_fixes(name) as add:
            add(fixes[:1])
            add(fixes[1:])
    assert gzip.decompress(Path("f.csv.gz").read_bytes()) == Path("f.csv").read_bytes()
    first, _ = csv.DictReader(Path("f.csv").read_text().splitlines())
    assert (first["x"], first["age"], first["outside"]) == ("1.5", "3", "1")
    placed, unplaced = json.loads(Path("f.GeoJSON").read_text())["features"]
    assert (placed["geometry"], unplaced["geometry"]) == ({"type": "Point", "coordinates": [1.5, 2]}, None)
    assert unplaced["properties"]["room"] == "kitchen"
    with pytest.raises(InputError, match=r"cannot be written as '\.xlsx'"), writing_fixes("f.xlsx"):
        pass
    assert len(list(Path().iterdir())) == 3


def test_every_field_of_a_fix_has_a_column():
    assert {column.removesuffix("_x") for column in COLUMNS} >= set(Fix.__struct_fields__) - {"v"}


def test_the_seam_between_two_stretches_is_no_change_of_room():
    rooms = ["kitchen"] * 4 + ["hall"] * 4
    tracks = {"p": Track.from_rows(np.arange(8.0)[:, None], rooms)}
    whole = score(HOUSE, tracks, tracks)
    ends, middle = whole.where(np.array([0, 1, 6, 7])), whole.where(np.isin(whole.time, [2, 3, 4, 5]))
    assert [part.rooms.true_changes for part in (whole, ends, middle, Score.joined([middle, ends]))] == [1, 0, 1, 1]


def test_tables_and_plots_call_rooms_by_their_names(recwarn):
    site = parse_site('name = "h"\n[anchors.a]\nroom = "厨房"\n[anchors.b]\nroom = "Büro"\n', Path("site.toml"))
    tracks = {"p": Track.from_rows(np.arange(2.0)[:, None], list(site.rooms))}
    page = render_report(site, {"ours": score(site, tracks, tracks)}, None)
    [plot] = [base64.b64decode(source).decode() for source in re.findall(r'base64,([^"]+)', page)]
    for name in ("厨房", "Büro"):
        assert f"<td>{name}</td>" in page
        assert f">{name}</text>" in plot
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
