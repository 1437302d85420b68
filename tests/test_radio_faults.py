"""What an agent's radio does, and what `doctor` says, when the Bluetooth stack is shared, limited or lost."""

import asyncio
import logging
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from support import ADDRESS, eventually, need

from peerfix.radio import scanner
from peerfix.radio.bluetooth import on_air
from peerfix.radio.duplicates import DuplicateFilter
from peerfix.services.findings import FAULT, OK, WARNING
from peerfix.services.radio_checks import check_radio
from peerfix.shared.adverts import agent_uuid
from peerfix.shared.site import Anchor, Bounds, Site
from peerfix.shared.tasks import alongside

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="BlueZ is Linux's")
UUID = agent_uuid("0" * 24)
SITE = Site("room", Bounds(0, 0, 5, 5), {"door": Anchor(0, 0, identities=(ADDRESS,)), "hall-pi": Anchor(5, 5)})


@pytest.fixture
def switches(tmp_path, monkeypatch):
    """Stands for /sys/class/rfkill."""
    (folder := tmp_path / "rfkill").mkdir()
    monkeypatch.setattr("peerfix.radio.bluez._SWITCHES", folder)
    return folder


@pytest.fixture
def bluez(tmp_path, monkeypatch, no_real_bluetooth, switches):
    from mock_bluez import MockBluez

    mock = MockBluez(need("dbus-daemon"), tmp_path)
    mock.on_air, mock.interval = {ADDRESS: (-60,)}, 0.02
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", mock.address)
    for name in ("scanner.STEP", "scanner._RETRY", "advertiser._RETRY", "advertiser._FIRST_RENEWAL"):
        monkeypatch.setattr(f"peerfix.radio.{name}", 0.1)
    yield mock
    mock.close()


async def until(condition):
    await asyncio.to_thread(eventually, condition)


@asynccontextmanager
async def agent_radio(uuid=UUID):
    """Yields a list that fills with what is heard."""
    packets = []

    async def collect(source):
        async for packet in source:
            packets.append(packet)

    async with on_air(None, uuid) as source, alongside(collect(source), "collect"):
        yield packets


async def until_working(bluez, packets, kind="broadcast"):
    await until(lambda: (bluez.advertised or {}).get("Type") == kind)
    packets.clear()
    await until(lambda: len(packets) >= 10)


async def doctor(device="pi", adapter=None):
    """The worst finding on each subject."""
    findings = [finding async for finding in check_radio(SITE, device, adapter, None, 1)]
    findings.sort(key=lambda finding: (OK, WARNING, FAULT).index(finding.verdict))
    return {finding.subject: finding for finding in findings}


@pytest.mark.parametrize("uuid", [UUID, None], ids=["advertising", "only listening"])
async def test_a_late_adapter_a_power_cut_and_a_crash_of_bluetoothd_are_waited_out(bluez, caplog, monkeypatch, uuid):
    monkeypatch.setattr(scanner, "_STUCK_AFTER", 10**6)  # so that the watchdog gets no credit
    kind = "broadcast" if uuid else None
    bluez.unplug()
    async with agent_radio(uuid) as packets:
        await until(lambda: "there is no adapter" in caplog.text)
        bluez.plug_in()
        await until_working(bluez, packets, kind)
        bluez.power(False)
        await until(lambda: "bluetoothctl power on" in caplog.text)
        bluez.power(True)
        await until_working(bluez, packets, kind)
        bluez.crash_and_restart()
        await until_working(bluez, packets, kind)


async def test_the_scan_gives_way_to_an_advert_that_comes_later(bluez, caplog):
    bluez.refuses_adverts = True
    async with agent_radio() as packets:
        await until(lambda: packets and "the kernel refuses every advert" in caplog.text)
        bluez.refuses_adverts = False
        await until_working(bluez, packets)
    assert caplog.text.count("the kernel refuses") == 1


async def test_a_stuck_scanner_is_restarted(bluez, monkeypatch, caplog):
    monkeypatch.setattr(scanner, "_STUCK_AFTER", 3)
    async with agent_radio() as packets:
        await until_working(bluez, packets)
        bluez.stuck = True
        await until(lambda: not bluez.stuck)
        await until_working(bluez, packets)
    assert "restarting the scanner" in caplog.text


async def test_a_scan_that_starts_after_we_gave_up_on_it_does_not_block_the_next(bluez, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    bluez.hold_up_scans(True)
    monkeypatch.setattr(scanner, "_PATIENCE", 1)
    async with agent_radio(None) as packets:
        await until(lambda: "cannot scan" in caplog.text)
        bluez.hold_up_scans(False)
        await until(lambda: "the scanner works again" in caplog.text)
        await until_working(bluez, packets, None)


async def test_the_end_of_the_bus_is_noticed(bluez, caplog):
    async with agent_radio() as packets:
        await until_working(bluez, packets)
        bluez.close()
        await until(lambda: "cannot advertise" in caplog.text and "cannot scan" in caplog.text)


async def test_the_advert_is_connectable_only_while_another_program_scans(bluez, caplog):
    bluez.rival_scans(True)
    async with agent_radio() as packets:
        await until_working(bluez, packets, "peripheral")
        await until(lambda: "another program is using the adapter" in caplog.text)
        bluez.rival_scans(False)
        await until_working(bluez, packets)


async def test_another_programs_advert_does_not_silence_ours(bluez):
    async with agent_radio() as packets:
        await until_working(bluez, packets)
        bluez.rival_advertises(True)
        await until_working(bluez, packets, "peripheral")
        bluez.rival_advertises(False)
        await until_working(bluez, packets)


async def test_a_duplicate_filter_is_noticed_and_worked_round(bluez, caplog):
    caplog.set_level(logging.INFO)
    bluez.filters_duplicates = True
    async with agent_radio() as packets:
        await until_working(bluez, packets)
        await until(lambda: "the adapter filters duplicates" in caplog.text)


async def test_on_macos_the_scan_is_restarted_from_the_first(monkeypatch):
    class CoreBluetooth:
        """Reports a peripheral once per scan, under a UUID of its own making."""

        def __init__(self, report, **_):
            self._report = report

        async def start(self):
            data = SimpleNamespace(rssi=-60, manufacturer_data={}, service_data={}, service_uuids=[UUID])
            self._report(SimpleNamespace(address="6F1C0A52-0000-4000-8000-000000000001"), data)

        async def stop(self):
            pass

    monkeypatch.setattr(scanner, "BleakScanner", CoreBluetooth)
    monkeypatch.setattr(scanner, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(scanner, "STEP", 0.01)
    packets = []
    async with scanner.Scanner(None).scanning(packets.append) as duplicates:
        assert duplicates.present
        await until(lambda: len(packets) > 20)
    assert packets[-1].transmitter[0] == "agent:" + "0" * 24


async def restarts_in(steps, filtering, sending):
    """Whether each step restarted the scan, where `sending(step)` gives the addresses on the air."""
    restarts, reported = [], set()

    async def step(afresh):
        if len(restarts) == steps:
            raise EOFError
        if afresh or not filtering:
            reported.clear()
        heard = sending(len(restarts)) - reported
        reported.update(heard)
        restarts.append(afresh)
        return heard

    with pytest.raises(EOFError):
        await DuplicateFilter().work_round(step)
    return restarts


AIRS = {
    "fast beacons": lambda step: {"a", "b"},
    "a beacon a second": lambda step: {"a"} if step % 2 else set(),
    "beacons among slow bystanders": lambda step: {"a", "b", "c", f"bystander {step % 10}"},
    "a beacon that comes late": lambda step: {"a"} if step > 90 else set(),
}


@pytest.mark.parametrize("air", AIRS)
async def test_scans_are_restarted_only_where_the_adapter_filters(air):
    assert sum((await restarts_in(600, True, AIRS[air]))[100:]) > 480
    assert sum(await restarts_in(600, False, AIRS[air])) <= 80


async def test_slow_beacons_are_not_taken_for_a_filter_and_a_mistake_is_undone():
    assert sum(await restarts_in(600, False, lambda step: set() if step % 8 else {"a"})) < 80
    restarts = await restarts_in(600, False, lambda step: set() if 0 < step <= 6 else {"a"})
    assert all(restarts[10:200])
    assert not any(restarts[300:])


async def test_doctor_blames_a_duplicate_filter_and_not_the_beacon(bluez):
    bluez.filters_duplicates = True
    findings = await doctor()
    assert "restarts the scan" in findings["duplicates"].detail
    assert "advertising interval" not in str(findings)


async def test_doctor_names_another_scanner(bluez):
    bluez.rival_scans(True)
    assert "Stop that program" in (await doctor())["advertising"].advice
    bluez.filters_duplicates, bluez.scan_length = True, 20 * scanner.STEP
    findings = await doctor()
    assert "another program keeps that scan going" in findings["duplicates"].detail
    assert "advertising interval" not in str(findings)


async def test_doctor_names_a_kernel_that_refuses_adverts(bluez):
    bluez.refuses_adverts = True
    finding = (await doctor())["advertising"]
    assert (finding.verdict, finding.detail) == (WARNING, "the kernel refuses every advert")
    assert "apt full-upgrade" in finding.advice


@pytest.mark.parametrize(
    ("switch", "remedy"),
    [
        (("bluetooth", "hci0", "0", "1"), "sudo rfkill unblock bluetooth"),
        (("bluetooth", "tpacpi_bluetooth_sw", "1", "1"), "wireless key or switch"),
        (("bluetooth", "hci1", "0", "1"), "Run `bluetoothctl power on`"),
        (("wlan", "phy0", "0", "1"), "Run `bluetoothctl power on`"),
    ],
)
async def test_doctor_tells_rfkill_from_an_adapter_that_is_off(bluez, switches, switch, remedy):
    (switches / "rfkill0").mkdir()
    for file, text in zip(("type", "name", "hard", "soft"), switch, strict=True):
        (switches / "rfkill0" / file).write_text(f"{text}\n")
    bluez.power(False)
    (finding,) = (await doctor(adapter="hci0")).values()
    assert finding.verdict == FAULT
    assert remedy in finding.advice


async def test_doctor_leaves_a_running_agents_advert_alone(bluez):
    async with agent_radio() as packets:
        await until_working(bluez, packets)
        advert = bluez.advertised
        findings = await asyncio.to_thread(asyncio.run, doctor())  # bleak has one connection for each loop
        assert findings["advertising"].verdict == OK
        assert bluez.advertised is advert


async def test_hearing_nothing_is_no_fault_in_an_anchor(bluez):
    bluez.on_air = {}
    assert (await doctor("hall-pi"))["scanning"].verdict == WARNING
    assert (await doctor("laptop"))["scanning"].verdict == FAULT
