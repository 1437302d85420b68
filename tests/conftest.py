import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import Mosquitto, need

import peerfix

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def no_real_bluetooth(monkeypatch, tmp_path):
    """No test may reach this machine's own radio, or take its user's settings."""
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.startswith("PEERFIX_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def recordings():
    if not (SHARED / "recordings").is_dir():
        pytest.skip("the real recordings are not beside the checkout")
    return SHARED / "recordings"


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(need("mosquitto"), tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def office():
    return peerfix.simulate_office(1, seconds=30)


@pytest.fixture(scope="session")
def office_folder(office, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    office.save(folder)
    return folder
