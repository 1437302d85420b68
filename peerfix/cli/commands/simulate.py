"""Make a simulated recording: a place from one of the two papers, a home, or a generic site."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli.options import add_seed, whole_number
from peerfix.formats.files import new_folder
from peerfix.scenarios.simulation.generic import MAX_SECONDS, simulate_site
from peerfix.scenarios.simulation.homes import simulate_home
from peerfix.scenarios.simulation.house import simulate_house
from peerfix.scenarios.simulation.office import CONFIGURATIONS, SECONDS, simulate_office
from peerfix.scenarios.simulation.shadow_room import simulate_shadow_room


def configure(parser: ArgumentParser) -> None:
    scenes = parser.add_subparsers(dest="scene", required=True)
    office = scenes.add_parser("office", help="seven beacons and five registered phones, as in the paper")
    office.add_argument(
        "--config", type=int, choices=CONFIGURATIONS, help="only this one (all, in config-1 to config-7)"
    )
    room = scenes.add_parser("room", help="the body-shadowing paper's room, with someone in the way")
    room.add_argument("--case", type=int, choices=(1, 2), default=1, help="ten stops, or laps (1)")
    house = scenes.add_parser("house", help="two floors with rooms, a beacon in each, and ten devices")
    home = scenes.add_parser("home", help="a random home with fewer nodes than rooms, and people who mostly sit")
    home.add_argument("--rooms", type=whole_number(1), default=8, metavar="N", help="(8)")
    home.add_argument("--nodes", type=whole_number(1), default=4, metavar="N", help="that listen (4)")
    home.add_argument("--people", type=whole_number(1), default=1, metavar="N", help="with a phone each (1)")
    home.add_argument("--stay", type=whole_number(1), default=120, metavar="S", help="a usual stay in one seat (120)")
    home.add_argument("--rate", type=float, default=1, metavar="HZ", help="packets that each sends a second (1)")
    site = scenes.add_parser("site", help="a hall with any number of standing and walking devices")
    site.add_argument("--static", type=whole_number(0), default=4, metavar="N", help="devices that stand still (4)")
    site.add_argument("--walkers", type=whole_number(0), default=4, metavar="N", help="devices that walk (4)")
    site.add_argument("--people", type=whole_number(0), default=0, metavar="N", help="who carry no device (0)")
    site.add_argument("--anchors", type=whole_number(1), default=6, metavar="N", help="beacons (6)")
    site.add_argument("--size", type=float, nargs=2, default=(20, 12), metavar=("X", "Y"), help="metres (20 12)")
    site.add_argument("--rate", type=float, default=3, metavar="HZ", help="packets that each sends a second (3)")
    for scene in (home, site):
        scene.add_argument("--building-seed", type=whole_number(0), metavar="N", help="picks the building (--seed)")
    for scene in (office, room, house, home, site):
        scene.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
        add_seed(scene)
    for scene in (office, house, home, site):
        scene.add_argument(
            "--duration", type=whole_number(1, MAX_SECONDS), default=SECONDS, metavar="S", help="seconds (120)"
        )


def run(arguments: Namespace) -> None:
    with new_folder(arguments.out) as draft:
        if arguments.scene == "site":
            settings = {
                name: getattr(arguments, name)
                for name in ("static", "walkers", "people", "anchors", "rate", "seed", "building_seed")
            }
            simulate_site(size=tuple(arguments.size), seconds=arguments.duration, **settings).save(draft)
        elif arguments.scene == "home":
            names = "rooms", "nodes", "people", "stay", "rate", "seed", "building_seed"
            simulate_home(seconds=arguments.duration, **{name: getattr(arguments, name) for name in names}).save(draft)
        elif arguments.scene == "room":
            simulate_shadow_room(arguments.case, arguments.seed).save(draft)
        elif arguments.scene == "house":
            simulate_house(arguments.duration, arguments.seed).recording.save(draft)
        elif arguments.config:
            simulate_office(arguments.config, arguments.duration, arguments.seed).save(draft)
        else:
            for number in CONFIGURATIONS:
                simulate_office(number, arguments.duration, arguments.seed).save(draft / f"config-{number}")
    several = arguments.scene == "office" and not arguments.config
    print(f"Wrote a simulation to {arguments.out}{'/config-1 to config-7' if several else ''}.")
