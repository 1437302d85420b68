"""Showing the map, for the commands that can."""

from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from peerfix.broker.link import Broker
from peerfix.broker.site_feed import SiteFeed
from peerfix.cli.options import whole_number
from peerfix.shared.site import Site


def add_map(parser: ArgumentParser, optional: bool = True) -> None:
    if optional:
        parser.add_argument("--map", action="store_true", help="also show the live map")
    parser.add_argument("--map-host", default="127.0.0.1", metavar="ADDRESS", help="beyond loopback, a token is needed")
    parser.add_argument("--map-port", type=whole_number(0, 65535), default=8420, metavar="N", help="0 is any (8420)")


@asynccontextmanager
async def showing_map(arguments: Namespace, site: Site | SiteFeed, broker: Broker, **hooks: Any) -> AsyncIterator[None]:
    """Does nothing without --map."""
    if not getattr(arguments, "map", True):
        yield
        return
    from peerfix.web.server import Hooks, serving_map  # aiohttp is slow to load

    if hasattr(progress := hooks.get("replay"), "describe"):

        def set_pace(asked: Any) -> None:
            progress.pace.paused, progress.pace.speed = asked.paused, asked.speed

        hooks |= {"clock": lambda: progress.now, "replay": progress.describe, "set_pace": set_pace}
    if (journal := hooks.pop("journal", None)) and hooks["surveyor"]:
        hooks["mark"] = partial(journal.mark, hooks["surveyor"])
    if isinstance(site, SiteFeed):
        site, hooks["site_file"] = site.site, site.path
    async with serving_map(site, broker, Hooks(**hooks), arguments.map_host, arguments.map_port) as address:
        print(f"The map is at {address}", flush=True)
        yield
