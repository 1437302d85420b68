"""Keeping a long-running client connected."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Collection
from secrets import token_hex

from peerfix.broker.transport import Broker, Deliver
from peerfix.shared.errors import BrokerError

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 4.0  # s
_log = logging.getLogger(__name__)


async def keep_connected(converse: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
    """Run `converse` again whenever the broker fails it. It calls its argument once connected."""
    delay, reported = _FIRST_DELAY, ""

    def on_connected() -> None:
        nonlocal delay, reported
        delay, reported = _FIRST_DELAY, ""

    while True:
        try:
            await converse(on_connected)
        except BrokerError as error:
            if str(error) != reported:
                reported = str(error)
                _log.warning("%s; trying again", error)
        # At random, so that a fleet does not storm a broker that has just come back.
        await asyncio.sleep(delay * random.uniform(0.5, 1))
        delay = min(2 * delay, _LONGEST_DELAY)


async def follow_topics(
    broker: Broker, filters: Collection[str], deliver: Deliver, connected: asyncio.Event | None = None
) -> None:
    """Be a mere subscriber, for ever. `connected` is set while that works."""
    connected = connected or asyncio.Event()

    async def converse(on_connected: Callable[[], None]) -> None:
        async with broker.connect(f"peerfix-viewer-{token_hex(4)}", deliver) as session:
            await session.subscribe(filters)
            on_connected()
            connected.set()
            try:
                await session.watch()
            finally:
                connected.clear()

    await keep_connected(converse)
