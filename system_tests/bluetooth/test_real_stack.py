"""One life of two agents on a real kernel and bluetoothd. `.ci/bluetooth` runs these in order, in one boot."""

import signal

import pytest
from controller import CONNECTABLE, NOT_CONNECTABLE
from guest import AGENTS, Guest, eventually


@pytest.fixture(scope="module")
def guest():
    started = Guest()
    yield started
    started.close()


def until_advertising(guest, kind, *names):
    controllers = [guest.controllers[name] for name in names]
    eventually(lambda: all(one.advertising and one.kind == kind for one in controllers), f"adverts of kind {kind}")


def test_a_cold_boot_in_which_the_agents_start_before_bluetoothd(guest):
    for name in AGENTS:
        guest.plug_in(name)
        guest.start_agent(name)
    guest.mark_as_broadcom("pi")
    eventually(lambda: all("BlueZ is not running" in guest.log(name) for name in AGENTS), "their complaints")
    guest.start_bluetoothd()
    guest.until_they_locate_each_other()
    until_advertising(guest, NOT_CONNECTABLE, *AGENTS)
    eventually(lambda: "filters duplicates" in guest.log("laptop"), "its remark")
    assert "filters duplicates" not in guest.log("pi")


def test_an_adapter_that_comes_late(guest):
    guest.unplug("laptop")
    eventually(lambda: "no adapter" in guest.log("laptop"), "its complaint")
    guest.plug_in("laptop")
    guest.until_they_locate_each_other()
    until_advertising(guest, NOT_CONNECTABLE, "laptop")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "crashed"])
def test_a_restart_of_bluetoothd(guest, ending):
    guest.bluetoothd.send_signal(ending)
    guest.bluetoothd.wait()
    guest.start_bluetoothd()
    guest.until_they_locate_each_other()
    until_advertising(guest, NOT_CONNECTABLE, *AGENTS)


def test_an_agent_that_starts_during_another_programs_scan(guest):
    guest.stop_agent("pi")
    rival = guest.bluetoothctl("pi", "menu scan", "transport le", "back", "scan on")
    eventually(lambda: guest.controllers["pi"].scanning, "the rival")
    guest.start_agent("pi")
    guest.until_they_locate_each_other()
    rival.kill()
    until_advertising(guest, NOT_CONNECTABLE, "pi")


def test_another_programs_advert_does_not_silence_an_agent(guest):
    rival = guest.bluetoothctl("pi", "advertise peripheral")
    until_advertising(guest, CONNECTABLE, "pi")  # the rival has had its first turn
    guest.until_they_locate_each_other()
    rival.kill()
    until_advertising(guest, NOT_CONNECTABLE, "pi")


def test_an_adapter_that_is_blocked_for_a_while(guest):
    guest.block("laptop", True)
    eventually(lambda: "sudo rfkill unblock bluetooth" in guest.log("laptop"), "the remedy")
    guest.block("laptop", False)
    guest.bluetoothctl("laptop", "power on")
    guest.until_they_locate_each_other()


def test_doctor_on_an_adapter_that_filters_duplicates_and_refuses_adverts(guest):
    for name in AGENTS:
        guest.stop_agent(name)
    guest.controllers["laptop"].broken = True
    report = guest.doctor("laptop")
    assert "an agent restarts the scan" in report
    assert "the kernel refuses every advert" in report
    assert "advertising interval" not in report
