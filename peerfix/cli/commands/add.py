"""Add a phone or a tag to the site. Hold it against an anchor: this lists what is loudest there, and asks which it is
and what to call it. A phone or a watch also needs its key. Example: peerfix add "Ann's phone" --near kitchen"""

import getpass
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TypeVar

from peerfix.cli import options
from peerfix.cli.output import print_grid
from peerfix.cli.radio import add_radio, listen
from peerfix.scenarios.comparison import Grid
from peerfix.services import adding
from peerfix.services.adding import Candidate
from peerfix.shared import tasks
from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.looks import LONGEST_LOOK, Sighting
from peerfix.shared.site import Site

_SHOWN = 10
_KEY_QUESTION = "Paste its key (docs/fleet.md says how to get it), or type `fixed` if this tag keeps its address: "
_Reply = TypeVar("_Reply")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="what to call it (asked for)")
    parser.add_argument("--near", metavar="ANCHOR", help="the anchor that listens, or its room (this machine's radio)")
    parser.add_argument("--as", dest="new_id", metavar="ID", help="its id (made from the name)")
    seconds = options.whole_number(1, LONGEST_LOOK)
    parser.add_argument("--duration", type=seconds, default=12, metavar="S", help="seconds to listen (12)")
    options.add_site(parser)
    options.add_broker(parser)
    options.add_other_broker(parser, "the gateways")
    add_radio(parser)


def run(arguments: Namespace) -> None:
    site, sightings = tasks.run(_look(arguments))
    heard = adding.candidates(site, sightings)
    shown = heard[:_SHOWN]
    if not shown:
        raise PeerfixError("no phone or tag was heard; wake it, hold it closer, or try a longer --duration")
    print_grid(_grid(shown))
    picked = _ask("Which is it? Its number: ", lambda reply: _pick(shown, reply))
    identity = picked.identity
    if picked.may_rotate:
        print("Phones and watches change such an address every few minutes.")
        identity = _ask(
            _KEY_QUESTION,
            lambda reply: picked.identity if reply.lower() == "fixed" else adding.identity_from_key(reply, heard),
            secret=True,
        )

    def with_id(name: str) -> tuple[str, str]:
        return name, adding.new_id(site, name, arguments.new_id)

    name, device = with_id(arguments.name) if arguments.name else _ask("What is it called? ", with_id)
    print(f"Added {name} as {device} to {tasks.run(_save(arguments, device, name, identity))}.")


async def _look(arguments: Namespace) -> tuple[Site, list[Sighting]]:
    async with options.following_site(arguments, patient=False) as feed:
        site = feed.site
        if feed.why_read_only:
            raise PeerfixError(feed.why_read_only)
    if arguments.name or arguments.new_id:  # before the user has waited
        adding.new_id(site, arguments.name or arguments.new_id, arguments.new_id)
    anchor = arguments.near and adding.find_anchor(site, arguments.near)
    print(f"Hold it against {anchor or 'this machine'} for {arguments.duration} s.", flush=True)
    if anchor:
        brokers = options.broker_from(arguments), options.other_broker_from(arguments)
        return site, await adding.look_through(site, anchor, arguments.duration, *brokers)
    return site, adding.sightings_in(await listen(arguments, arguments.duration))


async def _save(arguments: Namespace, device: str, name: str, identity: str) -> str:
    async with options.following_site(arguments, patient=False) as feed:
        await adding.add_device(feed, device, name, identity)
        return str(feed.where)


def _grid(shown: list[Candidate]) -> Grid:
    rows = [
        [
            f"{number:2}  {heard.identity}",
            f"{heard.level:.0f}",
            str(heard.packets),
            f"in the site as {heard.member}" if heard.member else "a phone or a watch?" * heard.may_rotate,
        ]
        for number, heard in enumerate(shown, 1)
    ]
    return Grid("Loudest first. What is held against the anchor reads over -50 dBm.", ["", "dBm", "Packets", ""], rows)


def _pick(shown: list[Candidate], reply: str) -> Candidate:
    if not (reply.isdecimal() and len(reply) < 9 and 1 <= int(reply) <= len(shown)):
        raise InputError(f"give a number from 1 to {len(shown)}")
    if (picked := shown[int(reply) - 1]).member:
        raise InputError(f"the site has this one already, as {picked.member}")
    return picked


def _ask(question: str, understand: Callable[[str], _Reply], secret: bool = False) -> _Reply:
    """A person is asked again after a wrong reply. A script's next line would answer the wrong question."""
    while True:
        try:
            return understand((getpass.getpass if secret and sys.stdin.isatty() else input)(question).strip())
        except EOFError:
            raise InputError("the input ended before the answer, so nothing was added") from None
        except InputError as error:
            if not sys.stdin.isatty():
                raise
            print(f"{error}. Ctrl+C gives up.")
