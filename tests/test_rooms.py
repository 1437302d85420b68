import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from support import ROOM, hear_anchors

import peerfix
from peerfix import Core, InputError, Learned, Paper
from peerfix.agents.whereabouts import Rooms
from peerfix.formats.site_file import parse_site
from peerfix.formats.site_writing import format_site
from peerfix.models.polygons import area, depth
from peerfix.scenarios.simulation.house import FLOORS, simulate_house
from peerfix.shared.site import Anchor, Plan, Room

ELL = [(0, 0), (4, 0), (4, 2), (2, 2), (2, 5), (0, 5)]
SITE = 'bounds = [[0, 0], [4, 4]]\n[floors.down]\n[floors.up]\n[anchors.a]\nx = 1\ny = 2\nfloor = "Down"\n'


def box(west, south, east, north):
    return Room(((west, south), (east, south), (east, north), (west, north)))


@given(st.tuples(st.floats(-2, 7), st.floats(-2, 7)))
def test_depth_agrees_with_matplotlib_and_with_a_sampled_outline(point):
    outline = np.concatenate([np.linspace(a, b, 500) for a, b in zip(ELL, [*ELL[1:], ELL[0]], strict=True)])
    found = depth(ELL, point)
    assert abs(found) == pytest.approx(np.linalg.norm(outline - point, axis=1).min(), abs=0.01)
    assert abs(found) < 1e-6 or (found > 0) == Outline(ELL).contains_point(point)
    assert area(ELL) == 14


def test_a_room_does_not_flicker_at_a_wall_yet_follows_a_real_move():
    site = replace(ROOM, rooms={"west": box(0, 0, 5, 8), "east": box(5, 0, 9, 8), "desk": box(0, 0, 2, 2)})
    rooms = Rooms(site, None)
    assert {rooms.update((5 + 0.8 * (-1) ** (n + 1), 4)) for n in range(20)} == {"west"}
    assert [rooms.update((5.8, 4)) for _ in range(3)][-1] == "east"
    assert rooms.update((3, 4)) == "west"
    assert [rooms.update((1, 1)) for _ in range(3)] == ["west", "west", "desk"]
    assert rooms.update((9.9, 4)) is None


@pytest.mark.parametrize("method", [Paper(), Learned()], ids=lambda method: method.name)
def test_radio_from_another_floor_does_not_drag_the_position(method):
    anchors = {name: replace(anchor, floor="down") for name, anchor in ROOM.anchors.items()}
    site = replace(ROOM, anchors={**anchors, "above": Anchor(9, 7, "up")}, floors={"up": Plan(), "down": Plan()})
    plain, layered = Core(ROOM, "me", method), Core(site, "me", method)
    for now in range(10):
        heard = hear_anchors(now, (3, 2))
        expected = plain.tick(now, heard).position
        fix = layered.tick(now, [*heard, heard[0]._replace(transmitter="above", rssi=-73)]).position
    assert (fix.floor, fix.anchors) == ("down", 4)
    assert math.dist((fix.x, fix.y), (expected.x, expected.y)) < 0.01


def test_devices_in_a_simulated_house_find_their_floor_and_follow_a_climb():
    house = simulate_house(80)
    fixes = peerfix.replay(house.recording)
    assert peerfix.evaluate(house.recording, fixes).floors.right > 0.9
    assert [fix.floor for fix in fixes if fix.device == "tablet" and fix.time in (35, 79)] == list(FLOORS)
    assert all(house.recording.site.rooms[fix.room].floor == fix.floor for fix in fixes)


def test_rooms_and_floors_survive_a_round_trip(tmp_path):
    site = simulate_house(1).recording.site
    assert parse_site(format_site(site), tmp_path) == site
    closed = parse_site(SITE + '[rooms.r]\nfloor = "up"\npoints = [[0, 0], [1, 0], [1, 1], [0, 0]]', tmp_path)
    assert (closed.anchors["a"].floor, len(closed.rooms["r"].points)) == ("down", 3)


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ("[anchors.b]\nx = 1\ny = 1\n", "line 8: anchors.b.floor must be one of the floors: down, up"),
        ('[rooms.r]\nfloor = "up"\npoints = [[0, 0], [1, 1]]\n', "line 10: give 3 to"),
    ],
)
def test_bad_rooms_and_floors_name_their_line(tmp_path, more, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_site(SITE + more, tmp_path)
