"""Showing the map, for the commands that can."""

from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from peerfix.broker.site_feed import FileOrigin, SiteFeed
from peerfix.broker.transport import Broker
from peerfix.broker.watched_site import WatchedSite
from peerfix.cli.options import whole_number
from peerfix.shared.site import Site


def add_map(parser: ArgumentParser, optional: bool = True) -> None:
    if optional:
        parser.add_argument("--map", action="store_true", help="also show the live map")
    parser.add_argument("--map-host", default="127.0.0.1", metavar="ADDRESS", help="beyond loopback, a token is needed")
    parser.add_argument("--map-port", type=whole_number(0, 65535), default=8420, metavar="N", help="0 is any (8420)")


@asynccontextmanager
async def showing_map(
    arguments: Namespace, site: Site | SiteFeed, broker: Broker, site_file: Path | None = None, **hooks: Any
) -> AsyncIterator[None]:
    """Does nothing without --map. A site that is not followed may come with its file, for its images and comments."""
    if not getattr(arguments, "map", True):
        yield
        return
    from peerfix.web.hooks import Hooks
    from peerfix.web.server import serving_map  # aiohttp is slow to load

    origin = FileOrigin(WatchedSite(site_file)) if site_file else None
    feed = site if isinstance(site, SiteFeed) else SiteFeed(site, origin)
    async with serving_map(feed, broker, Hooks(**hooks), arguments.map_host, arguments.map_port) as address:
        print(f"The map is at {address}", flush=True)
        yield
