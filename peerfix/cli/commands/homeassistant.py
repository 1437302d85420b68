"""Give Home Assistant each device's presence, room and position, and the site's health, by MQTT discovery, until
stopped."""

from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.serving import serve
from peerfix.services.home_assistant.service import announce, withdraw
from peerfix.shared import tasks


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    options.add_other_broker(parser, "Home Assistant")
    parser.add_argument("--remove", nargs="*", metavar="ID", help="remove these devices' entities, or all, and end")


def run(arguments: Namespace) -> None:
    if arguments.remove is None:
        serve(_announce(arguments))
    else:
        removal = withdraw(options.site_from(arguments), options.other_broker_from(arguments), arguments.remove)
        print(f"Removed {tasks.run(removal)} entities.")


async def _announce(arguments: Namespace) -> None:
    async with options.following_site(arguments) as feed:
        await announce(feed, options.broker_from(arguments), options.other_broker_from(arguments))
