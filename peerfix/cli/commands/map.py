"""Show a site's live map in the browser, edit the site there, and tell it where devices really are."""

import asyncio
from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.mapping import add_map, showing_map
from peerfix.cli.serving import serve


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    add_map(parser, optional=False)


def run(arguments: Namespace) -> None:
    serve(_show(arguments))


async def _show(arguments: Namespace) -> None:
    async with (
        options.following_site(arguments, pictures=True, check=False) as feed,
        showing_map(arguments, feed, options.broker_from(arguments)),
    ):
        await asyncio.Event().wait()
