"""The custom integration, on Home Assistant's own Bluetooth manager."""

import json
import tomllib
from collections import defaultdict
from hashlib import sha256

import pytest
from bluetooth_data_tools import get_cipher_for_irk
from homeassistant.components import mqtt
from homeassistant.core import callback
from homeassistant.helpers import entity_registry
from house import Proxy, eventually, repeating

IRK = "ec0234a357c8ad05341010a60a397d9b"
UUID = "00112233445566778899aabbccddeeff"
NEARBY = bytes.fromhex("02011a0aff4c0010050318aabbcc")  # as an iPhone sends it
TAG_PACKET, TAG = bytes.fromhex("020106"), "C1:00:00:00:00:01"
EDDYSTONE = bytes.fromhex(f"0303aafe1516aafe00e7{UUID[::-1]}")


def ibeacon(minor):
    return bytes.fromhex(f"0201061aff4c000215{UUID}0001{minor:04x}c5")


def rotated(number, key=IRK):
    """A resolvable private address, as the Core specification makes one."""
    prand = bytes([0x40, 0, number])
    digest = get_cipher_for_irk(bytes.fromhex(key)).encryptor().update(bytes(13) + prand)[-3:]
    return (prand + digest).hex(":").upper()


@pytest.fixture
async def proxies(hass):
    """Three proxies, a phone that Home Assistant knows by its key, and the integration, added as a user adds them."""
    proxies = [
        await Proxy.plug_in(hass, f"AA:00:00:00:00:0{number}", f"Proxy {number}", area, floor)
        for number, (area, floor) in enumerate([("Kitchen", "Ground"), ("Living room", "Ground"), ("Büro", "Top")])
    ]
    proxies[0].hear(rotated(0), -60, NEARBY + b"\x04\x09Sam")
    for domain, answers in (("private_ble_device", {"irk": IRK}), ("peerfix", {})):
        form = await hass.config_entries.flow.async_init(domain, context={"source": "user"})
        assert (await hass.config_entries.flow.async_configure(form["flow_id"], answers))["type"] == "create_entry"
    yield proxies
    for proxy in proxies:
        proxy.unplug()


@pytest.fixture
async def traffic(hass):
    """All that crosses the broker, by topic."""
    seen = defaultdict(list)
    await mqtt.async_subscribe(hass, "#", callback(lambda message: seen[message.topic].append(message.payload)))
    return seen


def forwarded(traffic, proxy):
    messages = traffic[f"peerfix-proxies/home/heard/{proxy.source.lower()}"]
    return [tuple(packet) for message in messages for packet in json.loads(message)["packets"]]


async def test_each_proxys_packets_of_the_sites_devices_are_forwarded_and_nobody_elses(hass, peerfix, traffic, proxies):
    site = f"""name = "home"
bounds = [[0, 0], [9, 9]]
anchors.a = {{x = 0, y = 0, identities = ["proxy:{proxies[0].source}"]}}
anchors.b = {{x = 9, y = 9, identities = ["proxy:{proxies[1].source}"]}}
devices.sam.identities = ["irk:{IRK}"]
devices.keys.identities = ["{TAG}"]
devices.bag.identities = ["ibeacon:{UUID}:1:2"]
devices.cat.identities = ["eddystone:{UUID[::-1][:20]}:{UUID[::-1][20:]}"]
"""
    (peerfix.folder / "site.toml").write_text(site)
    bystanders = [(rotated(1, IRK[::-1]), NEARBY), ("C1:00:00:00:00:02", TAG_PACKET), ("5B:00:00:00:00:03", ibeacon(3))]
    members = [
        ("sam", rotated(0), NEARBY),  # known from before the bridge asked
        ("sam", rotated(1), NEARBY),
        ("keys", TAG, TAG_PACKET),
        ("bag", "5B:00:00:00:00:01", ibeacon(2)),
        ("cat", "5B:00:00:00:00:02", EDDYSTONE),
    ]
    async with peerfix.running("bridge"):
        await eventually(lambda: traffic["peerfix-proxies/home/heard/aa:00:00:00:00:02"])
        expected = defaultdict(list)
        for repeat in range(3):  # unchanged packets, of which Home Assistant's usual callbacks say nothing
            for number, proxy in enumerate(proxies):
                for address, packet in bystanders:
                    proxy.hear(address, -40, packet)
                for member, address, packet in members:
                    proxy.hear(address, rssi := -50 - 15 * number - repeat, packet)
                    expected[proxy.source].append((member, rssi))
        await eventually(lambda: all(len(forwarded(traffic, proxy)) >= 15 for proxy in proxies))
        assert {proxy.source: forwarded(traffic, proxy) for proxy in proxies} == expected
        await eventually(lambda: traffic["peerfix/home/b/status"])
        await eventually(lambda: '"hearing": true' in str(traffic["peerfix-proxies/home/heard/aa:00:00:00:00:02"]))

        proxies[0].move(hass, "Hall")
        await eventually(lambda: '"Hall"' in traffic["peerfix-proxies/inventory"][-1])
        proxies.pop(1).unplug()
        await eventually(lambda: '"online": false' in traffic["peerfix-proxies/home/heard/aa:00:00:00:00:01"][-1])
    everything = str(traffic).lower()
    assert sha256(f"irk:{IRK}".encode()).hexdigest()[:16] in everything
    assert not any(secret.lower() in everything for secret in (IRK, rotated(1), *dict(bystanders)))


async def test_a_request_that_would_take_in_everybody_is_ignored(hass, traffic, proxies, caplog):
    request = {"v": 1, "addresses": {TAG: "keys"}, "contents": {}, "fingerprints": {}}

    async def ask():
        await mqtt.async_publish(hass, "peerfix-proxies/all/wanted", json.dumps(request | {"contents": {"02": "x"}}))
        await mqtt.async_publish(hass, "peerfix-proxies/junk/wanted", "[]")
        await mqtt.async_publish(hass, "peerfix-proxies/home/wanted", json.dumps(request))
        proxies[0].hear("5B:00:00:00:00:03", -40, ibeacon(3))
        proxies[0].hear(TAG, -50, TAG_PACKET)

    async with repeating(ask):
        await eventually(lambda: len(forwarded(traffic, proxies[0])) > 1)
    assert {topic.split("/")[1] for topic in traffic if "/heard/" in topic} == {"home"}
    assert "it would take in bystanders" in caplog.text
    await hass.config_entries.async_remove(hass.config_entries.async_entries("peerfix")[0].entry_id)
    await eventually(lambda: traffic["peerfix-proxies/inventory"][-1:] == [""])


async def test_a_home_of_proxies_gets_rooms_with_no_measuring(hass, peerfix, traffic, proxies):
    await eventually(lambda: "Sam" in str(traffic["peerfix-proxies/inventory"]))
    await peerfix.run("init", "--from-broker", "--duration", "1")
    site = tomllib.loads((peerfix.folder / "site.toml").read_text(encoding="utf-8"))
    rooms = {room["name"]: room["floor"] for room in site["rooms"].values()}
    assert rooms == {"Kitchen": "ground", "Living room": "ground", "Büro": "top"}
    beside = 0

    async def advertise():
        for number, proxy in enumerate(proxies):
            proxy.hear(rotated(beside), -55 if number == beside else -85, NEARBY)

    def shown(platform, key):
        """Private BLE Device has entities of the same names."""
        entity = entity_registry.async_get(hass).async_get_entity_id(platform, "mqtt", f"peerfix/home/sam/{key}")
        return entity and hass.states.get(entity)

    async with repeating(advertise), peerfix.running("bridge"), peerfix.running("homeassistant"):
        for beside, room in ((0, "Kitchen"), (2, "Büro")):  # noqa: B007
            await eventually(lambda room=room: (state := shown("sensor", "room")) and state.state == room)
        assert shown("device_tracker", "presence").state == "home"
        assert not shown("sensor", "x")
        choice = {"entity_id": shown("select", "mark").entity_id, "option": "Büro"}
        async with repeating(lambda: hass.services.async_call("select", "select_option", choice), seconds=10):
            await eventually(lambda: shown("sensor", "marked").state == "taken: Büro")
