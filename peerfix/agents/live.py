"""A live agent: a source of packets, feeding the core of the device that it runs on."""

import asyncio
import os
from collections.abc import Callable, Sequence, Set
from contextlib import aclosing
from pathlib import Path

from peerfix.agents.core import Core
from peerfix.agents.crew import OnPosition
from peerfix.agents.host import Host
from peerfix.agents.lookout import Lookout
from peerfix.agents.roster import Roster
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker, Publication
from peerfix.radio.sources import Source
from peerfix.shared.clock import elapsed
from peerfix.shared.observations import UNKNOWN_TRANSMITTER, Observation
from peerfix.shared.tasks import stop

OnObservations = Callable[[Sequence[Observation]], None]


class Agent:
    """One core on a broker."""

    def __init__(self, core: Core, broker: Broker, remember: str | os.PathLike[str] | None = None) -> None:
        """`remember` is a file in which to keep what the core learns. Without one, nothing goes to disk."""
        self._broker, file = broker, Path(remember) if remember else False
        self._host = Host(SiteFeed(core.site), broker, core.device, lambda *_: core, remember=file)
        self._host.add(core.device)

    async def run(
        self,
        source: Source,
        on_position: OnPosition | None = None,
        clock: Callable[[], float] | None = None,
        on_observations: OnObservations | None = None,
    ) -> None:
        """Run until the source ends or the task is cancelled.

        `clock`, by default Unix time, only stamps the fixes. `on_observations` gets each tick's, timed by `elapsed`.
        """
        await run_with_source(self._host, self._broker, source, on_position, clock, on_observations)


async def run_with_source(
    host: Host,
    broker: Broker,
    source: Source,
    on_position: OnPosition | None,
    clock: Callable[[], float] | None,
    on_observations: OnObservations | None,
) -> None:
    """`source` is what the host's own id hears."""
    receiver = _Receiver(host, broker.has_login, on_observations)
    host.extensions.append(receiver)
    listening = asyncio.create_task(receiver.listen(source), name="source")
    try:
        await host.run(on_position, clock, until=listening)
    finally:
        await stop(listening)  # so that a scanner is stopped
        host.extensions.remove(receiver)


class _Receiver:
    """Tells members' packets from bystanders', and answers an administrator's look."""

    def __init__(self, host: Host, has_login: bool, on_observations: OnObservations | None) -> None:
        self._crew, self._own, self._on_observations = host.crew, host.crew.own, on_observations
        self._roster = Roster(host.crew.site)
        self._lookout = Lookout(host.crew.site.topic_name, self._own.device, has_login=has_login)

    @property
    def subscriptions(self) -> Set[str]:
        is_anchor = self._own.device in self._crew.site.anchors
        return self._roster.subscriptions | ({self._lookout.topic} if is_anchor else set())

    def receive(self, now: float, topic: str, payload: bytes, retained: bool) -> None:
        if topic != self._lookout.topic:
            self._roster.receive(topic, payload)
        elif not retained:
            self._lookout.receive(now, payload)

    def tick(self, now: float) -> list[Publication]:
        self._roster.site = self._crew.site
        self._roster.expire(now)
        if self._on_observations:
            self._on_observations(self._own.observations)
        return self._lookout.answers(now)

    async def listen(self, source: Source) -> None:
        own = self._own
        own.last_packet = elapsed()
        async with aclosing(source):
            async for heard, rssi, channel in source:
                own.last_packet = now = elapsed()
                self._lookout.hear(heard, rssi)
                if transmitter := self._roster.identify(now, heard):
                    self._crew.hear(own.device, Observation(now, transmitter, rssi, channel))
                elif own.core:
                    own.core.dropped[UNKNOWN_TRANSMITTER] += 1
