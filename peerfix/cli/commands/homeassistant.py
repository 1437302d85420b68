"""Give Home Assistant a room sensor and a position for each device, by MQTT discovery, until stopped."""

from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.serving import serve
from peerfix.formats.site_file import load_site
from peerfix.services.home_assistant import announce, withdraw
from peerfix.shared import tasks


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    options.add_other_broker(parser, "Home Assistant")
    parser.add_argument("--remove", nargs="*", metavar="ID", help="remove these devices' sensors, or all, and end")


def run(arguments: Namespace) -> None:
    site, home = load_site(arguments.site), options.other_broker_from(arguments)
    if arguments.remove is None:
        serve(announce(site, options.broker_from(arguments), home))
    else:
        print(f"Removed {tasks.run(withdraw(site, home, arguments.remove))} sensors.")
