"""Changing a site file that a user wrote. Lines that are not edited stay byte for byte."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from peerfix.formats.site_file import ENTRY_KEYS, PATTERN_KEYS, TOP_KEYS, SiteError, as_list, parse_site
from peerfix.formats.toml_layout import Keys, comments
from peerfix.formats.toml_rewriting import Table, parse, rewrite
from peerfix.shared.errors import InputError, quote
from peerfix.shared.keys import hide_keys, public_identities, public_name, public_patterns
from peerfix.shared.names import to_id
from peerfix.shared.site import Bounds, Site, room_key

_BOM = "\ufeff"
_UNNAMED = Path("site.toml")


class Set(NamedTuple):
    """Give a value to `(key,)` or `(section, id, key)`; None removes the key. A table that is missing is made.

    For `(section, id)` the value is a dict of several keys, or an empty one for an entry that needs none.
    """

    keys: Keys
    value: Any


class Remove(NamedTuple):
    """Erase an entry with its own comments. Anchors in a removed room stay, without it."""

    section: str
    id: str


class Rename(NamedTuple):
    """Give an entry another id, which is not in use. The anchors and rooms that refer to it follow."""

    section: str
    id: str
    new_id: str


Edit = Set | Remove | Rename


def edit_site(text: str, edits: Iterable[Edit], path: Path = _UNNAMED, *, check: bool = True) -> str:
    """The site file `text` after the edits, in their order. Only the result has to be a valid site.

    Raises `InputError`: with `path` and the line if `text` is no site, and with only the cause if an edit is wrong.
    """
    body = text.removeprefix(_BOM)
    site = parse_site(body, path, check=False)
    draft = _Draft(parse(body), site)
    for edit in edits:
        draft.apply(edit)
    draft.follow_references()
    edited = rewrite(body, draft.document, draft.moves)
    try:
        parse_site(edited, path, check=check)
    except SiteError as error:
        entry = ".".join(error.keys[:2]) if error.keys[1:] else ""
        raise InputError(error.reason if entry in error.reason else f"{entry}: {error.reason}") from None
    return _BOM * text.startswith(_BOM) + edited


def without_keys(text: str, name: str | None = None) -> str:
    """A valid site's text, fit to pass on: with fingerprints in place of identity resolving keys.

    What looks like a key in a comment is hidden, and values that peerfix ignores are left out.
    A site with no name gets `name`, since the folder that it is named after does not travel with it.
    """
    text = text.removeprefix(_BOM)
    document = _public(parse(text), TOP_KEYS)
    for section, entries in document.items():
        if known := ENTRY_KEYS.get(section.lower()):
            document[section] = {title: _public(entry, known) for title, entry in entries.items()}
        elif section.lower() == "espresense":
            document[section] = {
                key: _only(given, public_patterns) for key, given in _public(entries, PATTERN_KEYS).items()
            }
    if name is not None:
        document.setdefault(_spelled(document, "name"), name)
    text = rewrite(text, document, {})
    parts, at = [], 0
    for comment in comments(text):
        parts += [text[at : comment.start], hide_keys(text[comment])]
        at = comment.stop
    return "".join([*parts, text[at:]])


def _public(table: Table, known: Keys) -> Table:
    public = {key: value for key, value in table.items() if key.lower() in known}
    if (key := _spelled(public, "identities")) in public:
        public[key] = _only(public[key], public_identities)
    if isinstance(public.get(key := _spelled(public, "name")), str):
        public[key] = public_name(public[key])
    return public


def _only(given: Any, make_public: Callable[[list[str]], list[str]]) -> Any:
    """The public part of a text or a list of them, and `given` itself if that is all of it."""
    texts = [str(item) for item in as_list(given)]
    return given if (public := make_public(texts)) == texts else public


def _spelled(table: Table, key: str) -> str:
    """A key in the letter case that the user gave it."""
    return next((name for name in table if name.lower() == key), key)


def _put(table: Table, key: str, value: Any) -> None:
    if value is None:
        table.pop(_spelled(table, key), None)
    else:
        plain = value.corners if isinstance(value, Bounds) else value
        table[_spelled(table, key)] = msgspec.msgpack.decode(msgspec.msgpack.encode(plain))  # tuples become lists


class _Member(NamedTuple):
    """A room or an anchor that was there before the edits. Ids are the former ones."""

    section: str
    id: str
    table: Table
    room: str | None


class _Draft:
    """A site's data while it is edited, and what became of each entry that it had."""

    def __init__(self, document: Table, site: Site) -> None:
        self.document, self._site = document, site
        self.moves: dict[Keys, Keys | None] = {}
        self._sections = {section: _spelled(document, section) for section in ENTRY_KEYS}
        self._titles = {  # by id, for a room's table may be titled in free text
            section: {to_id(title): title for title in self._entries(section)} for section in ENTRY_KEYS
        }
        self._written = {section: dict(titles) for section, titles in self._titles.items()}
        self._former = {section: {id_: id_ for id_ in getattr(site, section)} for section in ENTRY_KEYS}
        self._set: set[tuple[str, str | None, str]] = set()  # section, former id, key
        self._namesakes: dict[str, list[str]] = defaultdict(list)
        for id_, room in site.rooms.items():
            self._namesakes[room_key(room.name or id_)].append(id_)

    def apply(self, edit: Edit) -> None:
        match edit:
            case Set((key,), value) if key in TOP_KEYS and key not in ENTRY_KEYS:
                _put(self.document, key, value)
            case Set(("espresense", key), value) if key in PATTERN_KEYS:
                _put(self.document.setdefault(_spelled(self.document, "espresense"), {}), key, value)
            case Set((section, id_), dict(values)) if section in ENTRY_KEYS:
                self._entry(section, id_)
                for key, value in values.items():
                    self.apply(Set((section, id_, key), value))
            case Set((section, id_, key), value) if key in ENTRY_KEYS.get(section, ()):
                _put(self._entry(section, id_), key, value)
                self._set.add((section, self._former[section].get(id_), key))
            case Remove(section, id_) if section in ENTRY_KEYS:
                self._move(section, id_, None)
            case Rename(section, id_, new_id) if section in ENTRY_KEYS:
                if new_id != id_:
                    self._move(section, id_, new_id)
            case _:
                raise InputError(f"a site has no {quote(edit[0])}")

    def follow_references(self) -> None:
        """Keep anchors in their rooms and both on their floors, unless an edit has said otherwise."""
        rooms = self._present_ids("rooms")
        members = [
            _Member("rooms", former, self._entry("rooms", id_), former)
            for former, id_ in rooms.items()
            if id_ in self._titles["rooms"]
        ]
        for former, id_ in self._present_ids("anchors").items():
            table = self._entry("anchors", id_)
            members.append(_Member("anchors", former, table, self._follow_room(former, table, rooms)))
        self._follow_floors(members)

    def _present_ids(self, section: str) -> dict[str, str]:
        """By former id, of the entries that stay."""
        return {former: id_ for id_, former in self._former[section].items()}

    def _follow_room(self, anchor: str, table: Table, rooms: dict[str, str]) -> str | None:
        """Returns the former id of the room that the anchor is in now, if it has one."""
        room = self._site.anchors[anchor].room
        if ("anchors", anchor, "room") in self._set:
            room = next(iter(self._site.rooms_called(str(table.get(_spelled(table, "room"))))), None)
        elif room and (rooms.get(room) != room or ("rooms", room, "name") in self._set):
            _put(table, "room", rooms.get(room))
        return room if room in rooms else None

    def _follow_floors(self, members: list[_Member]) -> None:
        """Follow a floor's new id, and state a floor that no longer goes without saying."""
        floors, first = self._present_ids("floors"), next(iter(self._titles["floors"]), None)
        settled = {member.room for member in members if _spelled(member.table, "floor") in member.table}
        for section, former, table, room in members:
            was = getattr(self._site, section)[former].floor
            floor = floors.get(was) if was else first
            if _spelled(table, "floor") in table:
                if floor not in (None, was) and (section, former, "floor") not in self._set:
                    _put(table, "floor", floor)
            elif len(self._titles["floors"]) > 1 and (room is None or room not in settled):
                _put(table, "floor", floor)
                settled.add(room)

    def _entries(self, section: str) -> Table:
        entries: Table = self.document.setdefault(self._sections[section], {})
        return entries

    def _entry(self, section: str, id_: str) -> Table:
        if id_ not in self._titles[section]:
            self._titles[section][id_] = id_
            table = self._entries(section)[id_] = {}
            if former := self._former[section].get(id_):  # a room that so far only anchors named
                self._write_out_room(former, table)
        entry: Table = self._entries(section)[self._titles[section][id_]]
        return entry

    def _write_out_room(self, former: str, table: Table) -> None:
        """Namesakes on other floors get tables too, and their anchors ids, or they would all mean this one."""
        name = self._site.rooms[former].name
        _put(table, "name", name or None)
        namesakes = self._namesakes[room_key(name or former)]
        for other in namesakes if len(namesakes) > 1 else ():
            self._set.add(("rooms", other, "name"))
            if self._former["rooms"].get(other) == other:
                self._entry("rooms", other)

    def _move(self, section: str, id_: str, new_id: str | None) -> None:
        titles, formers = self._titles[section], self._former[section]
        if id_ not in titles and id_ not in formers:
            raise InputError(f"there is no {quote(id_)} among the {section}")
        if new_id in titles or new_id in formers:
            raise InputError(f"there is a {quote(new_id)} among the {section} already")
        table, former = self._entry(section, id_), formers.pop(id_, None)
        title = titles.pop(id_)
        del self._entries(section)[title]
        if new_id is not None:
            if title != id_:
                table.setdefault(_spelled(table, "name"), title)
            titles[new_id], self._entries(section)[new_id] = new_id, table
            if former:
                formers[new_id] = former
        if written := self._written[section].get(former or ""):
            spelled = self._sections[section]
            self.moves[spelled, written] = None if new_id is None else (spelled, new_id)
