"""List what this device hears, with entries ready to paste into the site file. Nothing is stored."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import options
from peerfix.cli.output import print_grid
from peerfix.cli.radio import add_radio, listen
from peerfix.formats.site_file import load_site
from peerfix.services.census import Census
from peerfix.shared import tasks
from peerfix.shared.names import canonical_identity

_ENTRIES = 8


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, metavar="FILE", help="name what this site file knows")
    options.add_duration(parser, 10)
    add_radio(parser)


def run(arguments: Namespace) -> None:
    census = Census(load_site(arguments.site) if arguments.site else None)
    for identities, rssi, channel in tasks.run(listen(arguments, arguments.duration)):
        census.add(identities, rssi, channel)
    grid = census.grid(
        f"{len(census.tallies)} transmitters in {arguments.duration} s, loudest first", arguments.duration
    )
    print_grid(grid)
    new = [(identity, level) for identity, _, id_, level, *_ in grid.rows if not id_ and canonical_identity(identity)]
    if new:
        print("# For site.toml. Hold a beacon beside this device to bring it to the top, and fill in its place.")
    for identity, level in new[:_ENTRIES]:
        name = identity[-12:].replace(":", "")
        print(f'\n[anchors.beacon-{name}]  # {level} dBm\nx = 0.0\ny = 0.0\nidentities = ["{identity}"]')
