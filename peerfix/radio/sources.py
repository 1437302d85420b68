"""Where a live agent's own observations come from."""

import asyncio
import logging
import os
import stat
import sys
import threading
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from peerfix.formats.typed_lines import parse_packet
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.observations import Log
from peerfix.shared.site import Site
from peerfix.shared.tasks import stop

_MAX_LINE_BYTES = 1024
_log = logging.getLogger(__name__)


class Packet(NamedTuple):
    """Something heard just now."""

    transmitter: str | tuple[str, ...]
    """An id or a radio identity; or all the canonical identities of an advertisement, its address last."""
    rssi: float
    channel: int | None = None


Source = AsyncGenerator[Packet, None]
_Item = TypeVar("_Item")


class Playback:
    """What one device received in a log, at the pace at which it did, starting now."""

    def __init__(self, log: Log, device: str) -> None:
        self._log, self._device = log, device
        self._offset = log.span[0] - time.monotonic()

    def now(self) -> float:
        """The recording's own time."""
        return time.monotonic() + self._offset

    async def packets(self) -> Source:
        for receiver, (at, transmitter, rssi, channel) in self._log:
            if receiver == self._device:
                await asyncio.sleep(at - self.now())
                yield Packet(transmitter, rssi, channel)
        await asyncio.sleep(self._log.span[1] - self.now())


def input_is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


async def _from_thread(produce: Callable[[], Iterator[_Item]]) -> AsyncGenerator[_Item, None]:
    """A thread, because asyncio can wait neither on a regular file nor on a console in Windows."""
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[tuple[_Item] | Exception | None] = asyncio.Queue()
    room = threading.Semaphore(1000)

    def pump() -> None:
        ending = None
        try:
            for item in produce():
                room.acquire()
                loop.call_soon_threadsafe(arrived.put_nowait, (item,))
        except Exception as error:  # raised again on the other side
            ending = error
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(arrived.put_nowait, ending)

    threading.Thread(target=pump, name="input", daemon=True).start()
    while isinstance(delivery := await arrived.get(), tuple):
        room.release()
        yield delivery[0]
    if delivery:
        raise delivery


def _reopen(descriptor: int) -> BinaryIO:
    """Not sys.stdin itself, whose lock the interpreter needs at exit."""
    return open(descriptor, "rb", closefd=False)


def text_lines(descriptor: int) -> AsyncGenerator[str, None]:
    """An overlong line is cut short."""

    def read() -> Iterator[str]:
        with _reopen(descriptor) as stream:
            while line := (rest := stream.readline(_MAX_LINE_BYTES)):
                while rest and not rest.endswith(b"\n"):
                    rest = stream.readline(_MAX_LINE_BYTES)
                yield line.decode(errors="replace")

    return _from_thread(read)


def sniffed(path: Path) -> Source:
    """Packets, with their channels, from a live capture on a pipe. The path `-` is standard input."""

    def read() -> Iterator[Packet]:
        from peerfix.formats.captures import read_capture  # dpkt is slow to load

        with _reopen(sys.stdin.fileno()) if str(path) == "-" else path.open("rb") as stream:
            for advert in read_capture(stream, path, Counter()):
                yield Packet(advert.identities, advert.rssi, advert.channel)

    return _from_thread(read)


async def preferring(first: Source, second: Source) -> Source:
    """`second`, until `first` gives a packet; from then on `first` alone."""
    offered = asyncio.ensure_future(anext(first, None))
    pending = asyncio.ensure_future(anext(second))
    try:
        while not (offered.done() and offered.result()):
            await asyncio.wait([pending] if offered.done() else [pending, offered], return_when=asyncio.FIRST_COMPLETED)
            if pending.done():
                yield pending.result()
                pending = asyncio.ensure_future(anext(second))
    finally:
        for task in (offered, pending):
            await stop(task)
        await second.aclose()
    if packet := offered.result():
        yield packet
    async for packet in first:
        yield packet


async def lines(descriptor: int, site: Site, device: str) -> Source:
    """Packets from text lines, timed by their arrival. A bad line is reported and skipped."""
    complaints, number = LogLimiter(_log), 0
    async for line in text_lines(descriptor):
        number += 1
        try:
            if heard := parse_packet(line, site, device):
                yield Packet(*heard)
        except ValueError as error:
            complaints.warn(f"standard input, line {number}: {error}")
    if complaints.withheld:
        _log.warning("standard input: skipped %d more bad lines", complaints.withheld)
