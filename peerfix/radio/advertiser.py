"""Advertising an agent's identity through BlueZ, so that its neighbours can hear it.

An advert that nobody can connect to is sent from a fresh random address, and a controller may not be given one
while it scans (Core specification, volume 4, part E, 7.8.4). So our own scan is paused for that moment. Another
program's cannot be, and then the advert is a connectable one, from the adapter's own address.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Annotated

from dbus_fast import PropertyAccess
from dbus_fast.annotations import DBusSignature, DBusStr, DBusUInt32
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property

from peerfix.radio import faults
from peerfix.radio.bluez import ADVERTISING, Adapter, opened
from peerfix.radio.faults import AdapterError, RefusedError
from peerfix.shared.log_limiter import LogLimiter

Pause = Callable[[], AbstractAsyncContextManager[None]]

SHARED = "another program is using the adapter, so the advert is connectable, and slower before BlueZ 5.77"
_PATH = "/org/peerfix/advertisement"
_INTERVAL_MS = 200
_RETRY, _SLOWEST_RETRY = 2.0, 60.0  # s
_FIRST_RENEWAL = 12.0  # s for a connectable advert: a scan that a crashed bluetoothd left behind ends after 10.24 s
_RENEW = 300.0  # s: the kernel can drop an advert without telling BlueZ
_log = logging.getLogger(__name__)


class Advertisement(ServiceInterface):
    """BlueZ withdraws it when the adapter's connection closes, however this process ends."""

    def __init__(self, adapter: Adapter, uuid: str) -> None:
        if not adapter.can_advertise:
            raise AdapterError(f"{adapter.name} cannot advertise", faults.NEWER_ADAPTER)
        super().__init__("org.bluez.LEAdvertisement1")
        self._adapter, self._uuid = adapter, uuid
        self.connectable = self._registered = False
        adapter.bus.export(_PATH, self)

    async def renew(self) -> None:
        """No scan of ours may be running. Raises `RefusedError` if no kind of advert is taken."""
        await self.withdraw()
        # Several adverts take turns on the air, and each turn would need a new address.
        if not await self._adapter.count_adverts():
            with suppress(RefusedError):
                return await self._register(connectable=False)
        try:
            await self._register(connectable=True)
        except RefusedError:
            raise RefusedError("the kernel refuses every advert", faults.CHANGE_KERNEL) from None

    async def withdraw(self) -> None:
        if self._registered:
            self._registered = False
            await self._adapter.call(ADVERTISING, "UnregisterAdvertisement", "o", _PATH)

    async def until_due(self, seconds: float) -> None:
        """Wait, but only while it is safely on the air. Raises `AdapterError` when the adapter is lost."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.connectable or await self._adapter.count_adverts() == 1:
                    await self._adapter.until_changed()

    async def _register(self, connectable: bool) -> None:
        self.connectable = connectable
        await self._adapter.call(ADVERTISING, "RegisterAdvertisement", "oa{sv}", _PATH, {})
        self._registered = True

    @dbus_method(name="Release")
    def release(self) -> None:
        self._adapter.lose("BlueZ dropped the advert")

    @dbus_property(PropertyAccess.READ, name="Type")
    def kind(self) -> DBusStr:
        return "peripheral" if self.connectable else "broadcast"

    @dbus_property(PropertyAccess.READ, name="ServiceUUIDs")
    def uuids(self) -> Annotated[list[str], DBusSignature("as")]:
        return [self._uuid]

    @dbus_property(PropertyAccess.READ, name="MinInterval")
    def shortest_interval(self) -> DBusUInt32:
        return _INTERVAL_MS

    @dbus_property(PropertyAccess.READ, name="MaxInterval")
    def longest_interval(self) -> DBusUInt32:
        return _INTERVAL_MS + 50


async def keep_advertising(uuid: str, adapter_name: str | None, scan_paused: Pause) -> None:
    log = LogLimiter(_log)
    refusals = _ever_longer(_RETRY)  # each attempt costs the scan a moment
    while True:
        try:
            async with opened(adapter_name) as adapter:
                await _keep_renewing(Advertisement(adapter, uuid), scan_paused, log)
        except AdapterError as error:
            log.state(f"cannot advertise, so only the links that this device hears count: {error}", logging.WARNING)
            await asyncio.sleep(next(refusals) if isinstance(error, RefusedError) else _RETRY)


async def _keep_renewing(advertisement: Advertisement, scan_paused: Pause, log: LogLimiter) -> None:
    lifetimes = _ever_longer(_FIRST_RENEWAL)
    while True:
        async with scan_paused():
            await advertisement.renew()
        if advertisement.connectable:
            log.state(f"advertising, but {SHARED}. {faults.OWN_ADAPTER}", logging.WARNING)
            await advertisement.until_due(next(lifetimes))  # the other program may have finished by then
        else:
            log.state("advertising")
            await advertisement.until_due(_RENEW)
            lifetimes = _ever_longer(_FIRST_RENEWAL)


def _ever_longer(seconds: float) -> Iterator[float]:
    while True:
        yield seconds
        seconds = min(2 * seconds, _SLOWEST_RETRY)
