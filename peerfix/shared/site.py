"""A site: its bounds, its anchors, and what is known of its devices. Metres and dBm."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from peerfix.shared.adverts import AGENT_PREFIX, address_resolver, agent_token
from peerfix.shared.errors import InputError, quote
from peerfix.shared.names import IRK_PREFIX, canonical_identity, is_id, not_an_id, to_id
from peerfix.shared.patterns import DevicePatterns

Point = tuple[float, float]
COORDINATE_LIMIT = 1e8  # m: leaves room for map projections
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".svg", ".avif", ".bmp")


class Bounds(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, points: Iterable[Point]) -> "Bounds":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def corners(self) -> tuple[Point, Point]:
        return (self.west, self.south), (self.east, self.north)

    @property
    def centre(self) -> Point:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    def contains(self, x: float, y: float) -> bool:
        return self.west <= x <= self.east and self.south <= y <= self.north

    def clamp(self, x: float, y: float) -> Point:
        if self.contains(x, y):
            return x, y
        return min(max(x, self.west), self.east), min(max(y, self.south), self.north)


@dataclass(frozen=True, kw_only=True)
class Device:
    z: float | None = None
    """Height above the floor."""
    rssi_1m: float | None = None
    """The level of a link between a device and an anchor that are 1 m apart."""
    identities: tuple[str, ...] = ()
    name: str = ""
    """To show in place of its id."""
    away_after: float | None = None
    """Seconds of silence after which a device is away, in place of the site's."""


_UNLISTED = Device()


@dataclass(frozen=True)
class Anchor(Device):
    """It has coordinates, a room, or both."""

    x: float | None = None
    y: float | None = None
    floor: str | None = None
    room: str | None = None
    rssi_offset: float = 0.0
    """dB added to each level that this anchor measures: negative for one that reads high."""


@dataclass(frozen=True)
class Room:
    points: tuple[Point, ...] = ()
    """Its outline, if that has been drawn."""
    name: str = ""
    """To show in place of its id."""
    floor: str | None = None

    @cached_property
    def middle(self) -> Point:
        """A point well inside the outline, which the mean of a concave room's corners need not be.

        Horizontal cuts through the corners leave trapezoids. This is the middle of the largest.
        """
        edges = list(pairwise((*self.points, self.points[0])))
        pieces = [(0.0, self.points[0])]
        for low, high in pairwise(sorted({y for _, y in self.points})):
            y = (low + high) / 2
            walls = sorted(
                x0 + (y - y0) * (x1 - x0) / (y1 - y0) for (x0, y0), (x1, y1) in edges if (y0 > y) != (y1 > y)
            )
            for west, east in zip(walls[::2], walls[1::2], strict=True):
                pieces.append(((east - west) * (high - low), ((west + east) / 2, y)))
        return max(pieces)[1]


def room_key(text: str) -> str:
    """What is equal in "Living room", "living_room" and "LIVING-ROOM"."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", text).casefold()).strip()


@dataclass(frozen=True)
class Plan:
    """A picture of a floor, for the map."""

    image: str = ""
    """A path, relative to the site file."""
    image_bounds: Bounds | None = None


@dataclass(frozen=True)
class Site:
    name: str
    bounds: Bounds | None
    """As the site file states them. Fixes lie in `area`."""
    anchors: Mapping[str, Anchor]
    devices: Mapping[str, Device] = field(default_factory=dict)
    rooms: Mapping[str, Room] = field(default_factory=dict)
    floors: Mapping[str, Plan] = field(default_factory=dict)
    """Empty for a site of one floor, whose picture is `plan`. All floors share the bounds."""
    plan: Plan = Plan()
    away_after: float | None = None
    """Seconds of silence after which a device is away. By default that follows its own packet rate."""
    espresense: DevicePatterns = field(default_factory=DevicePatterns)
    """Devices that the bridge tracks although they are not listed."""
    named: bool = field(default=True, compare=False)
    """False if the site file has no name, so that its folder's stands in, which may differ between machines."""
    folder: Path | None = field(default=None, compare=False)
    """Where its file lies, and so its floor plans."""

    @cached_property
    def places(self) -> Mapping[str, Point]:
        """Of the anchors that have one. An anchor with only a room stands amid that room's outline."""
        places = {}
        for name, anchor in self.anchors.items():
            room = self.rooms.get(anchor.room or "")
            if anchor.x is not None and anchor.y is not None:
                places[name] = anchor.x, anchor.y
            elif room and room.points:
                places[name] = room.middle
        return places

    @cached_property
    def measured(self) -> bool:
        """Whether fixes have coordinates, which takes bounds and a place for every anchor."""
        return self.bounds is not None and len(self.places) == len(self.anchors)

    @cached_property
    def area(self) -> Bounds:
        """Where fixes lie: the bounds, grown to take in every room. Raises `InputError` if the site is not measured."""
        if self.bounds is None or not self.measured:
            raise InputError("this needs coordinates: give the site bounds, and each anchor x and y")
        return Bounds.around([*self.bounds.corners, *(point for room in self.rooms.values() for point in room.points)])

    def facts(self, member: str) -> Device:
        """What the site says of an id, which need not be listed."""
        return self.anchors.get(member) or self.devices.get(member) or _UNLISTED

    def without(self, ids: Collection[str]) -> "Site":
        anchors = {name: anchor for name, anchor in self.anchors.items() if name not in ids}
        devices = {name: device for name, device in self.devices.items() if name not in ids}
        return replace(self, anchors=anchors, devices=devices)

    def rooms_called(self, text: str) -> list[str]:
        """The id of the room that a person means by `text`: none, one, or several that share a name."""
        if text in self.rooms:
            return [text]
        by_id = [name for name in self.rooms if room_key(name) == room_key(text)]
        return by_id or [
            name for name, room in self.rooms.items() if room.name and room_key(room.name) == room_key(text)
        ]

    def resolve(self, name: str) -> str | None:
        """The id of whatever goes by `name`: its id in any letter case, or a radio identity."""
        if name in self.anchors or name in self.devices:
            return name
        return self._aliases.get(canonical_identity(name) or name.lower())

    def recognise(self, identities: Sequence[str]) -> str | None:
        """The id behind one packet's canonical identities, of which the last is its address."""
        for identity in identities:
            if member := self._on_air.get(identity):
                return member
        return self._resolve_rotating(identities[-1])

    @cached_property
    def topic_name(self) -> str:
        return to_id(self.name)

    def id_of(self, name: str) -> str:
        """The id of a device that takes part, listed or not. Raises ValueError if `name` cannot be one."""
        resolved = self.resolve(name) or name
        if not is_id(resolved):
            raise ValueError(not_an_id(name))
        return resolved

    def require_geometry(self, geometry: int, made_for: str, what: str, command: str, path: Path | None) -> None:
        """Refuse something that `peerfix <command>` learned in other coordinates."""
        if geometry != self.geometry:
            cause = f"this {what} is of site {quote(made_for)}, and the anchors or bounds here differ"
            raise InputError(f"{cause}; run `peerfix {command}` on data of this site", path)

    @cached_property
    def geometry(self) -> int:
        """A checksum of the bounds and the anchors' places: sites that share it share coordinates."""
        places = sorted((name, x + 0.0, y + 0.0) for name, (x, y) in self.places.items())
        floors = [self.anchors[name].floor for name, *_ in places] if len(self.floors) > 1 else ""
        unplaced = sorted((name, anchor.room) for name, anchor in self.anchors.items() if name not in self.places)
        return zlib.crc32(f"{([edge + 0.0 for edge in self.bounds or ()], places)}{floors}{unplaced or ''}".encode())

    @cached_property
    def _on_air(self) -> dict[str, str]:
        tokens = {AGENT_PREFIX + agent_token(self.topic_name, name): name for name in (*self.anchors, *self.devices)}
        return self._aliases | tokens

    @cached_property
    def _resolve_rotating(self) -> Callable[[str], str | None]:
        keys = {
            alias.removeprefix(IRK_PREFIX): name
            for alias, name in self._aliases.items()
            if alias.startswith(IRK_PREFIX)
        }
        return address_resolver(keys)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {
            canonical_identity(alias) or alias.lower(): name
            for name, member in {**self.anchors, **self.devices}.items()
            for alias in (name, *member.identities)
        }
