"""A replay's agents, shared out over processes that pass each other every tick's messages."""

import asyncio
import logging
import math
import multiprocessing
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from peerfix.agents.core import Core, Output
from peerfix.agents.methods.base import Method
from peerfix.agents.methods.learned import Learned
from peerfix.agents.together import in_groups, tick_together
from peerfix.broker.transport import Publication, Subscriptions
from peerfix.formats.marks import TimedMark
from peerfix.shared.lessons import Lessons
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import MARK, MARKED, Fix, Marked, encode, read
from peerfix.shared.observations import Log
from peerfix.shared.process import tune_process
from peerfix.shared.site import Site

_TOO_MANY_FOR_A_GROUP = 60
_log = logging.getLogger(__name__)


class AgentSettings(NamedTuple):
    """What each core of a replay is made with."""

    method: Method
    peers: bool = True
    max_neighbours: int | None = None


class Events(NamedTuple):
    """What has happened since the last tick, apart from packets."""

    marks: Sequence[TimedMark] = ()
    site: Site | None = None
    """The site, if it was edited."""


def group_size(agents: int) -> int:
    """Of the groups that tick in lockstep. They share out well, and are the same on any number of processes.

    That keeps the fixes the same too, since the network rounds differently in a batch of another size.
    """
    groups = 1
    while agents >= groups * _TOO_MANY_FOR_A_GROUP:
        groups *= 2
    return math.ceil(agents / groups) or 1


class Shard:
    """Cores that are ticked together, and who among them subscribes to what."""

    def __init__(self, site: Site, devices: Sequence[str], settings: AgentSettings, group: int | None = None) -> None:
        """`group` is the whole fleet's `group_size`, if these are only some of it."""
        method, peers, most = settings
        self.cores = [Core(site, device, method, peers=peers, max_neighbours=most) for device in devices]
        self._groups = in_groups(self.cores, group or group_size(len(devices)))
        self.subscriptions: Subscriptions[Core] = Subscriptions()
        self._marked: set[Core] = set()
        self._refusals = LogLimiter(_log)
        self._filters = {core: frozenset[str]() for core in self.cores}
        for core in self.cores:
            self._index(core)

    @property
    def idle(self) -> bool:
        return all(core.idle for core in self.cores)

    def lessons(self) -> Lessons:
        """Each core's own."""
        return {core.device: known[core.device] for core in self.cores if core.device in (known := core.lessons())}

    def apply(self, now: float, events: Events) -> None:
        if events.site:
            for core in self.cores:
                core.set_site(events.site)
                self._index(core)
        for _, device, mark in events.marks:
            for core in (core for core in self.cores if core.device == device):
                core.receive(now, core.address._replace(kind=MARK).topic, encode(mark))
                self._marked.add(core)

    def tick(self, now: float, packets: Log) -> Iterator[tuple[Core, Output]]:
        """Of the cores that have anything to do. They are ticked as their outputs are asked for."""
        heard = defaultdict(list)
        for receiver, observation in packets:
            heard[receiver].append(observation)
        busy = [
            [(core, heard.get(core.device, ())) for core in group if core.device in heard or not core.idle]
            for group in self._groups
        ]
        for core, output in tick_together(busy, now):
            if core in self._marked:
                self._report_refusals(now, core, output.publications)
            self._index(core)
            yield core, output

    def tick_all(self, now: float, packets: Log) -> tuple[list[Fix], list[Publication]]:
        outputs = [output for _, output in self.tick(now, packets)]
        fixes = [position for position, _ in outputs if isinstance(position, Fix)]
        return fixes, [publication for _, said in outputs for publication in said]

    def deliver(self, sent_at: float, sent: Sequence[Publication]) -> None:
        for topic, payload in sent:
            for core in self.subscriptions.subscribers(topic):
                core.receive(sent_at, topic, payload)

    def _report_refusals(self, now: float, core: Core, said: list[Publication]) -> None:
        self._marked.discard(core)
        for _, answer in (read(*publication) for publication in said if publication[0].endswith(f"/{MARKED}")):
            if isinstance(answer, Marked) and answer.refusal:
                self._refusals.warn(f"A mark at {now:.0f} s was refused: {answer.refusal}.", key=answer.refusal)

    def _index(self, core: Core) -> None:
        had, wanted = self._filters[core], core.subscriptions
        if wanted is not had:
            for topic_filter in had - wanted:
                self.subscriptions.discard(core, topic_filter)
            for topic_filter in wanted - had:
                self.subscriptions.add(core, topic_filter)
            self._filters[core] = wanted


_shard: Shard  # a worker process's own


def _start(site: Site, devices: Sequence[str], settings: AgentSettings, group: int) -> None:
    global _shard
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    tune_process()
    _shard = Shard(site, devices, settings, group)


def _step(
    sent_at: float, sent: list[Publication], now: float, packets: Log, events: Events
) -> tuple[list[Fix], list[Publication], bool]:
    _shard.deliver(sent_at, sent)
    _shard.apply(now, events)
    packets = replace(packets, names=[sys.intern(name) for name in packets.names])  # else each link keeps a copy
    return *_shard.tick_all(now, packets), _shard.idle


def _lessons() -> Lessons:
    return _shard.lessons()


class ProcessFleet(ExitStack):
    """Messages are few and their deliveries many, so each process gets all and delivers its own."""

    def __init__(self, site: Site, devices: Sequence[str], settings: AgentSettings, processes: int) -> None:
        super().__init__()
        # Only the default method's agents gain from lockstep, so others can be shared out one by one.
        group = group_size(len(devices)) if isinstance(settings.method, Learned) else 1
        groups = in_groups(devices, group)
        shares = (chain.from_iterable(groups[number::processes]) for number in range(min(processes, len(groups))))
        self._shares = [dict.fromkeys(share).keys() for share in shares]
        context = multiprocessing.get_context("spawn")  # onnxruntime does not survive a fork
        self._pools = [self.enter_context(ProcessPoolExecutor(1, context)) for _ in self._shares]
        # `replace` leaves behind the site's caches, which cannot be pickled.
        starts = [
            pool.submit(_start, replace(site), list(share), settings, group)
            for pool, share in zip(self._pools, self._shares, strict=True)
        ]
        for start in starts:
            start.result()
        self._sent: tuple[float, list[Publication]] = 0.0, []
        self.idle = True

    def lessons(self) -> Lessons:
        return {name: own for pool in self._pools for name, own in pool.submit(_lessons).result().items()}

    async def tick(self, now: float, packets: Log, events: Events) -> list[Fix]:
        if events.site:
            events = events._replace(site=replace(events.site))
        steps = [
            asyncio.wrap_future(pool.submit(_step, *self._sent, now, packets.heard_by(share), events))
            for pool, share in zip(self._pools, self._shares, strict=True)
        ]
        fixes, said, idle = zip(*await asyncio.gather(*steps), strict=True)
        self._sent = now, [publication for batch in said for publication in batch]
        self.idle = all(idle) and not self._sent[1]
        return sorted((fix for batch in fixes for fix in batch), key=lambda fix: fix.device)
