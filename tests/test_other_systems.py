"""`bridge`, `homeassistant` and `init --from-broker` as processes, on Mosquitto."""

import asyncio
import json
import math

import pytest
from support import PEERFIX, Process, free_port, level, need, wait_for_port
from test_companion import IRK, home  # noqa: F401

from peerfix import MqttBroker
from peerfix.cli.main import main


async def test_from_gateways_to_home_assistant_through_the_secured_broker(home):  # noqa: F811
    need("mosquitto")
    port = free_port()
    speaks_for = " ".join(f"--track {name}" for name in (*home.anchors, *home.devices))
    for line in (
        f"init --host 127.0.0.1 --bind 127.0.0.1 --port {port}",
        f"add bridge --role bridge {speaks_for}",
        "add nodes --role gateway",
        "add ha --role homeassistant",
    ):
        assert main(["broker", *line.split()]) == 0
    file = "peerfix-broker/credentials/{}.toml".format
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
            MqttBroker(credentials=file("ha")).connect("ha", seen.__setitem__) as ha,
            MqttBroker(credentials=file("viewer")).connect(
                "viewer", lambda *message: published.append(message)
            ) as viewer,
            MqttBroker(credentials=file("nodes")).connect("nodes", lambda *_: None) as nodes,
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
            removal = ["homeassistant", "--credentials", file("ha"), "--remove", "keys"]
            with Process(*PEERFIX, *removal) as remover:
                await report_until(lambda: seen[announcement] == b"")
                assert await asyncio.to_thread(remover.line) == "Removed 8 entities.\n"

    with Process(*PEERFIX, "broker") as broker:
        try:
            wait_for_port(port)
            with (
                Process(*PEERFIX, "bridge", "--credentials", file("bridge")),
                Process(*PEERFIX, "homeassistant", "--credentials", file("ha")),
            ):
                await scenario()
        finally:
            broker.child.terminate()
            broker.finish()
