"""The systemd unit, and installing it. Nothing here touches this machine's own services."""

import re
import stat
import subprocess
from pathlib import Path

from support import need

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
