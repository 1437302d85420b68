"""Telling a device's agent where the device really is."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, cast

from peerfix.broker.asking import ANSWER_WAIT, NoAnswerError, ask
from peerfix.broker.errors import DeniedError
from peerfix.broker.transport import Broker
from peerfix.formats.typed_lines import parse_place
from peerfix.shared import messages
from peerfix.shared.errors import InputError, PeerfixError, quote
from peerfix.shared.messages import MARK, MARKED, VERSION, Address, Mark, Marked
from peerfix.shared.names import is_id
from peerfix.shared.site import Point, Site, room_key


class MarkError(PeerfixError):
    """A mark was refused, denied or not answered. The message says which."""


class Spot(NamedTuple):
    room: str | None = None
    place: Point | None = None
    floor: str | None = None


async def send_mark(
    broker: Broker,
    site: Site,
    device: str,
    *,
    room: str | None = None,
    place: Point | None = None,
    floor: str | None = None,
    undo: bool = False,
) -> None:
    """Returns once the agent has taken the mark. Raises `MarkError`, or `BrokerError` if the broker is away."""
    x, y = place or (None, None)
    try:
        answer = await ask(
            broker,
            (Address(site.topic_name, device, MARK).topic, Address(site.topic_name, device, MARKED).topic),
            lambda serial: messages.encode(Mark(v=VERSION, serial=serial, room=room, x=x, y=y, floor=floor, undo=undo)),
            lambda payload: cast(Marked, messages.decode(MARKED, payload)),
            ANSWER_WAIT,
        )
    except (DeniedError, NoAnswerError) as error:
        raise MarkError(f"cannot mark {device}: {error}") from None
    if answer.refusal:
        raise MarkError(f"the agent of {device} refused the mark: {''.join(filter(str.isprintable, answer.refusal))}")


def find_device(site: Site, text: str) -> str:
    """By id, identity or name. A device that runs its own agent need not be listed."""
    named = [name for name, device in site.devices.items() if device.name and room_key(device.name) == room_key(text)]
    device = site.resolve(text) or (named[0] if len(named) == 1 else text)
    if device in site.anchors:
        raise InputError(f"{device} is an anchor; its place is in the site file")
    if device not in site.devices and (named or not is_id(device)):
        raise InputError(f"{quote(text)} is not one device of this site; these are: {_listed(named or site.devices)}")
    return device


def read_spot(site: Site, words: Sequence[str], floor: str | None = None) -> Spot:
    """From a room's id or name, in one or several words, or from X and Y."""
    if floor is not None:
        floors = [name for name in site.floors if room_key(name) == room_key(floor)]
        if not floors:
            raise InputError(f"{quote(floor)} is no floor of this site; these are: {_listed(site.floors)}")
        floor = floor if floor in floors else floors[0]
    text = " ".join(words)
    if rooms := [name for name in site.rooms_called(text) if floor is None or site.rooms[name].floor == floor]:
        if rooms[1:]:
            raise InputError(f"several rooms are called {quote(text)}; give one's id: {_listed(rooms)}")
        return Spot(room=rooms[0])
    try:
        x, y = parse_place(text)
    except ValueError:
        choices = [name for name, room in site.rooms.items() if floor is None or room.floor == floor]
        raise InputError(f"{quote(text)} is neither X Y nor a room; these are: {_listed(choices)}") from None
    if not site.area.contains(x, y):
        raise InputError("{:g}, {:g} is outside the site: {:g}, {:g} to {:g}, {:g}".format(x, y, *site.area))
    if floor is None and len(site.floors) > 1:
        raise InputError(f"say on which floor, with --floor: {_listed(site.floors)}")
    return Spot(place=(x, y), floor=floor)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(islice(names, 30)) or "none"
