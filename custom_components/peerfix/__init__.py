"""Forwards what each Bluetooth proxy hears of a peerfix site's devices, and of nobody else, to `peerfix bridge`."""

from contextlib import suppress

from homeassistant.components import mqtt
from homeassistant.config_entries import ConfigEntry
from homeassistant.core import HomeAssistant
from homeassistant.exceptions import ConfigEntryNotReady, HomeAssistantError

from .const import INVENTORY_TOPIC, WANTED_FILTER
from .forwarder import Forwarder


async def async_setup_entry(hass: HomeAssistant, entry: ConfigEntry) -> bool:
    if not await mqtt.async_wait_for_mqtt_client(hass):
        raise ConfigEntryNotReady("the MQTT integration is not running")
    forwarder = Forwarder(hass)
    entry.async_on_unload(forwarder.listener.start())
    entry.async_on_unload(mqtt.async_subscribe_connection_status(hass, forwarder.on_connection))
    entry.async_on_unload(await mqtt.async_subscribe(hass, WANTED_FILTER, forwarder.on_request))
    entry.async_create_background_task(hass, forwarder.run(), "peerfix forwarder")
    return True


async def async_unload_entry(hass: HomeAssistant, entry: ConfigEntry) -> bool:
    return True


async def async_remove_entry(hass: HomeAssistant, entry: ConfigEntry) -> None:
    with suppress(HomeAssistantError):
        await mqtt.async_publish(hass, INVENTORY_TOPIC, "", retain=True)
