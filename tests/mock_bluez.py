"""As much of BlueZ's D-Bus API as a scanner and an advertiser use, on a bus of its own.

It keeps the rules that `system_tests/bluetooth` meets on a real kernel and bluetoothd:
- a device is reported again only if the discovery filter asks for duplicates;
- the controller scans for as long as any client wants it to, and may report an address only once in a scan;
- a broadcast advert is refused during a scan, and goes off the air if it must take turns with another during one;
- a client's scan and advert end when it leaves the bus, and when the adapter or bluetoothd goes.
"""

import asyncio
import subprocess
import threading
from typing import Annotated

from dbus_fast import DBusError, Message, PropertyAccess, Variant
from dbus_fast.aio import MessageBus
from dbus_fast.annotations import DBusSignature
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property

ADAPTER = "/org/bluez/hci0"
RIVAL = "another program"
Options, ObjectPath = Annotated[dict, DBusSignature("a{sv}")], Annotated[str, DBusSignature("o")]


def interface(name, properties, **methods):
    """An interface whose read-only `properties` are given by name as (signature, value)."""

    def getter(key, signature):
        def get(self):
            return self.values[key]

        get.__name__ = key
        get.__annotations__ = {"return": Annotated[object, DBusSignature(signature)]}
        return dbus_property(PropertyAccess.READ, name=key)(get)

    members = {key: getter(key, signature) for key, (signature, _) in properties.items()}
    for key, method in methods.items():
        method.__name__ = key
    members |= {key: dbus_method(name=key)(method) for key, method in methods.items()}
    made = type("Interface", (ServiceInterface,), members)(name)
    made.values = {key: value for key, (_, value) in properties.items()}
    return made


def change(exported, **values):
    if changed := {key: value for key, value in values.items() if exported.values[key] != value}:
        exported.values |= changed
        exported.emit_properties_changed(changed)


class MockBluez:
    def __init__(self, daemon, folder):
        self.address = f"unix:path={folder}/bus"
        command = [daemon, "--session", "--nofork", "--print-address", f"--address={self.address}"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._daemon.stdout.readline()
        self.on_air = {}  # by address: (RSSI, manufacturer data, service data, UUIDs)
        self.interval = 0.1  # s between the packets of each
        self.scan_length = 10.24  # s after which Linux starts a scan afresh
        self.filters = {}
        self.scans = self.reports = 0
        self.stuck = self.filters_duplicates = self.refuses_adverts = False
        self._devices, self._adverts, self._scanners, self._reported = {}, {}, set(), set()
        self._senders = {}  # who last called each method
        self._silenced = False
        self._answering = asyncio.Event()
        self._answering.set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._do(self._start)
        self._transmitting = asyncio.run_coroutine_threadsafe(self._transmit(), self._loop)

    @property
    def advertised(self):
        """The properties of the advert on the air, other than the rival's."""
        own = next((advert for client, advert in [*self._adverts.items()] if client != RIVAL), None)
        return None if own and own["Type"] == "broadcast" and self._silenced else own

    def close(self):
        self._transmitting.cancel()
        self._daemon.kill()
        self._daemon.wait()

    def plug_in(self):
        self._do(self._add_adapter)

    def unplug(self):
        self._do(self._remove_adapter)

    def power(self, on):
        self._do(self._power, on)

    def crash_and_restart(self):
        self._do(self._restart)

    def hold_up_scans(self, held):
        self._do(self._answering.clear if held else self._answering.set)

    def rival_scans(self, on):
        self._do(self._set_scanner, RIVAL, on)

    def rival_advertises(self, on):
        self._do(self._set_advert, RIVAL, {"Type": "peripheral"} if on else None)

    def _do(self, action, *arguments):
        async def on_loop():
            if waiting := action(*arguments):
                await waiting

        asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(30)

    async def _start(self):
        self._bus = await MessageBus(self.address).connect()
        self._bus.add_message_handler(self._notice)
        rule = {"member": "AddMatch", "signature": "s", "body": ["member='NameOwnerChanged'"]}
        await self._bus.call(Message("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus", **rule))
        await self._bus.request_name("org.bluez")
        self._add_adapter()

    async def _restart(self):
        for state in (self._scanners, self._adverts, self._devices):
            state.clear()
        self._bus.disconnect()
        await self._bus.wait_for_disconnect()
        await self._start()

    def _notice(self, message):
        self._senders[message.member] = message.sender
        if message.member == "NameOwnerChanged" and not message.body[2]:
            self._set_scanner(message.body[0], False)
            self._set_advert(message.body[0], None)

    def _add_adapter(self):
        def set_filter(_, filters: Options) -> None:
            self.filters = {key: variant.value for key, variant in filters.items()} or self.filters

        async def start(_) -> None:
            client = self._senders["StartDiscovery"]
            await self._answering.wait()
            if client in self._scanners:
                raise DBusError("org.bluez.Error.InProgress", "Operation already in progress")
            if not self._adapter.values["Powered"]:
                raise DBusError("org.bluez.Error.NotReady", "Resource Not Ready")
            self._set_scanner(client, True)

        def stop(_) -> None:
            if self._senders["StopDiscovery"] not in self._scanners:
                raise DBusError("org.bluez.Error.Failed", "No discovery started")
            self._set_scanner(self._senders["StopDiscovery"], False)

        async def register(_, path: ObjectPath, __: Options) -> None:
            client = self._senders["RegisterAdvertisement"]
            if client in self._adverts:
                raise DBusError("org.bluez.Error.AlreadyExists", "Already Exists")
            asked = {"member": "GetAll", "signature": "s", "body": ["org.bluez.LEAdvertisement1"]}
            reply = await self._bus.call(Message(client, path, "org.freedesktop.DBus.Properties", **asked))
            advert = {key: variant.value for key, variant in reply.body[0].items()}
            if self.refuses_adverts or (advert["Type"] == "broadcast" and self._scanners):
                raise DBusError("org.bluez.Error.Failed", "Failed to register advertisement")
            self._silenced = False
            self._set_advert(client, advert)

        def unregister(_, path: ObjectPath) -> None:
            self._set_advert(self._senders["UnregisterAdvertisement"], None)

        facts = {
            "Address": ("s", "00:00:00:00:00:01"),
            "Powered": ("b", True),
            "Discovering": ("b", False),
            "Roles": ("as", ["central", "peripheral"]),
        }
        methods = {"SetDiscoveryFilter": set_filter, "StartDiscovery": start, "StopDiscovery": stop}
        self._adapter = interface("org.bluez.Adapter1", facts, **methods)
        methods = {"RegisterAdvertisement": register, "UnregisterAdvertisement": unregister}
        self._manager = interface("org.bluez.LEAdvertisingManager1", {"ActiveInstances": ("y", 0)}, **methods)
        self._bus.export(ADAPTER, self._adapter)
        self._bus.export(ADAPTER, self._manager)

    def _remove_adapter(self):
        self._power(False)
        self._adverts.clear()
        for path in (*self._devices, ADAPTER):
            self._bus.unexport(path)
        self._devices.clear()

    def _power(self, on):
        self._scanners.clear()
        change(self._adapter, Powered=on, Discovering=False)

    def _set_scanner(self, client, on):
        if on and not self._scanners:
            self.scans += 1
            self.stuck = False
            self._scan_afresh()
        (self._scanners.add if on else self._scanners.discard)(client)
        change(self._adapter, Discovering=bool(self._scanners))

    def _scan_afresh(self):
        self._reported.clear()
        self._scan_began = self._loop.time()

    def _set_advert(self, client, advert):
        self._adverts.pop(client, None)
        self._adverts |= {client: advert} if advert else {}
        change(self._manager, ActiveInstances=len(self._adverts))

    async def _transmit(self):
        """One packet at a time, as on the air."""
        due = self._loop.time()
        while True:
            turns = list(self.on_air) or [None]
            for address in turns:
                due = max(due + self.interval / len(turns), self._loop.time() - self.interval)
                await asyncio.sleep(due - self._loop.time())
                self._silenced |= len(self._adverts) > 1 and bool(self._scanners)
                if self._scanners and self._loop.time() > self._scan_began + self.scan_length:
                    self._scan_afresh()
                filtered = self.filters_duplicates and address in self._reported
                advert = self.on_air.get(address)  # it may have gone off the air during the wait
                if advert and self._scanners and not (self.stuck or filtered):
                    self._reported.add(address)
                    self.reports += 1
                    self._report(address.upper(), *advert)

    def _report(self, address, rssi, manufacturer_data=(), service_data=(), uuids=()):
        path = f"{ADAPTER}/dev_{address.replace(':', '_')}"
        if path not in self._devices:
            facts = {
                "Address": ("s", address),
                "Alias": ("s", address.replace(":", "-")),
                "Adapter": ("o", ADAPTER),
                "RSSI": ("n", rssi),
                "UUIDs": ("as", list(uuids)),
                "ManufacturerData": (
                    "a{qv}",
                    {key: Variant("ay", data) for key, data in dict(manufacturer_data).items()},
                ),
                "ServiceData": ("a{sv}", {key: Variant("ay", data) for key, data in dict(service_data).items()}),
            }
            self._devices[path] = interface("org.bluez.Device1", facts)
            self._bus.export(path, self._devices[path])
        elif self.filters.get("DuplicateData") and "RSSI" in self.filters:
            device = self._devices[path]
            payloads = {key: device.values[key] for key in ("ManufacturerData", "ServiceData") if device.values[key]}
            device.emit_properties_changed({"RSSI": rssi, **payloads})
