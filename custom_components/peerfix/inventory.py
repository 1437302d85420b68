"""What Home Assistant knows that a site needs: each proxy's area, and the phones whose keys it holds."""

import re
from hashlib import sha256
from typing import Any

from homeassistant.components import bluetooth
from homeassistant.core import HomeAssistant
from homeassistant.helpers import area_registry, device_registry, floor_registry

from .const import VERSION

_MAX_LABEL = 255


def topic_level(source: str) -> str:
    """How a scanner is called on the broker. Its source is nearly always its Bluetooth address."""
    return re.sub(r"[/+#]", "_", source.lower())[:128]


def private_devices(hass: HomeAssistant) -> dict[str, tuple[str, bytes]]:
    """The name and key of each Private BLE Device, by the fingerprint that peerfix gives that key."""
    devices = {}
    for entry in hass.config_entries.async_entries("private_ble_device", include_ignore=False, include_disabled=False):
        key = bytes.fromhex(entry.data["irk"])
        registered = device_registry.async_entries_for_config_entry(device_registry.async_get(hass), entry.entry_id)
        name = next((device.name_by_user for device in registered if device.name_by_user), entry.title)
        devices[sha256(f"irk:{key.hex()}".encode()).hexdigest()[:16]] = name[:_MAX_LABEL], key
    return devices


def inventory(hass: HomeAssistant) -> dict[str, Any]:
    scanners = sorted(bluetooth.async_current_scanners(hass), key=lambda scanner: scanner.source)
    phones = private_devices(hass)
    return {
        "v": VERSION,
        "proxies": [_describe(hass, scanner) for scanner in scanners],
        "phones": [{"fingerprint": fingerprint, "name": name} for fingerprint, (name, _) in phones.items()],
    }


def _describe(hass: HomeAssistant, scanner: bluetooth.BaseHaScanner) -> dict[str, str]:
    devices = _devices_of(hass, scanner.source)
    area_ids = (device_registry.async_get_effective_area_id(hass, device) for device in devices)
    area = area_registry.async_get(hass).async_get_area(next(filter(None, area_ids), ""))
    floor = floor_registry.async_get(hass).async_get_floor((area and area.floor_id) or "")
    labels = {
        "name": next(filter(None, (device.name_by_user or device.name for device in devices)), scanner.name),
        "area": area.name if area else "",
        "floor": floor.name if floor else "",
    }
    return {"source": topic_level(scanner.source), **{key: label[:_MAX_LABEL] for key, label in labels.items()}}


def _devices_of(hass: HomeAssistant, source: str) -> list[device_registry.DeviceEntry]:
    """The ESPHome device, then the Bluetooth integration's, which copies that one's area only once."""
    entry = hass.config_entries.async_entry_for_domain_unique_id("bluetooth", source)
    if entry is None:
        return []
    registry = device_registry.async_get(hass)
    adapters = device_registry.async_entries_for_config_entry(registry, entry.entry_id)
    hosts = [registry.async_get(adapter.via_device_id) for adapter in adapters if adapter.via_device_id]
    return [*filter(None, hosts), *adapters]
