"""The `peerfix` command. A subcommand's module is imported only when it is the one asked for."""

import argparse
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from peerfix import __version__
from peerfix.shared.errors import InputError, PeerfixError

COMMANDS = {
    "demo": "compare the methods on a simulated office",
    "init": "write a commented site file",
    "scan": "list the Bluetooth transmitters in range",
    "register": "measure this device's level at 1 m",
    "doctor": "check this device's radio, broker and site",
    "agent": "run one device's agent",
    "broker": "run an MQTT broker, or set up a secured one",
    "service": "print a systemd unit for a command",
    "watch": "show the devices and messages on a broker",
    "map": "show a live map in the browser, and draw the site",
    "homeassistant": "give Home Assistant a room sensor per device",
    "bridge": "use ESPresense or Theengs hardware as anchors",
    "record": "save a live site as a recording",
    "import": "turn your own CSV logs or captures into a recording",
    "simulate": "make a simulated recording",
    "replay": "play a recording into many agents",
    "evaluate": "score fixes against a recording's truth",
    "calibrate": "learn a radio map from a survey of the site",
    "train": "train a paper's network for one site",
    "retrain": "train a shipped network again, from simulation",
}
_LIVE = (
    "agent",
    "bridge",
    "doctor",
    "homeassistant",
    "map",
    "record",
    "register",
    "scan",
    "watch",
)  # these also read settings


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on arrays this small, its threads only spin
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not fail a finished job
    logging.basicConfig(format="%(message)s")
    logging.getLogger("peerfix").setLevel(logging.INFO)
    parser = argparse.ArgumentParser(
        prog="peerfix", description="Indoor positioning in which Bluetooth devices help each other."
    )
    parser.add_argument("--version", action="version", version=f"peerfix {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, allow_abbrev=False)
            if argv and argv[0] == name:
                module = import_module(f"peerfix.cli.commands.{name.replace('import', 'import_')}")
                command.description = module.__doc__
                command.set_defaults(run=module.run)
                module.configure(command)
                if any(re.search(r"mqtts?://[^/]*:[^/]*@", word) for word in argv):
                    raise InputError(
                        "others can read a command line; put the password in --credentials or PEERFIX_BROKER"
                    )
                if name in _LIVE:
                    from peerfix.cli.settings import with_settings

                    argv = [name, *with_settings(command, argv[1:], all_options=name == "agent")]
        arguments = parser.parse_args(argv or ["--help"])
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` leaves it ignored
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(
            f"peerfix: {error.filename}: {error.strerror}" if error.filename else f"peerfix: {error}", file=sys.stderr
        )
        return 2
    except PeerfixError as error:
        print(f"peerfix: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0
