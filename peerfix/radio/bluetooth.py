"""An agent's use of its Bluetooth adapter: scanning and advertising together."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from peerfix.radio.sources import Source
from peerfix.shared.tasks import alongside

_log = logging.getLogger(__name__)


@asynccontextmanager
async def on_air(adapter: str | None, uuid: str | None) -> AsyncIterator[Source]:
    """Advertise `uuid`, if given, while the block runs. Yields a source, which scans only while it is read."""
    from peerfix.radio.scanner import scan  # bleak is only loaded where it is used

    async with AsyncExitStack() as stack:
        if uuid and sys.platform == "linux":
            from peerfix.radio.advertiser import keep_advertising

            await stack.enter_async_context(alongside(keep_advertising(uuid, adapter), "advertiser"))
        elif uuid:
            _log.warning("this system cannot advertise; working with the links that this device hears")
        yield scan(adapter)
