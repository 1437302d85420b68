"""List what this device hears, or what other systems' gateways report, with entries ready to paste into the
site file. Nothing is stored."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import gateway_options, options
from peerfix.cli.output import print_grid
from peerfix.cli.radio import add_radio, listen
from peerfix.formats.site_file import load_site
from peerfix.services.census import Census
from peerfix.shared import tasks
from peerfix.shared.site import Site


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, metavar="FILE", help="name what this site file knows (site.toml)")
    options.add_duration(parser, 10)
    add_radio(parser)
    parser.add_argument("--gateways", action="store_true", help="listen to the gateways on a broker, not to the radio")
    gateway_options.add_gateways(parser)


def run(arguments: Namespace) -> None:
    usual = Path("site.toml")
    path = arguments.site or (usual if usual.is_file() else None)
    site = load_site(path) if path else None
    census = Census(site)
    entries = _ask_gateways(arguments, site, census) if arguments.gateways else _ask_radio(arguments, census)
    title = f"{len(census.tallies)} transmitters in {arguments.duration} s, loudest first"
    print_grid(census.grid(title, arguments.duration))
    print(entries, end="")


def _ask_radio(arguments: Namespace, census: Census) -> str:
    for identities, rssi, channel in tasks.run(listen(arguments, arguments.duration)):
        census.add(identities, rssi, channel)
    return census.beacon_entries()


def _ask_gateways(arguments: Namespace, site: Site | None, census: Census) -> str:
    survey = gateway_options.survey_from(arguments)
    for gateway, sighting in survey.sightings:
        census.add(sighting.identities, sighting.rssi, name=sighting.name, listener=str(gateway))
    return census.device_entries(survey.new_site("", site))
