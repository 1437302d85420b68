"""Lines on standard input."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOM

from peerfix.formats.typed_lines import parse_packet, parse_place


@pytest.mark.parametrize("line", ["3.5 2", "3,5 2", "3.5,2", "3.5, 2\r\n", "3,5; 2", "3,5, 2,0", " 3.5\t2 ", "3.5   2"])
def test_a_place_is_read_however_it_is_typed(line):
    assert parse_place(line) == (3.5, 2)


@pytest.mark.parametrize("line", ["", "3.5", "3,5,2", "nan 2", "kitchen", "1 2 3"])
def test_anything_else_is_no_place(line):
    with pytest.raises(ValueError, match="expected two numbers"):
        parse_place(line)


@pytest.mark.parametrize(
    ("line", "packet"),
    [
        ("a,-60.5\n", ("a", -60.5, None)),
        ("a -60,5", ("a", -60.5, None)),
        ("a, -60,37", ("a", -60, 37)),
        ('\ufeff"a";"-60,5";38\r\n', ("a", -60.5, 38)),
        ("Beacon 2,-60", ("Beacon 2", -60, None)),
        ("12.5,me,a,-60,", ("a", -60, None)),
        ("12.5,you,a,-60,37", None),
        ("time,receiver,transmitter,RSSI (dBm)", None),
        ("# a,-60", None),
        (",,", None),
    ],
)
def test_a_packet_is_read_however_it_is_piped(line, packet):
    assert parse_packet(line, ROOM, "me") == packet


@given(st.text(' ,;\t"\r\0.-#a367', max_size=12))
def test_any_line_gives_a_packet_nothing_or_a_complaint(line):
    try:
        outcome = parse_packet(line, ROOM, "me")
    except ValueError as error:
        outcome = str(error)
    assert outcome is None or len(outcome) == 3 or outcome.startswith("expected transmitter,rssi")
