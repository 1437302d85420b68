"""From a command line to a command and its options. A command's module is imported only when it is asked for."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise

from peerfix.broker.addresses import holds_password
from peerfix.cli import settings
from peerfix.cli.settings import CommandParser
from peerfix.shared.errors import InputError
from peerfix.shared.release import __version__

COMMANDS = {
    "demo": "compare the methods on a simulated office",
    "init": "write a site file, or make one from a broker",
    "scan": "list the Bluetooth transmitters in range",
    "register": "measure this device's level at 1 m",
    "doctor": "check this device, and the health of the fleet",
    "agent": "run one device's agent",
    "broker": "run an MQTT broker, or set up a secured one",
    "service": "print a command's systemd unit, or check, install and start it",
    "watch": "show the devices, health and messages on a broker",
    "add": "add the phone or tag that is nearest to an anchor",
    "mark": "tell a device where it really is",
    "forget": "make the agents forget what they have learned of the site",
    "map": "show a live map in the browser, and draw the site",
    "homeassistant": "give Home Assistant each device's presence and room",
    "bridge": "use ESPHome proxies, ESPresense or Theengs as anchors",
    "record": "save a live site as a recording",
    "import": "turn your own CSV logs or captures into a recording",
    "simulate": "make a simulated recording",
    "replay": "play a recording into many agents",
    "evaluate": "score fixes against a recording's truth",
    "calibrate": "learn a radio map from a survey of the site",
    "train": "train a paper's network for one site",
    "retrain": "train a shipped network again, from simulation",
}
_READ_SETTINGS = {"add", "agent", "bridge", "doctor", "forget", "homeassistant", "init", "map", "mark"}
_READ_SETTINGS |= {"record", "register", "scan", "watch"}


def parse(argv: Sequence[str], *, read_settings: bool = True) -> Namespace:
    """The result's `run` takes the result itself, and `parser` is the command's own."""
    _refuse_passwords(argv)
    parser = ArgumentParser(
        prog="peerfix", description="Indoor positioning in which Bluetooth devices help each other."
    )
    parser.add_argument("--version", action="version", version=f"peerfix {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, parser_class=CommandParser)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            module = import_module(f"peerfix.cli.commands.{name.replace('import', 'import_')}")
            command.description = module.__doc__
            command.set_defaults(run=module.run, parser=command)
            module.configure(command)
            if name in _READ_SETTINGS:
                settings.add_config(command)
                if read_settings:
                    argv = [name, *settings.with_settings(command, argv[1:], all_options=name == "agent")]
    return parser.parse_args(argv or ["--help"])


def variables_for(argv: Sequence[str]) -> dict[str, str]:
    """The variables of the environment that this command line would take as settings."""
    parser = parse(argv, read_settings=False).parser
    return settings.variables(parser, all_options=argv[0] == "agent") if argv[0] in _READ_SETTINGS else {}


def _refuse_passwords(argv: Sequence[str]) -> None:
    """Before parsing, whose errors repeat what was typed. It also covers the command line inside `service`."""
    for before, word in pairwise(["", *argv]):
        option, value = word.split("=", 1) if re.match(r"--[\w-]+=", word) else (before, word)
        is_address = re.fullmatch(r"--[\w-]*broker", option) or re.search(r"(?i)mqtts?://", value)
        if is_address and holds_password(value):
            variable = "PEERFIX_THEIR_BROKER" if "their" in option else "PEERFIX_BROKER"
            raise InputError(f"others can read a command line; put the password in a credentials file or {variable}")
