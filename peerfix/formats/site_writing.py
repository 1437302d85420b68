"""Writing site files: whole, or by changing one that a user wrote and keeping its comments."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import InlineTable

from peerfix.formats.site_file import FORMAT_VERSION, parse_site
from peerfix.shared.keys import public_identities, public_patterns
from peerfix.shared.site import Bounds, Point, Site


def _entry(values: dict[str, Any]) -> dict[str, Any]:
    """As TOML wants it: nothing for what is absent, x and y first, and bounds as two corners."""
    ordered = {key: values[key] for key in sorted(values, key=lambda key: key not in ("x", "y"))}
    return {
        key: [value[:2], value[2:]] if isinstance(value, Bounds) else value
        for key, value in ordered.items()
        if value not in (None, (), "") and (key, value) != ("rssi_offset", 0)
    }


def format_site(site: Site, secrets: bool = False) -> str:
    """Identity resolving keys are left out unless asked for, since recordings get passed around."""
    top = {"version": FORMAT_VERSION, "name": site.name, "bounds": site.bounds, "away_after": site.away_after}
    document = _entry(top | asdict(site.plan))
    for section in ("floors", "rooms", "anchors", "devices"):
        for name, member in getattr(site, section).items():
            values = asdict(member)
            if "identities" in values and not secrets:
                values["identities"] = tuple(public_identities(member.identities))
            document.setdefault(section, {})[name] = _entry(values)
    if patterns := _entry(asdict(site.espresense)):
        document["espresense"] = {key: public_patterns(listed) for key, listed in patterns.items()}
    return tomlkit.dumps(document)


def _key(table: Any, wanted: str) -> str:
    """A key as the user spelled it."""
    return next((str(name) for name in table if name.lower() == wanted), wanted)


def _set(table: Any, values: dict[str, Any]) -> None:
    for name, value in _entry(values).items():
        plain = msgspec.json.decode(msgspec.json.encode(value))  # tuples as lists, to compare
        if table.get(_key(table, name)) != plain:
            table[_key(table, name)] = plain


def _member(document: Any, section: str, name: str) -> Any:
    members = document.setdefault(_key(document, section), tomlkit.table(True))
    if name not in members:
        # Dotted keys, as in anchors.a = {...}, can only be followed by more of their kind.
        inline = any(isinstance(member, InlineTable) for member in members.values())
        members[name] = tomlkit.inline_table() if inline else {}
    return members[name]


class _PlacedAnchor(msgspec.Struct):
    x: float
    y: float
    floor: str | None = None


class _DrawnRoom(msgspec.Struct):
    points: list[Point]
    name: str = ""
    floor: str | None = None


class _Plan(msgspec.Struct):
    image: str = ""
    image_bounds: Bounds | None = None


class Drawing(msgspec.Struct):
    """All that the map's editor can change. An anchor or a room that is missing here is removed."""

    bounds: Bounds
    anchors: dict[str, _PlacedAnchor]
    rooms: dict[str, _DrawnRoom]
    plan: _Plan
    floors: dict[str, _Plan]


def redraw(text: str, drawing: Drawing) -> str:
    """The site file `text` with the drawing's changes. Raises `InputError` if that is no valid site."""
    document: Any = tomlkit.parse(text)
    _set(document, {"bounds": drawing.bounds, **msgspec.structs.asdict(drawing.plan)})
    for section in ("floors", "anchors", "rooms"):
        drawn = getattr(drawing, section)
        for gone in [name for name in document.get(_key(document, section), ()) if name not in drawn]:
            del document[_key(document, section)][gone]
        for name, member in drawn.items():
            _set(_member(document, section, name), msgspec.structs.asdict(member))
    redrawn = tomlkit.dumps(document)
    parse_site(redrawn, Path("site.toml"))
    return redrawn
