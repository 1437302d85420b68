"""Live agents on a real Mosquitto, on loopback."""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from peerfix import Agent, Core, Fix, Learned, MqttBroker, NoFix, Packet
from peerfix.broker.mosquitto import find_mosquitto
from peerfix.formats.site_writing import format_site
from peerfix.radio.sources import Source
from peerfix.shared.site import Anchor, Bounds, Device, Site
from peerfix.shared.tasks import alongside, task_group

WARM_UP, SECONDS = 6, 15
ANCHORS = {f"a{n}": Anchor(n % 2 * 20.0, n // 2 * 12.0) for n in range(4)}


@contextmanager
def mosquitto() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([find_mosquitto(), "-p", str(port)], stderr=subprocess.DEVNULL) as broker:
        time.sleep(0.5)
        try:
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            broker.kill()


def _site(count: int) -> Site:
    return Site("bench", Bounds(0, 0, 20, 12), ANCHORS, {f"d{n}": Device() for n in range(count)})


async def _hear(names: list[str], rate: int) -> Source:
    """Packets from each name in turn, in ten bursts a second."""
    levels = {name: random.uniform(-85, -55) for name in names}
    turn = 0
    while True:
        await asyncio.sleep(0.1)
        for _ in range(rate // 10):
            name = names[(turn := turn + 1) % len(names)]
            yield Packet(name, round(levels[name] + random.gauss(0, 3)))


async def _fleet(
    url: str,
    count: int,
    reach: int,
    rate: int,
    on_position: Callable[[Fix | NoFix], None],
    kind: type[Core] = Core,
    first: int = 0,
) -> None:
    """A ring of agents, each hearing `reach` on either side. They start spread over a second, as real ones would."""
    site, method, broker = _site(count), Learned(), MqttBroker(url)
    async with task_group() as group:
        for n in range(first, count):
            names = [*ANCHORS, *(f"d{(n + step) % count}" for step in range(-reach, reach + 1) if step)]
            group.create_task(Agent(kind(site, f"d{n}", method), broker).run(_hear(names, rate), on_position))
            await asyncio.sleep(1 / count)


def one_agent() -> Iterator[tuple[str, str]]:
    async def measure(url: str, site_file: Path) -> tuple[float, float, float]:
        async with alongside(_fleet(url, 33, 16, 40, lambda _: None, first=1), "neighbours"):
            await asyncio.sleep(2)
            started = time.monotonic()
            flags = "--site", site_file, "--id", "d0", "--broker", url, "--json"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            # The radio's libraries are loaded, but find no bus, and the piped lines take over.
            pipes["env"] = {**os.environ, "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={site_file}.none"}
            agent = await asyncio.create_subprocess_exec(sys.executable, "-m", "peerfix", "agent", *flags, **pipes)

            async def feed() -> None:
                async for name, rssi, _ in _hear([*ANCHORS, *(f"d{n}" for n in range(1, 33))], 300):
                    agent.stdin.write(f"{name},{rssi}\n".encode())

            async with alongside(feed(), "packets"):
                while json.loads(await agent.stdout.readline())["kind"] != "fix":
                    pass
                first_fix = time.monotonic() - started
                await asyncio.sleep(WARM_UP)
                process = psutil.Process(agent.pid)
                process.cpu_percent()
                await asyncio.sleep(SECONDS)
                used = process.cpu_percent(), process.memory_info().rss / 1e6
            agent.terminate()
            await agent.wait()
            return *used, first_fix

    with mosquitto() as url, tempfile.TemporaryDirectory() as folder:
        site_file = Path(folder, "site.toml")
        site_file.write_text(format_site(_site(33)))
        cpu, memory, first_fix = asyncio.run(measure(url, site_file))
    yield (
        "A live agent, 32 neighbours, 300 packets a second",
        f"{cpu:.1f}% of a core, {memory:.0f} MB, first fix after {first_fix:.1f} s",
    )


async def _run_for(fleet: Callable[[], object], reset: Callable[[], None]) -> float:
    """The share of a core that this process used once warm."""
    async with alongside(fleet(), "fleet"):
        await asyncio.sleep(WARM_UP)
        reset()
        started = time.process_time()
        await asyncio.sleep(SECONDS)
        return (time.process_time() - started) / SECONDS


def latency() -> Iterator[tuple[str, str]]:
    sent, delays = {}, []

    class Timed(Core):
        def ticking(self, *arguments: object) -> object:
            output = yield from super().ticking(*arguments)
            sent.update((topic, time.monotonic()) for topic, _ in output.publications)
            return output

        def receive(self, now: float, topic: str, payload: bytes) -> None:
            delays.append(time.monotonic() - sent[topic])
            super().receive(now, topic, payload)

    with mosquitto() as url:
        asyncio.run(_run_for(lambda: _fleet(url, 50, 6, 30, lambda _: None, Timed), delays.clear))
    median, slow = np.percentile(delays, [50, 99]) * 1e3
    yield "From a publish to a neighbour's core, 50 agents", f"median {median:.1f} ms, 99% within {slow:.1f} ms"


def crowd() -> Iterator[tuple[str, str]]:
    last, counts = {}, Counter()

    def note(fix: Fix | NoFix) -> None:
        counts["updates"] += 1
        counts["missed"] += fix.time - last.get(fix.device, fix.time) > 1.5 or len(getattr(fix, "neighbours", ())) < 12
        last[fix.device] = fix.time

    async def measure(url: str) -> tuple[float, Counter[str]]:
        return await _run_for(lambda: _fleet(url, 200, 6, 30, note), counts.clear), counts

    with mosquitto() as url:
        load, counts = asyncio.run(measure(url))
    result = f"{counts['missed']} of {counts['updates']:,} updates late or short of a neighbour, {load:.0%} of a core"
    yield "200 agents in one process, 12 neighbours, 30 packets a second", result
