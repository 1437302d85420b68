"""The commands of docs/fleet.md, with real agents and the secured Mosquitto.

What differs from the page: the broker listens on 127.0.0.1, units go to a scratch folder, the radios are mocks,
and only one of the five other Pis is set up unless ALL_SIX_PIS is set.
"""

import json
import os
import re
import sys
from contextlib import ExitStack, closing

import pytest
from machines import Machines
from manual import ROOT, Terminal, await_row, blocks, commands, page
from support import IBEACON, Process, free_port, need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="BlueZ and systemd are Linux's")
STEPS, AFTERWARDS = page("fleet").split("## Changing the fleet")
COMMANDS = commands(STEPS)
OTHERS = ["hall", "lounge", "study", "bedroom", "bathroom"]
USED = OTHERS if os.environ.get("ALL_SIX_PIS") else OTHERS[:1]
KEY, ANN, BEN, BYSTANDER = (
    "ec0234a357c8ad05341010a60a397d9b",
    "70:81:94:0d:fb:aa",
    "5b:00:00:00:00:01",
    "5a:11:22:33:44:55",
)
REPLIES = {"Ann": f"1\n{KEY}\n", "Ben": "1\n"}


def test_the_page_takes_at_most_fifteen_single_commands():
    assert len(COMMANDS) <= 15
    assert not [line for line in COMMANDS if re.search(r"&|\||;(?! do )(?! done$)", line)]


@pytest.fixture
def machines(tmp_path):
    from mock_bluez import MockBluez

    need("mosquitto")
    with ExitStack() as stack:
        for name in ("hub", *USED):
            (tmp_path / name).mkdir()
            radio = stack.enter_context(closing(MockBluez(need("dbus-daemon"), tmp_path / name)))
            radio.on_air = {
                ANN: (-45 if name == "hub" else -85,),
                BEN: (-45 if name == "hall" else -85, {0x4C: IBEACON[7:]}),
                BYSTANDER: (-70,),
            }
        yield stack.enter_context(Machines(tmp_path))


def set_up(machines):
    """Types all but the last command, which does not end."""
    (machines.home("hub") / "peerfix").symlink_to(ROOT)
    terminal, [site] = Terminal(machines, "hub"), blocks(STEPS, "toml")
    for name in OTHERS[len(USED) :]:
        site = re.sub(f"anchors.{name}.*\n", "", site)
    for line in COMMANDS[:-1]:
        line = line.replace(" ".join(OTHERS), " ".join(USED))
        line = line.replace("broker init", f"broker init --host 127.0.0.1 --bind 127.0.0.1 --port {free_port()}")
        line = line.replace("peerfix add", "peerfix add --duration 2")
        typed = next((reply for word, reply in {**REPLIES, "nano": site}.items() if word in line), "")
        printed = terminal.type(line, typed)
        assert ("FAULT" in printed, KEY in printed) == (False, False)
    return terminal


def test_the_page_leads_to_named_phones_that_can_be_marked_and_to_a_dead_pi_being_named(machines):
    terminal, later = set_up(machines), Terminal(machines, "hub")
    assert sorted(path.name for path in machines.home("hall").glob("*.toml")) == ["hall.toml"]
    assert (machines.home("hall") / "units/peerfix-agent.enabled").exists()
    for line in commands(AFTERWARDS):
        later.type(line)

    def peerfix(member, words):
        return terminal.attempt(f"peerfix {words} --credentials peerfix-broker/credentials/{member}.toml")

    with Process(*terminal.command_for(COMMANDS[-1])) as screen:
        for row in ("Ann's phone +online +Kitchen", "Ben's phone +online +Hall", "home: no problem"):
            await_row(screen, row)
        assert later.type('peerfix mark "Ann\'s phone" hall') == "Marked anns-phone in Hall.\n"
        await_row(screen, "Ann's phone +online +Hall")
        later.type("peerfix mark anns-phone --undo")
        await_row(screen, "Ann's phone +online +Kitchen")
        for member, words, cause in (
            ("admin", "mark bens-phone --undo", "refused the mark"),
            ("viewer", "mark anns-phone hall", "may not write"),
            ("hall", "add keys --near hub", "role admin"),
        ):
            code, printed = peerfix(member, words)
            assert (code, cause in printed) == (1, True), printed

        machines.service("hall", "agent").kill()
        await_row(screen, "FAULT +hall: its agent has died")
    code, printed = peerfix("viewer", "doctor --json")
    report = json.loads(printed.splitlines()[0])
    faults = [(found["subject"], found["kind"]) for found in report["findings"] if found["verdict"] == "fault"]
    assert (code, report["verdict"], faults) == (1, "fault", [("hall", "dead_agent")])
