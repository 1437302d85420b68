import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOM

import peerfix
from peerfix import InputError, Observation
from peerfix.formats.logs import read_log
from peerfix.formats.site_file import TEMPLATE
from peerfix.formats.site_writing import format_site
from peerfix.shared.names import canonical_identity, is_id, to_id

HEADER = "time,receiver,transmitter,rssi,channel\n"
CLEAN = HEADER + "0.5,me,a,-60.5,37\n1.25,me,b,-71,\n"
EXPECTED = [("me", Observation(0.5, "a", -60.5, 37)), ("me", Observation(1.25, "b", -71, None))]
SITE = 'name = "s"\nbounds = [[0, 0], [4, 4]]\n[anchors.a]\nx = 1\ny = 2\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "observations.csv"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, ROOM)

    return read


@pytest.fixture(scope="module")
def read_site(tmp_path_factory):
    path = tmp_path_factory.mktemp("sites") / "site.toml"

    def read(text):
        path.write_bytes(text.encode())
        return peerfix.load_site(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(HEADER, HEADER + "s,,,dBm,-\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Log of time receiver transmitter rssi\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        'RSSI (dBm),Note,Channel,Transmitter,TIME,Receiver\n-71,"x, y",,B,1.25,me\n\u221260.5,,37.0,a,0.5,me\n',
        HEADER + "0.5,me,a,-60.5 dBm,37\n" + HEADER + "# second run\n1.25,me,b,-71\n",
        (b"Caf\xe9 log\n" + CLEAN.encode()),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, text):
    assert list(read(text)) == EXPECTED


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-25T10:00:01.5Z",
        "2024-03-25 10:00:01.500",
        "2024-03-25T12:00:01.5+02:00",
        "25.03.2024 10:00:01.5",
        "25/03/2024 10:00:01.5",
        "3/25/2024 10:00:01.5 AM",
        "25 Mar 2024 10:00:01.5",
    ],
)
def test_timestamps_become_unix_time(read, stamp):
    assert read(f"{HEADER}{stamp},me,a,-60,\n").span[0] == 1711360801.5


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1: the header lacks"),
        ("time,receiver,rssi\n1,me,-60\n", "line 1: the header lacks 'transmitter'"),
        (HEADER, "no usable observations"),
        (CLEAN + "\n2,me,a,loud,\n", "line 5: rssi: 'loud' is not a number"),
        (CLEAN + "nan,me,a,-60,\n", "line 4: time: 'nan' is not a number"),
        (CLEAN + "2,me\n", "line 4: transmitter: the value is missing"),
        (CLEAN + "2,5,me,a,-60,37\n", "line 4: 6 values under 5 titles"),
        (CLEAN + "2,me,a,-60,40\n", "line 4: channel: '40' is not 37"),
        (CLEAN + "2,me/#,a,-60,\n", "line 4: receiver: 'me/#' cannot be an id"),
        (CLEAN + '2,me,"a,-60,\n3,me,a,-60,\n', "line 4: transmitter: .*quote left open"),
        (HEADER + "01/02/2024 10:00:00,me,a,-60,\n", "line 2: time: .*day or the month first"),
        (HEADER + "2024-03-25,me,a,-60,\n", "line 2: time: .*is not a time"),
        (HEADER + "23:59:59,me,a,-60,\n00:00:01,me,a,-60,\n", "line 3: time: .*midnight"),
        (HEADER + '999,me,a,-60,\n"1,000",me,a,-60,\n', "line 3: time: .*thousands separator"),
        (HEADER + "45376.41667,me,a,-60,\n45376.41668,me,a,-60,\n", "line 2: time: .*day number"),
        (HEADER + "1711360801500,me,a,-60,\n", "line 2: time: .*milliseconds"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        pytest.param(CLEAN + "9" * 200_000, "line 4: a line may hold at most", id="long line"),
    ],
)
def test_a_bad_log_names_its_file_line_and_cause(read, text, complaint):
    with pytest.raises(InputError, match=rf"observations\.csv(, |: ){complaint}"):
        read(text)


def test_a_cut_off_gzip_file_is_an_input_error(tmp_path):
    path = tmp_path / "observations.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(InputError, match="cannot be read"):
        read_log(path, ROOM)


def test_impossible_readings_and_bystanders_are_skipped_and_counted(read):
    log = read(
        CLEAN + "2,me,a,0,\n2,me,a,42,\n2,me,a,-127,\n2,me,AA:BB:CC:00:00:01,-50,\n3,you,me,-50,\n4,me,you,-51,\n"
    )
    assert log.skipped == {"impossible RSSI": 3, "unknown transmitter": 1}
    assert [seen.transmitter for _, seen in log] == ["a", "b", "me", "you"]


@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.integers(-1260, -1)), min_size=1, max_size=20), st.sampled_from(";\t")
)
def test_decimal_commas_keep_every_value(read, rows, separator):
    lines = [separator.join([str(time / 100), "me", "a", str(rssi / 10), ""]).replace(".", ",") for time, rssi in rows]
    log = read(HEADER.replace(",", separator) + "\n".join(lines))
    assert sorted((seen.time, seen.rssi) for _, seen in log) == sorted((time / 100, rssi / 10) for time, rssi in rows)


@given(st.text(alphabet='0123456789.,;:-/ \n"eaTnm\0\ufeff', max_size=40), st.integers(0, len(CLEAN)))
def test_a_damaged_log_is_refused_or_gives_finite_numbers(read, damage, at):
    try:
        rows = read(CLEAN[:at] + damage + CLEAN[at:]).rows
    except InputError:
        return
    assert np.isfinite(rows.time).all()
    assert (rows.rssi < 0).all()


def test_a_saved_recording_loads_as_it_was(office, office_folder):
    loaded = peerfix.load_recording(office_folder)
    assert loaded.site == office.site
    assert list(loaded.log) == list(office.log)
    assert loaded.truth["yoga-book"].position == pytest.approx(office.truth["yoga-book"].position)


def test_the_template_is_a_site_with_its_examples_switched_on_too(read_site):
    assert len(read_site(TEMPLATE).anchors) == 3
    site = read_site(re.sub(r"(?m)^# (?=identities|\[devices|z =|rssi_1m)", "", TEMPLATE))
    assert site.resolve("aa-bb-cc-dd-ee-01") == "door"
    assert site.resolve("E2C56DB5DFFB48D2B060D0F5A71096E0_1_2") == "window"
    assert site.resolve("Laptop") == "laptop"
    assert site.resolve("aa:bb:cc:dd:ee:02") is None
    assert read_site(format_site(site)) == site


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("version = 2\n" + SITE, "line 1: .*upgrade peerfix"),
        (SITE.replace("x = 1", "x = 1,5"), "line 4: not valid TOML"),
        (SITE.replace("y = 2", 'y = "2"'), "line 5: anchors.a.y must be a number"),
        (SITE.replace("y = 2", "y = nan"), "line 5: anchors.a.y must lie between"),
        (SITE + "[anchors.b]\nx = 3\n", "line 6: anchors.b.y is missing"),
        (SITE.replace("[4, 4]", "[0, 4]"), "line 2: the bounds enclose no area"),
        (SITE + "[devices.p]\nrssi1m = -60\n", "line 7: .*did you mean 'rssi_1m'"),
        (SITE + "[devices.p]\nrssi_1m = 60\n", "line 7: .*between -126 and -1"),
        (SITE + "[devices.A]\n", "line 6: 'a' names both"),
        (SITE + '[devices."p/+"]\n', "line 6: 'p/\\+' cannot be an id"),
        (SITE + 'identities = ["12:34"]\n', "line 6: '12:34' is no identity"),
        pytest.param("a." * 5000 + "b = 1", "line 1: this is nested too deeply", id="deep key"),
    ],
)
def test_a_bad_site_names_its_file_line_and_cause(read_site, text, complaint):
    with pytest.raises(InputError, match=rf"site\.toml, {complaint}"):
        read_site(text)


@given(st.text(min_size=1))
def test_any_text_makes_a_safe_id(text):
    assert is_id(to_id(text))


@given(st.binary(min_size=6, max_size=6), st.sampled_from(":-"))
def test_every_spelling_of_an_address_is_one_identity(address, separator):
    assert canonical_identity(address.hex(separator).upper()) == canonical_identity(address.hex()) == address.hex(":")
