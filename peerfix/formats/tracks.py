"""Where each device was over time: the shape of both `truth.csv` and a file of fixes."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from sys import intern
from typing import NamedTuple

import numpy as np

from peerfix.formats.cells import Labels, Names, Numbers, Times
from peerfix.formats.fixes import NUMBER_COLUMNS, numbers_of
from peerfix.formats.places import PLACE_TITLES, PlaceColumns
from peerfix.formats.tables import Table, open_table, write_table
from peerfix.formats.units import LENGTH
from peerfix.shared.arrays import Flags, Floats, Integers, rows_by_key
from peerfix.shared.messages import Fix
from peerfix.shared.site import Site

TRUTH_COLUMNS = ("time", "device", *PLACE_TITLES)
_ESTIMATES = NUMBER_COLUMNS[2:]
_WIDTH = 1 + len(NUMBER_COLUMNS)


class Track(NamedTuple):
    """One device's rows in order of time. A number that is not given is NaN, and a room or floor is ''."""

    time: Floats
    position: Floats
    radius95: Floats
    standalone: Floats
    collaborative: Floats
    room: Labels
    floor: Labels

    def where(self, rows: Flags | Integers | slice) -> "Track":
        return Track._make(column[rows] for column in self)

    @property
    def placed(self) -> "Track":
        """The rows that have coordinates."""
        unplaced = np.isnan(self.position[:, 0])
        return self.where(~unplaced) if unplaced.any() else self

    def at(self, times: Floats | float) -> Floats:
        """Positions on the straight lines between rows, held beyond the first and the last. NaN if there are none."""
        placed = self.placed
        if not len(placed.time):
            return np.full((*np.shape(times), 2), np.nan)
        return np.stack([np.interp(times, placed.time, axis) for axis in placed.position.T], axis=-1)

    @classmethod
    def from_rows(
        cls, rows: Floats, room: Sequence[str] | Labels | None = None, floor: Sequence[str] | Labels | None = None
    ) -> "Track":
        """From a column of times and as many as are known of x, y and the numbers after them, in any order of rows."""
        rows = np.pad(np.asarray(rows, float), ((0, 0), (0, _WIDTH - rows.shape[1])), constant_values=np.nan)
        rooms, floors = (np.array([""] * len(rows) if labels is None else labels, object) for labels in (room, floor))
        order = np.argsort(rows[:, 0], kind="stable")
        rows = rows[order]
        return cls(rows[:, 0], rows[:, 1:3], rows[:, 3], rows[:, 4:6], rows[:, 6:8], rooms[order], floors[order])


Tracks = Mapping[str, Track]


def read_tracks(path: Path, site: Site) -> Tracks:
    with open_table(path, ("time", "device")) as table:
        return tracks_in(table, site.id_of, Times(), PlaceColumns(site))


def tracks_in(
    table: Table, id_of: Callable[[str], str], times: Times, places: PlaceColumns, device: str | None = None
) -> Tracks:
    """`device` is whose rows they are, if the table has no column to say so."""
    numbers = {} if device is None else {device: 0}
    devices = Names(numbers, id_of)
    estimates = {title: Numbers(LENGTH, optional=True) for title in _ESTIMATES}
    parts = []
    places.require_columns(table)
    for block in table.blocks((*TRUTH_COLUMNS, *estimates)):
        time = times.read(block["time"])
        owners = devices.read(block["device"]) if device is None else np.zeros(len(time), int)
        position, room, floor = places.read(block)
        given = [parser.read(block[title]) if title in block else time * np.nan for title, parser in estimates.items()]
        parts.append((owners, np.column_stack([time, position, *given]), room, floor))
    places.finish()
    for parser in (times, *estimates.values()):
        parser.finish()
    if not parts:
        return {}
    owners, rows, room, floor = map(np.concatenate, zip(*parts, strict=True))
    owned = rows_by_key(owners)
    return {
        name: Track.from_rows(rows[owned[number]], room[owned[number]], floor[owned[number]])
        for name, number in sorted(numbers.items())
    }


class TrackCollector:
    """Keeps what scoring needs of a stream of fixes, at 80 bytes each."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._labels: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, fixes: Iterable[Fix]) -> "TrackCollector":
        for fix in fixes:
            self._rows[fix.device].extend(np.nan if value is None else value for value in (fix.time, *numbers_of(fix)))
            self._labels[fix.device] += intern(fix.room or ""), intern(fix.floor or "")
        return self

    def tracks(self) -> Tracks:
        return {
            device: Track.from_rows(np.reshape(self._rows[device], (-1, _WIDTH)), labels[::2], labels[1::2])
            for device, labels in sorted(self._labels.items())
        }


def write_truth(path: Path, truth: Tracks) -> None:
    """With the columns that some row fills."""
    columns: dict[str, list[object]] = {title: [] for title in TRUTH_COLUMNS}
    for device, track in truth.items():
        x, y = np.where(np.isnan(track.position), None, track.position.round(3)).T  # type: ignore[call-overload]
        values = track.time.round(6), np.full(len(x), device), x, y, track.room, track.floor
        for cells, column in zip(columns.values(), values, strict=True):
            cells += column.tolist()
    unused = {title for title in PLACE_TITLES if all(cell in (None, "") for cell in columns[title])}
    if len(unused) == len(PLACE_TITLES):  # a table needs some column of places to be read again
        unused -= {"x", "y"}
    titles = [title for title in columns if title not in unused]
    write_table(path, titles, zip(*(columns[title] for title in titles), strict=True))
