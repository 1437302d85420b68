"""Thirty simulated days of learning in one home: memory, the stored map and traffic, day by day."""

import gc
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import peerfix
from peerfix.formats.calibration_file import Calibration
from peerfix.scenarios.shards import AgentSettings, Shard
from peerfix.shared.messages import LEARNED
from peerfix.shared.observations import Log
from peerfix.shared.site import Site

DAY = 86_400
SHOWN = 1, 2, 3, 5, 10, 20, 30


def _day(number: int) -> tuple[Site, Log]:
    """Two phones in nine rooms, heard every five seconds. Each hears the nodes itself, which spares their agents."""
    home = peerfix.simulate_home(
        rooms=9, nodes=5, people=2, seconds=DAY, rate=0.2, stay=600, seed=number, building_seed=0
    )
    rows = home.log.rows
    rows = rows._replace(time=rows.time + (number - 1) * DAY, receiver=rows.transmitter, transmitter=rows.receiver)
    return replace(home.site), Log(home.log.names, rows)


def _live(shard: Shard, log: Log, seconds: range) -> Counter[str]:
    """Returns the bytes that were published, by kind."""
    ends, traffic = np.searchsorted(log.rows.time, [seconds.start - 1, *seconds]), Counter()
    for now, first, last in zip(seconds, ends, ends[1:], strict=False):
        said = shard.tick_all(now, Log(log.names, log.rows.where(slice(first, last))))[1]
        shard.deliver(now, said)
        for topic, payload in said:
            traffic[topic.split("/")[3]] += len(topic) + len(payload)
    return traffic


def thirty_days() -> Iterator[tuple[str, str]]:
    shard = None
    # The simulator has a process of its own, or its memory would hide the agents'.
    with ProcessPoolExecutor(1, get_context("spawn")) as simulator, tempfile.TemporaryDirectory() as folder:
        for day in range(1, SHOWN[-1] + 1):
            site, log = simulator.submit(_day, day).result()
            shard = shard or Shard(site, list(site.devices), AgentSettings(peerfix.Learned()))
            traffic = _live(shard, log, range((day - 1) * DAY + 1, day * DAY + 1))
            Calibration(site.name, shard.lessons()).save(stored := Path(folder, "home.map"))
            gc.collect()
            if day in SHOWN:
                yield (
                    f"Day {day}",
                    f"{psutil.Process().memory_info().rss / 1e6:.1f} MB, {sys.getallocatedblocks():,} objects; "
                    f"a map of {stored.stat().st_size / 1e3:.1f} kB; {traffic.total() / DAY:.0f} bytes a second, "
                    f"{traffic[LEARNED] / DAY:.0f} of them lessons",
                )
