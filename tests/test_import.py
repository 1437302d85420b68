import gzip
import json
import shlex
import struct
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import pcap

import peerfix
from peerfix import InputError, Observation
from peerfix.cli.main import main
from peerfix.formats import workbooks
from peerfix.formats.clearances import read_clearances
from peerfix.formats.importing import LogLayout, import_logs
from peerfix.formats.logs import read_log
from peerfix.formats.marks import read_marks
from peerfix.formats.tracks import read_tracks

A, B, STRANGER = "C6:00:00:00:00:01", "C6:00:00:00:00:02", "11:22:33:44:55:66"
KEY, OTHER_KEY = "00112233445566778899aabbccddeeff", "ffeeddccbbaa99887766554433221100"
SITE = f"""name = "lab"
bounds = [[0, 0], [10, 8]]
anchors.a = {{x = 0, y = 0, identities = ["{A}"]}}
anchors.b = {{x = 10, y = 8, identities = ["{B}"]}}
devices.keys = {{identities = ["irk:{KEY}"]}}
rooms.den = {{name = "The den", points = [[0, 0], [10, 0], [10, 8]]}}
"""
HEADER = "time,transmitter,name,rssi\n"
FIRST, LAST = f"1.5,{A},,-61\n", f"90,{B},tag,-62\n"
CLEAN = HEADER + FIRST + LAST
EXPECTED = [("pi", Observation(1.5, "a", -61)), ("pi", Observation(90, "b", -62))]
JSON_LINES = f'{{"time": 1.5, "transmitter": "{A}", "rssi": -61}}\n{{"rssi": -62, "time": 90, "transmitter": "{B}"}}\n'


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(SITE)
    return peerfix.load_site("site.toml")


@pytest.fixture
def run(site, capsys, caplog):
    """Saves files, imports them, and gives the recording (None if it was refused) and all that was said."""

    def run(options, files):
        for name, content in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        out = f"rec-{len(list(Path().glob('rec-*')))}"
        code = main(["import", *shlex.split(options), "--site", "site.toml", "--out", out])
        assert code == (0 if Path(out).exists() else 2)
        return None if code else peerfix.load_recording(out), "".join(capsys.readouterr()) + caplog.text

    return run


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save("book.xlsx")
    return Path("book.xlsx").read_bytes()


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2,,,-94", "with no transmitter"),
        (f"2,{STRANGER},x,loud", "garbled"),
        (f"soon,{STRANGER},x,-60", "garbled"),
        (f"2,{STRANGER},Ann, Bob,-60", "garbled"),
        (f'2,{STRANGER},"Ann,-60', "garbled"),
        (f'2,{STRANGER},x,"-60', "garbled"),
        ("\0\0\ufffd,\ufffd", "garbled"),
    ],
)
def test_an_odd_row_about_nobody_is_skipped_counted_and_named(run, row, reason):
    recording, said = run("pi.csv", {"pi.csv": f"{HEADER}{FIRST}{row}\n{row}\n{LAST}"})
    assert list(recording.log) == EXPECTED
    assert f"2 {reason} (first: pi.csv, line 3)" in said


def test_a_quote_left_open_swallows_no_rows(run):
    recording, _ = run("pi.csv", {"pi.csv": f'{HEADER}1,{STRANGER},"Ann,-60\n' + FIRST * 9000})
    assert len(recording.log.rows.time) == 9000
    recording, _ = run("pi.csv", {"pi.csv": CLEAN.replace("tag", '"two\nlines"')})
    assert list(recording.log) == EXPECTED


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"{CLEAN}91,{A},x,loud\n", "line 4: rssi: 'loud' is not a number"),
        (f"{CLEAN},{A},x,-60\n", "line 4: time: the value is missing"),
        (f"{CLEAN}91,5,{A},x,-60\n", "line 4: 5 values under 4 titles"),
        (f'{CLEAN}91,"{A},x,-60\n', "line 4: transmitter: the value runs over several lines"),
        ("time,receiver,transmitter,rssi\n1,p,q,loud\n2,q,a,-60\n", "line 2: rssi: 'loud'"),
        (f'{JSON_LINES}{{"transmitter": "{A}", "rs\n', "line 3: this line is not a whole JSON object"),
        (JSON_LINES.replace("rssi", "level"), "no line has the key 'rssi'; found 'time, transmitter, level'"),
        (FIRST + LAST, "such as --time 1"),
        (CLEAN.replace("time", "time (ticks)"), "line 1: time: 'ticks' is not a unit"),
        (CLEAN.replace("time", "time (0.1 s)"), "line 1: time: '0.1 s' is not a unit"),
        (CLEAN.replace("rssi", "rssi [%]"), "line 1: rssi: '%' is not a unit"),
        (CLEAN.replace("90", "90 m"), "line 3: time: '90 m' is not a number"),
    ],
)
def test_a_damaged_row_about_a_member_or_an_unknown_unit_stops_the_import(run, text, complaint):
    recording, said = run("pi.csv", {"pi.csv": text})
    assert recording is None
    assert complaint in said


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('0123456789.,;:-/ "eTms#\0', max_size=25), max_size=4))
def test_no_junk_between_the_rows_changes_what_is_imported(site, junk):
    Path("pi.csv").write_text(HEADER + FIRST + "".join(f"{line}\n" for line in junk) + LAST)
    assert list(import_logs([Path("pi.csv")], site, LogLayout()).log) == EXPECTED


NUMBERS = "--time 1 --transmitter 2 --rssi 4"
MIXED = (
    f"0,Device,Handset\n1.5,BLE,{A},-61,tag\n" + f"2,WiFi,{A},-30\n2,Gyro,1,2,3,4,5\n" * 80 + f"90,ibeacon,{B},-62\n"
)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("pi.csv", FIRST + LAST, NUMBERS),
        ("pi.csv", "# a comment\n" + (FIRST + LAST).replace(",", ";").replace(".", ","), NUMBERS),
        ("pi.csv", f"1.5  {A} -61\n90   {B} -62\n", "--time 1 --transmitter 2 --rssi 3"),
        ("pi.csv", f"t (ms),who,name,level\n1500,{A},,-61\n90000,{B},,-62\n", NUMBERS),
        ("pi.csv", CLEAN, "--time 1"),
        ("pi.csv", "1.5,-61,\n90,,-62\n", "--wide --time 1 --rename 2=a --rename 3=b"),
        ("pi.txt", MIXED, "--time 1 --where 2=ble --where 2=iBeacon --transmitter 3 --rssi 4"),
        ("pi.csv", f"{CLEAN}3,{A},wifi,-30,2412\n", "--where name=tag --where name="),
        ("pi.jsonl", JSON_LINES, ""),
        ("pi.log", JSON_LINES.replace("\n", '\n\n{"battery": [80]}\n{"transmitter": "11:2\n', 1), ""),
        ("pi.jsonl.gz", gzip.compress(JSON_LINES.encode()), ""),
        (
            "pi.ndjson",
            "".join(
                json.dumps({"elapsedMillis": at, "ble": {"id": id_, "rssi": level}}) + "\n"
                for at, id_, level in ((1500, A, -61), (90_000, B, -62))
            ),
            "--time elapsedMillis --transmitter ble.id --rssi ble.rssi",
        ),
    ],
)
def test_every_form_of_log_gives_the_same_observations(run, name, content, options):
    recording, said = run(f"{name} {options}", {name: content})
    assert recording, said
    assert list(recording.log) == EXPECTED


def test_a_workbook_is_read_from_its_one_sheet_of_observations(run, monkeypatch):
    rows = [["My scan"], [], ["Time", "Transmitter", "RSSI"], [1.5, A, -61], [90, B, "-62"]]
    assert list(run("pi.xlsx", {"pi.xlsx": workbook(notes=[["time"]], scan=rows)})[0].log) == EXPECTED
    dated = [[datetime(2024, 3, 25, 10, 0, 1, 500_000), A, None, -61]]
    assert run(f"pi.xlsx {NUMBERS}", {"pi.xlsx": workbook(scan=dated)})[0].log.span[0] == 1711360801.5
    assert "choose one with --sheet" in run("pi.xlsx", {"pi.xlsx": workbook(monday=rows[:4], tuesday=rows)})[1]
    assert list(run("pi.xlsx --sheet tuesday", {})[0].log) == EXPECTED
    assert "line 6: rssi" in run("pi.xlsx", {"pi.xlsx": workbook(scan=[*rows, [91, A, "#REF!"]])})[1]
    assert "not a whole .xlsx" in run("pi.xlsx", {"pi.xlsx": workbook(scan=rows)[:900]})[1]
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", bytes(2 << 20))
    assert "at most 1 MB" in run("big.xlsx", {})[1]


@pytest.mark.parametrize(
    ("link_type", "event", "other"),
    [(201, b"\0\0\0\1\4", b"\0\0\0\1\2"), (254, b"\0\0\0\3", b"\0\3\0\5")],
    ids=["bluetooth0", "bluetooth-monitor"],
)
def test_an_ordinary_adapters_capture_gives_its_advertising_reports(run, link_type, event, other):
    report = b"\x3e\x0c\x02\x01\x00\x01" + bytes.fromhex(A.replace(":", ""))[::-1] + struct.pack("Bb", 0, -61)
    recording, _ = run("pi.pcap", {"pi.pcap": pcap(link_type, [event + report, other + report, b""])})
    assert list(recording.log) == [("pi", Observation(0, "a", -61))]


def test_a_device_that_first_listens_late_in_a_log_counts_from_its_start(run):
    text = "time,receiver,transmitter,rssi\n1,p,q,-50\n" + "2,p,a,-60\n" * 30_000 + "3,q,a,-60\n"
    recording, said = run("log.csv", {"log.csv": text})
    assert next(iter(recording.log)) == ("p", Observation(1, "q", -50))
    assert "Skipped" not in said


def test_two_logs_of_one_name_are_one_receiver_only_if_the_user_says_so(run):
    recording, said = run("x/log.csv y/log.csv", {"x/log.csv": CLEAN, "y/log.csv": CLEAN})
    assert recording is None
    assert "would both be the receiver 'log'" in said
    assert run("x/log.csv y/log.csv --rename log=pi", {})[0] is None
    assert run("x/log.csv y/log.csv --rename ./y/log.csv=pi", {})[0].log.receivers == ["log", "pi"]
    assert run("x/log.csv y/log.csv --device pi", {})[0].log.receivers == ["pi"]
    assert len(run("x/log.csv y/../x/log.csv", {})[0].log.rows.time) == 2


@pytest.mark.parametrize(
    "head",
    [
        "time (ms),{names},{length} (cm)\n1500,{ids},250",
        "TIME [Milliseconds since start],{names},{length} (in mm)\n1500,{ids},2500",
        "time,{names},{length}\nms,-,{blank}ft\n1500,{ids},8.2021",
        "time (min),{names},{length} (m)\n0.025,{ids},250 cm",
        "time (UTC),{names},{length}\n1500ms,{ids},2.5",
    ],
)
def test_every_table_converts_the_units_that_it_states(site, head):
    def table(names, ids, length):
        Path("table.csv").write_text(head.format(names=names, ids=ids, length=length, blank=",") + "\n")
        return Path("table.csv")

    track = read_tracks(table("device,y", "p,1", "x"), site)["p"]
    assert (track.time[0], *track.position[0]) == pytest.approx((1.5, 2.5, 1))
    ((time, _, mark),) = read_marks(table("device,y", "p,1", "x"), site)
    assert (time, mark.x) == pytest.approx((1.5, 2.5))
    near = read_clearances(table("receiver,transmitter", "p,a", "clearance"), site)["p", "a"]
    assert near[0] == pytest.approx((1.5, 2.5))
    Path("table.csv").write_text("time (ms),receiver,transmitter,rssi (dBm)\n1500,pi,a,-61\n")
    assert list(read_log(Path("table.csv"), site)) == EXPECTED[:1]
    Path("table.csv").write_text("time,device,x (px),y (px)\n1,p,2,3\n")
    with pytest.raises(InputError, match="line 1: x: 'px' is not a unit"):
        read_tracks(Path("table.csv"), site)


IN_MS = f"when,who,transmitter,rssi\n1500,pi,{A},-61\n90000,pi,{B},-62\n"


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ("when,who,x,y\n2000,pi,1,2\n80000,pi,3,4\n", ""),
        ("time,device,x,y\n2,pi,1,2\n80,pi,3,4\n", ""),
        ("time (s),x,y\n2,1,2\n80,3,4\n", ""),
        ("2000;100;200\n80000;300;400\n", "--truth-time 1 --truth-x 2 --truth-y 3 --length-unit cm --truth-of pi"),
        ("t,k,e,n\n2e6,ok,1,2\n3e6,no,9,9\n8e7,ok,3,4\n", "--truth-time t --truth-x e --truth-y n --truth-where k=ok"),
    ],
)
def test_the_truth_takes_the_same_options_as_the_log(run, truth, options):
    options += " --truth-time-unit us" * ("--truth-where" in options)
    line = f"log.csv --time when --receiver who --time-unit ms --truth truth.csv {options}"
    recording, said = run(line, {"log.csv": IN_MS, "truth.csv": truth})
    assert recording, said
    track = recording.truth["pi"]
    assert (track.time.tolist(), track.position.tolist()) == ([2, 80], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("log", "device"),
    [
        (f"time,transmitter,rssi,x,y\n1,{A},-60,3,4\n", "pi"),
        (f"time,receiver,transmitter,rssi,x,y\n1,a,keys,-60,3,4\n1,a,{STRANGER},-60,3,4\n", "keys"),
    ],
)
def test_a_log_that_is_its_own_truth_places_the_device_and_no_anchor(run, log, device):
    recording, _ = run("pi.csv --truth pi.csv", {"pi.csv": log})
    assert {name: track.position.tolist() for name, track in recording.truth.items()} == {device: [[3, 4]]}


def test_an_imported_recording_keeps_its_floor_plan(run):
    files = {"pi.csv": CLEAN, "plans/lab.png": b"picture", "site.toml": 'image = "plans/lab.png"\n' + SITE}
    recording, _ = run("pi.csv", files)
    assert (Path("rec-0") / recording.site.plan.image).read_bytes() == b"picture"


def test_the_truth_may_be_rooms_alone_but_must_fit_the_logs(run):
    recording, _ = run("pi.csv --truth t.csv", {"pi.csv": CLEAN, "t.csv": "time,room\n2,the den\n"})
    assert recording.truth["pi"].room.tolist() == ["den"]
    for truth, complaint in (
        ("time,x,y\n2,100,200\n9,700,300\n", "in centimetres?"),
        ("time,x,y\n1700000002,1,2\n", "another clock"),
        ("time,device,x,y\n2,pie,1,2\n", "match them with --rename"),
    ):
        recording, said = run("pi.csv --truth t.csv", {"t.csv": truth})
        assert recording is None
        assert complaint in said


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (f"time,receiver,transmitter,rssi\n1,irk:{OTHER_KEY},irk:{KEY},-60\n2,irk:{OTHER_KEY[:-1]},{KEY},-60\n", ""),
        (f"time,irk:{KEY},espresense:irk:{OTHER_KEY},{OTHER_KEY}\n1,-60,-61,-62\n", "--wide"),
        (f"time,irk:{KEY}\n1,loud\n", "--wide"),
        (f"1,irk:{KEY},-60\n", ""),
        (f"1,{KEY},-60\n", ""),
        (f"time,transmitter,rssi\n1,a,irk:{KEY[:20]}z{KEY[20:]}\n", ""),
        (f'{{"irk_{KEY}": -60}}\n', ""),
    ],
)
def test_no_key_reaches_a_message_or_the_recording(run, log, options):
    _, said = run(f"pi.csv {options}", {"pi.csv": log})
    written = said + "".join(path.read_text() for path in Path().glob("rec-*/*"))
    assert KEY[:12] not in written
    assert OTHER_KEY[:12] not in written


def test_rows_that_the_recorder_broke_after_the_transmitter_are_kept(site):
    rows = "1.000,pi,keys\n,-60,\n2.000,pi,a,-61,37\n3.000,pi,keys\n,-62.5,38\n3.000,pi,other\n,-63,\n"
    Path("observations.csv").write_text("time,receiver,transmitter,rssi,channel\n" + rows)
    log = read_log(Path("observations.csv"), site)
    assert [heard for _, heard in log] == [(1, "keys", -60, None), (2, "a", -61, 37), (3, "keys", -62.5, 38)]
    Path("observations.csv").write_text("time,receiver,transmitter,rssi,channel\n" + rows + "4,pi,a,loud,\n")
    with pytest.raises(InputError, match="line 9: rssi"):
        read_log(Path("observations.csv"), site)
