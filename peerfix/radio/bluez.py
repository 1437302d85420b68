"""An adapter as BlueZ shows it on Linux's system bus: finding it, calling it, and noticing that it has gone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from dbus_fast import AuthError, BusType, Message, MessageType
from dbus_fast.aio import MessageBus

from peerfix.radio import faults
from peerfix.radio.faults import AdapterError, RefusedError
from peerfix.shared.tasks import alongside

ADVERTISING = "org.bluez.LEAdvertisingManager1"
_ADAPTER = "org.bluez.Adapter1"
_BLUEZ, _DBUS = "org.bluez", "org.freedesktop.DBus"
_PROPERTIES, _OBJECTS = f"{_DBUS}.Properties", f"{_DBUS}.ObjectManager"
_PATIENCE = 10.0  # s
_SWITCHES = Path("/sys/class/rfkill")


class Adapter:
    """It is of use until it is switched off or unplugged, or bluetoothd ends: BlueZ then forgets its clients."""

    def __init__(self, bus: MessageBus, path: str, can_advertise: bool) -> None:
        self.bus, self._path, self.can_advertise = bus, path, can_advertise
        self.name = path.rpartition("/")[2]
        self._changed = asyncio.Event()
        self._loss = ""

    async def call(self, interface: str, member: str, signature: str, *body: object) -> Any:
        return await _call(self.bus, Message(_BLUEZ, self._path, interface, member, signature=signature, body=[*body]))

    async def count_adverts(self) -> int:
        (count,) = await self.call(_PROPERTIES, "Get", "ss", ADVERTISING, "ActiveInstances")
        return int(count.value)

    async def is_scanning(self) -> bool:
        """For any program."""
        (discovering,) = await self.call(_PROPERTIES, "Get", "ss", _ADAPTER, "Discovering")
        return bool(discovering.value)

    def check(self) -> None:
        """Raises `AdapterError` if it has been lost."""
        if self._loss:
            raise AdapterError(self._loss, "Waiting for it to come back.")

    async def until_changed(self) -> None:
        """Returns when any program's advert has come or gone. Raises `AdapterError` when the adapter is lost."""
        await self._changed.wait()
        self._changed.clear()
        self.check()

    def lose(self, cause: str) -> None:
        self._loss = self._loss or cause
        self._changed.set()

    async def watch(self) -> None:
        """The rules leave out the signals about devices, of which there is one for every packet."""
        self.bus.add_message_handler(self._notice)
        for rule in (
            f"sender='{_DBUS}',member='NameOwnerChanged',arg0='{_BLUEZ}'",
            f"sender='{_BLUEZ}',member='InterfacesRemoved',arg0path='{self._path}'",
            f"sender='{_BLUEZ}',member='PropertiesChanged',path='{self._path}'",
        ):
            await _call(
                self.bus, Message(_DBUS, "/org/freedesktop/DBus", _DBUS, "AddMatch", signature="s", body=[rule])
            )

    def _notice(self, message: Message) -> None:
        match message.member, message.body:
            case "NameOwnerChanged", _:
                self.lose("bluetoothd has stopped")
            case "InterfacesRemoved", [_, interfaces] if _ADAPTER in interfaces:
                self.lose(f"{self.name} has gone")
            case "PropertiesChanged", [_, {"Powered": powered}, _] if not powered.value:
                self.lose(f"{self.name} was switched off")
            case "PropertiesChanged", [_, {"ActiveInstances": _}, _]:
                self._changed.set()


@asynccontextmanager
async def opened(name: str | None) -> AsyncIterator[Adapter]:
    """The adapter of this name, or else the first that is on. Raises `AdapterError`, with the remedy, if it is not."""
    try:
        async with asyncio.timeout(_PATIENCE):
            bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    except (AuthError, PermissionError) as error:
        raise AdapterError(f"D-Bus refuses this user ({error})", faults.JOIN_GROUP) from None
    except Exception as error:  # from the address, the socket or the bus
        raise AdapterError(f"BlueZ is not running (no system D-Bus: {error})", faults.START_BLUEZ) from None
    try:
        (objects,) = await _call(bus, Message(_BLUEZ, "/", _OBJECTS, "GetManagedObjects"))
        path = _choose(objects, name)
        adapter = Adapter(bus, path, ADVERTISING in objects[path])
        del objects  # every device in range
        await adapter.watch()
        async with alongside(_watch_bus(adapter), "system bus"):
            yield adapter
    finally:
        bus.disconnect()


async def _watch_bus(adapter: Adapter) -> None:
    with suppress(Exception):  # whatever broke the connection
        await adapter.bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
    adapter.lose("D-Bus has stopped")


def _choose(objects: dict[str, Any], name: str | None) -> str:
    named = {
        path: interfaces[_ADAPTER]
        for path, interfaces in sorted(objects.items())
        if _ADAPTER in interfaces and (not name or path == f"/org/bluez/{name}")
    }
    for path, properties in named.items():
        if properties["Powered"].value:
            return path
    _require_unblocked(name)
    if not named:
        raise AdapterError(f"there is no adapter {name or ''}".strip(), faults.PLUG_IN)
    raise AdapterError(f"{name or 'the adapter'} is switched off", faults.POWER_ON)


def _require_unblocked(name: str | None) -> None:
    """An adapter has a switch named after it. A laptop may have another, which takes the adapter off its bus."""
    for switch in sorted(_SWITCHES.glob("rfkill*")):
        with suppress(OSError):  # it was unplugged just now
            kind, label, hard, soft = ((switch / file).read_text().strip() for file in ("type", "name", "hard", "soft"))
            if kind != "bluetooth" or (name and label.startswith("hci") and label != name):
                continue
            if hard == "1":
                raise AdapterError("Bluetooth is blocked by a hardware switch", faults.FLIP_SWITCH)
            if soft == "1":
                raise AdapterError("Bluetooth is blocked by rfkill", faults.UNBLOCK)


async def _call(bus: MessageBus, message: Message) -> Any:
    try:
        async with asyncio.timeout(_PATIENCE):
            reply = await bus.call(message)
    except (OSError, EOFError):
        raise AdapterError("BlueZ does not answer", faults.RESTART_BLUEZ) from None
    if reply.message_type is not MessageType.ERROR:
        return reply.body
    error = str(reply.error_name)
    if error == f"{_DBUS}.Error.AccessDenied":
        raise AdapterError("BlueZ refuses this user", faults.JOIN_GROUP)
    if message.member == "GetManagedObjects":  # the bus, or systemd for it, found no bluetoothd to ask
        raise AdapterError(f"BlueZ is not running ({error})", faults.START_BLUEZ)
    kind = RefusedError if error == "org.bluez.Error.Failed" else AdapterError
    raise kind(f"BlueZ answered {message.member} with {error}", faults.RESTART_BLUEZ)
