"""Show the members on a broker and the fleet's health as a live table, or every message as a line of JSON."""

import asyncio
import json
import time
from argparse import ArgumentParser, Namespace
from functools import partial

from rich.live import Live

from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.reconnect import follow_topics
from peerfix.cli import options
from peerfix.cli.fleet_table import render
from peerfix.cli.output import console
from peerfix.cli.serving import serve
from peerfix.services.watching import Watch
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.names import to_id
from peerfix.shared.tasks import alongside

_ROWS_A_SECOND = 100  # into a file or a pipe, which gets the whole table each time


def configure(parser: ArgumentParser) -> None:
    options.add_broker(parser)
    options.add_site(parser)
    parser.add_argument("--site-name", metavar="NAME", help="show this site only (all, replays included)")
    parser.add_argument("--json", action="store_true", help="print every decoded message as a line")


def run(arguments: Namespace) -> None:
    broker = options.broker_from(arguments)
    watch = Watch(broker, arguments.site_name and to_id(arguments.site_name))
    serve(_print_lines(broker, watch.topics) if arguments.json else _show_table(watch, str(broker), arguments))


async def _print_lines(broker: MqttBroker, topics: list[str]) -> None:
    closed: asyncio.Future[None] = asyncio.Future()

    def deliver(topic: str, payload: bytes, **remarks: bool) -> None:
        line = {"received": round(time.time(), 3), **remarks, **messages.describe(topic, payload)}
        try:
            print(json.dumps(line), flush=True)
        except OSError as error:  # the client would take it for a lost connection
            if not closed.done():
                closed.set_exception(error)

    async with alongside(follow_topics(broker, topics, deliver, on_retained=partial(deliver, retained=True)), "broker"):
        await closed


async def _show_table(watch: Watch, title: str, arguments: Namespace) -> None:
    screen, given = console(), options.site_is_given(arguments)
    async with alongside(watch.follow(partial(options.following_site, arguments), site_required=given), "watch"):
        with Live(console=screen, auto_refresh=False) as live:
            while True:
                await asyncio.sleep(0.5 if screen.is_terminal else max(2, len(watch.view.devices) / _ROWS_A_SECOND))
                height = screen.height if screen.is_terminal else None
                table = render(watch.view, title, elapsed(), watch.site, height, watch.outdated)
                if screen.is_terminal:
                    live.update(table, refresh=True)
                else:
                    screen.print(table)
