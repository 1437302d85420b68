"""A real Home Assistant without its web server, fake proxies, and peerfix's commands as processes."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path
from types import MappingProxyType

from bluetooth_data_tools import monotonic_time_coarse
from habluetooth import BaseHaRemoteScanner
from homeassistant import bootstrap, config_entries, loader
from homeassistant.components import bluetooth
from homeassistant.core import HomeAssistant
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.helpers import area_registry, device_registry, floor_registry
from homeassistant.setup import async_setup_component

PATIENCE = 90  # s: far more than anything takes, even on a busy machine
CHECKOUT = Path(__file__).parents[2]


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return result


async def start_home_assistant(folder, port):
    """With US units, and its MQTT integration on the broker at `port`."""
    hass = HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    assert await bootstrap.async_load_base_functionality(hass)
    await async_process_ha_core_config(hass, {"unit_system": "us_customary", "country": "US", "time_zone": "UTC"})
    hass.config.components.update({"http", "websocket_api", "file_upload", "image_upload", "usb"})
    for domain in ("homeassistant", "bluetooth"):
        assert await async_setup_component(hass, domain, {})
    await hass.config_entries.async_add(entry("mqtt", "broker", {"broker": "127.0.0.1", "port": port}, version=2))
    await hass.async_start()
    return hass


def entry(domain, title, data, version=1):
    return config_entries.ConfigEntry(
        domain=domain,
        title=title,
        data=data,
        version=version,
        minor_version=1,
        source="user",
        unique_id=None,
        options={},
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )


class Proxy(BaseHaRemoteScanner):
    """Registered as the ESPHome integration registers its scanners, and fed as it feeds them."""

    @classmethod
    async def plug_in(cls, hass, source, name, area, floor=None):
        owner = entry("esphome", name, {})
        hass.config_entries._entries[owner.entry_id] = owner  # known, and never set up: there is no ESP32 to call
        proxy = cls(source, name.lower().replace(" ", "-"), None, False)
        proxy.device = device_registry.async_get(hass).async_get_or_create(
            config_entry_id=owner.entry_id, identifiers={("esphome", source)}, name=name
        )
        proxy.move(hass, area, floor)
        stop = proxy.async_setup()
        unregister = bluetooth.async_register_scanner(
            hass,
            proxy,
            source_domain="esphome",
            source_config_entry_id=owner.entry_id,
            source_device_id=proxy.device.id,
        )
        proxy.unplug = lambda: (unregister(), stop())
        await hass.async_block_till_done()
        return proxy

    def move(self, hass, area, floor=None):
        floors, areas = floor_registry.async_get(hass), area_registry.async_get(hass)
        area_id = areas.async_get_or_create(area).id
        if floor:
            areas.async_update(
                area_id, floor_id=(floors.async_get_floor_by_name(floor) or floors.async_create(floor)).floor_id
            )
        device_registry.async_get(hass).async_update_device(self.device.id, area_id=area_id)

    def hear(self, address, rssi, packet):
        self._async_on_raw_advertisement(address, rssi, packet, {"address_type": 1}, monotonic_time_coarse())


class Peerfix:
    """peerfix runs in its own environment, as it does for users."""

    def __init__(self, folder, port):
        self.folder, self._broker = folder, f"mqtt://127.0.0.1:{port}"

    @asynccontextmanager
    async def running(self, command, *options):
        """Leaving the block kills it. Its output is shown if the test fails."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PEERFIX_")}
        environment |= {"PYTHONPATH": str(CHECKOUT), "XDG_STATE_HOME": str(self.folder / "state")}
        words = os.environ["PYTHON_WITH_PEERFIX"], "-m", "peerfix", command, "--broker", self._broker, *options
        child = await asyncio.create_subprocess_exec(*words, cwd=self.folder, env=environment)
        try:
            yield child
        finally:
            if child.returncode is None:
                child.kill()
            await child.wait()

    async def run(self, command, *options):
        async with self.running(command, *options) as child, asyncio.timeout(PATIENCE):
            assert await child.wait() == 0


@asynccontextmanager
async def repeating(action, seconds=0.25):
    async def repeat():
        while True:
            await action()
            await asyncio.sleep(seconds)

    async with asyncio.TaskGroup() as group:
        task = group.create_task(repeat())
        yield
        task.cancel()
