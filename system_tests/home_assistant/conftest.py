import asyncio
import logging
import os
import shutil
import socket
import subprocess
from unittest.mock import AsyncMock, patch

import pytest
from bluetooth_adapters import BluetoothAdapters
from homeassistant.components import mqtt
from house import CHECKOUT, Peerfix, eventually, start_home_assistant


class NoAdapters(BluetoothAdapters):
    adapters = property(lambda _: {})
    default_adapter = "hci0"


@pytest.fixture(autouse=True)
def no_real_hardware(monkeypatch, tmp_path):
    """Home Assistant must find neither this machine's radio nor its USB devices, and offer no integrations."""
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    with (
        patch("homeassistant.components.bluetooth.get_adapters", NoAdapters),
        patch("homeassistant.components.bluetooth.async_get_bluetooth", AsyncMock(return_value=[])),
        patch("habluetooth.manager.IS_LINUX", False),
        patch("bleak_retry_connector.BleakSlotManager.async_setup", AsyncMock()),
        patch("homeassistant.components.usb.async_register_scan_request_callback"),
    ):
        yield


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
async def port(tmp_path):
    """Of a Mosquitto of this test's own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    configuration = tmp_path / "mosquitto.conf"
    configuration.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    broker = await asyncio.create_subprocess_exec(program, "-c", configuration, stderr=subprocess.DEVNULL)
    try:
        await eventually(lambda: is_listening(port))
        yield port
    finally:
        broker.kill()
        await broker.wait()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A configuration folder's `custom_components`, as HACS leaves it: a copy of that one folder."""
    folder = tmp_path_factory.mktemp("installed") / "custom_components"
    shutil.copytree(CHECKOUT / "custom_components/peerfix", folder / "peerfix")
    return folder


@pytest.fixture
async def hass(tmp_path, port, installed, caplog):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/configuration.yaml").touch()
    (tmp_path / "config/custom_components").symlink_to(installed)
    hass = await start_home_assistant(tmp_path / "config", port)
    try:
        await eventually(lambda: mqtt.is_connected(hass))
        yield hass
    finally:
        await hass.async_stop(force=True)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture
def peerfix(tmp_path, port):
    return Peerfix(tmp_path, port)
