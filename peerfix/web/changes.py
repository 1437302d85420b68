"""From what a page has changed to edits of the site file.

The page sends the site as it got it and as it has it now. Only their difference is applied, to the file as that is
now, so whatever was changed elsewhere in the meantime stays.
"""

import secrets
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from peerfix.formats.site_editing import Edit, Remove, Rename, Set
from peerfix.formats.site_file import ENTRY_KEYS, as_list
from peerfix.shared.errors import InputError, quote
from peerfix.shared.keys import public_patterns
from peerfix.shared.names import without_key
from peerfix.shared.site import Bounds, Point, Site


class _Member(Struct, kw_only=True):
    id: str
    was: str | None = None
    """Its id when the page got the site. A new member has none, and inherits nothing from a namesake."""


class _Floor(_Member):
    image: str = ""
    image_bounds: Bounds | None = None


class _Room(_Member):
    name: str = ""
    floor: str | None = None
    points: list[Point] = []


class _Device(_Member):
    name: str = ""
    z: float | None = None
    rssi_1m: float | None = None
    away_after: float | None = None
    identities: list[str] = []


class _Anchor(_Device):
    x: float | None = None
    y: float | None = None
    floor: str | None = None
    room: str | None = None
    rssi_offset: float | None = None


class _Site(Struct):
    name: str
    bounds: Bounds | None
    away_after: float | None
    image: str
    image_bounds: Bounds | None
    espresense: dict[str, list[str]]
    floors: list[_Floor]
    rooms: list[_Room]
    anchors: list[_Anchor]
    devices: list[_Device]


class Change(Struct):
    before: _Site
    after: _Site
    pictures: dict[str, bytes] = {}
    """New floor plans, by name."""


def edits_for(change: Change, site: Site, text: str, *, downloaded: bool) -> list[Edit]:
    """`site` and `text` are the file's. If drafts are `downloaded`, it may already hold some of this one's changes."""
    before, after = change.before, change.after
    if site.name not in (before.name, after.name):
        raise InputError(f"these changes are to {quote(before.name)}, but the map now shows {quote(site.name)}")
    edits: list[Edit] = [
        Set((key,), getattr(after, key) or None)
        for key in ("name", "bounds", "away_after", "image", "image_bounds")
        if getattr(after, key) != getattr(before, key)
    ]
    edits += _pattern_edits(before.espresense, after.espresense, text)
    for section in ENTRY_KEYS:
        edits += _Section(section, site, downloaded).edits(getattr(before, section), getattr(after, section))
    named_before, named_after = ({anchor.room for anchor in side.anchors} for side in (before, after))
    for room in after.rooms:
        if room.was and room.was in named_before and room.id not in named_after:  # it may have no table of its own
            edits.append(Set(("rooms", room.id, "floor"), room.floor))
    return edits


def _merged(held: Sequence[str], before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The texts that the file holds, less those that the page took out, and with those that it put in."""
    kept = [text for text in held if public_patterns([text])[0] not in {*before} - {*after}]
    return list(dict.fromkeys([*kept, *(text for text in after if text not in before)]))


def _pattern_edits(before: Mapping[str, list[str]], after: Mapping[str, list[str]], text: str) -> Iterator[Edit]:
    """A `Site` has only the fingerprints of keys among its patterns, so these come from the text."""
    for key, patterns in after.items():
        if patterns != before.get(key):
            tables = {name.lower(): table for name, table in tomllib.loads(text).items()}
            held = {name.lower(): as_list(given) for name, given in tables.get("espresense", {}).items()}
            yield Set(("espresense", key), _merged(held.get(key, []), before.get(key, []), patterns) or None)


class _Section:
    def __init__(self, name: str, site: Site, downloaded: bool) -> None:
        self._name, self._downloaded = name, downloaded
        self._held: Mapping[str, Any] = getattr(site, name)
        members = (*site.anchors.values(), *site.devices.values())
        self._keys = {without_key(identity): identity for member in members for identity in member.identities}

    def edits(self, before: Sequence[_Member], after: Sequence[_Member]) -> Iterator[Edit]:
        originals = {member.id: member for member in before}
        erased = (originals.keys() - {member.was for member in after}) & self._held.keys()
        kept = {member.was: member.id for member in after if member.was and member.was in self._held}
        renamed = {former: name for former, name in kept.items() if former != name}
        yield from (Remove(self._name, name) for name in sorted(erased))
        interim = {former: secrets.token_hex(6) for former in renamed}  # since two members may swap their ids
        yield from (Rename(self._name, former, interim[former]) for former in renamed)
        yield from (Rename(self._name, interim[former], name) for former, name in renamed.items())
        held = {renamed.get(name, name): member for name, member in self._held.items() if name not in erased}
        for member in after:
            yield from self._member_edits(originals.get(member.was or ""), member, held.get(member.id))

    def _member_edits(self, before: _Member | None, after: _Member, held: Any) -> Iterator[Edit]:
        was, now = structs.asdict(before or type(after)(id=after.id)), structs.asdict(after)
        changed = {key: value for key, value in now.items() if key not in ("id", "was") and value != was[key]}
        if before and not changed:
            return
        if before and held is None:
            raise InputError(f"{quote(before.id)} has meanwhile been taken out of the site; erase it here too")
        if not before and held is not None and not self._downloaded:
            raise InputError(f"the site has meanwhile got another {quote(after.id)}; give this one another id")
        if "identities" in changed:
            merged = _merged(held.identities if held else (), was["identities"], now["identities"])
            changed["identities"] = [self._keys.get(identity, identity) for identity in merged]
        yield Set((self._name, after.id), {key: None if value in ("", []) else value for key, value in changed.items()})
