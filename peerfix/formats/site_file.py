"""`site.toml`: reading it with errors that name the line, and writing it."""

import difflib
import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.names import IDENTITY_FORMS, IRK_PREFIX, canonical_identity, is_id, not_an_id
from peerfix.shared.site import COORDINATE_LIMIT, Anchor, Bounds, Device, Plan, Room, Site

FORMAT_VERSION = 1
MAX_BYTES = 16 << 20
_MAX_DOTTED_PARTS = 64  # tomllib's time and memory grow with the square of a key's depth
_DEVICE_KEYS = ("z", "rssi_1m", "identities")
_PLAN_KEYS = ("image", "image_bounds")
_MAX_CORNERS = 1000
_log = logging.getLogger(__name__)

Keys = tuple[str, ...]

TEMPLATE = """\
# A peerfix site. Lengths are in metres and levels in dBm. Every agent gets the same file.
version = 1
name = "my-site"  # names the MQTT topics: peerfix/my-site/...

# Two opposite corners of the area. The origin may be anywhere; fixes stay inside.
bounds = [[0.0, 0.0], [8.0, 5.0]]

# Anchors stand at known places: beacons, or fixed agents that listen. Replace these examples with
# at least three of your own, spread out and not in a line. Ids use A-Z, a-z, 0-9, _ and -.
[anchors.door]
x = 0.0
y = 0.0
z = 2.0  # height; optional
# How a beacon is known on the air; `peerfix scan` lists these. An agent needs none.
# identities = ["AA:BB:CC:DD:EE:01"]

[anchors.window]
x = 8.0
y = 0.0
# identities = ["ibeacon:e2c56db5-dffb-48d2-b060-d0f5a71096e0:1:2"]

[anchors.shelf]
x = 4.0
y = 5.0
# identities = ["eddystone:00112233445566778899:aabbccddeeff"]

# Optional: rooms, which each fix then names. `peerfix map` lets you draw them over a floor plan.
# [rooms.kitchen]
# points = [[0, 0], [4, 0], [4, 5], [0, 5]]

# A device that runs an agent needs no entry. List one to add facts, or if it only transmits.
# [devices.laptop]
# z = 0.8          # the height at which it is carried
# rssi_1m = -62.0  # the level that it measures 1 m from an anchor; `peerfix register` writes it
"""


def load_site(path: str | os.PathLike[str]) -> Site:
    """Read a site file. Raises `InputError` with the line and cause of the first fault."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", path, line) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(text) > MAX_BYTES:
        raise InputError(f"a site file may hold at most {MAX_BYTES >> 20} MB", path)
    return parse_site(text, path)


def parse_site(text: str, path: Path) -> Site:
    return _Reader(text, path).site()


def _discreetly(text: str) -> str:
    before, key, _ = text.lower().partition(IRK_PREFIX)
    return quote(f"{before}{key}..." if key else text)


class _Reader:
    def __init__(self, text: str, path: Path) -> None:
        self._text, self._path = text, path
        self._owners: dict[str, Keys] = {}
        self._ignored: set[str] = set()
        self._floors: dict[str, Plan] = {}

    def site(self) -> Site:
        document = self._parse()
        version = next((value for key, value in document.items() if key.lower() == "version"), 1)
        if self._number(version, ("version",)) != FORMAT_VERSION:
            cause = f"this peerfix reads format version {FORMAT_VERSION}, not {quote(version)}; upgrade peerfix"
            raise self._fault(("version",), cause)
        top = self._table(
            document, (), ("version", "name", "bounds", "anchors", "devices", "rooms", "floors", *_PLAN_KEYS)
        )
        name = top.get("name", self._path.resolve().parent.name or "site")
        if not isinstance(name, str) or not name.strip():
            raise self._fault(("name",), "name must be some text in quotes")
        bounds = self._bounds(top.get("bounds"), ("bounds",))
        self._floors = {
            id_: self._plan(("floors", id_), self._table(table, ("floors", id_), _PLAN_KEYS))
            for id_, table in self._members(top, "floors")
        }
        rooms = {id_: self._room(("rooms", id_), table) for id_, table in self._members(top, "rooms")}
        anchors = {id_: self._anchor(("anchors", id_), table) for id_, table in self._members(top, "anchors")}
        if not anchors:
            raise self._fault(("anchors",), "there are no anchors; add [anchors.ID] with x and y")
        devices = {
            id_: Device(**self._facts(("devices", id_), self._table(table, ("devices", id_), _DEVICE_KEYS)))
            for id_, table in self._members(top, "devices")
        }
        return Site(name.strip(), bounds, anchors, devices, rooms, self._floors, self._plan((), top))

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
            raise InputError(f"not valid TOML: {cause}: {_discreetly(lines[line - 1])}", self._path, line) from None

    def _line_of(self, keys: Keys) -> int:
        """Where the last of `keys` is written, or else the nearest of its parents."""
        at = 0
        for key in keys:
            mention = rf"""(?mi)^[^#\n]*?(?<![\w-])({re.escape(key)})["']?[ \t]*[.\]=]"""
            if found := re.compile(mention).search(self._text, self._text.rfind("\n", 0, at) + 1):
                at = found.start(1)
        return self._text.count("\n", 0, at) + 1

    def _fault(self, keys: Keys, cause: str) -> InputError:
        return InputError(cause, self._path, self._line_of(keys))

    def _table(self, value: object, keys: Keys, known: Keys) -> dict[str, Any]:
        """The table with its keys in lower case. A near miss is a typo; other keys are the user's own."""
        if not isinstance(value, dict):
            raise self._fault(keys, f"{'.'.join(keys)} must be a table, as in [{'.'.join(keys)}]")
        table = {key.lower(): item for key, item in value.items()}
        if len(table) < len(value):
            raise self._fault(keys, "a key is given twice, in different letter case")
        for key in (key for key in table if key not in known):
            if meant := difflib.get_close_matches(key, known, 1, 0.7):
                raise self._fault((*keys, key), f"unknown key {quote(key)}; did you mean {meant[0]!r}?")
            if key not in self._ignored and len(self._ignored) < 10:
                self._ignored.add(key)
                _log.warning(locate(f"ignoring the key {quote(key)}", self._path, self._line_of((*keys, key))))
        return table

    def _members(self, top: dict[str, Any], section: str) -> list[tuple[str, object]]:
        members = top.get(section, {})
        if not isinstance(members, dict):
            raise self._fault((section,), f"write each of the {section} as [{section}.ID]")
        for name in members:
            if not is_id(name):
                raise self._fault((section, name), not_an_id(name))
            if section in ("anchors", "devices"):
                self._claim(canonical_identity(name) or name.lower(), (section, name))
        return list(members.items())

    def _claim(self, alias: str, keys: Keys) -> None:
        owner = self._owners.setdefault(alias, keys)
        if owner[:2] != keys[:2]:
            raise self._fault(keys, f"{_discreetly(alias)} names both {'.'.join(owner[:2])} and {'.'.join(keys[:2])}")

    def _number(
        self, value: object, keys: Keys, low: float = -COORDINATE_LIMIT, high: float = COORDINATE_LIMIT
    ) -> float:
        if value is None:
            raise self._fault(keys[:-1], f"{'.'.join(keys)} is missing")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self._fault(keys, f"{'.'.join(keys)} must be a number without quotes, not {quote(value)}")
        if not low <= value <= high:
            raise self._fault(keys, f"{'.'.join(keys)} must lie between {low:g} and {high:g}, not {quote(value)}")
        return float(value)

    def _bounds(self, corners: object, keys: Keys) -> Bounds:
        match corners:
            case [[x0, y0], [x1, y1]]:
                xs, ys = (sorted(self._number(value, keys) for value in of) for of in ((x0, x1), (y0, y1)))
                if xs[0] == xs[1] or ys[0] == ys[1]:
                    raise self._fault(keys, "the bounds enclose no area")
                return Bounds(xs[0], ys[0], xs[1], ys[1])
        raise self._fault(keys, f"give two corners: {keys[-1]} = [[x0, y0], [x1, y1]]")

    def _words(self, table: dict[str, Any], keys: Keys) -> str:
        value = table.get(keys[-1], "")
        if not isinstance(value, str):
            raise self._fault(keys, f"{'.'.join(keys)} must be some text in quotes")
        return value

    def _plan(self, keys: Keys, table: dict[str, Any]) -> Plan:
        corners = table.get("image_bounds")
        return Plan(
            self._words(table, (*keys, "image")),
            None if corners is None else self._bounds(corners, (*keys, "image_bounds")),
        )

    def _floor(self, keys: Keys, table: dict[str, Any]) -> str | None:
        if "floor" not in table and len(self._floors) < 2:
            return next(iter(self._floors), None)
        given = str(table.get("floor", ""))
        for floor in self._floors:
            if floor.lower() == given.lower():
                return floor
        listed = ", ".join(self._floors) or "none yet; add [floors.ID]"
        raise self._fault(
            (*keys, "floor") if given else keys, f"{'.'.join(keys)}.floor must be one of the floors: {listed}"
        )

    def _room(self, keys: Keys, value: object) -> Room:
        table, at = self._table(value, keys, ("points", "name", "floor")), (*keys, "points")
        given = table.get("points")
        pairs = isinstance(given, list) and all(isinstance(point, list) and len(point) == 2 for point in given)
        points = [(self._number(x, at), self._number(y, at)) for x, y in given] if given and pairs else []
        if len(set(points)) < 3 or len(points) > _MAX_CORNERS:
            raise self._fault(
                at if given else keys, f"give 3 to {_MAX_CORNERS} corners: points = [[x, y], [x, y], [x, y]]"
            )
        corners = points[:-1] if points[0] == points[-1] else points
        return Room(tuple(corners), self._words(table, (*keys, "name")), self._floor(keys, table))

    def _anchor(self, keys: Keys, value: object) -> Anchor:
        table = self._table(value, keys, ("x", "y", "floor", *_DEVICE_KEYS))
        x, y = (self._number(table.get(axis), (*keys, axis)) for axis in "xy")
        return Anchor(x, y, self._floor(keys, table), **self._facts(keys, table))

    def _facts(self, keys: Keys, table: dict[str, Any]) -> dict[str, Any]:
        facts: dict[str, Any] = {
            key: self._number(table[key], (*keys, key), low, high)
            for key, low, high in (("z", -10_000, 10_000), ("rssi_1m", -126, -1))
            if key in table
        }
        given = table.get("identities", [])
        identities = []
        for text in given if isinstance(given, list) else [given]:
            identity = canonical_identity(str(text))
            if identity is None:
                raise self._fault(
                    (*keys, "identities"), f"{_discreetly(str(text))} is no identity; use {IDENTITY_FORMS}"
                )
            self._claim(identity, (*keys, "identities"))
            identities.append(identity)
        return {**facts, "identities": tuple(identities)}
