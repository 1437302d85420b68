"""Files of fixes: a CSV table, or GeoJSON in the site's own coordinates. `tracks` reads the table."""

import csv
import gzip
import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from peerfix.formats.files import Kind, writing
from peerfix.formats.tables import open_table
from peerfix.shared.errors import InputError, quote
from peerfix.shared.messages import Fix

NUMBER_COLUMNS = ("x", "y", "radius95", "standalone_x", "standalone_y", "collaborative_x", "collaborative_y")
COLUMNS = (
    *("time", "device", *NUMBER_COLUMNS, "anchors", "neighbours", "floor", "room", "blocked", "note"),
    *("room_probability", "age", "outside", "anchor_ids"),
)
_NAME = "peerfix-fixes"
FIXES = Kind(
    "a file of fixes",
    rb'time,device,x,y,radius95,standalone_x,|(\x1f\x8b.{8}|\{"type": "FeatureCollection", "name": ")' + _NAME.encode(),
    private=True,
)
# RFC 7946 knows only longitude and latitude. GDAL, and so QGIS, still reads the older `crs` member.
_SITE_COORDINATES = {"type": "name", "properties": {"name": 'LOCAL_CS["site",UNIT["metre",1]]'}}

AddFixes = Callable[[Iterable[Fix]], None]


def numbers_of(fix: Fix) -> tuple[float | None, ...]:
    """The values of `NUMBER_COLUMNS`."""
    return fix.x, fix.y, fix.radius95, *(fix.standalone or (None, None)), *(fix.collaborative or (None, None))


def _row(fix: Fix) -> tuple[object, ...]:
    links = fix.anchors, len(fix.neighbours)
    first = fix.time, fix.device, *numbers_of(fix), *links, fix.floor, fix.room, " ".join(fix.blocked), fix.note
    return *first, fix.room_probability, fix.age, int(fix.outside), " ".join(fix.anchor_ids)


@contextmanager
def _as_csv(file: BinaryIO) -> Iterator[AddFixes]:
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(COLUMNS)
        yield lambda fixes: writer.writerows(map(_row, fixes))


def _as_gzipped_csv(file: BinaryIO) -> AbstractContextManager[AddFixes]:
    return _as_csv(gzip.GzipFile(f"{_NAME}.csv", "wb", 6, file, mtime=0))  # type: ignore[arg-type]


@contextmanager
def _as_geojson(file: BinaryIO) -> Iterator[AddFixes]:
    """A point per fix, with the table's other columns as its properties."""
    opening = json.dumps({"type": "FeatureCollection", "name": _NAME, "crs": _SITE_COORDINATES, "features": []})
    file.write(opening.removesuffix("]}").encode())
    separator = b"\n"

    def add(fixes: Iterable[Fix]) -> None:
        nonlocal separator
        for fix in fixes:
            properties = dict(zip(COLUMNS, _row(fix), strict=True))
            place = properties.pop("x"), properties.pop("y")
            point = None if None in place else {"type": "Point", "coordinates": place}
            feature = {"type": "Feature", "geometry": point, "properties": properties}
            file.write(separator + msgspec.json.encode(feature, enc_hook=float))
            separator = b",\n"

    yield add
    file.write(b"\n]}\n")


_WRITERS: dict[str, Callable[[BinaryIO], AbstractContextManager[AddFixes]]] = {
    **dict.fromkeys((".csv", ".txt", ""), _as_csv),
    ".csv.gz": _as_gzipped_csv,
    ".geojson": _as_geojson,
}


@contextmanager
def writing_fixes(path: str | os.PathLike[str]) -> Iterator[AddFixes]:
    """Yield a function that adds fixes to a private file, which replaces `path` only if the block succeeds."""
    path = Path(path)
    suffix = "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:]).lower()
    with writing(path, FIXES) as draft:
        if suffix not in _WRITERS:
            raise InputError(f"fixes cannot be written as {quote(suffix)}; use .csv, .csv.gz or .geojson", path)
        with draft.open("wb") as file, _WRITERS[suffix](file) as add:
            yield add


def read_blocked(path: Path) -> dict[tuple[str, str], float]:
    """For each device and far end, the share of the device's fixes in which that link was blocked."""
    fixes: Counter[str] = Counter()
    blocked: Counter[tuple[str, str]] = Counter()
    with open_table(path, ("time", "device")) as table:
        for block in table.blocks(("device", "blocked")) if table.has("blocked") else ():
            for device, cell in zip(block["device"].cells, block["blocked"].cells, strict=True):
                fixes[device] += 1
                blocked.update((device, far) for far in cell.split())
    return {link: count / fixes[link[0]] for link, count in blocked.items()}
