"""`marks.csv`: where somebody said that a device was. Unlike the truth, marks are input to agents."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerfix.formats.cells import Names, Times, read_flags
from peerfix.formats.moments import Span
from peerfix.formats.places import PLACE_TITLES, PlaceColumns
from peerfix.formats.tables import open_table, write_table
from peerfix.shared.errors import locate, quote
from peerfix.shared.messages import VERSION, Mark
from peerfix.shared.site import Site

COLUMNS = ("time", "device", "room", "x", "y", "floor", "undo")
_SLACK = 10.0  # s by which a mark may precede the first packet, or follow the last
_log = logging.getLogger(__name__)


class TimedMark(NamedTuple):
    time: float
    device: str
    mark: Mark


def read_marks(path: Path, site: Site) -> list[TimedMark]:
    """In order of time. Whether the site has such a room or place is for the agent to judge, as it is live."""
    numbers: dict[str, int] = {}
    devices, times, places = Names(numbers, site.id_of), Times(), PlaceColumns(site)
    marks = []
    with open_table(path, ("time", "device")) as table:
        places.require_columns(table)
        for block in table.blocks(("time", "device", *PLACE_TITLES, "undo")):
            time, owners = times.read(block["time"]).tolist(), devices.read(block["device"]).tolist()
            undone = read_flags(block["undo"]) if "undo" in block else [False] * len(time)
            positions, rooms, floors = places.read(block)
            names = list(numbers)
            for row, (position, room, floor, undo) in enumerate(zip(positions, rooms, floors, undone, strict=True)):
                x, y = (None, None) if np.isnan(position[0]) else position.tolist()
                if not (undo or room or x is not None):
                    raise block.get("room", block.get("x", block["device"])).fault(row, "give a room, or x and y")
                mark = Mark(v=VERSION, room=room or None, x=x, y=y, floor=floor or None, undo=undo)
                marks.append(TimedMark(time[row], names[owners[row]], mark))
    times.finish()
    places.finish()
    return sorted(marks, key=lambda timed: timed.time)


def deliverable(marks: Sequence[TimedMark], agents: Collection[str], span: Span, path: Path | None) -> list[TimedMark]:
    """Those of these agents within `span`. An earlier one would be taken at the first tick, and teach a wrong place."""
    timely = [timed for timed in marks if span[0] - _SLACK <= timed.time <= span[1] + _SLACK]
    if len(timely) < len(marks):
        count = f"{len(marks) - len(timely):,} of {len(marks):,} marks"
        cause = f"left out {count}, which lie outside the time of the observations; are they on another clock?"
        _log.warning(locate(cause, path, None))
    if strangers := {timed.device for timed in timely}.difference(agents):
        cause = f"left out the marks of {quote(', '.join(sorted(strangers)))}: the recording has no such device."
        _log.warning(locate(cause, path, None))
    return [timed for timed in timely if timed.device not in strangers]


def mark_row(time: float, device: str, mark: Mark) -> Sequence[object]:
    """The cells under `COLUMNS`, for a CSV writer."""
    return round(time, 6), device, mark.room, mark.x, mark.y, mark.floor, 1 if mark.undo else None


def write_marks(path: Path, marks: Iterable[tuple[float, str, Mark]]) -> None:
    write_table(path, COLUMNS, (mark_row(*timed) for timed in marks))
