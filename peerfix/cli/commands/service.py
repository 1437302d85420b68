"""Run a peerfix command at every boot: from this folder, as this user, and with the PEERFIX_* settings in force now.
It prints the systemd unit. With --install it checks an agent's set-up as `doctor` does, installs the unit, using
sudo, and starts it. Example: peerfix service --install agent --credentials me.toml"""

import logging
import os
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import options
from peerfix.cli.parsing import parse, variables_for
from peerfix.services import systemd
from peerfix.services.systemd import UNIT_FOLDER, Service
from peerfix.shared import tasks
from peerfix.shared.errors import PeerfixError

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--install", action="store_true", help="check, install, enable and start it")
    parser.add_argument("--no-check", dest="check", action="store_false", help="install an agent in spite of faults")
    parser.add_argument("--unit-dir", type=Path, default=UNIT_FOLDER, metavar="FOLDER", help=f"({UNIT_FOLDER})")
    parser.add_argument("command", choices=("agent", "broker", "bridge", "homeassistant", "map", "record"))
    parser.add_argument("options", nargs=REMAINDER, help="that command's options")


def run(arguments: Namespace) -> None:
    words = [arguments.command, *arguments.options]
    state = {name: os.environ[name] for name in ("XDG_STATE_HOME",) if os.environ.get(name)}
    service = Service(words, variables_for(words) | state)
    if service.secrets_file:
        _log.info("The broker's password goes to %s, which only you can read.", service.secrets_file)
    if not arguments.install:
        service.save_secrets()
        print(service.unit(), end="")
        return
    systemd.require_systemd()
    agent = parse(words)
    checked = arguments.check and arguments.command == "agent"
    if checked:
        _check(agent)
    print(f"Installed and started {systemd.install(service, arguments.unit_dir)}.", flush=True)
    if checked:
        site = options.site_from(agent)
        device = options.id_from(agent, site)
        tasks.run(systemd.await_agent(service, options.broker_from(agent), site, device))
        print(f"{device} is on the broker.")


def _check(agent: Namespace) -> None:
    from peerfix.cli.verdicts import doctor_from, report  # SciPy is slow to load

    uses_adapter = agent.source in (None, "radio") and not (agent.sniffer or agent.replay)
    try:
        report(doctor_from(agent, only="device", radio=uses_adapter))
    except PeerfixError:
        _log.warning("Nothing was installed.")
        raise
