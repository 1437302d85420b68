"""Whom a core works with: in a crowd, among members that were set up otherwise, and when its site changes."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOM, hear_anchors, level

from peerfix import Core, Fix, InputError, Learned, Observation, Paper
from peerfix.models.link_choice import MAX_TRIALS
from peerfix.models.tracker import TrackerNetwork
from peerfix.models.tracker_layout import MAX_LINKS
from peerfix.shared.site import Anchor, Device

METHOD = Learned()
PLACES = {"me": (3.0, 2.0), "p": (7.0, 6.0), "q": (2.0, 6.0), "r": (8.0, 2.0)}
each_method = pytest.mark.parametrize("method", [Paper(), METHOD], ids=lambda method: method.name)


def run(cores, times, places=PLACES, extra=lambda now: []):
    """Everyone hears everyone, as loud as the true places say. Returns the last position of `me`."""
    places = {**ROOM.places, **places}
    for now in times:
        said = []
        for core in cores:
            here = places[core.device]
            heard = [Observation(now, far, level(here, at)) for far, at in places.items() if far != core.device]
            position, publications = core.tick(now, heard + extra(now))
            said += publications
            if core.device == "me":
                latest = position
        for topic, payload in said:
            for core in cores:
                if topic in core.subscriptions or topic.endswith(f"/heard/{core.device}"):
                    core.receive(now, topic, payload)
    return latest


def moved(name, x, y):
    return replace(ROOM, anchors={**ROOM.anchors, name: Anchor(x, y)})


def loud_tags(count):
    return lambda now: [Observation(now, f"tag-{number}", -30 - number / 100) for number in range(count)]


@each_method
@pytest.mark.parametrize("tags", [28, 100])
def test_louder_tags_that_publish_nothing_leave_room_for_neighbours_even_late_ones(method, tags):
    cores = [Core(ROOM, name, method) for name in PLACES]
    run(cores[:1], range(20), extra=loud_tags(tags))
    fix = run(cores, range(20, 36), extra=loud_tags(tags))
    assert (fix.neighbours, fix.anchors > 2) == (("p", "q", "r"), True)
    assert len(cores[0].subscriptions) <= 2 * (MAX_LINKS + MAX_TRIALS) + 1


def test_a_full_crowd_is_followed_no_further_than_the_cap():
    places = {"me": (3.0, 2.0), **{f"p{n}": (0.2 * n + 1, 5.0) for n in range(40)}}
    cores = [Core(ROOM, name, METHOD) for name in places]
    fix = run(cores, range(8), places)
    assert (fix.anchors, len(fix.neighbours)) == (4, 28)
    assert len(cores[0].subscriptions) == 2 * MAX_LINKS + 3  # and notices, marks and lessons


@pytest.mark.parametrize(("most", "kept"), [(0, ()), (2, ("q", "r"))])
def test_a_cap_on_neighbours_keeps_the_loudest(most, kept):
    fix = run([Core(ROOM, name, METHOD, max_neighbours=most) for name in PLACES], range(4))
    assert (fix.neighbours, fix.anchors) == (kept, 4)


def test_a_neighbour_with_another_network_is_named_and_changes_nothing():
    other = Learned(network=TrackerNetwork(Path(__file__).parent / "stored/v1/tracker.onnx"))
    cores = [Core(ROOM, name, other if name == "p" else METHOD) for name in PLACES]
    fix = run(cores, range(5))
    without = run([Core(ROOM, name, METHOD) for name in PLACES if name != "p"], range(5))
    assert fix.note == cores[0].mismatch_note == "not collaborating with p, whose network or method differs"
    assert cores[0].mismatches == {"p": "network"}
    assert (fix.x, fix.y, fix.radius95, fix.neighbours) == (without.x, without.y, without.radius95, ("q", "r"))


@each_method
@pytest.mark.parametrize("peers", [True, False])
@pytest.mark.parametrize("updated", ["c", "abcd"], ids=["only the anchor knows", "only this agent does not"])
def test_an_anchor_that_moved_is_named_and_left_out_and_the_others_stay(method, peers, updated):
    places, new_site = {"me": PLACES["me"], "c": (4.0, 2.0)}, moved("c", 4, 2)
    me = Core(ROOM, "me", method, peers=peers)
    anchors = [Core(new_site if name in updated else ROOM, name, method) for name in "abcd"]
    fix = run([me, *anchors], range(40), places)
    assert fix.anchor_ids == ("a", "b", "d")
    assert "ignoring c, whose anchors or bounds differ" in fix.note
    assert ("odd one out" in fix.note) == (updated == "abcd")
    assert me.mismatches == dict.fromkeys(updated, "site")

    deceived = run([Core(ROOM, "me", method)], range(40), places)  # no anchor says anything
    assert math.dist((fix.x, fix.y), PLACES["me"]) < math.dist((deceived.x, deceived.y), PLACES["me"]) / 2
    assert fix.radius95 is None or math.dist((fix.x, fix.y), PLACES["me"]) < fix.radius95

    for core in (me, *anchors):
        core.set_site(new_site)
    mended = run([me, *anchors], range(40, 43), places)
    assert ("c" in mended.anchor_ids, mended.note, me.mismatches) == (True, "stand-alone", {})


@each_method
def test_an_edit_that_moves_nothing_keeps_all_that_the_estimator_knew(method):
    edited, plain = ([Core(ROOM, name, method) for name in PLACES] for _ in range(2))
    for cores in (edited, plain):
        run(cores, range(10))
    edited[0].set_site(replace(ROOM, devices={"new-tag": Device()}))
    assert run(edited, [10]) == run(plain, [10])


def test_a_device_can_become_an_anchor_and_back():
    core = Core(ROOM, "me", METHOD)
    core.tick(0, hear_anchors(0, PLACES["me"]))
    core.set_site(moved("me", 3, 2))
    assert core.tick(1, []).position is None
    core.set_site(ROOM)
    assert core.tick(2, []).position.anchors == 4  # from the links that it kept


def test_a_site_that_does_not_suit_is_refused_and_changes_nothing():
    core = Core(ROOM, "me", Paper())
    for site, complaint in ((replace(ROOM, name="other"), "restart"), (replace(ROOM, bounds=None), "coordinates")):
        with pytest.raises(InputError, match=complaint):
            core.set_site(site)
    assert core.site is ROOM
    assert isinstance(core.tick(0, hear_anchors(0, PLACES["me"])).position, Fix)
