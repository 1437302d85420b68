import math
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOM, hear_anchors, level

from peerfix import Core, Fix, Learned, NoFix, Observation, Paper
from peerfix.shared import messages
from peerfix.shared.messages import State
from peerfix.shared.site import Device

HERE = (3.0, 2.0)
METHODS = [Paper(), Learned()]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def place(fix):
    return fix.x, fix.y


def test_the_paper_finds_a_registered_device_from_exact_levels():
    site = replace(ROOM, devices={"me": Device(rssi_1m=-49)})
    louder = [seen._replace(rssi=seen.rssi + 10) for seen in hear_anchors(0, HERE)]
    fix = Core(site, "me", Paper()).tick(1, louder).position
    assert place(fix) == pytest.approx(HERE, abs=0.01)
    assert (fix.anchors, fix.note) == (4, "stand-alone")


@pytest.mark.parametrize(("threshold", "used"), [(-83, 4), (-78, 3), (-30, 3)])
def test_the_threshold_drops_weak_anchors_but_leaves_three(threshold, used):
    assert Core(ROOM, "me", Paper(threshold=threshold)).tick(1, hear_anchors(0, HERE)).position.anchors == used


def test_the_window_trims_outliers_and_forgets_after_a_minute():
    core = Core(ROOM, "me", Paper())
    for now in range(8):
        core.tick(now, hear_anchors(now, HERE))
    assert place(core.tick(8, [Observation(8, "c", -20)]).position) == pytest.approx(HERE, abs=0.01)
    assert place(core.tick(68, hear_anchors(68, (8, 6))).position) == pytest.approx((8, 6), abs=0.01)


def test_the_final_position_is_the_midpoint_of_the_two_laterations():
    core = Core(ROOM, "me", Paper())
    neighbours = {"p": (1.0, 1.0), "q": (9.0, 2.0), "r": (5.0, 7.0)}
    heard = [Observation(0, name, level((5, 4), there)) for name, there in neighbours.items()]
    core.tick(0, hear_anchors(0, HERE) + heard)
    for name, there in neighbours.items():  # the final position that each reports must not be used
        core.receive(0, f"peerfix/room/{name}/state", messages.encode(State(1, (0, 0), there)))
    fix = core.tick(1, []).position
    assert fix.standalone == pytest.approx(HERE, abs=0.01)
    assert fix.collaborative == pytest.approx((5, 4), abs=0.01)
    assert place(fix) == pytest.approx((4, 3), abs=0.01)
    assert (fix.neighbours, fix.note) == (("p", "q", "r"), "log-distance ranges to neighbours")
    assert core.tick(7, []).position.note == "stand-alone"  # the neighbours have gone quiet


@each_method
@pytest.mark.parametrize("anchors", ["a", "ab"])
def test_few_anchors_give_a_fix_near_the_loud_one(method, anchors):
    heard = [seen for seen in hear_anchors(0, (0, 0)) if seen.transmitter in anchors]
    fix = Core(ROOM, "me", method).tick(0, heard).position
    assert math.dist(place(fix), (0, 0)) < math.dist(place(fix), (10, 8))


@each_method
def test_silence_ends_in_a_stated_reason_and_an_idle_core(method):
    core = Core(ROOM, "me", method)
    for now in range(-30, 1):
        core.tick(now, hear_anchors(now, HERE))
    outputs = [core.tick(now, []) for now in range(1, 63)]
    assert isinstance(outputs[50].position, Fix)
    assert isinstance(outputs[-1].position, NoFix)
    assert "no link" in outputs[-1].position.note
    assert core.idle
    assert {topic.split("/")[2] for topic in core.subscriptions} == {"+", "me"}


@each_method
def test_subscriptions_stay_bounded_in_a_crowd_and_keep_the_anchors(method):
    core = Core(ROOM, "me", method)
    core.tick(0, hear_anchors(0, HERE) + [Observation(0, f"p{n}", -30 - n / 100) for n in range(1500)])
    followed = {topic.split("/")[2] for topic in core.subscriptions}
    assert followed == {"+", "me", *"abcd", *(f"p{n}" for n in range(32))}


@each_method
def test_a_tag_learns_of_listening_anchors_from_their_notices(method):
    tag = Core(ROOM, "tag", method)
    for name, anchor in ROOM.anchors.items():
        output = Core(ROOM, name, method).tick(0, [Observation(0, "tag", level(HERE, (anchor.x, anchor.y)))])
        topic = f"peerfix/room/{name}/heard/tag"
        tag.receive(0, topic, dict(output.publications)[topic])
    assert math.dist(place(tag.tick(1, []).position), HERE) < 2
    assert "peerfix/room/a/observations" in tag.subscriptions


def test_readings_that_cannot_be_right_are_counted_and_not_published():
    core = Core(ROOM, "me", Paper())
    bad = [Observation(0, "a", math.nan), Observation(0, "a", 3), Observation(9, "a", -50), Observation(0, "x/#", -50)]
    output = core.tick(1, [*bad, Observation(0.75, "b", -61, 38)])
    published = messages.decode("observations", dict(output.publications)["peerfix/room/me/observations"])
    assert published.readings == {"b": [(250, -61, 38)]}
    assert core.dropped.total() == 4


@each_method
@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xc1",
        b"\x91" * 50_000,
        b"x" * 200_000,
        msgspec.msgpack.encode({"v": 2, "position": [1, 1], "standalone": [1, 1]}),
        msgspec.msgpack.encode({"v": 1, "position": [math.nan, 1], "standalone": [1, 1]}),
        msgspec.msgpack.encode({"v": 1, "position": [1, 1], "standalone": [math.inf, 1]}),
    ],
    ids=["empty", "invalid", "nested", "oversized", "version", "nan", "infinite"],
)
def test_a_bad_message_is_counted_and_changes_nothing(method, payload):
    cores = [Core(ROOM, "me", method) for _ in range(2)]
    for core in cores:
        core.tick(0, [*hear_anchors(0, HERE), Observation(0, "p", -60)])
    for kind in ("state", "observations", "heard/me"):
        cores[0].receive(0, f"peerfix/room/p/{kind}", payload)
    assert cores[0].tick(1, []) == cores[1].tick(1, [])
    assert cores[0].dropped.total() == 3


@given(st.sampled_from(METHODS), st.integers(0, 150), st.binary(min_size=1, max_size=8))
def test_no_damage_to_a_real_message_stops_the_core(method, at, damage):
    peer, core = Core(ROOM, "p", method), Core(ROOM, "me", method)
    core.tick(0, [*hear_anchors(0, HERE), Observation(0, "p", -60)])
    for topic, payload in peer.tick(0, [*hear_anchors(0, (5, 5)), Observation(0, "me", -60)]).publications:
        cut = at % len(payload)
        core.receive(0, topic, payload[:cut] + damage + payload[cut + len(damage) :])
    fix = core.tick(1, []).position
    assert ROOM.bounds.clamp(fix.x, fix.y) == place(fix)
