"""Show the devices on a broker as a live table, or every message as a line of JSON."""

import asyncio
import json
import time
from argparse import ArgumentParser, Namespace

from rich.live import Live

from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.reconnect import follow_topics
from peerfix.cli import options
from peerfix.cli.fleet_table import render
from peerfix.cli.output import console
from peerfix.cli.serving import serve
from peerfix.services.fleet_view import FleetView
from peerfix.shared import messages
from peerfix.shared.names import to_id
from peerfix.shared.tasks import alongside


def configure(parser: ArgumentParser) -> None:
    options.add_broker(parser)
    parser.add_argument("--site-name", metavar="NAME", help="show this site only (all, replays included)")
    parser.add_argument("--json", action="store_true", help="print every decoded message as a line")


def run(arguments: Namespace) -> None:
    broker = options.broker_from(arguments)
    topics = f"{messages.ROOT}/{to_id(arguments.site_name) if arguments.site_name else '+'}/#"
    serve(_print_lines(broker, topics) if arguments.json else _show_table(broker, topics))


async def _print_lines(broker: MqttBroker, topics: str) -> None:
    closed: asyncio.Future[None] = asyncio.Future()

    def deliver(topic: str, payload: bytes) -> None:
        line = {"received": round(time.time(), 3), **messages.describe(topic, payload)}
        try:
            print(json.dumps(line), flush=True)
        except OSError as error:  # the client would take it for a lost connection
            if not closed.done():
                closed.set_exception(error)

    async with alongside(follow_topics(broker, [topics], deliver), "broker"):
        await closed


async def _show_table(broker: MqttBroker, topics: str) -> None:
    view, screen = FleetView(), console()
    async with alongside(
        follow_topics(broker, [topics], lambda *message: view.add(time.monotonic(), *message)), "broker"
    ):
        with Live(console=screen, auto_refresh=False) as live:
            while True:
                await asyncio.sleep(0.5 if screen.is_terminal else 2)
                if screen.is_terminal:
                    live.update(render(view, str(broker), time.monotonic(), max(screen.height - 8, 1)), refresh=True)
                else:
                    screen.print(render(view, str(broker), time.monotonic()))
