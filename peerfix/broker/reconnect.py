"""Keeping a long-running client connected."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Collection
from secrets import token_hex

from peerfix.broker.errors import DeniedError, LoginError
from peerfix.broker.transport import Broker, Deliver
from peerfix.shared.errors import BrokerError
from peerfix.shared.log_limiter import LogLimiter

OnConnected = Callable[[], None]
OnTrouble = Callable[[BrokerError | None], None]
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 4.0  # s
_log = logging.getLogger(__name__)


async def keep_connected(
    run_session: Callable[[OnConnected], Awaitable[None]], on_trouble: OnTrouble | None = None, quiet: bool = False
) -> None:
    """Call `run_session` again whenever the broker fails it. It calls its argument once connected.

    Waiting does not mend a missing permission, or a login that has never worked, so these are raised, unless
    there is an `on_trouble`. That gets every failure, and None at each success.
    """
    delay, has_worked, failures = _FIRST_DELAY, False, LogLimiter(_log)

    def on_connected() -> None:
        nonlocal delay, has_worked
        delay, has_worked = _FIRST_DELAY, True
        failures.reset()
        if on_trouble:
            on_trouble(None)

    while True:
        try:
            await run_session(on_connected)
        except BrokerError as error:
            if on_trouble:
                on_trouble(error)
            elif isinstance(error, DeniedError) or (isinstance(error, LoginError) and not has_worked):
                raise
            if not quiet:
                failures.warn(f"{error}; trying again")
        # At random, so that a fleet does not storm a broker that has just come back.
        await asyncio.sleep(delay * random.uniform(0.5, 1))
        delay = min(2 * delay, _LONGEST_DELAY)


async def follow_topics(
    broker: Broker,
    filters: Collection[str],
    deliver: Deliver,
    connected: asyncio.Event | None = None,
    on_trouble: OnTrouble | None = None,
    on_retained: Deliver | None = None,
) -> None:
    """Be a mere subscriber, for ever. `connected` is set while that works. It fails as `keep_connected` does."""
    connected = connected or asyncio.Event()

    async def run_session(on_connected: OnConnected) -> None:
        async with broker.connect(f"peerfix-viewer-{token_hex(4)}", deliver, on_retained=on_retained) as session:
            await session.require(read=filters)
            await session.subscribe(filters)
            on_connected()
            connected.set()
            try:
                await session.watch()
            finally:
                connected.clear()

    await keep_connected(run_session, on_trouble)
