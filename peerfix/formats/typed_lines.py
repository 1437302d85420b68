"""Lines that a person types or a program pipes in: a packet, or a place. Each is read alone, as it arrives."""

import csv
import re
from contextlib import suppress

from peerfix.shared.errors import quote
from peerfix.shared.observations import CHANNELS
from peerfix.shared.site import Point, Site

_NUMBER = re.compile(r"[-+\u2212]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?")


def cells_of(line: str) -> list[str]:
    """Split at semicolons, tabs, commas or spaces. A comma between digits is a decimal one if spaces do the splitting.

    An empty line or a comment has no cells.
    """
    line = line.strip("\ufeff \r\n")
    separator = next((mark for mark in ";\t," if mark in line), " ")
    if separator == ",":
        first, *others = line.split()
        if others and "," not in first and all(map(_NUMBER.fullmatch, others)):  # door -60,5
            return [first, *others]
        if others and all(map(_NUMBER.fullmatch, numbers := re.split(r",?\s+", line))):  # 3,5 2
            return numbers
    with suppress(csv.Error):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
        return cells if any(cells) and not line.startswith("#") else []
    return [line]


def _number(cell: str) -> float:
    if not _NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def parse_place(line: str) -> Point:
    """`X Y`. Raises ValueError otherwise."""
    with suppress(ValueError):
        x, y = map(_number, cells_of(line))
        return x, y
    raise ValueError(f"expected two numbers, as in 3.5 2, but got {quote(line.strip())}")


def parse_packet(line: str, site: Site, device: str) -> tuple[str, float, int | None] | None:
    """`transmitter,rssi[,channel]`, or a row of `observations.csv`. Raises ValueError otherwise.

    None for a line that holds nothing for this device: a header, a comment, another receiver's row.
    """
    cells = cells_of(line)
    if not cells or any(re.match(r"(?i)rssi\b", cell) for cell in cells):
        return None
    if len(cells) in (4, 5):
        if (site.resolve(cells[1]) or cells[1]) != device:
            return None
        cells = cells[2:]
    with suppress(ValueError):
        transmitter, rssi, channel = (*cells, "") if len(cells) == 2 else cells
        if transmitter and (not channel or int(channel) in CHANNELS):
            return transmitter, _number(rssi), int(channel) if channel else None
    raise ValueError(f"expected transmitter,rssi[,channel] but got {quote(line.strip())}")
