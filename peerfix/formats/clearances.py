"""`clearance.csv`: how near a person was to each link, which labels shadowing for training."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.tables import open_table, write_table
from peerfix.formats.units import LENGTH
from peerfix.shared.arrays import Flags, Floats
from peerfix.shared.site import Site

COLUMNS = ("time", "receiver", "transmitter", "clearance")
BLOCKED_UNDER, CLEAR_OVER = 0.25, 1.0  # m; in between there is no label
_TOLERANCE = 0.3  # s from a moment to the row that labels it

Clearances = Mapping[tuple[str, str], Floats]
"""By receiver and transmitter: rows of time and metres, in order of time."""


def labels_at(clearances: Clearances, link: tuple[str, str], times: Floats) -> tuple[Flags, Flags]:
    """Whether the link is blocked, and whether it is clear, at each time."""
    rows = clearances.get(link, clearances.get(link[::-1], np.array([[np.inf, 0]])))
    nearest = rows[np.searchsorted((rows[1:, 0] + rows[:-1, 0]) / 2, times)]
    known = np.abs(nearest[:, 0] - times) <= _TOLERANCE
    return known & (nearest[:, 1] < BLOCKED_UNDER), known & (nearest[:, 1] > CLEAR_OVER)


def read_clearances(path: Path, site: Site) -> Clearances:
    numbers: dict[str, int] = {}
    ids, times, metres = Names(numbers, site.id_of), Times(), Numbers(LENGTH)
    rows = defaultdict(list)
    with open_table(path, COLUMNS) as table:
        for block in table.blocks(COLUMNS):
            ends = zip(ids.read(block["receiver"]).tolist(), ids.read(block["transmitter"]).tolist(), strict=True)
            values = np.column_stack([times.read(block["time"]), metres.read(block["clearance"])]).tolist()
            for link, row in zip(ends, values, strict=True):
                rows[link].append(row)
    times.finish()
    metres.finish()
    names = list(numbers)
    return {(names[receiver], names[sender]): np.array(sorted(near)) for (receiver, sender), near in rows.items()}


def write_clearances(path: Path, clearances: Clearances) -> None:
    rows = ((time, *link, metres) for link, near in clearances.items() for time, metres in near.round(3).tolist())
    write_table(path, COLUMNS, rows)
