"""Run one device's agent. It scans and advertises over Bluetooth, unless lines of
`transmitter,rssi[,channel]` arrive on standard input or an option names another source.
On an anchor it also locates its share of the site's tags."""

import asyncio
import logging
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from peerfix.agents.core import Core
from peerfix.cli import method_options, options
from peerfix.cli.output import report_fallbacks, report_skipped
from peerfix.cli.radio import add_radio
from peerfix.cli.serving import serve
from peerfix.services.agent import AgentOptions, AgentService
from peerfix.shared.batching import batching_loop
from peerfix.shared.messages import Fix, NoFix, encode
from peerfix.shared.typos import typo_hint

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    options.add_broker(parser)
    parser.add_argument("--source", choices=("radio", "lines", "none"), help="use this source and no other")
    add_radio(parser)
    parser.add_argument("--replay", type=Path, metavar="RECORDING", help="take observations from a recording")
    parser.add_argument("--no-advertise", dest="advertise", action="store_false", help="only listen")
    parser.add_argument("--track", action="append", default=[], metavar="ID", help="locate this tag here, in any case")
    parser.add_argument("--no-hosting", dest="hosting", action="store_false", help="leave tags to the other anchors")
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="also save what this device hears")
    parser.add_argument("--json", action="store_true", help="also print each position as a line of JSON")
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    # A sniffer's packets are timed by their arrival here, which must stay sharp.
    serve(_run(arguments), asyncio.SelectorEventLoop if arguments.sniffer else batching_loop)


async def _run(arguments: Namespace) -> None:
    arguments.learning &= not arguments.replay  # a recording must not teach a live site
    method = method_options.method_from(arguments)
    async with options.following_site(arguments, pictures=bool(arguments.record)) as feed:
        device, tracks = options.id_from(arguments, feed.site), options.tags_from(arguments, feed)
        if hint := typo_hint(feed.site, device):
            _log.warning(hint)
        report_fallbacks(method, feed.site, [device, *tracks], arguments.peers)
        settings = AgentOptions(
            device=device,
            tracks=tracks,
            share_tags=arguments.hosting,
            source=arguments.source,
            adapter=arguments.adapter,
            sniffer=arguments.sniffer,
            replay=arguments.replay,
            advertise=arguments.advertise,
            record=arguments.record,
        )
        make_core = partial(Core, method=method, peers=arguments.peers)
        agent = AgentService(feed, options.broker_from(arguments), settings, make_core)
        try:
            await agent.run(_print if arguments.json else None)
        finally:
            report_skipped(agent.host.dropped)


def _print(position: Fix | NoFix) -> None:
    print(encode(position).decode(), flush=True)
