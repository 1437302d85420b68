"""From gateways' reports to what each anchor hears, with no broker."""

import json
import logging
import random
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peerfix.formats.site_file import parse_site
from peerfix.formats.site_writing import format_site
from peerfix.radio import matched, proxies
from peerfix.radio.gateways import DEAD_AFTER, Gateways
from peerfix.services.census import Census
from peerfix.services.gateway_survey import GatewaySurvey
from peerfix.shared.names import without_key
from peerfix.shared.patterns import DevicePatterns
from peerfix.shared.site import Device

IRK, ROTATING = "ec0234a357c8ad05341010a60a397d9b", "70:81:94:0D:FB:AA"
UUID = "00112233445566778899aabbccddeeff"
SITE_TEXT = f"""name = "flat"
anchors.den = {{room = "Den"}}
anchors.front-door = {{room = "Hall"}}
anchors.study = {{room = "Study", name = "Büro", identities = ["proxy:AA:00:00:00:00:01"]}}
devices.keys = {{identities = ["C1:00:00:00:00:07"]}}
devices.bag = {{identities = ["ibeacon:{UUID}:3:260"]}}
devices.cat = {{identities = ["eddystone:a0a1a2a3a4a5a6a7a8a9:b0b1b2b3b4b5"]}}
devices.phone = {{identities = ["espresense:irk:{IRK}"]}}
"""
SITE = parse_site(SITE_TEXT, Path("site.toml"))
KEYS = "home/den/BTtoMQTT/C10000000007"


class Rig:
    """Stands where the host does."""

    def __init__(self, site=SITE, **patterns):
        self.hosted, self.heard, self.not_deaf = set(), [], set()
        self.gateways = Gateways(replace(site, espresense=DevicePatterns(**patterns)), self)

    def add(self, member):
        assert member not in self.hosted
        self.hosted.add(member)

    def remove(self, member):
        self.hosted.remove(member)

    def hear(self, anchor, transmitter, rssi):
        assert anchor in self.hosted
        self.heard.append((anchor, transmitter))

    def hear_bystander(self, anchor):
        self.not_deaf.add(anchor)

    def send(self, topic, now=0.0, **fields):
        self.heard = []
        self.gateways.receive(now, topic, json.dumps({"rssi": -60, **fields}).encode())
        return self.heard


@pytest.mark.parametrize(
    ("topic", "fields", "device"),
    [
        ("espresense/devices/eddy:a0a1a2a3a4a4a5a6a7a8a9-b0b1b2b3b4b5/den", {}, "cat"),
        ("espresense/devices/iBeacon:00112233-4455-6677-8899-aabbccddeeff-3-260/den", {}, "bag"),
        ("espresense/devices/tile:c10000000007/den", {"mac": "c10000000007"}, "keys"),
        (f"espresense/devices/irk:{IRK}/den", {}, "phone"),
        ("espresense/devices/node:study/den", {}, "study"),
        ("home/den/BTtoMQTT/5B0000000001", {"manufacturerdata": f"4c000215{UUID}00030104c5"}, "bag"),
        (f"home/den/BTtoMQTT/{UUID}", {"id": "5B:00:00:00:00:01", "uuid": UUID, "major": 3, "minor": 260}, "bag"),
        (
            "home/den/BTtoMQTT/5B0000000001",
            {"servicedatauuid": "0xfeaa", "servicedata": "00e7a0a1a2a3a4a5a6a7a8a9b0b1b2b3b4b5"},
            "cat",
        ),
        ("home/den/BTtoMQTT/undecoded", {"id": ROTATING}, "phone"),
        ("attic/ble/den/BTtoMQTT/C10000000007", {}, "keys"),
    ],
)
def test_a_device_is_known_however_its_gateway_spells_it(topic, fields, device):
    assert Rig().send(topic, **fields) == [("den", device)]


def test_a_site_without_keys_knows_a_phone_by_its_fingerprint():
    public = parse_site(format_site(SITE), Path("site.toml"))
    assert Rig(public).send(f"espresense/devices/irk:{IRK}/den") == [("den", "phone")]


@pytest.mark.parametrize(("node", "anchor"), [("front_door", "front-door"), ("b_ro", "study"), ("DEN", "den")])
def test_a_node_is_known_by_its_slug(node, anchor):
    assert Rig().send(f"espresense/devices/keys/{node}") == [(anchor, "keys")]


LEVELS = st.sampled_from(["espresense", "devices", "rooms", "home", "den", "BTtoMQTT", "LWT", "4" * 17, "irk:1", ""])
VALUES = st.none() | st.floats() | st.text(max_size=20) | st.sampled_from(["4:4:4:4:4:4444444", "4c00", "feaa"])
FIELDS = st.sampled_from(["rssi", "id", "mac", "uuid", "major", "manufacturerdata", "servicedata", "name", "ip"])


@given(
    st.lists(LEVELS, max_size=5).map("/".join) | st.sampled_from([KEYS, "espresense/devices/x/den"]),
    st.binary(max_size=20) | st.dictionaries(FIELDS, VALUES).map(lambda more: json.dumps({"rssi": -1} | more).encode()),
)
def test_no_message_raises_or_names_a_stranger(topic, payload):
    rig = Rig()
    rig.gateways.receive(0, topic, payload)
    assert {name for link in rig.heard for name in link} <= {*SITE.anchors, *SITE.devices}


def test_a_pattern_takes_in_what_the_companion_would_and_nobody_else():
    rig = Rig(track_ids=("watch:*", "irk:*", "n*"), track_names=("*phone",), ignore_names=("Guest*",))
    assert rig.send("espresense/devices/watch:sam/den") == [("den", "watch-sam")]
    assert rig.send("espresense/devices/apple:7/den", name="Spare Phone") == [("den", "apple-7")]
    assert rig.send("espresense/devices/apple:7/study") == [("study", "apple-7")]
    other_key = f"irk:{IRK[::-1]}"
    assert rig.send(f"espresense/devices/{other_key}/den") == [("den", without_key(other_key).replace(":", "-"))]
    for topic, fields in (
        ("espresense/devices/apple:8/den", {}),
        ("espresense/devices/apple:8/den", {"name": "Bose/phone"}),
        ("espresense/devices/watch:2/den", {"name": "Guest phone"}),
        ("espresense/devices/node:shed/den", {}),
        (f"espresense/devices/{other_key[:-1]}/den", {}),
        ("home/front-door/BTtoMQTT/C10000000009", {"name": "Spare Phone", "id": "watch:3"}),
        ("espresense/devices/watch:sam/den", {"name": "Guest"}),
        ("espresense/devices/watch:sam/study", {}),
    ):
        assert rig.send(topic, **fields) == []
    assert "watch-sam" not in rig.hosted


def test_matched_devices_are_capped_and_give_way_to_the_site(monkeypatch):
    monkeypatch.setattr(matched, "MAX_MATCHED", 2)
    rig = Rig(track_ids=("w:*",))
    for now, device in enumerate(("w:1", "w:2", "w:1", "w:3")):
        rig.send(f"espresense/devices/{device}/den", now)
    assert rig.hosted == {"den", "w-1", "w-3"}
    listed = {"watch": Device(identities=("espresense:w:1",))}
    rig.gateways.set_site(replace(SITE, devices=listed, espresense=DevicePatterns(("w:*",))))
    assert rig.hosted == {"den", "w-3"}
    assert rig.send("espresense/devices/w:1/den") == [("den", "watch")]


def test_a_resident_that_matched_outlasts_a_restart_and_a_passer_by_does_not():
    key, day = f"irk:{IRK[::-1]}", 86400
    rig = Rig(track_ids=("irk:*", "w:*"))
    for now, device in ((0, key), (day, key), (day, "w:passing")):
        rig.send(f"espresense/devices/{device}/den", now)
    saved = rig.gateways.matched.save(day)
    assert IRK[::-1].encode() not in saved

    again, other = Rig(track_ids=("irk:*", "w:*")), Rig(track_ids=("w:*",))
    for restarted in (again, other):
        restarted.gateways.matched.restore(5, saved)
    assert (again.hosted, other.hosted) == (rig.hosted - {"den"}, set())
    again.gateways.expire(20 * day)
    assert again.hosted == rig.hosted - {"den", "w-passing"}
    again.gateways.expire(40 * day)
    assert not again.hosted


def test_an_anchor_is_hosted_only_while_its_gateway_lives():
    rig = Rig()
    rig.gateways.receive(0, "tele/den/LWT", b"Online")
    assert not rig.hosted
    rig.send(KEYS)
    rig.send("espresense/rooms/study/telemetry")
    rig.gateways.receive(1, "tele/den/LWT", b"Offline")
    assert rig.hosted == {"den", "study"}
    rig.gateways.receive(1, "espresense/rooms/study/status", b"offline")
    assert rig.hosted == {"den"}
    rig.gateways.expire(DEAD_AFTER + 1)
    assert not rig.hosted


def test_a_gateway_that_hears_only_bystanders_is_not_deaf():
    rig = Rig()
    rig.send("espresense/devices/apple:1/den")
    rig.send("espresense/rooms/front_door/telemetry")
    rig.send("peerfix-proxies/flat/heard/aa:00:00:00:00:01", v=1, packets=[], hearing=True)
    assert rig.not_deaf == {"den", "study"}


def test_of_two_gateways_with_one_name_only_one_is_the_anchor(caplog):
    rig = Rig()
    assert rig.send(KEYS.replace("home", "cabin")) == rig.send(KEYS) == [("den", "keys")]
    assert rig.send(KEYS.replace("home", "cabin")) == []
    assert "using 'home/den', and not 'cabin/den'" in caplog.text


def faded(second, noise):
    """One gateway, of whose three channels one lies in a deep fade."""
    return [(second + channel / 3, -60 - 18 * (channel == 1) + noise.gauss(0, 2)) for channel in range(3)]


@pytest.mark.parametrize(
    ("reports", "twins"),
    [
        (lambda second, noise: [(second, -60), (second + 0.01, -68 + noise.gauss(0, 2))], True),
        (lambda second, noise: [(second, -55 + noise.gauss(0, 1)), (second + 0.5, -80)], True),
        (lambda second, noise: [(second, noise.gauss(-65, 6))], False),
        (lambda second, noise: [(second, noise.gauss(-65, 6)) for _ in range(6)], False),
        (faded, False),
    ],
)
def test_two_gateways_on_one_topic_show_in_their_levels(caplog, reports, twins):
    rig, noise = Rig(), random.Random(1)
    for second in range(600):
        for now, rssi in reports(second, noise):
            rig.send(KEYS, now, rssi=rssi)
    assert caplog.text.count("seem to share the name 'home/den'") == twins


@pytest.mark.parametrize(("addresses", "twins"), [("1122", False), ("121", True)])
def test_two_nodes_with_one_name_show_in_their_addresses(caplog, addresses, twins):
    rig = Rig()
    for host in addresses:
        rig.send("espresense/rooms/den/telemetry", ip=f"192.0.2.{host}")
    assert ("seem to share the name" in caplog.text) == twins


def test_the_summary_gives_each_rate_and_no_device(caplog):
    caplog.set_level(logging.INFO)
    rig = Rig()
    for second in range(20):
        rig.send(KEYS, second)
        rig.send("home/TheengsGateway/BTtoMQTT/C10000000007", second)
    assert rig.gateways.watch.summary(40, {"den", "study"}) == (
        "gateways' reports a second: den 0.50; anchors with no reports: study; "
        "gateways that are not in the site: 'home/TheengsGateway'"
    )
    assert "factory name" in caplog.text
    assert "keys" not in caplog.text


def test_the_proxies_are_asked_without_a_key_and_checked_against_the_site():
    topic, payload = proxies.request(SITE)
    assert IRK.encode() not in payload
    heard = topic.replace("wanted", "heard/aa:00:00:00:00:01")
    assert Rig().send(heard, v=1, packets=[["phone", -70], ["nobody", -50]]) == [("study", "phone")]
    inventory = proxies.Inventory(1, (proxies.Proxy("aa:00:00:00:00:01", "Desk", "Den"),))
    moved, keyless = proxies.disagreements(SITE, inventory)
    assert "'Den', but the site has it in Study" in moved
    assert "phone" in keyless


@pytest.fixture
def surveyed():
    survey = GatewaySurvey()
    fingerprint = without_key(f"irk:{IRK}").partition(":")[2]
    inventory = {
        "v": 1,
        "proxies": [{"source": "aa:00:00:00:00:02", "name": "Den", "area": "den"}],
        "phones": [{"fingerprint": fingerprint, "name": "Sam"}],
    }
    for topic, payload in {
        "espresense/rooms/g_stezimmer/status": "online",
        "espresense/rooms/g_stezimmer/name": "Gästezimmer",
        "espresense/rooms/attic/status": "offline",
        f"espresense/settings/irk:{IRK}/config": '{"id": "phone:sam", "name": "Sam\'s \\"phone\\""}',
        "espresense/settings/iBeacon:e5ca1ade-f007-ba11-0000-000000000000-1-2/config": '{"id": "node:attic"}',
        "home/dead/BTtoMQTT/C10000000007": '{"rssi": -50}',
        proxies.INVENTORY: json.dumps(inventory),
    }.items():
        survey.receive(topic, payload.encode(), retained=True)
    survey.receive("ble/den/BTtoMQTT/C10000000009", b'{"rssi": -50, "name": "Tag\\u001b[2J"}')
    survey.receive(f"espresense/devices/irk:{IRK[::-1]}/g_stezimmer", b'{"rssi": -70}')
    return survey


def test_a_broker_gives_a_room_for_each_gateway_and_only_the_devices_that_were_named(surveyed):
    site = parse_site(format_site(surveyed.new_site("home"), secrets=True), Path("site.toml"))
    assert {anchor.identities[0]: site.rooms[anchor.room].name for anchor in site.anchors.values()} == {
        "espresense:g_stezimmer": "Gästezimmer",
        "proxy:aa:00:00:00:00:02": "den",
        "theengs:den": "den",
    }
    assert len(site.rooms) == 2
    assert [(device.name, device.identities) for device in site.devices.values()] == [
        ('Sam\'s "phone"', (without_key(f"irk:{IRK}"), "espresense:phone:sam"))
    ]


def test_entries_for_what_gateways_report_can_be_pasted_and_hold_no_key(surveyed):
    census = Census(SITE)
    for gateway, sighting in surveyed.sightings:
        census.add(sighting.identities, sighting.rssi, name=sighting.name, listener=str(gateway))
    entries = census.device_entries(surveyed.new_site("", SITE))
    assert not any(word in entries + str(census.grid("", 1)) for word in (IRK, IRK[::-1], "\x1b"))
    pasted = tomllib.loads(entries)
    assert (len(pasted["anchors"]), len(pasted["devices"])) == (2, 2)
    site = parse_site(format_site(SITE) + entries, Path("site.toml"))
    assert Rig(site).send("ble/den/BTtoMQTT/C10000000009") == [("den", "tag-2j")]
