"""Print a systemd unit that runs a peerfix command from this folder, as this user and with its PEERFIX_* settings,
at every boot. Example: peerfix service agent --credentials me.toml"""

import logging
import os
from argparse import REMAINDER, ArgumentParser, Namespace

from peerfix.cli.parsing import variables_for
from peerfix.services.systemd import Service

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("command", choices=("agent", "broker", "bridge", "homeassistant", "map", "record"))
    parser.add_argument("options", nargs=REMAINDER, help="that command's options")


def run(arguments: Namespace) -> None:
    words = [arguments.command, *arguments.options]
    state = {name: os.environ[name] for name in ("XDG_STATE_HOME",) if os.environ.get(name)}
    service = Service(words, variables_for(words) | state)
    service.save_secrets()
    if service.secrets_file:
        _log.info("The broker's password is in %s, which only you can read.", service.secrets_file)
    print(service.unit(), end="")
