"""Anchors sharing the site's tags, on a virtual clock and a broker that keeps MQTT's rules for wills and retention."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from paho.mqtt.client import topic_matches_sub
from support import ROOM, level

from peerfix import Core, Fix, Learned, Observation, Paper
from peerfix.agents.connection import announcement
from peerfix.agents.crew import Crew
from peerfix.agents.sharing import Sharing
from peerfix.broker.access import Access
from peerfix.shared import messages
from peerfix.shared.messages import Status
from peerfix.shared.site import Anchor, Device

TAGS = {f"tag{number}": (1.0 + number, 2.0 + number % 4) for number in range(8)}
SITE = replace(ROOM, devices={tag: Device(identities=(f"c0:ff:ee:00:00:0{tag[-1]}",)) for tag in TAGS})


class Fleet:
    def __init__(self, anchors="abcd", site=SITE, method=None):
        self.now, self.site, self.crews, self.retained, self.filters = 0.0, site, {}, {}, {}
        self.published, self._make_core = [], partial(Core, method=method or Paper())
        for anchor in anchors:
            self.start(anchor)

    def start(self, name, tracks=(), access=None):
        crew = self.crews[name] = Crew(self.now, self.site, name, self._make_core, share_tags=True)
        for device in (name, *tracks):
            crew.add(self.now, device)
        self.filters[name] = set()
        crew.connected(self.now, access)
        self._announce(crew)

    def vanish(self, name, will):
        own = self.crews.pop(name).own
        if will:
            self.publish(own.address.topic, messages.encode(Status(1, False, "anchor", "paper")), retain=True)

    def publish(self, topic, payload, retain=False):
        self.published.append((topic, payload))
        if retain:
            self.retained[topic] = payload
        for name, crew in self.crews.items():
            wildcards = (wanted for wanted in self.filters[name] if "+" in wanted)
            if topic in self.filters[name] or any(topic_matches_sub(wanted, topic) for wanted in wildcards):
                crew.receive(self.now, topic, payload)

    def run(self, seconds):
        """Returns who published a fix of each device in the last second."""
        for _ in range(seconds):
            self.now += 1
            self.published.clear()
            located = {}
            for name, crew in self.crews.items():
                for topic, payload in self._tick(name, crew):
                    self.publish(topic, payload)
                    address, message = messages.read(topic, payload)
                    if isinstance(message, Fix) and address.device in TAGS:
                        located.setdefault(address.device, []).append(name)
        return {device: "+".join(hosts) for device, hosts in located.items()}

    def _tick(self, name, crew):
        now = self.now
        crew.set_site(now, self.site)
        for tag in self.site.devices if name in self.site.anchors else ():
            crew.hear(name, Observation(now, tag, level(self.site.places[name], TAGS[tag])))
        said = crew.tick(now, now, None)
        before, self.filters[name] = self.filters[name], crew.subscriptions(now)
        for topic in (self.filters[name] - before) & self.retained.keys():
            crew.receive(now, topic, self.retained[topic])
        self._announce(crew)
        return [*crew.hosted_statuses(now), *said]

    def _announce(self, crew):
        if crew.own.should_announce(self.now, status := crew.status(self.now, crew.own)):
            for publication in announcement(crew.own.address, status):
                self.publish(*publication, retain=True)


def test_each_tag_has_one_host_and_the_load_is_spread():
    hosts = Fleet().run(10)
    assert hosts.keys() == TAGS.keys()
    assert len(set(hosts.values())) >= 3
    assert set(hosts.values()) <= set("abcd")


def test_a_thousand_tags_spread_evenly_over_thirty_anchors():
    anchors = {f"pi-{number}": Anchor(number, number % 5) for number in range(30)}
    site = replace(ROOM, anchors=anchors, devices={f"tag-{number}": Device() for number in range(1000)})
    firsts, candidates = Counter(), Counter()
    for anchor in anchors:
        sharing = Sharing(anchor)
        for other in anchors:
            sharing.receive(0, other, Status(1, True, "anchor", "", hosting=True))
        candidates.update(sharing.places(0, site).keys())
        firsts[anchor] = sum(place == 0 for place in sharing.places(0, site).values())
    assert firsts.total() == 1000
    assert 15 < min(firsts.values()) <= max(firsts.values()) < 55
    assert set(candidates.values()) == {3}


@pytest.mark.parametrize(("will", "seconds"), [(True, 4), (False, 8)], ids=["killed", "unplugged"])
@pytest.mark.parametrize("delay", [0, 1, 5])
def test_a_dead_hosts_tags_are_taken_over_and_no_others_move(will, seconds, delay):
    fleet = Fleet()
    before = fleet.run(12 + delay)
    dead = before["tag0"]
    fleet.vanish(dead, will)
    after = fleet.run(seconds)
    assert after.keys() == TAGS.keys()
    assert all(after[tag] == host for tag, host in before.items() if host != dead)
    assert fleet.run(30) == after
    fleet.start(dead)
    for _ in range(10):
        fleet.run(1)
        assert not any(b"no_fix" in payload or not payload for _, payload in fleet.published)
    assert fleet.run(1) == before


def test_two_hosts_that_lose_power_together_are_both_replaced():
    fleet = Fleet()
    fleet.run(12)
    fleet.vanish("a", will=False)
    fleet.vanish("b", will=False)
    hosts = fleet.run(10)
    assert hosts.keys() == TAGS.keys()
    assert set(hosts.values()) == {"c", "d"}


def test_a_host_that_wakes_from_a_freeze_takes_back_its_own_tags_only():
    fleet = Fleet()
    before = fleet.run(12)
    frozen = fleet.crews.pop("a")
    fleet.run(30)
    fleet.crews = {"a": frozen, **fleet.crews}
    for _ in range(8):
        hosts = fleet.run(1)
        assert all(before[core.device] == "a" for core in frozen.cores[1:])
    assert hosts == before


def test_a_devices_own_agent_outranks_a_tracker_which_outranks_the_anchors():
    fleet = Fleet()
    shared = fleet.run(10)
    fleet.start("server", tracks=["tag0"])
    assert fleet.run(6) == shared | {"tag0": "server"}
    fleet.start("tag0")
    assert fleet.run(45) == shared | {"tag0": "tag0"}
    fleet.vanish("tag0", will=True)
    assert fleet.run(10) == shared | {"tag0": "server"}
    fleet.vanish("server", will=True)
    assert fleet.run(10) == shared


def test_the_dead_agent_of_a_device_without_identities_stays_visibly_dead():
    fleet = Fleet(site=replace(ROOM, devices={"tag0": Device()}))
    fleet.start("tag0")
    assert fleet.run(15) == {"tag0": "tag0"}
    fleet.vanish("tag0", will=True)
    assert fleet.run(15) == {}


def test_an_edit_adds_and_removes_tags_and_keeps_the_others_cores():
    fleet = Fleet(site=replace(SITE, devices={tag: SITE.devices[tag] for tag in ("tag0", "tag1")}))
    before = fleet.run(10)
    (core,) = (core for core in fleet.crews[before["tag1"]].cores if core.device == "tag1")
    fleet.site = replace(SITE, devices={tag: SITE.devices[tag] for tag in ("tag1", "tag2")})
    fleet.run(1)
    assert ("peerfix/room/tag0/status", b"") in fleet.published
    assert fleet.run(6).keys() == {"tag1", "tag2"}
    assert core in fleet.crews[before["tag1"]].cores
    assert core.site is fleet.site


def test_an_anchor_leaves_alone_what_it_may_not_write_and_says_so_if_nobody_else_does(caplog):
    caplog.set_level("WARNING", "peerfix")
    fleet = Fleet(anchors="")
    for anchor in "abc":
        writes = [f"peerfix/room/{id_}/#" for id_ in (anchor, "tag1")]
        fleet.start(anchor, access=Access(member=anchor, role="device", site="room", read=["#"], write=writes))
    assert fleet.run(12).keys() == {"tag1"}
    assert caplog.messages == []
    fleet.run(10)
    assert "nobody hosts tag0" in caplog.text
    assert "tag1" not in caplog.text


def test_an_agent_says_when_nobody_hosts_a_listed_tag(caplog):
    fleet = Fleet(anchors="")
    fleet.start("laptop", tracks=["tag1"])
    fleet.start("other", tracks=[tag for tag in TAGS if tag not in ("tag0", "tag1")])
    fleet.run(20)
    assert {message.partition(",")[0] for message in caplog.messages if "nobody" in message} == {"nobody hosts tag0"}
    caplog.clear()
    fleet = Fleet()
    fleet.start("laptop")
    fleet.run(20)
    assert "nobody" not in caplog.text


def test_an_anchor_names_a_neighbour_with_another_site_file(caplog):
    fleet = Fleet(anchors="a", site=ROOM, method=Learned())
    moved = Core(replace(ROOM, anchors={**ROOM.anchors, "c": Anchor(9, 7)}), "b", Paper())
    for _ in range(20):
        fleet.crews["a"].hear("a", Observation(fleet.now, "b", -70))
        for publication in moved.tick(fleet.now, [Observation(fleet.now, "a", -70)]).publications:
            fleet.publish(*publication)
        fleet.run(1)
    assert any(message.startswith("a: ") and " b" in message and "site" in message for message in caplog.messages)
