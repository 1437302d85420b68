"""Show a site's live map in the browser, and draw its anchors and rooms over a floor plan."""

import asyncio
from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.mapping import add_map, showing_map
from peerfix.cli.serving import serve
from peerfix.formats.site_file import load_site


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    add_map(parser, optional=False)


def run(arguments: Namespace) -> None:
    serve(_show(arguments))


async def _show(arguments: Namespace) -> None:
    async with showing_map(
        arguments, load_site(arguments.site), options.broker_from(arguments), site_file=arguments.site
    ):
        await asyncio.Event().wait()
