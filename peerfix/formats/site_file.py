"""`site.toml`: reading it with errors that name the line."""

import difflib
import logging
import os
import re
import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from peerfix.formats.site_checks import doubts
from peerfix.formats.toml_layout import Keys
from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.keys import hide_keys
from peerfix.shared.names import IDENTITY_FORMS, canonical_identity, is_id, not_an_id, to_id
from peerfix.shared.patterns import DevicePatterns
from peerfix.shared.site import COORDINATE_LIMIT, Anchor, Bounds, Device, Plan, Room, Site, room_key

FORMAT_VERSION = 1
MAX_BYTES = 16 << 20
_MAX_DOTTED_PARTS = 64  # tomllib's time and memory grow with the square of a key's depth
_MEMBER_KEYS = ("name", "z", "rssi_1m", "identities", "away_after")
_ANCHOR_KEYS = ("x", "y", "floor", "room", "rssi_offset", *_MEMBER_KEYS)
_ROOM_KEYS = ("points", "name", "floor")
_PLAN_KEYS = ("image", "image_bounds")
TOP_KEYS = (
    "version",
    "name",
    "bounds",
    "away_after",
    "anchors",
    "devices",
    "rooms",
    "floors",
    "espresense",
    *_PLAN_KEYS,
)
ENTRY_KEYS = {"floors": _PLAN_KEYS, "rooms": _ROOM_KEYS, "anchors": _ANCHOR_KEYS, "devices": _MEMBER_KEYS}
PATTERN_KEYS = tuple(field.name for field in fields(DevicePatterns))
_RANGES = {"z": (-10_000, 10_000), "rssi_1m": (-126, -1), "rssi_offset": (-60, 60), "away_after": (1, 1_000_000)}
_MAX_CORNERS = 1000
_MAX_PATTERNS = 200
_log = logging.getLogger(__name__)

TEMPLATE = """\
# A peerfix site. Lengths are in metres and levels in dBm.
version = 1
name = "my-site"  # names the MQTT topics: peerfix/my-site/...

# To learn which room a device is in, nothing needs measuring: say which room each anchor is in.
# For coordinates too, give two opposite corners of the area here, and each anchor its x and y.
# bounds = [[0.0, 0.0], [8.0, 5.0]]

# Anchors stay where they are: beacons, or fixed agents that listen. Replace these examples with
# your own. Ids use A-Z, a-z, 0-9, _ and -.
[anchors.door]
room = "Hall"
# x = 0.0
# y = 0.0
# z = 2.0  # height; optional
# How a beacon is known on the air; `peerfix scan` lists these. An agent needs none.
# identities = ["AA:BB:CC:DD:EE:01"]

[anchors.window]
room = "Living room"
# x = 8.0
# y = 0.0
# identities = ["ibeacon:e2c56db5-dffb-48d2-b060-d0f5a71096e0:1:2"]

[anchors.shelf]
room = "Kitchen"
# x = 4.0
# y = 5.0
# identities = ["eddystone:00112233445566778899:aabbccddeeff"]

# Optional: a room's outline. `peerfix map` lets you draw it over a floor plan.
# [rooms.kitchen]
# points = [[2, 2], [6, 2], [6, 5], [2, 5]]

# A device that runs an agent needs no entry. List one to add facts, or if it only transmits.
# [devices.laptop]
# name = "Sam's laptop"
# z = 0.8          # the height at which it is carried
# rssi_1m = -62.0  # the level that it measures 1 m from an anchor; `peerfix register` writes it
"""


class SiteError(InputError):
    """A fault at `keys` in a site."""

    def __init__(self, reason: str, path: Path, line: int, keys: Keys) -> None:
        super().__init__(reason, path, line)
        self.reason, self.keys = reason, keys


def load_site(path: str | os.PathLike[str], *, check: bool = True) -> Site:
    """Read a site file. Raises `InputError` with the line and cause of the first fault.

    Without `check`, a site that cannot be right, such as one in centimetres, is read all the same.
    """
    path = Path(path)
    return replace(parse_site(read_site_text(path), path, check=check), folder=path.absolute().parent)


def read_site_text(path: Path) -> str:
    """The file as it is, with its line breaks and any byte order mark."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", path, line) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(text) > MAX_BYTES:
        raise InputError(f"a site file may hold at most {MAX_BYTES >> 20} MB", path)
    return text if "\n" in text else text.replace("\r", "\n")


def parse_site(text: str, path: Path, *, check: bool = True) -> Site:
    """`load_site`, for a text. `path` is named in errors, and its folder names a site that has no name."""
    reader = _Reader(text.removeprefix("\ufeff"), path)
    site = reader.site()
    if check:
        reader.check(site)
    return site


def as_list(value: Any) -> list[Any]:
    """Where a list is asked for, one text will do."""
    return value if isinstance(value, list) else [value]


def _quote(value: object) -> str:
    """A mistyped key is nearly the key, and errors end up in logs and bug reports."""
    return quote(hide_keys(value)) if isinstance(value, str) else hide_keys(repr(value))[:80]


class _Reader:
    def __init__(self, text: str, path: Path) -> None:
        self._text, self._path = text, path
        self._owners: dict[str, Keys] = {}
        self._ignored: set[str] = set()
        self._floors: dict[str, Plan] = {}
        self._rooms: dict[str, Room] = {}
        self._implied: set[str] = set()  # rooms with no table
        self._rooms_by_name: dict[str, list[str]] = {}

    def site(self) -> Site:
        document = self._parse()
        version = next((value for key, value in document.items() if key.lower() == "version"), 1)
        if self._number(version, ("version",)) != FORMAT_VERSION:
            cause = f"this peerfix reads format version {FORMAT_VERSION}, not {_quote(version)}; upgrade peerfix"
            raise self._fault(("version",), cause)
        top = self._table(document, (), TOP_KEYS)
        name = top.get("name", self._path.resolve().parent.name or "site")
        if not isinstance(name, str) or not name.strip():
            raise self._fault(("name",), "name must be some text in quotes")
        bounds = self._bounds(top["bounds"], ("bounds",)) if "bounds" in top else None
        self._floors = {
            id_: self._plan(("floors", id_), self._table(table, ("floors", id_), _PLAN_KEYS))
            for id_, table in self._members(top, "floors")
        }
        for title, table in self._members(top, "rooms"):
            self._add_room(("rooms", title), title, self._room(("rooms", title), table))
        anchors = {id_: self._anchor(("anchors", id_), table) for id_, table in self._members(top, "anchors")}
        if not anchors:
            raise self._fault(("anchors",), "there are no anchors; add [anchors.ID] with a room, or with x and y")
        if bounds is None and not self._rooms:
            raise self._fault(
                ("bounds",), "give two corners: bounds = [[x0, y0], [x1, y1]], or give each anchor a room"
            )
        devices = {
            id_: Device(**self._facts(("devices", id_), self._table(table, ("devices", id_), _MEMBER_KEYS)))
            for id_, table in self._members(top, "devices")
        }
        return Site(
            name.strip(),
            bounds,
            self._settle_floors(anchors),
            devices,
            self._rooms,
            self._floors,
            self._plan((), top),
            self._quantities((), top, TOP_KEYS).get("away_after"),
            self._patterns(("espresense",), top.get("espresense", {})),
            named="name" in top,
        )

    def check(self, site: Site) -> None:
        for keys, cause in doubts(site):
            raise self._fault(keys, cause)
        unplaced = [name for name in site.anchors if name not in site.places]
        if site.bounds and unplaced:
            lack = f"anchors.{unplaced[0]} has x and y, or its room has points"
            self._warn(("anchors", unplaced[0]), f"fixes have a room but no coordinates until {lack}")
        elif not site.bounds and not unplaced:
            self._warn(("bounds",), "fixes have a room but no coordinates until the site has bounds")

    def _warn(self, keys: Keys, text: str) -> None:
        _log.warning(locate(text, self._path, self._line_of(keys)))

    def _parse(self) -> dict[str, Any]:
        too_deep = "this is nested too deeply to be a site"
        if dotted := re.search(rf"(?m)^(?:[^.=#\n]*+\.){{{_MAX_DOTTED_PARTS}}}", self._text):
            raise InputError(too_deep, self._path, self._text.count("\n", 0, dotted.start()) + 1)
        try:
            return tomllib.loads(self._text)
        except RecursionError:
            raise InputError(too_deep, self._path) from None
        except ValueError as error:
            cause, _, place = str(error).partition(" (at ")
            lines = self._text.rstrip().split("\n")
            line = min(int(found[1]), len(lines)) if (found := re.match(r"line (\d+)", place)) else len(lines)
            raise InputError(
                f"not valid TOML: {hide_keys(cause)}: {_quote(lines[line - 1].rstrip())}", self._path, line
            ) from None

    def _line_of(self, keys: Keys) -> int:
        """Where the last of `keys` is written, or else the nearest of its parents."""
        at = 0
        for key in keys:
            mention = rf"""(?mi)^[^#\n]*?(?<![\w-])({re.escape(key)})["']?[ \t]*[.\]=]"""
            if found := re.compile(mention).search(self._text, self._text.rfind("\n", 0, at) + 1):
                at = found.start(1)
        return self._text.count("\n", 0, at) + 1

    def _fault(self, keys: Keys, cause: str) -> InputError:
        return SiteError(cause, self._path, self._line_of(keys), keys)

    def _table(self, value: object, keys: Keys, known: Keys) -> dict[str, Any]:
        """The table with its keys in lower case. A near miss is a typo; other keys are the user's own."""
        if not isinstance(value, dict):
            raise self._fault(keys, f"{'.'.join(keys)} must be a table, as in [{'.'.join(keys)}]")
        table = {key.lower(): item for key, item in value.items()}
        if len(table) < len(value):
            raise self._fault(keys, "a key is given twice, in different letter case")
        for key in (key for key in table if key not in known):
            if meant := difflib.get_close_matches(key, known, 1, 0.7):
                raise self._fault((*keys, key), f"unknown key {_quote(key)}; did you mean {meant[0]!r}?")
            if key not in self._ignored and len(self._ignored) < 10:
                self._ignored.add(key)
                self._warn((*keys, key), f"ignoring the key {_quote(key)}")
        return table

    def _members(self, top: dict[str, Any], section: str) -> list[tuple[str, object]]:
        members = top.get(section, {})
        if not isinstance(members, dict):
            raise self._fault((section,), f"write each of the {section} as [{section}.ID]")
        for name in members:
            if section != "rooms" and not is_id(name):
                raise self._fault((section, name), not_an_id(hide_keys(name)))
            if section in ("anchors", "devices"):
                self._claim(canonical_identity(name) or name.lower(), (section, name))
        return list(members.items())

    def _claim(self, alias: str, keys: Keys) -> None:
        owner = self._owners.setdefault(alias, keys)
        if owner[:2] != keys[:2]:
            raise self._fault(keys, f"{_quote(alias)} names both {'.'.join(owner[:2])} and {'.'.join(keys[:2])}")

    def _number(
        self, value: object, keys: Keys, low: float = -COORDINATE_LIMIT, high: float = COORDINATE_LIMIT
    ) -> float:
        if value is None:
            raise self._fault(keys[:-1], f"{'.'.join(keys)} is missing")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self._fault(keys, f"{'.'.join(keys)} must be a number without quotes, not {_quote(value)}")
        if not low <= value <= high:
            raise self._fault(keys, f"{'.'.join(keys)} must lie between {low:g} and {high:g}, not {_quote(value)}")
        return float(value)

    def _bounds(self, corners: object, keys: Keys) -> Bounds:
        match corners:
            case [[x0, y0], [x1, y1]]:
                xs, ys = (sorted(self._number(value, keys) for value in axis) for axis in ((x0, x1), (y0, y1)))
                if xs[0] == xs[1] or ys[0] == ys[1]:
                    raise self._fault(keys, "the bounds enclose no area")
                return Bounds(xs[0], ys[0], xs[1], ys[1])
        raise self._fault(keys, f"give two corners: {keys[-1]} = [[x0, y0], [x1, y1]]")

    def _words(self, table: dict[str, Any], keys: Keys) -> str:
        value = table.get(keys[-1], "")
        if isinstance(value, bool) or not isinstance(value, str | int):  # rooms often go by number
            raise self._fault(keys, f"{'.'.join(keys)} must be some text in quotes")
        return str(value)

    def _patterns(self, keys: Keys, value: object) -> DevicePatterns:
        table = self._table(value, keys, PATTERN_KEYS)
        given = {key: as_list(table.get(key, [])) for key in PATTERN_KEYS}
        for key, patterns in given.items():
            if len(patterns) > _MAX_PATTERNS or not all(isinstance(pattern, str) for pattern in patterns):
                raise self._fault((*keys, key), f'give up to {_MAX_PATTERNS} texts, as in {key} = ["phone:*"]')
        return DevicePatterns(**{key: tuple(patterns) for key, patterns in given.items()})

    def _plan(self, keys: Keys, table: dict[str, Any]) -> Plan:
        corners = table.get("image_bounds")
        return Plan(
            self._words(table, (*keys, "image")),
            None if corners is None else self._bounds(corners, (*keys, "image_bounds")),
        )

    def _floor(self, keys: Keys, table: dict[str, Any]) -> str | None:
        """None if it is not given and there are several: an anchor and its room may get it from each other."""
        if "floor" not in table:
            return next(iter(self._floors)) if len(self._floors) == 1 else None
        for floor in self._floors:
            if floor.lower() == str(table["floor"]).lower():
                return floor
        raise self._no_such_floor(keys, (*keys, "floor"))

    def _no_such_floor(self, keys: Keys, at: Keys) -> InputError:
        listed = ", ".join(self._floors) or "none yet; add [floors.ID]"
        return self._fault(at, f"{'.'.join(keys)}.floor must be one of the floors: {listed}")

    def _settle_floors(self, anchors: dict[str, Anchor]) -> dict[str, Anchor]:
        """An anchor is on its room's floor, and either may be the one that states it."""
        for name, anchor in anchors.items():
            if anchor.room and anchor.floor:
                room = self._rooms[anchor.room]
                if room.floor not in (None, anchor.floor):
                    cause = f"anchors.{name} is on {anchor.floor}, but the room {anchor.room} is on {room.floor}"
                    raise self._fault(("anchors", name, "floor"), f"{cause}; two rooms need two names")
                self._rooms[anchor.room] = replace(room, floor=anchor.floor)
        anchors = {
            name: replace(anchor, floor=self._rooms[anchor.room].floor) if anchor.room else anchor
            for name, anchor in anchors.items()
        }
        floors = [(("anchors", name), anchor.floor) for name, anchor in anchors.items()]
        for keys, floor in floors + [(("rooms", name), room.floor) for name, room in self._rooms.items()]:
            if self._floors and floor is None:
                raise self._no_such_floor(keys, keys)
        return anchors

    def _room(self, keys: Keys, value: object) -> Room:
        table, at = self._table(value, keys, _ROOM_KEYS), (*keys, "points")
        given = table.get("points", [])
        pairs = isinstance(given, list) and all(isinstance(point, list) and len(point) == 2 for point in given)
        points = [(self._number(x, at), self._number(y, at)) for x, y in given] if pairs else []
        if given != [] and (len(set(points)) < 3 or len(points) > _MAX_CORNERS):
            raise self._fault(at, f"give 3 to {_MAX_CORNERS} corners: points = [[x, y], [x, y], [x, y]]")
        corners = points[:-1] if points[:1] == points[-1:] else points
        return Room(tuple(corners), self._words(table, (*keys, "name")), self._floor(keys, table))

    def _add_room(self, keys: Keys, title: str, room: Room) -> str:
        """Free text becomes the room's name, and the nearest id its id."""
        id_ = to_id(title)
        if id_ in self._rooms or not title.strip():
            raise self._fault(keys, f"{_quote(title)} cannot be told from another room; give it another name")
        self._rooms[id_] = room = replace(room, name=room.name or ("" if id_ == title else title))
        for key in {room_key(text) for text in (id_, title, room.name) if text}:
            self._rooms_by_name.setdefault(key, []).append(id_)
        return id_

    def _room_called(self, keys: Keys, text: str, floor: str | None) -> str:
        """A room that an anchor names exists, with or without a table."""
        if text in self._rooms and text not in self._implied:
            return text
        found = self._rooms_by_name.get(room_key(text)) or self._rooms_by_name.get(room_key(to_id(text)))
        if not found:
            return self._imply_room(keys, text, Room(floor=floor))
        here = [id_ for id_ in found if floor is None or self._rooms[id_].floor in (None, floor)]
        if not here and self._implied.issuperset(found):  # a bathroom on each floor
            return self._imply_room(keys, f"{text} {floor}", Room(name=text, floor=floor))
        if len(here or found) > 1:
            raise self._fault(keys, f"several rooms are called {_quote(text)}; use one of {', '.join(found[:10])}")
        return (here or found)[0]

    def _imply_room(self, keys: Keys, title: str, room: Room) -> str:
        self._implied.add(id_ := self._add_room(keys, title, room))
        return id_

    def _anchor(self, keys: Keys, value: object) -> Anchor:
        table = self._table(value, keys, _ANCHOR_KEYS)
        floor, called = self._floor(keys, table), self._words(table, (*keys, "room")).strip()
        room = self._room_called((*keys, "room"), called, floor) if called else None
        x = y = None
        if "x" in table or "y" in table:
            x, y = (self._number(table.get(axis), (*keys, axis)) for axis in "xy")
        elif room is None:
            raise self._fault(keys, f'{".".join(keys)} needs a room, as in room = "Kitchen", or x and y')
        return Anchor(x, y, floor, room, **self._facts(keys, table, _ANCHOR_KEYS))

    def _quantities(self, keys: Keys, table: dict[str, Any], known: Keys) -> dict[str, float]:
        given = [key for key in _RANGES if key in known and key in table]
        return {key: self._number(table[key], (*keys, key), *_RANGES[key]) for key in given}

    def _facts(self, keys: Keys, table: dict[str, Any], known: Keys = _MEMBER_KEYS) -> dict[str, Any]:
        facts = {"name": self._words(table, (*keys, "name")), **self._quantities(keys, table, known)}
        identities = []
        for text in as_list(table.get("identities", [])):
            identity = canonical_identity(str(text))
            if identity is None:
                raise self._fault((*keys, "identities"), f"{_quote(str(text))} is no identity; use {IDENTITY_FORMS}")
            self._claim(identity, (*keys, "identities"))
            identities.append(identity)
        return {**facts, "identities": tuple(identities)}
