"""`bridge`, `homeassistant` and `init --from-broker` as processes, on Mosquitto."""

import asyncio
import json
import math
import subprocess
from pathlib import Path

import pytest
from secured import file_of, member, running_broker, set_up
from support import PEERFIX, Process, level
from test_companion import IRK, home  # noqa: F401

from peerfix import MqttBroker
from peerfix.formats.site_editing import Set, edit_site

ROLES = {"bridge": "bridge", "nodes": "gateway", "ha": "homeassistant"}


@pytest.fixture
def secured(home):  # noqa: F811
    set_up(Path("site.toml").read_text(), *(f"add {name} --role {role}" for name, role in ROLES.items()))
    with running_broker():
        yield


async def test_from_gateways_to_home_assistant_through_the_secured_broker(secured):
    here, uuid = (2, 2), "e2c56db5-dffb-48d2-b060-d0f5a71096e0"
    reports = [
        (f"espresense/devices/iBeacon:{uuid}-1-2/living_room", {"rssi": level(here, (0, 0)), "irk": IRK}),
        (f"espresense/devices/iBeacon:{uuid}-1-2/front.door", {"rssi": level(here, (10, 0))}),
        (
            "home/shelf/BTtoMQTT/AABBCCDDEEFF",
            {"rssi": level(here, (5, 8)), "uuid": uuid.replace("-", ""), "major": 1, "minor": 2},
        ),
        ("espresense/devices/node:shelf/living_room", {"rssi": -80}),
        ("espresense/devices/apple:1005:9-26/shelf", {"rssi": -40}),
        ("espresense/devices/junk/shelf", {"rssi": "loud"}),
    ]

    async def scenario():
        seen, published = {}, []
        async with (
            member("ha").connect("ha", seen.__setitem__) as ha,
            member("viewer").connect("viewer", lambda *message: published.append(message)) as viewer,
            member("nodes").connect("nodes", lambda *_: None) as nodes,
        ):
            await viewer.subscribe(["peerfix/#"])
            await ha.subscribe(["homeassistant/#", "peerfix-ha/#"])

            async def report_until(condition):
                for _ in range(240):
                    await nodes.publish([(topic, json.dumps(report).encode()) for topic, report in reports])
                    await asyncio.sleep(0.25)
                    if condition():
                        return
                pytest.fail("it did not happen in time")

            announcement = "homeassistant/sensor/peerfix_home/keys_room/config"
            await report_until(lambda: b"Living Room" in seen.get("peerfix-ha/home/keys/state", b""))
            await report_until(lambda: any(b'"anchors":3' in payload for _, payload in published))
            config = json.loads(seen.pop(announcement))
            assert [seen[entry["topic"]] for entry in config["availability"]] == [b"online", b"online"]
            state = json.loads(seen[config["state_topic"]])
            assert math.dist((state["x"], state["y"]), here) < 3.5
            assert not any(
                word in topic.encode() + payload for topic, payload in published for word in (b"apple", IRK.encode())
            )
            await ha.publish([("homeassistant/status", b"online")])
            await report_until(lambda: announcement in seen)
            removal = ["homeassistant", "--credentials", file_of("ha"), "--remove", "keys"]
            with Process(*PEERFIX, *removal) as remover:
                await report_until(lambda: seen[announcement] == b"")
                assert await asyncio.to_thread(remover.line) == "Removed 8 entities.\n"

    with (
        Process(*PEERFIX, "bridge", "--credentials", file_of("bridge")),
        Process(*PEERFIX, "homeassistant", "--credentials", file_of("ha")),
    ):
        await scenario()


def edit(*edits):
    Path("site.toml").write_text(edit_site(Path("site.toml").read_text(), edits))


async def test_nodes_and_no_companion_give_rooms_and_follow_edits(mosquitto, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    on_broker, fixes = ("--broker", mosquitto.url), {}

    def deliver(topic, payload):
        fixes.setdefault(topic.split("/")[2], []).append(json.loads(payload))

    async with MqttBroker(mosquitto.url).connect("nodes", deliver) as nodes:
        await nodes.subscribe(["peerfix/home/+/position"])
        retained = {
            "espresense/rooms/b_ro/status": "online",
            "espresense/rooms/b_ro/name": "Büro",
            "espresense/rooms/hall/status": "online",
            "espresense/settings/c10000000001/config": '{"id": "keys", "name": "Keys"}',
            "espresense/settings/c10000000002/config": '{"id": "lost", "name": "Lost"}',
            "espresense/devices/lost/hall": '{"rssi": -50}',
        }
        await nodes.publish([(topic, payload.encode()) for topic, payload in retained.items()], retain=True)
        await nodes.settle()
        assert (
            await asyncio.to_thread(subprocess.call, [*PEERFIX, "init", "--from-broker", "--duration", "1", *on_broker])
            == 0
        )

        async def report_until_in(device, room, reports):
            async with asyncio.timeout(60):
                while not any(fix.get("room") == room for fix in fixes.get(device, ())):
                    await nodes.publish([(topic, b'{"rssi": %d}' % rssi) for topic, rssi in reports.items()])
                    await asyncio.sleep(0.25)

        with Process(*PEERFIX, "bridge", *on_broker):
            await report_until_in(
                "keys", "buro", {"espresense/devices/keys/b_ro": -55, "espresense/devices/keys/hall": -85}
            )
            dog = Set(("devices", "dog"), {"identities": ["C1:00:00:00:00:03"]})
            await asyncio.to_thread(edit, Set(("anchors", "shed"), {"room": "shed"}), dog)
            await report_until_in("dog", "shed", {"garden/shed/BTtoMQTT/C10000000003": -55})
            await report_until_in("lost", None, {})  # its first word
    assert {fix["kind"] for fix in fixes["lost"]} == {"no_fix"}
