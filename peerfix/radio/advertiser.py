"""Advertising an agent's identity through BlueZ, so that its neighbours can hear it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from dbus_fast import BusType, Message, MessageType, PropertyAccess
from dbus_fast.aio import MessageBus
from dbus_fast.annotations import DBusSignature, DBusStr, DBusUInt32
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property

from peerfix.shared.errors import RadioError

_MANAGER = "org.bluez.LEAdvertisingManager1"
_PATH = "/org/peerfix/advertisement"
_INTERVAL_MS = 200
_CHECK_EVERY = 3.0  # s
_PATIENCE = 10.0  # s
_log = logging.getLogger(__name__)


class _Advertisement(ServiceInterface):
    def __init__(self, uuid: str) -> None:
        super().__init__("org.bluez.LEAdvertisement1")
        self._uuid = uuid
        self.released = False

    @dbus_method(name="Release")
    def release(self) -> None:
        self.released = True

    @dbus_property(PropertyAccess.READ, name="Type")
    def kind(self) -> DBusStr:
        return "broadcast"  # nobody can connect

    @dbus_property(PropertyAccess.READ, name="ServiceUUIDs")
    def uuids(self) -> Annotated[list[str], DBusSignature("as")]:
        return [self._uuid]

    @dbus_property(PropertyAccess.READ, name="MinInterval")
    def shortest_interval(self) -> DBusUInt32:
        return _INTERVAL_MS

    @dbus_property(PropertyAccess.READ, name="MaxInterval")
    def longest_interval(self) -> DBusUInt32:
        return _INTERVAL_MS + 50


class OnAir:
    def __init__(self, bus: MessageBus, adapter: str, advertisement: _Advertisement) -> None:
        self._bus, self._adapter, self._advertisement = bus, adapter, advertisement

    async def check(self) -> None:
        """Raises `RadioError` if the adapter or BlueZ has dropped the advertisement."""
        asked = "org.freedesktop.DBus.Properties", "Get", "ss", _MANAGER, "ActiveInstances"
        if self._advertisement.released or not (await _call(self._bus, self._adapter, *asked))[0].value:
            raise RadioError("the adapter dropped the advertisement")


async def _call(bus: MessageBus, path: str, interface: str, member: str, signature: str = "", *body: object) -> Any:
    message = Message("org.bluez", path, interface, member, signature=signature, body=list(body))
    try:
        async with asyncio.timeout(_PATIENCE):
            reply = await bus.call(message)
    except (OSError, EOFError) as error:
        raise RadioError(f"BlueZ does not answer: {error}") from None
    if reply is None or reply.message_type is MessageType.ERROR:
        raise RadioError(f"BlueZ refused: {reply and reply.error_name}")
    return reply.body


@asynccontextmanager
async def advertising(uuid: str, adapter: str | None) -> AsyncIterator[OnAir]:
    """BlueZ withdraws the advertisement when the connection closes, however this process ends."""
    try:
        bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    except Exception as error:  # from the socket, the authentication or the bus
        raise RadioError(f"no system D-Bus: {error}") from None
    try:
        (objects,) = await _call(bus, "/", "org.freedesktop.DBus.ObjectManager", "GetManagedObjects")
        able = [
            path
            for path, interfaces in sorted(objects.items())
            if _MANAGER in interfaces and path.endswith(adapter or "")
        ]
        if not able:
            raise RadioError("no adapter that can")
        advertisement = _Advertisement(uuid)
        bus.export(_PATH, advertisement)
        await _call(bus, able[0], _MANAGER, "RegisterAdvertisement", "oa{sv}", _PATH, {})
        yield OnAir(bus, able[0], advertisement)
    finally:
        bus.disconnect()


async def keep_advertising(uuid: str, adapter: str | None) -> None:
    trouble = ""
    while True:
        try:
            async with advertising(uuid, adapter) as on_air:
                _log.info("advertising")
                trouble = ""
                while True:
                    await asyncio.sleep(_CHECK_EVERY)
                    await on_air.check()
        except RadioError as error:
            if str(error) != trouble:
                _log.warning(
                    "cannot advertise (%s); working with the links that this device hears", trouble := str(error)
                )
        await asyncio.sleep(_CHECK_EVERY)
