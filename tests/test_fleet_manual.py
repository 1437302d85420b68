"""The commands of docs/fleet.md, with real agents and the secured Mosquitto.

What differs from the page: the installs are a wrapper, the broker listens on 127.0.0.1, units go to a scratch folder,
the radios are mocks, and only one of the five other Pis is set up unless ALL_SIX_PIS is set.
"""

import json
import os
import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from machines import Machines, write_program
from support import IBEACON, PEERFIX, Process, free_port, need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="BlueZ and systemd are Linux's")
PAGE = (Path(__file__).parents[1] / "docs/fleet.md").read_text().split("\n## ")[1]
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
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
    home = machines.home("hub")
    write_program(home / "peerfix-env/bin/peerfix", f'exec "{sys.executable}" -m peerfix "$@"')
    for line in COMMANDS[COMMANDS.index("pip install ./peerfix") + 1 : -1]:
        if line == "nano site.toml":
            site = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
            for name in OTHERS[len(USED) :]:
                site = re.sub(f"anchors.{name}.*\n", "", site)
            (home / "site.toml").write_text(site)
            continue
        line = line.replace(" ".join(OTHERS), " ".join(USED))
        line = line.replace("broker init", f"broker init --host 127.0.0.1 --bind 127.0.0.1 --port {free_port()}")
        line = line.replace("peerfix add", "peerfix add --duration 2")
        typed = next((reply for name, reply in REPLIES.items() if name in line), "")
        code, printed = machines.type("hub", f"PATH=peerfix-env/bin:$PATH; {line}", typed)
        print(f"$ {line}\n{printed}")
        assert (code, "FAULT" in printed, KEY in printed) == (0, False, False)


def test_the_page_leads_to_named_phones_that_can_be_marked_and_to_a_dead_pi_being_named(machines):
    set_up(machines)
    files = machines.home("hub") / "peerfix-broker/credentials"
    assert sorted(path.name for path in machines.home("hall").glob("*.toml")) == ["hall.toml"]
    assert (machines.home("hall") / "units/peerfix-agent.enabled").exists()

    def peerfix(member, words):
        return machines.type("hub", f"peerfix-env/bin/peerfix {words} --credentials {files / member}.toml")

    *watch, credentials = COMMANDS[-1].split()[1:]
    with Process(*PEERFIX, *watch, machines.home("hub") / credentials) as screen:

        def await_row(pattern):
            screen.skip_ahead()
            assert any(re.search(pattern, screen.line()) for _ in range(1000)), pattern

        for row in ("Ann's phone +online +Kitchen", "Ben's phone +online +Hall", "home: no problem"):
            await_row(row)
        assert peerfix("admin", 'mark "Ann\'s phone" hall') == (0, "Marked anns-phone in Hall.\n")
        await_row("Ann's phone +online +Hall")
        assert peerfix("admin", "mark anns-phone --undo")[0] == 0
        await_row("Ann's phone +online +Kitchen")
        for member, words, cause in (
            ("admin", "mark bens-phone --undo", "refused the mark"),
            ("viewer", "mark anns-phone hall", "may not write"),
            ("hall", "add keys --near hub", "role admin"),
        ):
            code, printed = peerfix(member, words)
            assert (code, cause in printed) == (1, True), printed

        machines.service("hall", "agent").kill()
        await_row("FAULT +hall: its agent has died")
    code, printed = peerfix("viewer", "doctor --json")
    report = json.loads(printed.splitlines()[0])
    faults = [(found["subject"], found["kind"]) for found in report["findings"] if found["verdict"] == "fault"]
    assert (code, report["verdict"], faults) == (1, "fault", [("hall", "dead_agent")])
