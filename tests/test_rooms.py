import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from flats import box, flat, heard, share, sitting, unmeasured
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from support import ROOM, hear_anchors

import peerfix
from peerfix import Core, InputError, Learned, NoFix, Observation, Paper
from peerfix.agents.whereabouts import Rooms
from peerfix.formats.site_file import parse_site
from peerfix.formats.site_writing import format_site
from peerfix.models.polygons import area, depth
from peerfix.scenarios.simulation.homes import simulate_home
from peerfix.scenarios.simulation.house import FLOORS, simulate_house
from peerfix.shared.messages import Mark, encode
from peerfix.shared.site import Anchor, Bounds, Plan, Room, Site

ELL = [(0, 0), (4, 0), (4, 2), (2, 2), (2, 5), (0, 5)]
SITE = 'bounds = [[0, 0], [4, 4]]\n[floors.down]\n[floors.up]\n[anchors.a]\nx = 1\ny = 2\nfloor = "Down"\n'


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


def test_radio_from_another_floor_does_not_drag_the_papers_position():
    method = Paper()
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


SEEDS, METHOD = range(8), Learned()


def test_a_phone_beside_the_only_node_of_its_floor_is_in_that_room():
    shares = []
    for seed in SEEDS:
        site = flat(seed, ("down", "up"), ("down-kitchen", "down-lounge", "down-bedroom", "down-study", "up-kitchen"))
        shares.append(share(peerfix.replay(heard(site, seed, sitting((1.3, 1.3), 0, 60, "up"))), "up-kitchen"))
    assert np.mean(shares) > 0.9


def test_a_phone_that_seldom_advertises_keeps_its_room_without_gaps():
    shares = []
    for seed in SEEDS:
        times = np.cumsum(np.random.default_rng(seed).choice([2, 6, 20, 70, 95], 20))
        fixes = peerfix.replay(heard(flat(seed), seed, [(time, 2, 2, None) for time in times]))
        assert {later.time - earlier.time for earlier, later in pairwise(fixes)} == {1}
        shares.append(share(fixes, "kitchen"))
    assert np.mean(shares) > 0.9


def test_a_thin_floor_and_nodes_that_report_in_turn_do_not_make_the_floor_flicker():
    changes = []
    for seed in SEEDS:
        recording = heard(flat(seed, ("down", "up")), seed, sitting((2, 2), 0, 300, "up", every=5), 4, spread=5)
        fixes = peerfix.replay(recording)[10:]
        assert share(fixes, "up-kitchen") > 0.85
        changes.append(sum(earlier.floor != later.floor for earlier, later in pairwise(fixes)))
    assert np.mean(changes) <= 0.5


def test_a_stated_offset_tames_a_node_that_reads_high():
    plain, told = [], []
    for seed in SEEDS:
        recording = heard(site := flat(seed), seed, sitting((2, 2), 0, 40), gains={"n-lounge": 18})
        anchors = site.anchors | {"n-lounge": replace(site.anchors["n-lounge"], rssi_offset=-18)}
        plain.append(share(peerfix.replay(recording), "kitchen"))
        told.append(share(peerfix.replay(replace(recording, site=replace(site, anchors=anchors))), "kitchen"))
    assert np.mean(told) > 0.9 > np.mean(plain)


@pytest.mark.parametrize("seed", range(4))
def test_a_phone_in_the_street_has_no_room_until_it_is_back(seed):
    site = flat(seed)
    street = site.area.east / 2, -14
    fixes = peerfix.replay(
        heard(site, seed, sitting((2, 2), 0, 30) + sitting(street, 30, 90) + sitting((2, 2), 90, 120))
    )
    assert np.mean([fix.outside and fix.room is None for fix in fixes if 42 < fix.time < 90]) > 0.9
    assert {(fix.outside, fix.room) for fix in fixes if 10 < fix.time < 30 or fix.time > 102} == {(False, "kitchen")}


def test_a_real_change_of_room_is_followed_within_seconds():
    delays = []
    for seed in SEEDS:
        site = flat(seed)
        there = site.area.east - 2, site.area.north - 2
        fixes = peerfix.replay(heard(site, seed, sitting((2, 2), 0, 100) + sitting(there, 100, 120)))
        delays.append(next(fix.time for fix in fixes if fix.time > 100 and fix.room == "study") - 100)
    assert np.median(delays) <= 5


def test_a_site_with_no_coordinates_gives_rooms():
    site = flat(0)
    there = site.area.east - 2, site.area.north - 2
    recording = heard(site, 0, sitting((2, 2), 0, 40) + sitting(there, 40, 80))
    fixes = peerfix.replay(replace(recording, site=unmeasured(site)))
    assert {(fix.x, fix.y, fix.radius95) for fix in fixes} == {(None, None, None)}
    assert (share(fixes[5:40], "kitchen"), share(fixes[48:], "study")) == (1, 1)


def test_rooms_are_still_named_once_the_anchors_have_places_and_the_rooms_no_outlines():
    site = flat(0)
    anchors = {name: replace(anchor, room=name.removeprefix("n-")) for name, anchor in site.anchors.items()}
    placed = replace(site, anchors=anchors, rooms=dict.fromkeys(site.rooms, Room()))
    fixes = peerfix.replay(heard(placed, 0, sitting((2, 2), 0, 40)))
    assert share(fixes, "kitchen") > 0.9
    assert math.dist((fixes[-1].x, fixes[-1].y), (2, 2)) < 2


def test_a_silent_device_holds_its_place_and_then_is_away():
    site = replace(ROOM, rooms={"west": box(0, 0, 5, 8), "east": box(5, 0, 10, 8)})
    for away_after, expected in ((None, 60), (200, 200), (10, 10)):
        core = Core(replace(site, away_after=away_after), "me", Learned())
        last = [core.tick(now, hear_anchors(now, (3, 2))).position for now in range(-30, 1)][-1]
        *held, gone = (core.tick(now, []).position for now in range(1, expected + 1))
        assert [(fix.x, fix.y, fix.room, fix.age) for fix in held] == [
            (last.x, last.y, "west", age) for age in range(1, expected)
        ]
        assert isinstance(gone, NoFix)
        assert gone.away
        assert core.tick(500, hear_anchors(500, (8, 6))).position.room == "east"


def test_a_device_that_is_never_heard_is_away_in_the_end_but_not_at_once():
    core = Core(ROOM, "me", Learned())
    assert [core.tick(now, []).position.away for now in (0, 30, 60)] == [False, False, True]


def test_position_floor_and_room_agree_and_the_probability_is_fair():
    right, stated = [], []
    for seed in range(3):
        home = simulate_home(rooms=9, nodes=5, seconds=500, stay=20, seed=100 + seed)
        truth = home.truth["phone-1"]
        for fix in peerfix.replay(home):
            if fix.room:
                room = home.site.rooms[fix.room]
                assert room.floor == fix.floor
                assert depth(room.points, (fix.x, fix.y)) >= 0
                right.append(fix.room == truth.room[min(np.searchsorted(truth.time, fix.time), len(truth.time) - 1)])
                stated.append(fix.room_probability)
    right, stated = np.array(right), np.array(stated)
    assert stated.mean() == pytest.approx(right.mean(), abs=0.12)
    assert right[stated > 0.8].mean() > right[stated < 0.6].mean() + 0.15


def test_a_large_building_is_followed_from_patch_to_patch():
    rooms = {f"r{x}-{y}": box(x, y, x + 10, y + 10) for x in range(0, 90, 10) for y in range(0, 40, 10)}
    anchors = {name: Anchor(*room.middle) for name, room in rooms.items()}
    site = replace(flat(0), bounds=ROOM.bounds._replace(east=90, north=40), rooms=rooms, anchors=anchors)
    walk = [(time, 3 + 0.7 * time, 14 + 0.15 * time, None) for time in range(120)]
    fixes = peerfix.replay(heard(site, 0, walk))
    errors = [math.dist((fix.x, fix.y), walk[int(fix.time) - 1][1:3]) for fix in fixes]
    assert np.mean(errors) < 3
    assert np.quantile(errors, 0.9) < 5


@pytest.mark.parametrize(("name", "right"), [("sphere-stays", 0.93), ("sphere-house", 0.65), ("groningen-home", 0.93)])
def test_the_real_homes(recordings, name, right):
    recording = peerfix.load_recording(recordings.parent / "rooms" / name)
    assert peerfix.evaluate(recording, peerfix.replay(recording)).rooms.right >= right


@given(st.integers(0, 10_000))
def test_any_site_any_levels_and_any_marks_give_fixes_that_agree_with_the_site(seed):
    """From a cupboard to a campus, measured or not, with rooms that overlap, lack an outline or have no anchor."""
    rng = np.random.default_rng(seed)
    size, floors = 10 ** rng.uniform(-0.3, 3, 2), [f"f{n}" for n in range(rng.choice([0, 1, 2, 5]))] or [None]
    rooms = {}
    for number in range(rng.choice([1, 3, 9])):
        (west, east), (south, north) = np.sort(rng.uniform(0, size, (2, 2)).T).tolist()
        floor = floors[rng.integers(len(floors))]
        rooms[f"r{number}"] = box(west, south, east, north, floor) if rng.random() < 0.8 else Room(floor=floor)
    homes = [str(room) for room in rng.choice(list(rooms), rng.choice([1, 2, 20]))]
    anchors = {f"a{n}": Anchor(*rng.uniform(0, size).tolist(), rooms[room].floor, room) for n, room in enumerate(homes)}
    bounds = Bounds(0, 0, *size.tolist()) if rng.random() < 0.75 else None
    site = Site("s", bounds, anchors, rooms=rooms, floors={floor: Plan() for floor in floors if floor})
    core = Core(site, "me", METHOD)
    for now in range(0, 120, 8):
        if rng.random() < 0.3:
            mark = Mark(v=1, room=str(rng.choice(list(rooms))), undo=bool(rng.random() < 0.3))
            core.receive(now, "peerfix/s/me/mark", encode(mark))
        levels = [Observation(now, str(name), rng.uniform(-110, -20)) for name in rng.choice(list(anchors), 4)]
        fix = core.tick(now, levels).position
        assert site.area.contains(fix.x, fix.y) if site.measured else fix.x is None
        if fix.room:
            assert rooms[fix.room].floor == fix.floor
            outline = rooms[fix.room].points
            assert not (site.measured and outline) or depth(outline, (fix.x, fix.y)) > -0.002
