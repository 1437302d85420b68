"""How cost grows with the fleet, the recording and the hours."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from live_speed import mosquitto

import peerfix
from peerfix.broker.memory import MemoryBroker
from peerfix.formats.recording import Recording
from peerfix.scenarios.replay import play
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk

Rows = Iterator[tuple[str, str]]


def _command(*words: object, checkout: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak memory in MB. Python takes the package from the folder that it runs in."""
    started = time.monotonic()
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen([sys.executable, "-m", "peerfix", *map(str, words)], cwd=checkout, **quiet)
    peak, process = 0, psutil.Process(child.pid)
    while child.poll() is None:
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(0.005)
    if child.wait():
        raise RuntimeError(f"peerfix {words} failed")
    return time.monotonic() - started, peak / 1e6


def commands() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield "peerfix --help", f"{min(_command('--help')[0] for _ in range(5)) * 1e3:.0f} ms"
        for line in (
            "demo",
            "simulate office --out office",
            "train office/config-2 office/config-3 --out model.onnx",
            "simulate site --static 0 --walkers 1 --duration 900 --out walk",
            "calibrate walk --out walk.cal",
            "replay walk --calibration walk.cal --out fixes.csv",
            "evaluate walk fixes.csv --report report.html",
            "import walk/observations.csv --site walk/site.toml --out imported",
            "simulate home --duration 7200 --out home",
            "replay home --save-map home.cal",
            "replay home --smooth --out smooth.csv",
            "evaluate home smooth.csv --report home.html",
            "calibrate home --out told.cal",
        ):
            yield f"peerfix {line}", "{:.1f} s, {:.0f} MB".format(*_command(*line.split()))
        os.chdir(Path(folder).parent)


def replays(root: Path, earlier: Path | None) -> Rows:
    """`earlier` is a checkout of another commit, which takes turns with this one and replays in memory."""
    for name in ("epfl-lunch", "iotlab-lille"):
        folder, ours, theirs = (root / name).resolve(), [], []
        for _ in range(3):
            ours.append(_command("replay", folder)[0])
            theirs += [_command("replay", folder, "--broker", "memory", checkout=earlier)[0]] if earlier else []
        first, last = peerfix.load_recording(folder).log.span
        result = f"{np.median(ours):.1f} s, {(last - first) / np.median(ours):.0f} times real time"
        yield name, result + (f"; {np.median(theirs) / np.median(ours):.2f} times the earlier speed" if earlier else "")
    with mosquitto() as url:
        for label, broker in (("embedded", "embedded"), ("Mosquitto", url)):
            yield f"epfl-lunch, {label}", f"{_command('replay', root / 'epfl-lunch', '--broker', broker)[0]:.1f} s"


class _Metered(MemoryBroker):
    def __init__(self) -> None:
        super().__init__()
        self.traffic: Counter[str] = Counter()
        self._subscriptions.add(self._meter("sent"), "#")

    def _meter(self, direction: str, deliver: object = None) -> object:
        def count(topic: str, payload: bytes) -> None:
            self.traffic[f"messages {direction}"] += 1
            self.traffic[f"bytes {direction}"] += len(topic) + len(payload) + 5  # with MQTT's own header
            if deliver:
                deliver(topic, payload)

        return count

    def connect(self, client_id: str, deliver: object, *rest: object) -> object:
        return super().connect(client_id, self._meter("received", deliver), *rest)


def _per_agent(count: int) -> dict[str, float]:
    """A strip 20 m wide, so that a larger fleet has the same density and nearly the same share at an edge."""
    rng, seconds = np.random.default_rng(0), 20
    floor = Floor(np.array([count * 1.5, 20]))
    nodes = [Node(Route.standing(place, 0), rate=2, catch=0) for place in floor.places(rng, count // 4)]
    nodes += [Node(Route.standing(place, 0), rate=2, sensitivity=-92) for place in floor.places(rng, count)]
    scene = Scene(floor, Air(exponent=2.7), nodes, count // 4)
    recording = record(scene, site_of(scene, "strip", [f"n{number:04}" for number in range(len(nodes))]), seconds, rng)
    method, broker, marks = peerfix.Learned(), _Metered(), []
    peerfix.replay(peerfix.simulate_site(seconds=3), method)  # so that one-off costs are paid
    tracemalloc.start()
    asyncio.run(
        play(
            recording,
            AgentSettings(method),
            MemoryBroker(),
            lambda *_: marks.append(tracemalloc.get_traced_memory()[0]),
        )
    )
    tracemalloc.stop()
    started = time.process_time()
    asyncio.run(play(recording, AgentSettings(method), broker, lambda *_: None))
    totals = {"µs of CPU": (time.process_time() - started) * 1e6, **broker.traffic}
    return {"kB of memory": max(marks) / count / 1e3} | {
        f"{name} a second": value / count / seconds for name, value in totals.items()
    }


def fleet_sizes() -> Rows:
    small, large = _per_agent(100), _per_agent(1000)
    for name in small:
        yield (
            f"Per agent, {name}: 100 agents, 1,000 agents",
            f"{small[name]:,.0f}, {large[name]:,.0f} ({large[name] / small[name]:.2f}x)",
        )


def long_recordings() -> Rows:
    block = peerfix.simulate_site(static=2, walkers=2, seconds=100, rate=50)
    lines = [f",{by},{transmitter},{rssi:g},{channel}\n" for by, (_, transmitter, rssi, channel) in block.log][:100_000]
    times = block.log.rows.time[:100_000]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        replace(block, truth=None).save(folder)
        for repeats in (10, 100):  # last part first, so that the rows need sorting
            with Path(folder, "observations.csv").open("w") as file:
                file.write("time,receiver,transmitter,rssi,channel\n")
                for repeat in reversed(range(repeats)):
                    file.writelines(
                        f"{at:.3f}{line}" for at, line in zip((times + 100 * repeat).tolist(), lines, strict=True)
                    )
            results.append(_command("replay", folder, "--broker", "memory", "--out", Path(folder, "fixes.csv")))
            yield f"Replay of {repeats * len(lines):,} rows", "{:.0f} s, {:.0f} MB".format(*results[-1])
    yield "Ten times the rows", f"{results[1][0] / results[0][0]:.1f} times the time"


def _day() -> Recording:
    """Two residents, and a visitor an hour who stays for ninety minutes."""
    rng, seconds, floor = np.random.default_rng(0), 24 * 3600, Floor(np.array([20.0, 12]))
    nodes = [
        Node(Route.standing(np.array(place), 0), rate=0.7, catch=0)
        for place in ((0, 0), (20, 0), (0, 12), (20, 12), (10, 6))
    ]
    stays = [(0, seconds)] * 2 + [(hour * 3600, hour * 3600 + 5400) for hour in range(24)]
    for place, stay in zip(floor.places(rng, len(stays)), stays, strict=True):
        nodes.append(Node(draw_walk(rng, floor, place, Gait(mean_stop=60), seconds), rate=0.7, present=stay, body_db=5))
    scene = Scene(floor, Air(), nodes, 5)
    return record(
        scene, site_of(scene, "day", [f"n{number}" for number in range(len(nodes))]), seconds, rng, truth_step=10
    )


def one_day() -> Rows:
    recording = _day()
    errors, counts, memory = np.zeros(25), np.zeros(25), np.zeros(25)

    def on_tick(now: float, fixes: list[peerfix.Fix]) -> None:
        hour = int(now // 3600)
        for fix in fixes if now % 10 == 5 else ():
            track = recording.truth[fix.device]
            row = min(np.searchsorted(track.time, now), len(track.time) - 1)
            if track.time[row] == now:
                errors[hour] += np.hypot(*(track.position[row] - (fix.x, fix.y)))
                counts[hour] += 1
        if now % 600 == 0:
            memory[hour] = sys.getallocatedblocks()  # resident memory would hide a leak in what the simulator freed

    asyncio.run(play(recording, AgentSettings(peerfix.Learned()), MemoryBroker(), on_tick))
    for first, last in ((1, 4), (10, 13), (20, 23)):
        hours = slice(first, last + 1)
        growth = memory[hours].mean() / memory[1] - 1
        yield (
            f"Simulated day, hours {first + 1} to {last + 1}",
            f"error {errors[hours].sum() / counts[hours].sum():.2f} m, objects in memory {growth:+.1%} on hour 2",
        )
