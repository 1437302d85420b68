"""Sites that one patch does not cover. All are simulated."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from flats import box
from hypothesis import given
from hypothesis import strategies as st

import peerfix
from peerfix.models.belief import Belief
from peerfix.models.layout import Place, Places, layout_of
from peerfix.models.patch import patch_around
from peerfix.scenarios.simulation.plans import Floor, Walls
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk
from peerfix.shared.arrays import interpolate
from peerfix.shared.site import Anchor, Bounds, Plan, Room, Site

BAYS = list(product(range(6), range(6)))
FLOORS = "abcd"
TOWER = Site(
    "tower",
    Bounds(0, 0, 60, 60),
    {f"n{floor}{x}{y}": Anchor(10 * x + 3, 10 * y + 6, floor) for floor in FLOORS for x, y in BAYS},
    rooms={f"{floor}{x}{y}": box(10 * x, 10 * y, 10 * x + 10, 10 * y + 10, floor) for floor in FLOORS for x, y in BAYS},
    floors=dict.fromkeys(FLOORS, Plan()),
)
places = st.tuples(st.integers(0, 3), st.floats(0.01, 59.99), st.floats(0.01, 59.99))


def place_in(layout, floor, x, y):
    return Place(x, y, layout.zone_at(floor, x, y))


@given(places, places)
def test_a_patch_numbers_the_cells_that_it_covers_and_no_others(middle, other):
    layout = layout_of(TOWER)
    patch, place = patch_around(layout, place_in(layout, *middle)), place_in(layout, *other)
    assert patch.cells_of(patch.places).tolist() == list(range(len(patch.prior)))
    apart = np.maximum(abs(patch.places.x - place.x), abs(patch.places.y - place.y)) + 99 * (patch.floor != other[0])
    (cell,) = patch.cells_of(Places._make(np.array([value]) for value in place))
    assert apart.min() > layout.cell * 0.499 if cell < 0 else apart[cell] < layout.cell * 0.501


@given(places, places)
def test_a_belief_keeps_its_place_when_the_patch_moves(here, there):
    layout = layout_of(TOWER)
    first, second = (patch_around(layout, place_in(layout, *place)) for place in (here, there))
    belief = Belief(first)
    belief.update(0, -10 * first.squares_from(*here[1:]) - 50 * (first.floor != here[0]).astype(np.float32), 0)
    likeliest = Places._make(column[[belief.ahead.argmax()]] for column in first.places)
    belief.move_to(second)
    assert belief.ahead.sum() == pytest.approx(1)
    assert second.cells_of(likeliest)[0] in (-1, belief.ahead.argmax())


@given(st.floats(0, 12), st.floats(0, 8))
def test_what_is_well_inside_a_room_is_in_it_and_not_in_a_room_within_it(x, y):
    rooms = {"hall": box(0, 0, 6, 8), "cupboard": box(1, 1, 2.5, 2), "plain": box(6, 0, 12, 3)}
    rooms["wedge"] = Room(((6, 3), (12, 3), (6, 8)))
    layout = layout_of(Site("s", Bounds(0, 0, 12, 8), {"a": Anchor(3, 4)}, rooms=rooms))
    assert {zone for zone in range(4) if layout.is_well_inside(zone, x, y)} <= {layout.zone_at(0, x, y)}
    assert layout.is_well_inside(2, 6.05, 2.95)


def test_small_rooms_keep_a_large_site_s_cells_small():
    anchors = {f"n{x}{y}": Anchor(15 * x + 7, 15 * y + 7) for x, y in product(range(4), range(4))}
    cells = {f"r{x}-{y}": box(3 * x, 3 * y, 3 * x + 3, 3 * y + 3) for x, y in product(range(20), range(20))}
    hall = Site("s", Bounds(0, 0, 60, 60), anchors)
    assert layout_of(replace(hall, rooms=cells)).cell < 1.1 < 1.8 < layout_of(hall).cell


def test_radius95_holds_in_a_site_of_many_patches():
    rng, lines = np.random.default_rng(0), np.arange(10.0, 60, 10)
    floor = Floor(np.array([60.0, 60]), (Walls(lines, np.full(5, 4.0)),) * 2, clearance=0.5)
    spots = ((10 * np.array(bay) + rng.uniform(1, 9, 2)).round(2) for bay in BAYS)
    quirks = {"height": 2, "lobes_db": (1, 1), "rate": 0, "catch": 0.8}
    nodes = [Node(Route.standing(spot, 0), receive_db=rng.normal(0, 2), **quirks) for spot in spots]
    walks = (draw_walk(rng, floor, place, Gait(0.9, 20), 150) for place in floor.places(rng, 12))
    nodes += [Node(walk, transmit_db=rng.normal(0, 3), body_db=5, rate=1.5, catch=0) for walk in walks]
    scene = Scene(floor, Air(), nodes, len(BAYS))
    rooms = {f"r{x}{y}": box(10 * x, 10 * y, 10 * x + 10, 10 * y + 10) for x, y in BAYS}
    site = replace(site_of(scene, "bays", [f"n{number}" for number in range(len(nodes))]), rooms=rooms)
    recording = record(scene, site, 150, rng)
    score = peerfix.evaluate(recording, peerfix.replay(recording))
    assert score.coverage > 0.9
    assert score.rooms.right > 0.75


@given(st.floats(-1, 2))
def test_interpolating_one_number_agrees_with_numpy(x):
    xs, ys = (0, 0.3, 0.5, 1), (2, 1, 4, 4.5)
    assert interpolate(x, xs, ys) == pytest.approx(np.interp(x, xs, ys))
