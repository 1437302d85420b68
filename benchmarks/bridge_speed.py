"""What `peerfix bridge` costs with 1,000 simulated tags among 100 ESPresense nodes, on a real Mosquitto."""

import asyncio
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import psutil
from live_speed import mosquitto

from peerfix import MqttBroker
from peerfix.formats.site_writing import format_site
from peerfix.shared.site import Anchor, Bounds, Device, Room, Site
from peerfix.shared.tasks import alongside

SPACING, HEARD_BY = 10.0, 8  # m between nodes; nodes that report each tag
BURSTS = 10  # a second
WARM_UP, SECONDS = 12, 60


def warehouse(side: int, tags: int) -> Site:
    """A square of rooms, with a node amid each."""
    anchors, rooms = {}, {}
    for number in range(side * side):
        x, y = number % side * SPACING, number // side * SPACING
        anchors[f"node{number}"] = Anchor(x + SPACING / 2, y + SPACING / 2)
        rooms[f"bay{number}"] = Room(((x, y), (x + SPACING, y), (x + SPACING, y + SPACING), (x, y + SPACING)))
    devices = {f"tag{number}": Device(identities=(f"espresense:tile:{number:012x}",)) for number in range(tags)}
    return Site("bench", Bounds(0, 0, side * SPACING, side * SPACING), anchors, devices, rooms)


def links(site: Site, noise: random.Random) -> list[tuple[str, dict[str, object], float]]:
    """Each link's topic, the other fields that ESPresense sends, and its mean level."""
    found = []
    for number in range(len(site.devices)):
        place, mac = (noise.uniform(0, site.area.east), noise.uniform(0, site.area.north)), f"{number:012x}"
        for distance, node in sorted((math.dist(place, at), node) for node, at in site.places.items())[:HEARD_BY]:
            fields = {"mac": mac, "id": f"tile:{mac}", "rssi@1m": -59, "distance": round(distance, 2), "int": 1000}
            found.append((f"espresense/devices/tile:{mac}/{node}", fields, -59 - 22 * math.log10(max(distance, 1))))
    noise.shuffle(found)
    return found


async def measure(url: str, folder: Path, site: Site, every: int, viewer: Sequence[str] = ()) -> str:
    """Each node reports each of its tags once in `every` seconds. With a `viewer` command, the cost is that one's."""
    noise, fixes = random.Random(0), []
    reports = links(site, noise)
    (folder / "site.toml").write_text(format_site(site))

    async def start(*words: str) -> asyncio.subprocess.Process:
        command = sys.executable, "-m", "peerfix", *words, "--site", "site.toml", "--broker", url
        private = os.environ | {"XDG_STATE_HOME": str(folder)}  # so that no run starts from what another learned
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return await asyncio.create_subprocess_exec(*command, cwd=folder, env=private, **quiet)

    async with MqttBroker(url).connect("nodes", lambda _, payload: fixes.append(b'"fix"' in payload)) as nodes:

        async def report() -> None:
            began = time.monotonic()
            for burst in count():
                await asyncio.sleep(began + burst / BURSTS - time.monotonic())
                due = reports[burst % (every * BURSTS) :: every * BURSTS]
                await nodes.publish(
                    [
                        (topic, json.dumps(fields | {"rssi": round(noise.gauss(level, 3), 2)}).encode())
                        for topic, fields, level in due
                    ]
                )

        await nodes.subscribe(["peerfix/bench/+/position"])
        started = [await start(*words) for words in (["bridge"], viewer) if words]
        try:
            async with alongside(report(), "reports"):
                async with asyncio.timeout(120):
                    while sum(fixes) < len(site.devices):  # noqa: ASYNC110
                        await asyncio.sleep(0.5)
                await asyncio.sleep(WARM_UP)
                process = psutil.Process(started[-1].pid)
                fixes.clear()
                before = sum(process.cpu_times()[:2])
                await asyncio.sleep(SECONDS)
                used, memory = sum(process.cpu_times()[:2]) - before, process.memory_info().rss / 1e6
                rounds = sum(fixes) / len(site.devices)
        finally:
            for child in started:
                child.kill()
                await child.wait()
    return f"{used / SECONDS:.0%} of a core, {memory:.0f} MB; {rounds / SECONDS:.2f} fixes a second for each tag"


def through_the_bridge(side: int = 10, tags: int = 1000, paces: tuple[int, ...] = (5, 1)) -> Iterator[tuple[str, str]]:
    for every in paces:
        with mosquitto() as url, tempfile.TemporaryDirectory() as folder:
            result = asyncio.run(measure(url, Path(folder), warehouse(side, tags), every))
        yield f"`bridge`, {tags:,} tags, {side * side} nodes, {tags * HEARD_BY // every:,} reports a second", result


def beside_the_bridge() -> Iterator[tuple[str, str]]:
    for viewer in ("homeassistant", "map --map-port 0", "record --out saved", "watch"):
        with mosquitto() as url, tempfile.TemporaryDirectory() as folder:
            result = asyncio.run(measure(url, Path(folder), warehouse(10, 1000), 5, viewer.split()))
        yield f"`{viewer.split()[0]}`, with those 1,000 tags", result


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10, help="nodes along one side")
    parser.add_argument("--tags", type=int, default=1000)
    parser.add_argument("--every", type=int, nargs="+", default=[5, 1], help="seconds between a link's reports")
    arguments = parser.parse_args()
    for row in through_the_bridge(arguments.side, arguments.tags, tuple(arguments.every)):
        print(*row, sep=": ")
