"""Scanning with bleak, kept alive through a silent scanner or a lost adapter."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from bleak import BleakScanner
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from bleak.exc import BleakError

from peerfix.radio.sources import Packet, Source
from peerfix.shared.adverts import payload_identities
from peerfix.shared.errors import RadioError
from peerfix.shared.observations import NO_RSSI

SILENCE = 15.0  # s without any packet, from anyone, after which the scanner is taken for stuck
_RETRY = 2.0  # s
_PATIENCE = 10.0  # s for the system to start or stop a scan
_log = logging.getLogger(__name__)


@asynccontextmanager
async def scanning(adapter: str | None, on_packet: Callable[[Packet], None]) -> AsyncIterator[None]:
    """Scan for as long as the block runs. Raises `RadioError` if scanning cannot start."""

    def report(device: BLEDevice, data: AdvertisementData) -> None:
        if data.rssi != NO_RSSI:
            identities = payload_identities(data.manufacturer_data, data.service_data, data.service_uuids)
            on_packet(Packet((*identities, device.address.lower()), data.rssi))

    try:
        # Without these filters BlueZ reports neither repeats nor changes of under 8 dB.
        scanner = BleakScanner(
            report, bluez={"filters": {"DuplicateData": True, "RSSI": NO_RSSI}, "adapter": adapter or ""}
        )
        async with asyncio.timeout(_PATIENCE):
            await scanner.start()
    except Exception as error:  # each system's back end lets its own errors through
        raise RadioError(f"cannot scan: {_explain(error)}") from None
    try:
        yield
    finally:
        with suppress(Exception):  # the adapter may be gone
            async with asyncio.timeout(_PATIENCE):
                await scanner.stop()


def _explain(error: Exception) -> str:
    cause = str(error.args[0] if isinstance(error, BleakError) and error.args else error) or type(error).__name__
    if sys.platform != "linux":
        return f"{cause}. Switch Bluetooth on, and let this terminal use it in the system's privacy settings."
    if "AccessDenied" in str(error) or isinstance(error, PermissionError):
        return f"{cause}. Run `sudo usermod -aG bluetooth $USER`, then log in again."
    if isinstance(error, OSError) or "ServiceUnknown" in str(error):
        return (
            f"BlueZ is not running ({cause}). Run `sudo apt install bluez` and `sudo systemctl enable --now bluetooth`."
        )
    return f"{cause}. Check that an adapter is plugged in, then run `rfkill unblock bluetooth; bluetoothctl power on`."


async def scan(adapter: str | None = None) -> Source:
    """Packets, for ever."""
    packets: asyncio.Queue[Packet] = asyncio.Queue()
    trouble = ""
    while True:
        try:
            async with scanning(adapter, packets.put_nowait):
                while True:
                    async with asyncio.timeout(SILENCE):
                        packet = await packets.get()
                    if trouble:
                        trouble = ""
                        _log.info("the scanner works again")
                    yield packet
        except (RadioError, TimeoutError) as error:
            cause = str(error) or f"nothing heard for {SILENCE:.0f} s; restarting the scanner"
            if cause != trouble:
                _log.warning("%s", trouble := cause)
            await asyncio.sleep(_RETRY if isinstance(error, RadioError) else 0)
