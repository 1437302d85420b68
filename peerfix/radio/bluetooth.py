"""The two uses of a radio: an agent's, which scans and advertises for good, and listening for a while."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

from peerfix.radio.sources import Packet, Source, sniffed
from peerfix.shared.observations import is_possible
from peerfix.shared.tasks import alongside

_MAX_PACKETS = 1_000_000
_log = logging.getLogger(__name__)


@asynccontextmanager
async def on_air(adapter: str | None, uuid: str | None) -> AsyncIterator[Source]:
    """Advertise `uuid`, if given, while the block runs. Yields a source, which scans only while it is read."""
    from peerfix.radio.scanner import Scanner  # bleak is only loaded where it is used

    scanner = Scanner(adapter)
    async with AsyncExitStack() as stack:
        if uuid and sys.platform == "linux":
            from peerfix.radio.advertiser import keep_advertising

            await stack.enter_async_context(alongside(keep_advertising(uuid, adapter, scanner.paused), "advertiser"))
        elif uuid:
            _log.warning("this system cannot advertise; working with the links that this device hears")
        yield await stack.enter_async_context(aclosing(scanner.packets()))


class Catch(list[Packet]):
    """Packets with a possible level, up to a limit."""

    def keep(self, packet: Packet) -> None:
        if is_possible(packet.rssi) and len(self) < _MAX_PACKETS:
            self.append(packet)


async def listen(adapter: str | None, sniffer: Path | None, seconds: float) -> list[Packet]:
    """Raises `RadioError` at once if the adapter cannot scan."""
    packets = Catch()
    if sniffer:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(sniffed(sniffer)) as source:
                async for packet in source:
                    packets.keep(packet)
    else:
        from peerfix.radio.scanner import Scanner

        async with Scanner(adapter).scanning(packets.keep):
            await asyncio.sleep(seconds)
    return packets
