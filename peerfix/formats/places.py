"""The columns that say where a device is, in truth, fixes and marks: x and y, a room, a floor."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from peerfix.formats.cells import Labels, Numbers, read_labels
from peerfix.formats.tables import Column, Table
from peerfix.formats.units import LENGTH
from peerfix.shared.arrays import Floats
from peerfix.shared.errors import quote
from peerfix.shared.names import to_id
from peerfix.shared.site import COORDINATE_LIMIT, Site, room_key

PLACE_TITLES = ("x", "y", "room", "floor")


class PlaceColumns:
    """Reads one file. Rooms and floors become the site's ids; one that the site lacks becomes the nearest id."""

    def __init__(self, site: Site, unit: str | None = None) -> None:
        self._site = site
        self._axes = {axis: Numbers(LENGTH, unit=unit, optional=True, limit=COORDINATE_LIMIT) for axis in "xy"}
        self._floor_id: Callable[[str], str] = cache(self._find_floor)
        self._rooms_called = cache(site.rooms_called)

    def require_columns(self, table: Table) -> None:
        missing = [axis for axis in self._axes if not table.has(axis)]
        if len(missing) == 1 or (missing and not table.has("room") and not table.has("floor")):
            lacking = quote(missing[0]) if len(missing) == 1 else "'x' and 'y', or 'room'"
            raise table.fault(f"the header lacks {lacking}; found {quote(', '.join(table.titles))}")

    def read(self, block: Mapping[str, Column]) -> tuple[Floats, Labels, Labels]:
        """Positions, rooms and floors. Coordinates may be left out where the file can name a room or a floor."""
        count = len(next(iter(block.values())).cells)
        position = np.full((count, 2), np.nan)
        if "x" in block:
            position = np.column_stack([parser.read(block[axis]) for axis, parser in self._axes.items()])
            absent = np.isnan(position)
            if "room" in block or "floor" in block:
                absent &= ~absent[:, ::-1]
            for row, axis in np.argwhere(absent)[:1]:
                column = block["xy"[axis]]
                cell = column.cells[row].strip()
                raise column.fault(row, f"{quote(cell)} is not a number" if cell else "the value is missing")
        room, floor = (read_labels(block[title]) if title in block else [""] * count for title in ("room", "floor"))
        floor = [self._floor_id(label) for label in floor]
        pairs = list(zip(room, floor, strict=True))
        ids = {}
        for pair in dict.fromkeys(pairs):
            try:
                ids[pair] = self._room_id(*pair)
            except ValueError as error:
                raise block["room"].fault(pairs.index(pair), str(error)) from None
        return position, np.array([ids[pair] for pair in pairs], object), np.array(floor, object)

    def finish(self) -> None:
        for parser in self._axes.values():
            parser.finish()

    def _find_floor(self, label: str) -> str:
        if not label or label in self._site.floors:
            return label
        return next((floor for floor in self._site.floors if room_key(floor) == room_key(label)), to_id(label))

    def _room_id(self, label: str, floor: str) -> str:
        if not label:
            return ""
        rooms = self._rooms_called(label) or self._rooms_called(to_id(label))
        if len(rooms) > 1:
            on_floor = [room for room in rooms if self._site.rooms[room].floor == floor]
            if len(on_floor) != 1:
                raise ValueError(f"{quote(label)} could be {' or '.join(rooms)}; write the room's id")
            rooms = on_floor
        return rooms[0] if rooms else to_id(label)
