"""Positions over time, per device: the shape of both `truth.csv` and `fixes.csv`."""

import csv
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.files import Kind, writing
from peerfix.formats.tables import open_table
from peerfix.shared.arrays import Floats, rows_by_key
from peerfix.shared.messages import Fix
from peerfix.shared.site import COORDINATE_LIMIT

REQUIRED = ("time", "device", "x", "y")
_OPTIONAL = ("radius95", "standalone_x", "standalone_y", "collaborative_x", "collaborative_y")
_WIDTH = 3 + len(_OPTIONAL)
FIX_COLUMNS = (*REQUIRED, *_OPTIONAL, "anchors", "neighbours", "floor", "room", "blocked", "note")
_FIXES = Kind("a file of fixes", b"time,device,x,y,radius95,standalone_x,", private=True)


class Track(NamedTuple):
    """One device's rows in order of time. What a file or a method does not give is NaN."""

    time: Floats
    position: Floats
    radius95: Floats
    standalone: Floats
    collaborative: Floats

    def at(self, times: Floats | float) -> Floats:
        """Positions on the straight lines between rows, held beyond the first and the last."""
        return np.stack([np.interp(times, self.time, axis) for axis in self.position.T], axis=-1)

    @classmethod
    def from_rows(cls, rows: Floats) -> "Track":
        """From columns of time, x, y and any of the optional ones that follow, in any order of rows."""
        rows = np.pad(rows, ((0, 0), (0, _WIDTH - rows.shape[1])), constant_values=np.nan)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        return cls(rows[:, 0], rows[:, 1:3], rows[:, 3], rows[:, 4:6], rows[:, 6:8])


Tracks = Mapping[str, Track]


def read_tracks(path: Path, id_of: Callable[[str], str], day_first: bool | None = None) -> Tracks:
    numbers: dict[str, int] = {}
    devices = Names(numbers, id_of)
    parsers = {"time": Times(day_first), "x": Numbers(limit=COORDINATE_LIMIT), "y": Numbers(limit=COORDINATE_LIMIT)}
    parsers |= {title: Numbers(optional=True) for title in _OPTIONAL}
    owners, values = [np.zeros(0, int)], [np.zeros((0, len(parsers)))]
    with open_table(path, REQUIRED) as table:
        for block in table.blocks(("device", *parsers)):
            owners.append(devices.read(block["device"]))
            absent = np.full(len(owners[-1]), np.nan)
            values.append(
                np.stack([of.read(block[title]) if title in block else absent for title, of in parsers.items()], 1)
            )
    for parser in parsers.values():
        parser.finish()
    rows, owned = np.concatenate(values), rows_by_key(np.concatenate(owners))
    return {name: Track.from_rows(rows[owned[number]]) for name, number in sorted(numbers.items())}


def read_blocked(path: Path) -> dict[tuple[str, str], float]:
    """For each device and far end, the share of the device's fixes in which that link was blocked."""
    fixes: Counter[str] = Counter()
    blocked: Counter[tuple[str, str]] = Counter()
    with open_table(path, REQUIRED) as table:
        for block in table.blocks(("device", "blocked")) if table.has("blocked") else ():
            for device, cell in zip(block["device"].cells, block["blocked"].cells, strict=True):
                fixes[device] += 1
                blocked.update((device, far) for far in cell.split())
    return {link: count / fixes[link[0]] for link, count in blocked.items()}


def _numbers(fix: Fix) -> tuple[float | None, ...]:
    return fix.x, fix.y, fix.radius95, *(fix.standalone or (None, None)), *(fix.collaborative or (None, None))


class TrackCollector:
    """Keeps the numbers of a stream of fixes, at 64 bytes each."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, fixes: Iterable[Fix]) -> "TrackCollector":
        for fix in fixes:
            self._rows[fix.device].extend(np.nan if value is None else value for value in (fix.time, *_numbers(fix)))
        return self

    def tracks(self) -> Tracks:
        return {device: Track.from_rows(np.reshape(rows, (-1, _WIDTH))) for device, rows in sorted(self._rows.items())}


@contextmanager
def writing_fixes(path: str | os.PathLike[str]) -> Iterator[Callable[[Iterable[Fix]], None]]:
    """Yield a function that adds fixes to a file, which replaces `path` only if the block succeeds."""
    with writing(Path(path), _FIXES) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(FIX_COLUMNS)
        yield lambda fixes: writer.writerows(
            (
                fix.time,
                fix.device,
                *_numbers(fix),
                fix.anchors,
                len(fix.neighbours),
                fix.floor,
                fix.room,
                " ".join(fix.blocked),
                fix.note,
            )
            for fix in fixes
        )


def write_truth(path: Path, truth: Tracks) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(REQUIRED)
        for device, track in truth.items():
            rows = zip(track.time.round(6).tolist(), track.position.round(3).tolist(), strict=True)
            writer.writerows((time, device, x, y) for time, (x, y) in rows)
