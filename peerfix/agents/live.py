"""The asyncio shell of a live agent: a clock, a source of packets and a broker around a core."""

import asyncio
import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress

from peerfix.agents.claim import Claim
from peerfix.agents.connection import Connection, connect
from peerfix.agents.core import TICK, Core
from peerfix.agents.roster import Roster
from peerfix.broker.reconnect import keep_connected
from peerfix.broker.transport import Broker, Publication
from peerfix.radio.sources import Source
from peerfix.shared.clock import elapsed
from peerfix.shared.messages import MAX_READINGS, Fix, NoFix
from peerfix.shared.observations import UNKNOWN_TRANSMITTER, Observation, describe_skipped
from peerfix.shared.tasks import alongside, stop

_REPORT_EVERY = 60.0  # s
_log = logging.getLogger(__name__)


class Agent:
    """Ticks never wait for the network, so fixes go on while the broker is away."""

    def __init__(self, core: Core, broker: Broker) -> None:
        self._core, self._broker = core, broker
        core.serial = secrets.randbits(30)  # so that neighbours can tell a restart from a late message
        self._roster = Roster(core.site)
        self._claim = Claim(elapsed())
        self._observations: deque[Observation] = deque(maxlen=MAX_READINGS)
        self._outbox: asyncio.Queue[list[Publication]] = asyncio.Queue(1)
        self._condition = ""
        self._reported: tuple[float, Counter[str]] = elapsed(), Counter()

    async def run(
        self,
        source: Source,
        on_position: Callable[[Fix | NoFix], None] | None = None,
        clock: Callable[[], float] | None = None,
        on_observations: Callable[[Sequence[Observation]], None] | None = None,
    ) -> None:
        """Run until the source ends or the task is cancelled.

        `clock`, by default Unix time, only stamps the fixes. `on_observations` gets each tick's, timed by `elapsed`.
        """
        async with alongside(keep_connected(self._converse), "broker"):
            listening = asyncio.create_task(self._listen(source), name="source")
            try:
                due = time.monotonic() - TICK / 2  # an early first fix
                while not listening.done():
                    due = max(due + TICK, time.monotonic() + TICK / 2)  # after a stall, do not race to catch up
                    await asyncio.sleep(due - time.monotonic())
                    if on_observations:
                        on_observations(self._observations)
                    if (position := self._tick((clock or time.time)())) and on_position:
                        on_position(position)
                listening.result()
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK):
                        await self._outbox.join()
            finally:
                await stop(listening)  # so that a scanner is stopped

    async def _listen(self, source: Source) -> None:
        async with aclosing(source):
            async for heard, rssi, channel in source:
                now = elapsed()
                transmitter = self._roster.identify(now, heard)
                if transmitter is None:
                    self._core.dropped[UNKNOWN_TRANSMITTER] += 1
                    continue
                if len(self._observations) == MAX_READINGS:
                    self._core.dropped["too many readings"] += 1
                self._observations.append(Observation(now, transmitter, rssi, channel))

    def _tick(self, stamp: float) -> Fix | NoFix | None:
        now = elapsed()
        self._roster.expire(now)
        position, publications = self._core.tick(now, self._observations, round(stamp, 3))
        self._observations.clear()
        if self._outbox.full():  # a tick that could not be sent in time is stale
            self._outbox.get_nowait()
            self._outbox.task_done()
        self._outbox.put_nowait(publications)
        self._log_changes(now, position)
        return position

    def _log_changes(self, now: float, position: Fix | NoFix | None) -> None:
        """Never a position: logs are kept, and read by others."""
        device, dropped = self._core.device, self._core.dropped
        condition = "listening as an anchor"
        if self._claim.outranked(now):
            condition = "another agent has this id, so this one publishes nothing; give each its own --id"
        elif position:
            condition = f"{'fix' if isinstance(position, Fix) else 'no fix'}: {position.note or 'with neighbours'}"
        if condition != self._condition:
            _log.info("%s: %s", device, condition)
            self._condition = condition
        if now - self._reported[0] >= _REPORT_EVERY:
            news = dropped - self._reported[1]
            if isinstance(position, Fix):  # bystanders are only worth a line where they explain a silence
                del news[UNKNOWN_TRANSMITTER]
            if news:
                _log.info("%s: dropped in the last minute: %s", device, describe_skipped(news))
            self._reported = now, dropped.copy()

    def _deliver(self, topic: str, payload: bytes) -> None:
        if topic == self._core.address.topic:
            self._claim.receive(elapsed(), payload)
        elif not self._roster.receive(topic, payload):
            self._core.receive(elapsed(), topic, payload)

    async def _converse(self, on_connected: Callable[[], None]) -> None:
        async with connect(self._core, self._broker, self._deliver, self._claim.rank(elapsed())) as connection:
            _log.info("%s: connected to %s", self._core.device, self._broker)
            on_connected()
            async with alongside(connection.session.watch(), "connection"):
                await self._send(connection)

    async def _send(self, connection: Connection) -> None:
        claim = self._claim
        while True:
            await connection.follow({*self._core.subscriptions, *self._roster.subscriptions, self._core.address.topic})
            publications = await self._outbox.get()
            try:
                if claim.should_announce(now := elapsed()):
                    await connection.announce(claim.rank(now))
                if not claim.outranked(now):
                    await connection.session.publish(publications)
            finally:
                self._outbox.task_done()
