"""A recording that is added to: across restarts, edits of the site, and days."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOM

from peerfix import InputError, Observation, load_recording
from peerfix.formats import journal as journal_module
from peerfix.formats.journal import Journal
from peerfix.formats.site_writing import format_site
from peerfix.services.survey import TypedSurvey
from peerfix.shared.messages import Mark
from peerfix.shared.site import Anchor, Device, Plan

EPOCH, HOUR = 1_738_324_800.0, 3600  # 2025-01-31T12:00Z
HEADER = "time,receiver,transmitter,rssi,channel\n"
FLOORS = replace(
    ROOM,
    anchors={name: replace(anchor, floor="down") for name, anchor in ROOM.anchors.items()},
    floors={"down": Plan(), "up": Plan()},
)


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(journal_module, "elapsed", lambda: clock.now)
    monkeypatch.setattr(journal_module, "time", SimpleNamespace(time=lambda: EPOCH + clock.now))
    monkeypatch.chdir(tmp_path)
    return clock


@pytest.fixture
def hear(clock):
    def hear(journal, at, transmitter="a", receiver="me"):
        clock.now = at
        journal.add([(receiver, Observation(at, transmitter, -60))])
        journal.packing.join()

    return hear


def start(site=ROOM, **options):
    journal = Journal(Path("rec"), site, **options)
    journal.packing.join()
    return journal


def times(**stretch):
    return (load_recording("rec", **stretch).observations.time - EPOCH).tolist()


def test_tags_that_were_added_or_removed_all_replay(hear):
    old = replace(ROOM, devices={"old": Device(z=1, identities=("aa:bb:cc:dd:ee:01",))})
    hear(start(old), 1, "old", "a")
    hear(start(replace(ROOM, devices={"new": Device(identities=("aa:bb:cc:dd:ee:01",))})), 2, "new", "a")
    recording = load_recording("rec")
    assert recording.observations.transmitter.tolist() == ["old", "new"]
    assert (recording.site.devices["old"].z, recording.earlier_sites) == (1, [])


def test_rows_from_before_an_anchor_moved_keep_the_site_that_they_were_heard_in(hear, clock):
    edited = replace(ROOM, anchors={"a": Anchor(5, 5), "c": ROOM.anchors["c"]})
    hear(journal := start(), 1, "b")
    clock.now = 10
    journal.set_site(edited)
    hear(journal, 20)
    load_recording("rec").save("copy")
    recording = load_recording("copy")
    assert (recording.site_at(EPOCH + 1), recording.site_at(EPOCH + 20), recording.site) == (ROOM, edited, edited)
    assert recording.observations.transmitter.tolist() == ["b", "a"]
    assert [(part.site, part.earlier_sites) for part in (recording.between(end=5), recording.between(15))] == [
        (ROOM, []),
        (edited, []),
    ]


def test_another_site_or_folder_is_refused(hear):
    hear(start(), 1)
    with pytest.raises(InputError, match="other than a recording of this site"):
        start(replace(ROOM, name="shop", anchors={"a": Anchor(1, 1)}))
    Path("rec/site.toml").unlink()
    with pytest.raises(InputError, match="other than a recording of this site"):
        start()


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("me,b,-70,38", True),
        ("me,b,-70,", True),
        ("me,b,-70", True),
        ("me,b,-7", False),
        ("me,b,-70,3", False),
        ("\0" * 9000, False),
    ],
    ids=repr,
)
def test_a_last_row_without_a_line_break_stays_unless_it_is_torn(hear, last, kept):
    hear(start(), 1)
    with Path("rec/observations.csv").open("a") as file:
        file.write(f"{EPOCH + 2},{last}")
    hear(start(), 3)
    assert times() == ([1, 2, 3] if kept else [1, 3])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("observations.csv.gz", gzip.compress(f"{HEADER}{EPOCH},me,b,-70,\n".encode())),
        ("Observations.CSV", f"{HEADER}{EPOCH},me,b,-70,\n".encode()),
        ("observations.csv", f"{HEADER}2025-01-31T12:00:00Z,me,b,-70,\n".encode()),
        ("observations.csv", f"RSSI;time;receiver;transmitter\r\n-70,5;{EPOCH:.0f};me;b".encode()),
    ],
    ids=["gzipped", "upper case", "timestamps", "from a spreadsheet"],
)
def test_a_table_in_any_form_is_added_to(hear, name, content):
    Path("rec").mkdir()
    Path("rec/site.toml").write_text(f"# Mine\n{format_site(ROOM)}")
    Path("rec", name).write_bytes(content)
    hear(start(replace(ROOM, devices={"tag": Device()})), 5)
    assert times() == [0, 5]
    assert Path("rec/site.toml").read_text().startswith("# Mine")


def test_a_recording_of_the_first_release_is_added_to(hear):
    shutil.copytree(Path(__file__).parent / "stored/v1/recording", "rec")
    before = load_recording("rec")
    journal = start(before.site)
    hear(journal, 5, next(iter(before.site.anchors)))
    journal.add_truth("me", 1, 1)
    after = load_recording("rec")
    assert list(after.log)[:-1] == list(before.log)
    assert sum(len(track.time) for track in after.truth.values()) == 1 + sum(
        len(track.time) for track in before.truth.values()
    )


def test_hours_are_compressed_and_only_those_that_are_asked_for_are_read(hear):
    every = [step * HOUR / 2 for step in range(9)]
    journal = start()
    for at in every:
        journal = start() if at == 2.5 * HOUR else journal
        hear(journal, at)
    parts = sorted(Path("rec/earlier").iterdir())
    assert [path.name[13:46] for path in parts[::2]] == [
        "20250131T120000Z-20250131T123000Z",
        "20250131T140000Z-20250131T143000Z",
    ]
    assert {(path.suffix, path.stat().st_mode & 0o777) for path in parts} == {(".gz", 0o600)}
    assert times() == every
    for path in (parts[0], parts[3]):
        path.write_bytes(b"unreadable")
    with Path("rec/observations.csv").open("a") as file:
        file.write("damaged,me,a,-60,\n")
    assert times(start="2025-01-31T13:30Z", end=2 * HOUR) == [1.5 * HOUR, 2 * HOUR]
    with pytest.raises(InputError, match="nothing was recorded to 2025-01-01"):
        times(end="2025-01-01")


def test_a_crash_while_compressing_neither_loses_nor_repeats_a_row(hear):
    hear(journal := start(), 0)
    hear(journal, HOUR)
    [packed] = Path("rec/earlier").iterdir()
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.with_name(f".0123abcd-{packed.name}").write_bytes(b"half")
    assert times() == [0, HOUR]
    start()
    assert (list(Path("rec/earlier").iterdir()), times()) == ([packed], [0, HOUR])


def test_only_the_last_days_are_kept_even_when_nothing_is_heard(hear, clock):
    journal = start(keep_days=2)
    for day in range(4):
        hear(journal, day * 24 * HOUR)
        journal.add_truth("me", day, day)
        journal.add_mark(clock.now, "me", Mark(v=1, x=day, y=day))
    for clock.now in (80 * HOUR, 81 * HOUR):
        journal.add([])
        journal.packing.join()
    recording = load_recording("rec")
    assert times() == [48 * HOUR, 72 * HOUR]
    assert [timed.mark.x for timed in recording.marks] == recording.truth["me"].position[:, 0].tolist() == [2, 3]


def test_a_survey_keeps_its_floors_and_can_be_undone_after_a_restart(hear, clock):
    hear(journal := start(FLOORS), 0)
    survey = TypedSurvey(journal, "me")
    with pytest.raises(ValueError, match="first type the floor"):
        survey.take("1 1", FLOORS)
    for clock.now, line in enumerate(["Down", "1 1", "\n", "up\n", "2,5 3", "9 7", "undo"]):
        survey.take(line, FLOORS)
    journal.add_truth("you", 4, 4, "up")
    again = start(FLOORS)
    assert again.truth_of("me") == [(1, 1, "down"), (1, 1, "down"), (2.5, 3, "up")]
    assert [again.undo_truth("me") for _ in range(4)] == [True, True, True, False]
    assert list(load_recording("rec").truth) == ["you"]


def test_an_empty_recording_is_discarded_with_the_folders_that_it_made():
    Path("plans").mkdir()
    Path("plans/flat.png").write_bytes(b"plan")
    Path("mounted").mkdir()
    for folder in ("mounted", "mounted/new/rec"):
        assert Journal(Path(folder), replace(ROOM, plan=Plan("plans/flat.png"), folder=Path())).discard_if_empty()
        assert list(Path("mounted").iterdir()) == []


@pytest.mark.parametrize("held", ["a row", "a place", "a file of the user's", "an earlier run's site"])
def test_a_recording_that_holds_anything_is_not_discarded(hear, held):
    journal = start()
    if held == "a row":
        hear(start(), 1)
    elif held == "a place":
        journal.add_truth("me", 1, 1)
    elif held == "a file of the user's":
        Path("rec/notes.txt").touch()
    else:
        journal = start()
    before = sorted(Path("rec").iterdir())
    assert not journal.discard_if_empty()
    assert sorted(Path("rec").iterdir()) == before


@pytest.mark.parametrize("title", ["remark", "undo"])
def test_a_truth_with_columns_of_its_own_is_not_rewritten(title):
    journal = start()
    Path("rec/truth.csv").write_text(f"time,device,x,y,{title}\n1,me,1,1,by the door\n")
    with pytest.raises(InputError, match=f"lose its column '{title}'"):
        journal.add_truth("me", 2, 2)


def test_a_part_with_rows_that_were_cut_in_two_is_dated_and_compressed(hear):
    hear(start(), 1)
    with Path("rec/observations.csv").open("a") as file:
        file.write(f"{EPOCH + 2},me,b\n,-70,\n")
    hear(start(), 2 * HOUR)
    [part] = Path("rec/earlier").iterdir()
    assert part.name.startswith("observations-20250131T120001Z-20250131T120002Z")
    assert times() == [1, 2, 2 * HOUR]
