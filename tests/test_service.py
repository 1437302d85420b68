"""The systemd unit, and installing it. Nothing here touches this machine's own services."""

import re
import stat
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from machines import Machines, write_program
from support import NAMED_SITE, need

from peerfix.cli.main import main


def test_the_unit_keeps_settings_and_holds_no_password(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PEERFIX_ID", "pi-1")
    monkeypatch.setenv("PEERFIX_RECORD", '100% "$HOME"')
    monkeypatch.setenv("PEERFIX_BROKER", 'me:s3"cret@hub')
    assert main(["service", "agent", "--no-peers"]) == 0
    printed = capsys.readouterr()
    assert 'Environment="PEERFIX_ID=pi-1"\n' in printed.out
    assert 'Environment="PEERFIX_RECORD=100%% \\"$HOME\\""\n' in printed.out
    assert "cret@" not in printed.out + printed.err
    secrets = Path(re.search("^EnvironmentFile=(.*)", printed.out, re.MULTILINE)[1])
    assert secrets.read_text() == 'PEERFIX_BROKER="me:s3\\"cret@hub"\n'
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600

    (tmp_path / "peerfix-agent.service").write_text(printed.out)
    verify = [need("systemd-analyze"), "verify", "--recursive-errors=no", tmp_path / "peerfix-agent.service"]
    verdict = subprocess.run(verify, capture_output=True, text=True, check=False)
    assert (verdict.returncode, verdict.stderr) == (0, "")


def test_a_bad_configuration_ends_with_a_code_that_the_unit_does_not_restart(capsys, tmp_path):
    (tmp_path / "site.toml").write_text("bounds = [")
    assert main(["service", "agent"]) == 0
    final = re.search("^RestartPreventExitStatus=(.*)", capsys.readouterr().out, re.MULTILINE)[1].split()
    for option, name in (("--site", "site.toml"), ("--config", "none.toml"), ("--credentials", "none.toml")):
        assert str(main(["agent", "--id", "pi", option, str(tmp_path / name)])) in final


def test_no_unit_is_printed_with_a_wrong_setting(monkeypatch, capsys):
    monkeypatch.setenv("PEERFIX_NO_ADVERTISE", "perhaps")
    assert main(["service", "agent"]) == 2
    assert not capsys.readouterr().out


@pytest.fixture
def pi(tmp_path):
    """Types a line on a machine whose services are stand-ins, and which has no Bluetooth."""
    with Machines(tmp_path) as machines:
        (machines.home("pi") / "site.toml").write_text(NAMED_SITE)
        write_program(tmp_path / "bin/peerfix", f'exec "{sys.executable}" -m peerfix "$@"')
        yield partial(machines.type, "pi")


def test_an_agent_that_fails_its_check_is_not_installed(pi, mosquitto, tmp_path):
    code, printed = pi(f"peerfix service --install agent --id a --broker {mosquitto.url}")
    assert (code, "FAULT    scanning" in printed, "Nothing was installed" in printed) == (1, True, True)
    assert not (tmp_path / "pi/units").exists()


def test_an_installed_agent_runs_on_the_settings_of_the_shell_and_an_earlier_unit_is_kept(pi, mosquitto, tmp_path):
    unit = tmp_path / "pi/units/peerfix-agent.service"
    unit.parent.mkdir()
    unit.write_text("# edited\n")
    settings = f"PEERFIX_ID=a PEERFIX_SOURCE=none PEERFIX_BROKER=me:s3cret@127.0.0.1:{mosquitto.port}"
    code, printed = pi(f"{settings} peerfix service --install agent --site site.toml")
    assert (code, printed.splitlines()[-1]) == (0, "a is on the broker."), printed
    assert "s3cret" not in unit.read_text() + printed
    assert unit.with_suffix(".service.bak").read_text() == "# edited\n"


def test_a_service_that_stops_at_once_is_no_success(pi, tmp_path):
    write_program(tmp_path / "bin/systemctl", 'test "$1" != is-active')
    code, printed = pi("peerfix service --install broker --dir nowhere")
    assert (code, "has stopped; `journalctl -u peerfix-broker`" in printed) == (1, True)
