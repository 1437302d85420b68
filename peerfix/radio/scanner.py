"""Scanning with bleak, kept alive through a duplicate filter, a silent scanner or a lost adapter."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from bleak import BleakScanner
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from bleak.exc import BleakError

from peerfix.radio import faults
from peerfix.radio.duplicates import DuplicateFilter
from peerfix.radio.faults import AdapterError
from peerfix.radio.sources import Packet, Source
from peerfix.shared.adverts import payload_identities
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.observations import NO_RSSI
from peerfix.shared.tasks import alongside, stop

if TYPE_CHECKING:
    from peerfix.radio.bluez import Adapter

STEP = 0.5  # s: how often a scan is looked at, and restarted if it filters duplicates
_STUCK_AFTER = 30  # steps without any packet, from anyone
_RETRY = 2.0  # s
_PATIENCE = 10.0  # s for the system to start or stop a scan
_log = logging.getLogger(__name__)


class Scanner:
    def __init__(self, adapter: str | None) -> None:
        self._adapter_name = adapter
        self._turn = asyncio.Lock()
        self._running: tuple[BleakScanner, asyncio.Task[None]] | None = None
        self._addresses: set[str] = set()  # heard in this step
        self._silent_steps = 0
        self._troubles = LogLimiter(_log)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """No scan of ours runs during the block."""
        async with self._turn:
            await self._stop()
            yield

    async def packets(self) -> Source:
        """For ever. Faults are logged and waited out."""
        arrived: asyncio.Queue[Packet | None] = asyncio.Queue()
        scanning = asyncio.create_task(self._keep_scanning(arrived.put_nowait), name="scanner")
        scanning.add_done_callback(lambda _: arrived.put_nowait(None))
        try:
            while packet := await arrived.get():
                yield packet
            scanning.result()
        finally:
            await stop(scanning)

    @asynccontextmanager
    async def scanning(self, on_packet: Callable[[Packet], None]) -> AsyncIterator[DuplicateFilter]:
        """Scan for as long as the block runs. Raises `AdapterError` if that cannot start or go on."""

        def report(device: BLEDevice, data: AdvertisementData) -> None:
            if data.rssi != NO_RSSI:
                address = device.address.lower()
                self._addresses.add(address)
                identities = payload_identities(data.manufacturer_data, data.service_data, data.service_uuids)
                on_packet(Packet((*identities, address), data.rssi))

        async with AsyncExitStack() as stack:
            adapter = None
            if sys.platform == "linux":
                from peerfix.radio.bluez import opened

                adapter = await stack.enter_async_context(opened(self._adapter_name))
            stack.push_async_callback(self._stop)
            async with self.paused(), _explained():
                # Without these filters BlueZ reports neither repeats nor changes of under 8 dB.
                bleak = BleakScanner(
                    report,
                    bluez={
                        "filters": {"DuplicateData": True, "RSSI": NO_RSSI},
                        "adapter": adapter.name if adapter else "",
                    },
                )
                await self._start(bleak)
            # bleak never asks macOS for duplicates, and has no option to.
            duplicates = DuplicateFilter(present=sys.platform == "darwin")
            async with alongside(duplicates.work_round(partial(self._step, bleak, adapter)), "scan"):
                yield duplicates

    async def _keep_scanning(self, on_packet: Callable[[Packet], None]) -> None:
        news = LogLimiter(_log)
        while True:
            try:
                async with self.scanning(on_packet) as duplicates:
                    while True:
                        await asyncio.sleep(_RETRY)
                        if duplicates.present:
                            news.state("the adapter filters duplicates, so the scan is restarted twice a second")
            except AdapterError as error:
                self._troubles.warn(f"cannot scan: {error}")
            await asyncio.sleep(_RETRY)

    async def _step(self, bleak: BleakScanner, adapter: "Adapter | None", afresh: bool) -> set[str]:
        if adapter:
            adapter.check()
        if stuck := self._silent_steps >= _STUCK_AFTER:
            self._troubles.warn(f"nothing heard for {_STUCK_AFTER * STEP:.0f} s; restarting the scanner")
            self._silent_steps = 0
        async with self._turn:
            if afresh or stuck:
                await self._stop()
            if not self._running:
                async with _explained():
                    await self._start(bleak)
        await asyncio.sleep(STEP)
        heard, self._addresses = self._addresses, set()
        self._silent_steps = 0 if heard else self._silent_steps + 1
        if heard:
            self._troubles.reset("the scanner works again")
        return heard

    async def _start(self, bleak: BleakScanner) -> None:
        """Never cancelled: BlueZ would go on to start a scan that bleak cannot stop, and refuse every later one."""
        start = asyncio.create_task(bleak.start(), name="start of a scan")
        self._running = bleak, start
        await asyncio.shield(start)

    async def _stop(self) -> None:
        """Raises `AdapterError` only if the scan has still not started."""
        if not self._running:
            return
        bleak, start = self._running
        async with _explained():
            await asyncio.wait([start])
        self._running = None
        with suppress(AdapterError):  # the adapter may be gone
            async with _explained():
                await start
                await bleak.stop()


@asynccontextmanager
async def _explained() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE):
            yield
    except Exception as error:  # each system's back end lets its own errors through
        cause = str(error.args[0] if isinstance(error, BleakError) and error.args else error)
        cause = cause or ("the system does not answer" if isinstance(error, TimeoutError) else type(error).__name__)
        remedy = faults.RESTART_BLUEZ if sys.platform == "linux" else faults.ALLOW_TERMINAL
        raise AdapterError(cause.rstrip("."), remedy) from None
