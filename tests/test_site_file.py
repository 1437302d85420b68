"""Reading site files that are measured in part, or not at all."""

import re
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from peerfix import InputError
from peerfix.formats.site_file import TEMPLATE, parse_site
from peerfix.formats.site_writing import format_site
from peerfix.models.polygons import area, depth
from peerfix.shared.site import Anchor, Bounds, Room

FLOORS = "[floors.down]\n[floors.up]\n"


def read(text):
    site = parse_site(text, Path("home/site.toml"))
    assert parse_site(format_site(site, secrets=True), Path("other/site.toml")) == site
    return site


def test_an_anchor_with_only_a_room_is_a_site():
    site = read('[anchors.pi]\nroom = "kitchen"\n')
    assert (site.anchors, site.rooms) == ({"pi": Anchor(room="kitchen")}, {"kitchen": Room()})
    assert (site.bounds, site.measured, site.name, site.named) == (None, False, "home", False)


def test_rooms_go_by_free_text():
    site = read(
        'anchors.a.room = "Living room"\nanchors.b.room = "living_room"\nanchors.c.room = "Küche"\n'
        'anchors.d.room = "卧室"\nanchors.e.room = 101\nanchors.f.room = "sam\'s den"\nanchors.g.room = "Box room"\n'
        '[rooms.den]\nname = "Sam\'s den"\n[rooms."Box room"]\n[rooms.loft]\n'
    )
    shown = [site.rooms[anchor.room].name or anchor.room for anchor in site.anchors.values()]
    assert shown == ["Living room", "Living room", "Küche", "卧室", "101", "Sam's den", "Box room"]
    assert len(site.rooms) == 7
    assert [site.rooms_called(text) for text in ("LIVING ROOM", "küche", "attic")] == [["Living-room"], ["Kuche"], []]


def test_an_anchor_and_its_room_get_their_floor_from_each_other():
    site = read(
        'anchors.a.room = "bed"\nanchors.b.room = "hall"\nanchors.c = {room = "hall", floor = "down"}\n'
        f'{FLOORS}[rooms.bed]\nfloor = "up"\n'
    )
    assert [anchor.floor for anchor in site.anchors.values()] == ["up", "down", "down"]
    assert site.rooms["hall"].floor == "down"


def test_places_can_be_given_one_at_a_time():
    lines = ['anchors.a.room = "hall"', 'anchors.b.room = "den"']
    steps = [
        "anchors.a.x = 1\nanchors.a.y = 1",
        "bounds = [[0, 0], [8, 4]]",
        "rooms.den.points = [[4,0],[8,0],[8,4],[4,4]]",
    ]
    sites = [read("\n".join(lines + steps[:count])) for count in range(4)]
    assert [site.measured for site in sites] == [False, False, False, True]
    assert sites[-1].places == {"a": (1, 1), "b": (6, 2)}


def test_names_offsets_and_absence_are_read():
    site = read(
        'away_after = 300\n[anchors.a]\nroom = "hall"\nname = "Door Pi"\nrssi_offset = -18\n'
        '[devices.p]\nname = "Sam\'s phone"\naway_after = 60\n'
    )
    assert (site.away_after, site.anchors["a"].name, site.anchors["a"].rssi_offset) == (300, "Door Pi", -18)
    assert (site.devices["p"].name, site.devices["p"].away_after) == ("Sam's phone", 60)


def test_the_template_needs_no_measuring_and_takes_it():
    assert not read(TEMPLATE).measured
    site = read(re.sub(r"(?m)^# (?=\w+ = |\[)", "", TEMPLATE))
    assert site.measured
    assert site.rooms[site.anchors["shelf"].room].points


def test_a_room_past_the_bounds_widens_the_area_and_keeps_the_checksum():
    plain = "bounds = [[0, 0], [10, 5]]\n[anchors.a]\nx = 1\ny = 1\n"
    site = read(plain + "[rooms.galley]\npoints = [[0, 6], [10, 6], [10, 9], [0, 9]]\n")
    assert site.area == Bounds(0, 0, 10, 9)
    assert site.geometry == read(plain).geometry


@given(st.lists(st.integers(1, 30), min_size=1, max_size=9), st.booleans())
def test_the_middle_of_a_comb_shaped_room_is_inside_it(teeth, turned):
    points = [(0, 0), *((x + side, height) for x, height in enumerate(teeth) for side in (0, 1)), (len(teeth), 0)]
    points = [point[::-1] if turned else point for point in points]
    assume(area(points) > 0)
    assert depth(points, Room(tuple(points)).middle) >= 0.5


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[anchors.a]\nz = 1\n", "line 1: anchors.a needs a room"),
        ('[anchors.a]\nroom = "den"\nx = 1\n', "line 1: anchors.a.y is missing"),
        ("[anchors.a]\nx = 1\ny = 1\n", "give two corners: bounds"),
        ('[anchors.a]\nroom = "den"\nrssi_offset = -70\n', "line 3: .*between -60 and 60"),
        ('away_after = "5 min"\n[anchors.a]\nroom = "den"\n', "line 1: away_after must be a number"),
        (FLOORS + '[anchors.a]\nroom = "den"\n', "line 3: anchors.a.floor must be one of the floors"),
        (FLOORS + '[rooms.den]\nfloor = "up"\n[anchors.a]\nroom = "den"\nfloor = "down"\n', "line 7: .*den is on up"),
        ('rooms.a.name = "WC"\nrooms.b.name = "WC"\nanchors.c.room = "wc"\n', "line 3: several rooms .* a, b"),
    ],
)
def test_a_fault_names_its_line(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def placed(size, places, more=""):
    anchors = "".join(f"[anchors.a{number}]\nx = {x}\ny = {y}\n" for number, (x, y) in enumerate(places))
    return (
        f"bounds = {[list(corner) for corner in size] if len(size) > 1 else [[0, 0], list(size[0])]}\n{anchors}{more}"
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (placed([(800, 500)], [(0, 0), (800, 0), (400, 500)]), "640 m apart.*centimetres"),
        (placed([(8, 5)], [(0, 0), (800, 0), (400, 500)]), "centimetres"),
        (placed([(800, 500)], [(0, 0), (8, 0), (4, 5)]), "line 1: .*centimetres"),
        (placed([(800, 500)], [(100, 100)]), "centimetres"),
        (placed([(9, 6)], [(0, 0), (9, 6)], "[rooms.r]\npoints = [[0, 0], [400, 0], [400, 300]]"), "centimetres"),
        (placed([(9, 6)], [(0, 0), (9, 6)], "z = 220\n[devices.p]\nz = 1\n"), "heights.*centimetres"),
        (placed([(6.5661, 46.5191), (6.5665, 46.5194)], [(6.5661, 46.5191), (6.5665, 46.5194)]), "degrees"),
        (placed([(20, 50)], [(6.5661, 46.5191), (6.5665, 46.5194)]), "degrees"),
        (placed([(9, 6)], [(0, 0)] * 3), "all 3 anchors are at one place; give each"),
        (placed([(8, 5)], [(0, 0), (11, 0), (11, 8), (0, 8)]), "line 1: anchors.a2 lies 4.2 m .*the example's"),
        (placed([(10, 10)], [(0, 0), (30, 0), (30, 20), (0, 20)]), "2 more are outside"),
        (placed([(9, 6)], [(0, 0), (9, 0), (9, 6), (0, 450)]), "line 11: anchors.a3 lies 444.0 m outside"),
    ],
)
def test_a_site_that_cannot_be_right_is_refused_with_the_likely_cause(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)
    assert parse_site(text, Path("site.toml"), check=False).measured


@pytest.mark.parametrize(
    "text",
    [
        placed([(600, 400)], [(x, y) for x in range(0, 601, 50) for y in range(0, 401, 50)]),
        placed([(200, 120)], [(0, 0), (200, 0), (200, 120), (0, 120)]),
        placed([(60, 40)], [(30, 20)]),
        placed([(8, 5)], [(-0.5, 0), (8.5, 0), (4, 9)]),
        placed([(10, 8)], [(-2, -2), (12, -2), (12, 10), (-2, 10)]),
        placed([(500_000, 5_400_000), (500_030, 5_400_020)], [(500_000, 5_400_000), (500_030, 5_400_020)]),
        placed([(9, 6)], [(1, 1)], f'floor = "up"\n[anchors.b]\nx = 1\ny = 1\nfloor = "down"\n{FLOORS}'),
        'bounds = [[0, 0], [4, 4]]\nanchors.a.room = "r"\nanchors.b.room = "r"\nrooms.r.points = [[0,0],[4,0],[4,4]]',
    ],
)
def test_a_warehouse_a_lone_anchor_and_anchors_a_little_outside_are_sites(text):
    assert read(text).measured


def test_a_site_that_is_nearly_measured_says_what_it_lacks(caplog):
    read(placed([(9, 6)], [(1, 1)], '[anchors.b]\nroom = "den"\n'))
    assert "line 5: fixes have a room but no coordinates until anchors.b has x and y" in caplog.text


def test_patterns_are_a_text_or_a_list():
    text = 'anchors.a.room = "den"\n[espresense]\ntrack_ids = "phone:*"\nignore_names = ["TV", "Car*"]\n'
    assert (read(text).espresense.track_ids, read(text).espresense.ignore_names) == (("phone:*",), ("TV", "Car*"))
    with pytest.raises(InputError, match="line 3: give up to 200 texts"):
        read(text.replace('"phone:*"', "[1]"))


def test_the_examples_in_the_manual_are_sites():
    page = (Path(__file__).parents[1] / "docs/site.md").read_text()
    assert [read(block).measured for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)] == [False, True]
