"""Home Assistant, ESPresense and Theengs, by their messages."""

import asyncio
import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from support import PEERFIX, ROOM, Process, free_port, level, need, wait_for_port

import peerfix
from peerfix import Fix, MqttBroker
from peerfix.cli.main import main
from peerfix.services.home_assistant import Announcer
from peerfix.shared.messages import Status, encode
from peerfix.shared.site import Room

IRK = "ec0234a357c8ad05341010a60a397d9b"
CONFIG = f"""mqtt:
  password: hunter2
floors:
  - name: First Floor
    bounds: [[0, 0, 0], [10, 8, 2.5]]
    rooms:
      - name: Living Room
        points: [[0, 0], [6, 0], [6, 8], [0, 8], [0, 0]]
      - name: "No"
        points: [[6, 0], [10, 0], [10, 8], [6, 8]]
  - id: attic
    bounds: [[0, 0, 3], [10, 8, 5]]
    rooms:
      - name: Living Room
        points: [[0, 0], [6, 0], [6, 8]]
nodes:
  - {{name: Living Room, point: [0, 0, 1], floors: [first_floor]}}
  - {{name: Door, id: front.door, point: [10, 0, 1]}}
  - {{name: Shelf, point: [5, 8, 1], floors: [first_floor, attic]}}
  - {{name: Top, point: [5, 4, 4], floors: [first_floor, attic]}}
  - {{name: Spare, enabled: false, point: [1, 1, 1]}}
devices:
  - {{id: "iBeacon:e2c56db5-dffb-48d2-b060-d0f5a71096e0-1-2", name: Keys}}
  - {{id: "irk:{IRK}", name: Phone}}
  - {{id: "tile:*"}}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text(CONFIG)
    assert main(["import", "config.yaml", "--out", "site.toml"]) == 0
    return peerfix.load_site("site.toml")


def test_a_companion_configuration_becomes_a_site(home):
    assert list(home.floors) == ["first_floor", "attic"]
    assert {name: (room.name, len(room.points)) for name, room in home.rooms.items()} == {
        "living_room": ("Living Room", 4),
        "no": ("No", 4),
        "attic_living_room": ("Living Room", 3),
    }
    assert {name: (of.floor, of.z) for name, of in home.anchors.items()} == {
        "living_room": ("first_floor", 1),
        "front-door": ("first_floor", 1),
        "shelf": ("first_floor", 1),
        "top": ("attic", 1),
    }
    assert (home.recognise(["70:81:94:0d:fb:aa"]), list(home.devices)) == ("phone", ["keys", "phone"])
    assert "hunter2" not in Path("site.toml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[first_floor]", "[cellar]", "line 17: a floor of"),
        ("[10, 0, 1]", "[10, zero]", "line 18: a point"),
        ("hunter2", "[hunter2", "line 3: not valid YAML"),
    ],
)
def test_a_bad_configuration_names_its_line_and_no_password(home, capsys, old, new, complaint):
    Path("config.yaml").write_text(CONFIG.replace(old, new))
    assert main(["import", "config.yaml", "--out", "other.toml"]) == 2
    errors = capsys.readouterr().err
    assert complaint in errors
    assert "hunter2" not in errors


def test_home_assistant_hears_of_a_new_room_at_once_and_of_jitter_never():
    announcer = Announcer(replace(ROOM, rooms={"k": Room(((0, 0), (1, 0), (1, 1)), "Kitchen")}))

    def told(now, x, room="k"):
        announcer.receive(now, "peerfix/room/p/position", encode(Fix(time=now, device="p", x=x, y=1, room=room)))
        retained, passing = announcer.due(now)
        return len(retained), [json.loads(payload) for topic, payload in passing if topic.endswith("state")]

    assert told(0, 1) == (3, [{"room": "Kitchen", "floor": None, "x": 1, "y": 1}])
    assert told(4, 1.1)[1][0]["x"] == 1  # again, now that it has had time to subscribe
    assert [told(now, 1 + now % 2 * 0.5) for now in range(5, 60)] == [(0, [])] * 55
    assert told(60, 3)[1][0]["x"] == 3
    assert told(61, 5) == (0, [])
    assert told(62, 5, None)[1][0]["room"] == "elsewhere"
    announcer.receive(63, "homeassistant/status", b"online")
    assert told(63, 5)[0] == 3
    announcer.receive(64, "peerfix/room/p/status", encode(Status(1, False, "device", "learned")))
    assert announcer.due(64) == ([], [("peerfix-ha/room/p/availability", b"offline")])


def test_from_gateways_to_home_assistant_through_the_secured_broker(home):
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
                assert remover.line() == "Removed 4 sensors.\n"

    with Process(*PEERFIX, "broker") as broker:
        try:
            wait_for_port(port)
            with (
                Process(*PEERFIX, "bridge", "--credentials", file("bridge")),
                Process(*PEERFIX, "homeassistant", "--credentials", file("ha")),
            ):
                asyncio.run(scenario())
        finally:
            broker.child.terminate()
            broker.finish()
