"""Play a recording into one agent per device and listening anchor, on a virtual clock.

A tick ends when every message that it should bring has arrived, so the transport cannot change a fix.
"""

import asyncio
import math
import secrets
import threading
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from peerfix.agents.connection import Connection, connect
from peerfix.agents.core import TICK, Core
from peerfix.agents.methods.base import Method
from peerfix.agents.methods.learned import Learned
from peerfix.broker.memory import MemoryBroker
from peerfix.broker.transport import Broker, Publication
from peerfix.formats.recording import Recording
from peerfix.scenarios.shards import AgentSettings, Events, ProcessFleet, Shard
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.lessons import Lessons
from peerfix.shared.messages import Fix
from peerfix.shared.observations import Log
from peerfix.shared.tasks import run, task_group

EMBEDDED, MEMORY = "embedded", "memory"
_LOOK_EVERY = 0.1  # s, for a change of pace
_AT_ONCE = 20  # agents served before the map, which shares the event loop, gets a turn
_PATIENCE = 20.0  # s without a single delivery


def replay(
    recording: Recording,
    method: Method | None = None,
    *,
    peers: bool = True,
    max_neighbours: int | None = None,
    broker: str | Broker = MEMORY,
) -> list[Fix]:
    """Every fix, in order of time and device. `broker` is "memory", "embedded", a URL or an `MqttBroker`."""
    if not isinstance(method, Method | None):
        raise InputError("give an instance of a method, such as peerfix.Learned()")
    return replay_with(recording, AgentSettings(method or Learned(), peers, max_neighbours), broker).fixes


class Replayed(NamedTuple):
    fixes: list[Fix]
    lessons: Lessons
    """What the devices had learned at the end."""


def replay_with(recording: Recording, settings: AgentSettings, broker: str | Broker = MEMORY) -> Replayed:
    recording.check_site()
    fixes: list[Fix] = []
    abandoned = threading.Event()

    def keep(_: float, new: list[Fix]) -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError
        fixes.extend(new)

    async def collect() -> Replayed:
        async with open_broker(broker) as transport:
            return Replayed(fixes, await play(as_replayed(recording, transport), settings, transport, keep))

    if not _in_event_loop():
        return run(collect())
    with ThreadPoolExecutor(1) as thread:  # a thread has one loop, and in a notebook this one's is taken
        try:
            return thread.submit(run, collect()).result()
        finally:
            abandoned.set()  # an interrupt reaches only the caller's thread


def _in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


@dataclass
class Pace:
    """May be changed while a replay runs."""

    speed: float | None = None
    """A multiple of real time; None is flat out."""
    paused: bool = False

    async def wait(self, started: float) -> float:
        """Until the tick that began at `started` has had its time. Returns when the next begins."""
        while True:
            left = started + TICK / self.speed - time.monotonic() if self.speed else 0
            await asyncio.sleep(_LOOK_EVERY if self.paused else min(left, _LOOK_EVERY))
            if left <= _LOOK_EVERY and not self.paused:
                return time.monotonic() + min(max(left, -_LOOK_EVERY), 0)


def as_replayed(recording: Recording, broker: Broker) -> Recording:
    """With a site name of its own, which keeps it apart from a live fleet and from other replays."""
    name = broker.replay_site or f"{recording.site.topic_name[:48]}-replay-{secrets.token_hex(3)}"
    earlier = [(until, replace(site, name=name)) for until, site in recording.earlier_sites]
    return replace(recording, site=replace(recording.site, name=name), earlier_sites=earlier)


async def play(
    recording: Recording,
    settings: AgentSettings,
    broker: Broker,
    on_tick: Callable[[float, list[Fix]], None],
    *,
    pace: Pace | None = None,
    processes: int = 1,
) -> Lessons:
    """Replay under the site's name as it stands, passing each tick's time and fixes to `on_tick`.

    Returns what was learned. Several `processes` exchange their messages directly, and leave `broker` out.
    """
    site, agents = recording.site_at(recording.log.span[0]), recording.agents
    async with AsyncExitStack() as stack:
        fleet: _Fleet | ProcessFleet
        if processes > 1:
            fleet = stack.enter_context(ProcessFleet(site, agents, settings, processes))
        else:
            fleet = _Fleet(Shard(site, agents, settings), instant=isinstance(broker, MemoryBroker))
            await fleet.connect(broker, stack)
        await _drive(fleet, recording, on_tick, pace or Pace())
        return fleet.lessons()


@asynccontextmanager
async def open_broker(name: str | Broker) -> AsyncIterator[Broker]:
    if name == MEMORY or not isinstance(name, str):
        yield MemoryBroker() if isinstance(name, str) else name
        return
    # Imported late, as they take longer to load than a small replay takes in memory.
    from peerfix.broker.mqtt import MqttBroker

    if name != EMBEDDED:
        yield MqttBroker(name)
        return
    from peerfix.broker.embedded import embedded_broker

    async with embedded_broker() as url:
        yield MqttBroker(url)


async def _drive(
    fleet: "_Fleet | ProcessFleet", recording: Recording, on_tick: Callable[[float, list[Fix]], None], pace: Pace
) -> None:
    log, times = recording.log, recording.log.rows.time
    site, mark_times = recording.site_at(times[0]), [timed.time for timed in recording.marks]
    end = times[-1] + 2 * TICK  # the last readings reach the far ends a tick later
    now, rows_used, marks_used, due = math.ceil(times[0] / TICK) * TICK, 0, 0, time.monotonic()
    while now < end:
        rows_due, marks_due = int(np.searchsorted(times, now, side="right")), bisect_right(mark_times, now)
        packets = Log(log.names, log.rows.where(slice(rows_used, rows_due)))
        site_before, site = site, recording.site_at(now)
        events = Events(recording.marks[marks_used:marks_due], None if site is site_before else site)
        rows_used, marks_used = rows_due, marks_due
        on_tick(now, await fleet.tick(now, packets, events))
        now += TICK
        if rows_used < len(times) and fleet.idle:
            next_input = min([times[rows_used], *mark_times[marks_used : marks_used + 1]])
            now = max(now, math.ceil(next_input / TICK) * TICK)
        due = await pace.wait(due)


class _Fleet:
    """Agents in this process, with a client each."""

    def __init__(self, shard: Shard, instant: bool) -> None:
        """`instant` says that the transport has delivered by the time it has published."""
        self._shard, self._instant = shard, instant
        self._connections: dict[Core, Connection] = {}
        self._awaited: set[tuple[Core, str]] = set()
        self._all_in = asyncio.Event()
        self._now = 0.0

    @property
    def idle(self) -> bool:
        return self._shard.idle

    def lessons(self) -> Lessons:
        return self._shard.lessons()

    async def connect(self, broker: Broker, stack: AsyncExitStack) -> None:
        for core in self._shard.cores:
            self._connections[core] = await stack.enter_async_context(
                connect(core, broker, partial(self._deliver, core))
            )
        await self._subscribe(self._shard.cores)

    async def tick(self, now: float, packets: Log, events: Events) -> list[Fix]:
        self._shard.apply(now, events)
        fixes: list[Fix] = []
        said: dict[Core, list[Publication]] = {}
        for done, (core, output) in enumerate(self._shard.tick(now, packets), 1):
            position, said[core] = output
            if isinstance(position, Fix):
                fixes.append(position)
            if done % _AT_ONCE == 0:
                await asyncio.sleep(0)
        self._now = now
        await self._subscribe(self._shard.cores if events.site else said)
        if not self._instant:
            subscribers = self._shard.subscriptions.subscribers
            self._awaited = {
                (core, topic) for batch in said.values() for topic, _ in batch for core in subscribers(topic)
            }
            self._all_in.clear()
        await self._each(self._connections[core].session.publish(publications) for core, publications in said.items())
        while missing := len(self._awaited):
            try:
                async with asyncio.timeout(_PATIENCE):
                    await self._all_in.wait()
            except TimeoutError:
                if len(self._awaited) == missing:
                    raise BrokerError(
                        f"the broker did not deliver {missing} messages of second {now:.0f}; "
                        "has it stopped, or does its access list refuse the replay's topics?"
                    ) from None
        return fixes

    def _deliver(self, core: Core, topic: str, payload: bytes) -> None:
        if self._instant or (core, topic) in self._awaited:
            core.receive(self._now, topic, payload)
        if self._awaited:
            self._awaited.discard((core, topic))
            if not self._awaited:
                self._all_in.set()

    async def _subscribe(self, cores: Iterable[Core]) -> None:
        pairs = ((self._connections[core], core.subscriptions) for core in cores)
        await self._each(connection.follow(wanted) for connection, wanted in pairs if wanted is not connection.filters)

    async def _each(self, jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
        if self._instant:  # nothing waits, so tasks would only cost time
            for done, job in enumerate(jobs, 1):
                await job
                if done % _AT_ONCE == 0:
                    await asyncio.sleep(0)
            return
        async with task_group() as group:
            for job in jobs:
                group.create_task(job)
