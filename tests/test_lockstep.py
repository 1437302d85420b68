"""Agents that share a process share their calls, and must gain nothing else from that."""

from collections import defaultdict
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub
from support import ROOM, hear_anchors

import peerfix
from peerfix import Core, Learned, Sample
from peerfix.agents.links import Links
from peerfix.agents.together import tick_together
from peerfix.broker.memory import MemoryBroker
from peerfix.broker.transport import Subscriptions
from peerfix.models.tracker import TrackerNetwork
from peerfix.scenarios.replay import play
from peerfix.scenarios.shards import AgentSettings
from peerfix.shared import messages
from peerfix.shared.lockstep import run_alone, run_together

V1_TRACKER = Path(__file__).parent / "stored/v1/tracker.onnx"


@given(st.lists(st.lists(st.integers(0, 2), max_size=5), max_size=8))
def test_routines_get_their_own_answers_and_share_calls(plans):
    calls = []

    def double(questions):
        calls.append({key for key, _ in questions})
        return [2 * number for _, number in questions]

    def routine(number, keys):
        for key in keys:
            number = yield double, key, (key, number)
        return number

    expected = [number * 2 ** len(keys) for number, keys in enumerate(plans)]
    assert run_together(routine(*plan) for plan in enumerate(plans)) == expected
    assert all(len(keys) == 1 for keys in calls)
    assert len(calls) == len({step for keys in plans for step in enumerate(keys)})
    assert [run_alone(routine(*plan)) for plan in enumerate(plans)] == expected


def everything_said(recording, method, together):
    cores, heard, said = [Core(recording.site, name, method) for name in recording.agents], defaultdict(list), []
    for receiver, seen in recording.log:
        heard[int(seen.time) + 1, receiver].append(seen)
    for now in range(1, int(recording.log.span[1]) + 2):
        pairs = [(core, heard[now, core.device]) for core in cores]
        outputs = (
            dict(tick_together([pairs], now)).values() if together else [core.tick(now, seen) for core, seen in pairs]
        )
        for topic, payload in (publication for output in outputs for publication in output.publications):
            said.append((topic, payload))
            for core in cores:
                wildcards = (wanted for wanted in core.subscriptions if "+" in wanted)
                if topic in core.subscriptions or any(topic_matches_sub(wanted, topic) for wanted in wildcards):
                    core.receive(now, topic, payload)
    return said


def fixes_in(said):
    return [messages.read(topic, payload)[1] for topic, payload in said if b'"kind":"fix"' in payload]


@pytest.mark.parametrize(
    "simulate",
    [
        lambda: peerfix.simulate_site(static=5, walkers=35, size=(60, 12), seconds=8, rate=1),
        lambda: peerfix.simulate_home(people=5, seconds=90, stay=5),
    ],
    ids=["crowd", "home"],
)
def test_cores_in_lockstep_say_what_they_say_alone(simulate):
    recording = simulate()
    alone = everything_said(recording, Learned(), together=False)
    together = everything_said(recording, Learned(), together=True)
    assert [topic for topic, _ in together] == [topic for topic, _ in alone]
    assert len(fixes_in(alone)) > 250
    for ours, theirs in zip(fixes_in(together), fixes_in(alone), strict=True):
        assert (ours.x, ours.y) == pytest.approx((theirs.x, theirs.y), abs=0.02)
        assert (ours.room, ours.neighbours) == (theirs.room, theirs.neighbours)


def test_a_network_that_takes_one_node_serves_many():
    recording, method = peerfix.simulate_site(seconds=5), Learned(network=TrackerNetwork(V1_TRACKER))
    together = everything_said(recording, method, together=True)
    assert any(b'"neighbours":["' in payload for _, payload in together)
    assert together == everything_said(recording, method, together=False)


def test_a_bad_reading_of_one_device_costs_the_others_in_its_process_nothing():
    cores = [Core(ROOM, name, Learned()) for name in ("good", "bad")]
    list(tick_together([[(core, hear_anchors(0, (3, 2))) for core in cores]], 0))
    payload = msgpack.packb({"v": 1, "readings": {"good": [[0, -60.0, None]], "bad": [[0, 60.0, None]]}})
    for core in cores:
        core.receive(1, "peerfix/room/a/observations", payload)
        core.receive(1, "peerfix/room/b/observations", b"\xc1")
    good, bad = (output.position for _, output in tick_together([[(core, []) for core in cores]], 1))
    assert (good.age, bad.age) == (0, 1)
    assert [core.dropped["malformed message"] for core in cores] == [1, 2]


@given(st.lists(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.integers(-100, -40))), max_size=25))
def test_link_sums_are_the_same_however_seldom_they_are_wanted(ticks):
    eager, lazy = Links(), Links()
    for now, readings in enumerate(ticks):
        for links in (eager, lazy):
            links.update(now, [Sample(far, by_far_end, 0.25, rssi, 38) for far, by_far_end, rssi in readings])
        run_alone(eager.summing())
    np.testing.assert_allclose(lazy.sums, eager.sums, rtol=1e-4, atol=1e-3)


levels = st.lists(st.sampled_from(["a", "b", "+"]), min_size=1, max_size=3)
filters = st.builds(lambda parts, end: "/".join(parts) + end, levels, st.sampled_from(["", "/#"]))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2), filters), max_size=30))
def test_subscribers_are_those_that_mqtt_would_find_while_filters_come_and_go(changes):
    subscriptions, held = Subscriptions(), set()
    for add, subscriber, wanted in changes:
        (subscriptions.add if add else subscriptions.discard)(subscriber, wanted)
        (held.add if add else held.discard)((subscriber, wanted))
        for topic in ("a", "a/b", "b/a/a"):
            expected = [subscriber for subscriber, wanted in held if topic_matches_sub(wanted, topic)]
            assert sorted(subscriptions.subscribers(topic)) == sorted(expected)


async def test_the_number_of_processes_changes_no_fix():
    """The network's last bits depend on the size of a batch, and neighbours amplify them."""
    crowd = peerfix.simulate_site(static=0, walkers=70, anchors=12, size=(900, 12), seconds=60, rate=1)

    async def fixes(processes):
        found, settings = [], AgentSettings(Learned())
        await play(crowd, settings, MemoryBroker(), lambda _, new: found.extend(new), processes=processes)
        return found

    assert await fixes(1) == await fixes(2)
