"""Print a systemd unit that runs a peerfix command from this folder, as this user, at every boot.
Example: peerfix service agent --config agent.toml"""

import getpass
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from peerfix.shared.errors import InputError

_UNIT = """\
[Unit]
Description=peerfix {command}
After=bluetooth.service network.target
StartLimitIntervalSec=0

[Service]
User={user}
WorkingDirectory={folder}
ExecStart={line}
Restart=always
RestartSec=2
UMask=0077
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("command", choices=("agent", "broker", "bridge", "homeassistant", "map", "record"))
    parser.add_argument("options", nargs=REMAINDER, help="that command's options")


def run(arguments: Namespace) -> None:
    words = [sys.executable, "-m", "peerfix", arguments.command, *arguments.options]
    folder = str(Path.cwd())
    if not all(word.isprintable() for word in (*words, folder)):
        raise InputError("a unit cannot hold line breaks or control characters")
    line = " ".join(map(_quoted, words))
    print(_UNIT.format(command=arguments.command, user=getpass.getuser(), folder=folder.replace("%", "%%"), line=line))


def _quoted(word: str) -> str:
    """As systemd reads a command line, where % and $ are special even in quotes."""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'
