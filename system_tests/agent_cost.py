"""What `peerfix agent` costs with 32 neighbours and 300 packets a second through D-Bus and bleak.

The packets come one by one from the tests' mock BlueZ, and the neighbours are live agents on a real Mosquitto.
Only the agent's own process is counted. Usage: python system_tests/agent_cost.py [COMMAND TO RUN IT UNDER...]
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mock_bluez import MockBluez
from support import IBEACON, PEERFIX, Mosquitto, need

from peerfix import Agent, Core, Learned, MqttBroker, Packet
from peerfix.formats.site_writing import format_site
from peerfix.shared.adverts import agent_token, agent_uuid
from peerfix.shared.site import Anchor, Bounds, Device, Site
from peerfix.shared.tasks import alongside, task_group

RATE, WARM_UP, SECONDS = 300, 10, 20
NEIGHBOURS = [f"d{number}" for number in range(32)]
ANCHORS = {
    f"a{number}": Anchor(
        number % 2 * 21.0, number // 2 * 12.0, identities=(f"ibeacon:{bytes(range(16)).hex()}:1:{number}",)
    )
    for number in range(4)
}
SITE = Site("bench", Bounds(0, 0, 21, 12), ANCHORS, dict.fromkeys([*NEIGHBOURS, "measured"], Device()))


def on_air():
    adverts = [({0x4C: IBEACON[7:-3] + bytes([0, number, 0xC5])},) for number in range(len(ANCHORS))]
    adverts += [({}, {}, [agent_uuid(agent_token(SITE.topic_name, name))]) for name in NEIGHBOURS]
    return {f"00:00:00:00:01:{number:02x}": (-55 - number % 30, *advert) for number, advert in enumerate(adverts)}


async def neighbour_hears(rng):
    levels = {name: rng.uniform(-85, -55) for name in [*ANCHORS, "measured"]}
    while True:
        await asyncio.sleep(1)
        for name, level in levels.items():
            for _ in range(7):
                yield Packet(name, round(rng.gauss(level, 3)))


async def run_neighbours(url):
    method, rng = Learned(), random.Random(0)
    async with task_group() as group:
        for name in NEIGHBOURS:
            group.create_task(Agent(Core(SITE, name, method), MqttBroker(url)).run(neighbour_hears(rng)))
            await asyncio.sleep(1 / len(NEIGHBOURS))  # spread over a second, as real ones would be


async def measure(folder, url, bluez):
    (site_file := folder / "site.toml").write_text(format_site(SITE))
    command = *sys.argv[1:], *PEERFIX, "agent", "--site", site_file, "--id", "measured", "--broker", url, "--json"
    environment = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": bluez.address, "XDG_STATE_HOME": str(folder)}
    pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.PIPE}
    async with alongside(run_neighbours(url), "neighbours"):
        agent = await asyncio.create_subprocess_exec(*command, env=environment, **pipes)
        try:
            for _ in range(WARM_UP):
                await agent.stdout.readline()
            process = psutil.Process(agent.pid)
            process.cpu_percent()
            started, sent = time.monotonic(), bluez.reports
            fixes = [json.loads(await agent.stdout.readline()) for _ in range(SECONDS)]
            share, memory = process.cpu_percent(), process.memory_info().rss / 1e6
            rate = (bluez.reports - sent) / (time.monotonic() - started)
        finally:
            agent.terminate()
            await agent.wait()
    links = min(len(fix.get("neighbours", ())) + fix.get("anchors", 0) for fix in fixes)
    print(f"{share:.1f}% of a core, {memory:.0f} MB; {rate:.0f} packets a second, at least {links} links in each fix")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        broker, bluez = Mosquitto(need("mosquitto"), folder), MockBluez(need("dbus-daemon"), folder)
        bluez.on_air = on_air()
        bluez.interval = len(bluez.on_air) / RATE
        broker.start()
        try:
            asyncio.run(measure(folder, broker.url, bluez))
        finally:
            broker.stop()
            bluez.close()


if __name__ == "__main__":
    main()
