"""Collects every scanner's packets of the wanted devices.

Home Assistant tells its usual callbacks only of the best scanner, and only when a packet's content changes. That is
enough to learn which address a device has now. Each such address then gets a callback for all its packets.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial

from homeassistant.components import bluetooth
from homeassistant.components.bluetooth import BluetoothChange, BluetoothServiceInfoBleak
from homeassistant.core import CALLBACK_TYPE, HomeAssistant, callback

from .request import Request

_MAX_WAITING = 1000  # packets of one scanner

Packets = dict[tuple[str, str], deque[tuple[str, int]]]
"""Ids and levels, by site and scanner."""


class Listener:
    def __init__(self, hass: HomeAssistant) -> None:
        self._hass = hass
        self._requests: Mapping[str, Request] = {}
        self._keys: Mapping[str, bytes] = {}
        self._followed: dict[tuple[str, str], CALLBACK_TYPE] = {}  # by site and address
        self._packets: Packets = defaultdict(partial(deque, maxlen=_MAX_WAITING))

    @callback
    def start(self) -> CALLBACK_TYPE:
        """Returns what stops it."""
        cancel = bluetooth.async_register_callback(
            self._hass, self._on_news, {"connectable": False}, bluetooth.BluetoothScanningMode.PASSIVE
        )

        def stop() -> None:
            cancel()
            self.look_for({}, {})

        return stop

    @callback
    def look_for(self, requests: Mapping[str, Request], keys: Mapping[str, bytes]) -> None:
        """`requests` is by site, and `keys` by fingerprint."""
        if (requests, keys) == (self._requests, self._keys):
            return
        self._requests, self._keys = requests, keys
        while self._followed:
            self._followed.popitem()[1]()
        for old_packet in bluetooth.async_discovered_service_info(self._hass, connectable=False):
            self._follow(old_packet)

    @callback
    def forget_absent(self) -> None:
        """A phone takes a new address every few minutes."""
        for site, address in list(self._followed):
            if not bluetooth.async_address_present(self._hass, address, connectable=False):
                self._followed.pop((site, address))()

    @callback
    def take_packets(self) -> Packets:
        packets = dict(self._packets)
        self._packets.clear()
        return packets

    @callback
    def _on_news(self, packet: BluetoothServiceInfoBleak, change: BluetoothChange) -> None:
        for site, member in self._follow(packet):  # the new callback is too late for this one
            self._keep(site, member, packet)

    def _follow(self, packet: BluetoothServiceInfoBleak) -> list[tuple[str, str]]:
        """Returns the site and the id for each request that is newly met."""
        found = []
        for site, request in self._requests.items():
            if (site, packet.address) not in self._followed and (member := request.member_behind(packet, self._keys)):
                self._followed[site, packet.address] = bluetooth.async_register_advertisement_callback(
                    self._hass, partial(self._keep, site, member), packet.address
                )
                found.append((site, member))
        return found

    @callback
    def _keep(self, site: str, member: str, packet: BluetoothServiceInfoBleak) -> None:
        self._packets[site, packet.source].append((member, packet.rssi))
