"""The commands of docs/home.md, with Mosquitto and simulated ESPresense nodes.

What differs from the page: the broker's address, `init` listens for less long, units go to a scratch folder, and the
test reads the topics that Home Assistant would. `system_tests/home_assistant` has the real one, and step 2.
"""

import asyncio
import json
import re
import sys

import pytest
from machines import Machines
from manual import ROOT, Terminal, await_row, blocks, commands, page
from support import Process, eventually

from peerfix import MqttBroker
from peerfix.shared.tasks import alongside

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
STEPS, AFTERWARDS = page("home").split("## When the room is wrong")
LOGIN, TAG = blocks(STEPS, "toml")
ENROLLED = {
    "espresense/rooms/kitchen/status": "online",
    "espresense/rooms/kitchen/name": "Kitchen",
    "espresense/rooms/study/status": "online",
    "espresense/rooms/study/name": "Study",
    "espresense/settings/c10000000001/config": '{"id": "phone", "name": "Phone"}',
}
REPORTS = {
    "espresense/devices/phone/kitchen": {"rssi": -55},
    "espresense/devices/phone/study": {"rssi": -85},
    "espresense/devices/aabbccddeeff/kitchen": {"rssi": -85, "mac": "aabbccddeeff"},
    "espresense/devices/aabbccddeeff/study": {"rssi": -55, "mac": "aabbccddeeff"},
}


def follow_the_page(machines, url, seen):
    terminal = Terminal(machines, "server", ROOT)
    *lines, watch = commands(STEPS)
    for line in lines:
        line = line.replace("--from-broker", "--from-broker --duration 1")
        line = line.replace("--install", "--unit-dir ~/units --install")
        terminal.type(line, LOGIN.replace("mqtt://homeassistant.local:1883", url))
        if "init" in line:
            terminal.type("cat >> site.toml", TAG)
    eventually(lambda: b"Kitchen" in seen.get("peerfix-ha/home/phone/state", b""))
    eventually(lambda: b"Study" in seen.get("peerfix-ha/home/keys/state", b""))

    later = Terminal(machines, "server")
    for line in commands(AFTERWARDS):
        later.type(line)
    with Process(*later.command_for(watch)) as screen:
        for row in ("Phone +online +Kitchen", "Keys +online +Study"):
            await_row(screen, row)


async def test_the_page_leads_to_rooms_in_home_assistant_that_can_be_corrected(mosquitto, tmp_path):
    seen = {}

    async def report():
        while True:
            await session.publish([(topic, json.dumps(fields).encode()) for topic, fields in REPORTS.items()])
            await asyncio.sleep(0.25)

    def entity(name):
        configs = [json.loads(payload) for topic, payload in seen.items() if re.search("/phone_.*/config", topic)]
        [found] = [config for config in configs if config["name"] == name]
        return found

    async with MqttBroker(mosquitto.url).connect("house", seen.__setitem__) as session, alongside(report(), "nodes"):
        await session.subscribe(["homeassistant/#", "peerfix-ha/#"])
        await session.publish([(topic, text.encode()) for topic, text in ENROLLED.items()], retain=True)
        with Machines(tmp_path) as machines:
            await asyncio.to_thread(follow_the_page, machines, mosquitto.url, seen)
            await session.publish([(entity("Right room")["command_topic"], b"Study")])
            state = entity("Room")["state_topic"]
            await asyncio.to_thread(eventually, lambda: json.loads(seen[state])["room"] == "Study")
    enabled = {path.stem for path in tmp_path.glob("server/units/*.enabled")}
    assert enabled == {"peerfix-bridge", "peerfix-homeassistant"}
