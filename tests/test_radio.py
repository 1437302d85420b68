"""The real bleak and D-Bus code against a mock BlueZ, from an advertisement to a published fix."""

import math
import os
import sys
import tomllib
from pathlib import Path

import pytest
from support import (
    ADDRESS,
    EDDYSTONE,
    IBEACON,
    NAMED_SITE,
    PEERFIX,
    Process,
    free_port,
    level,
    need,
    pcap,
    sniffed,
)

import peerfix
from peerfix.shared.adverts import agent_token, agent_uuid

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="BlueZ is Linux's")
HERE = (3, 2)
# The sample data of the Bluetooth Core Specification, vol 3, part H, appendix D.7.
IRK, ROTATING = "ec0234a357c8ad05341010a60a397d9b", "70:81:94:0d:fb:aa"
SITE = f'# Our office\n{NAMED_SITE}\n[devices.watch]  # a tag\nidentities = ["irk:{IRK}"]\n'
BYSTANDER = "5a:11:22:33:44:55"


@pytest.fixture
def bluez(tmp_path, monkeypatch, no_real_bluetooth):
    from mock_bluez import MockBluez

    mock = MockBluez(need("dbus-daemon"), tmp_path)
    a, b, c = (round(level(HERE, there)) for there in ((0, 0), (10, 0), (10, 8)))
    mock.on_air = {
        "00:00:00:00:00:0a": (a, {0x4C: IBEACON[7:]}),
        "00:00:00:00:00:0b": (b, {}, {"0000feaa-0000-1000-8000-00805f9b34fb": EDDYSTONE[8:]}),
        ADDRESS: (c,),
        ROTATING: (-50,),
        BYSTANDER: (-40,),
    }
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", mock.address)
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(SITE)
    yield mock
    mock.close()


def run(*words):
    with Process(*PEERFIX, *words) as process:
        code, errors = process.finish()
        return code, process.rest() + errors


def test_adverts_become_fixes_and_bystanders_are_neither_published_nor_stored(bluez, mosquitto):
    common = "--broker", mosquitto.url, "--method", "paper"
    with (
        Process(*PEERFIX, "watch", "--broker", mosquitto.url, "--json") as watch,
        Process(*PEERFIX, "agent", "--id", "unlisted-laptop-with-a-long-name", "--source", "none", *common),
        Process(*PEERFIX, "agent", "--id", "pi", "--track", "watch", "--record", "rec", *common) as agent,
    ):
        laptop = agent_uuid(agent_token("room", "unlisted-laptop-with-a-long-name"))
        bluez.on_air["00:00:00:00:00:0c"] = (-55, {}, {}, [laptop])
        bluez.on_air["00:00:00:00:00:0d"] = (-55, {}, {}, [agent_uuid(agent_token("next-door", "pi"))])
        heard = watch.until(lambda line: line["kind"] == "observations" and len(line["message"]["readings"]) >= 5)
        assert set(heard["message"]["readings"]) == {"a", "b", "c", "watch", "unlisted-laptop-with-a-long-name"}
        assert len(heard["message"]["readings"]["a"]) > 1
        fix = watch.until(lambda line: line["topic"] == "peerfix/room/pi/position")["message"]
        assert math.dist((fix["x"], fix["y"]), HERE) < 0.5
        watch.until(lambda line: line["topic"] == "peerfix/room/watch/position")
        assert bluez.advertised["ServiceUUIDs"] == [agent_uuid(agent_token("room", "pi"))]
        assert bluez.advertised["Type"] == "broadcast"
        agent.child.kill()
    stored = "".join(path.read_text() for path in Path("rec").iterdir()).lower()
    assert BYSTANDER not in stored
    assert IRK not in stored
    assert Path("rec").stat().st_mode & 0o077 == 0
    assert "pi" in {fix.device for fix in peerfix.replay(peerfix.load_recording("rec"))}


def test_scan_prints_entries_that_can_be_pasted(bluez):
    assert "watch" in run("scan", "--duration", 1)[1]  # as site.toml calls it
    Path("site.toml").unlink()
    code, printed = run("scan", "--duration", 1)
    assert code == 0
    anchors = tomllib.loads(printed[printed.index("# For site.toml") :])["anchors"]
    assert "ibeacon:000102030405060708090a0b0c0d0e0f:1:258" in [anchor["identities"][0] for anchor in anchors.values()]


def test_an_agent_with_no_source_refuses_to_record(bluez):
    code, printed = run("agent", "--site", "site.toml", "--id", "me", "--source", "none", "--record", "saved")
    assert code == 2
    assert "nothing to record" in printed


def test_register_stores_the_level_and_keeps_the_comments(bluez):
    bluez.on_air[ADDRESS] = (-57,)
    for device in ("laptop", "watch"):
        assert run("register", "--id", device, "--anchor", "c", "--duration", 3)[0] == 0
    assert [device.rssi_1m for device in peerfix.load_site("site.toml").devices.values()] == [-57, -57]
    assert Path("site.toml").read_text().startswith(SITE)
    del bluez.on_air[ADDRESS]
    assert "heard 0 packets" in run("register", "--id", "laptop", "--anchor", "c", "--duration", 1)[1]


def test_doctor_passes_a_good_set_up_and_says_how_to_mend_a_bad_one(bluez, mosquitto):
    code, printed = run("doctor", "--only", "device", "--id", "pi", "--duration", 2, "--broker", mosquitto.url)
    assert (code, "FAULT" in printed, "warning" in printed) == (0, False, False), printed
    bluez.unplug()
    Path("site.toml").write_text(SITE.replace("y = 8", "y = 0"))
    code, printed = run(
        "doctor", "--only", "device", "--id", "pi", "--duration", 1, "--broker", f"mqtt://127.0.0.1:{free_port()}"
    )
    assert code == 1
    for advice in ("adapter is plugged in", "Start `peerfix broker`", "opposite wall", "at one place: b, c"):
        assert advice in printed


def test_without_bluetooth_an_agent_says_why_and_piped_lines_take_over(bluez, monkeypatch, mosquitto):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"{bluez.address}-gone")
    with Process(*PEERFIX, "agent", "--id", "pi", "--json", "--broker", mosquitto.url) as agent:
        assert "no link" in agent.until(lambda fix: fix["kind"] == "no_fix")["note"]
        agent.child.stdin.write("a,-60\n")
        agent.child.stdin.close()
        agent.until(lambda fix: fix["kind"] == "fix")
        code, errors = agent.finish()
    assert code == 0
    assert "cannot scan" in errors
    assert "cannot advertise" in errors


def test_a_sniffer_on_a_pipe_gives_channels(bluez, mosquitto):
    os.mkfifo("sniffer")
    with (
        Process(*PEERFIX, "watch", "--broker", mosquitto.url, "--json") as watch,
        Process(*PEERFIX, "agent", "--id", "pi", "--sniffer", "sniffer", "--shadowing", "--broker", mosquitto.url),
        Path("sniffer").open("wb", buffering=0) as pipe,
    ):
        watch.until(lambda line: line["kind"] == "position")
        pipe.write(pcap(256, [sniffed(0, -60, IBEACON), sniffed(12, -61, IBEACON), sniffed(0, -40, b"", BYSTANDER)]))
        readings = watch.until(lambda line: line["kind"] == "observations")["message"]["readings"]
    assert {name: [reading[1:] for reading in link] for name, link in readings.items()} == {"a": [[-60, 37], [-61, 38]]}
