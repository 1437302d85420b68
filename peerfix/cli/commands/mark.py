"""Tell a device where it really is now. That corrects its fix at once, and teaches the site's radio map.
Examples: `peerfix mark phone kitchen`, `peerfix mark phone 3.5 2 --floor up`, `peerfix mark phone --undo`."""

from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.services.marking import Spot, find_device, read_spot, send_mark
from peerfix.shared import tasks
from peerfix.shared.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("device", help="its id or its name")
    parser.add_argument("where", nargs="*", metavar="WHERE", help="a room's id or name, or X Y in metres")
    parser.add_argument("--floor", metavar="ID", help="for X Y on a site of several floors")
    parser.add_argument("--undo", action="store_true", help="take back the device's latest mark")
    options.add_site(parser)
    options.add_broker(parser)


def run(arguments: Namespace) -> None:
    if arguments.undo == bool(arguments.where) or (arguments.undo and arguments.floor):
        raise InputError("after the device, give either a room, or X Y, or --undo")
    site = options.site_from(arguments)
    device = find_device(site, arguments.device)
    room, place, floor = Spot() if arguments.undo else read_spot(site, arguments.where, arguments.floor)
    broker = options.broker_from(arguments)
    tasks.run(send_mark(broker, site, device, room=room, place=place, floor=floor, undo=arguments.undo))
    if arguments.undo:
        print(f"Took back the latest mark of {device}.")
    else:
        where = f"at {place[0]:g}, {place[1]:g}" if place else f"in {room}"
        print(f"Marked {device} {where}{f' on {floor}' if floor else ''}.")
