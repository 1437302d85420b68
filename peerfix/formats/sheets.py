"""What every form of table comes down to, titles and rows of text, and how its header is found."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from peerfix.formats.units import without_unit
from peerfix.shared.errors import InputError, quote

LINES_ABOVE_HEADER = 100
_VALUE = re.compile(r"^\W*\d|\d:\d\d")

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class Damaged(list[str]):
    """What could be made out of a row that is not well formed."""

    def __init__(self, cells: Iterable[str], cause: str) -> None:
        super().__init__(cells)
        self.cause = cause


class Sheet(NamedTuple):
    header_line: int
    """0 if there is no header."""
    titles: list[str]
    rows: Iterator[Row]


def column_key(title: str) -> str:
    """A title without letter case, spacing or a unit: 'RSSI (dBm)' is 'rssi'."""
    return re.sub(r"[\s_-]+", "", without_unit(title)).lstrip("#\ufeff").casefold()


def column_number(title: str) -> int | None:
    """From 1, if a number stands in place of a title."""
    return int(title) if re.fullmatch(r"[1-9]\d{0,3}", title) else None


def by_number(required: Sequence[str]) -> bool:
    """Whether a table needs no header."""
    return all(map(column_number, required))


def lacking(cells: Sequence[str], required: Sequence[str]) -> list[str]:
    keys = set(map(column_key, cells))
    return [title for title in required if column_key(title) not in keys and not column_number(title)]


def no_header(path: Path, candidates: Sequence[Row], required: Sequence[str]) -> InputError:
    """Says what the nearest thing to a header lacks."""
    filled = [(line, cells) for line, cells in candidates if any(cells)]
    line, cells = min(
        filled, key=lambda row: (len(lacking(row[1], required)) or len(required), row[0]), default=(1, [])
    )
    found = f"found {quote(', '.join(cells).strip())}" if cells else "the file is empty"
    if len(cells) > 1 and any(map(_VALUE.match, cells)) and len(lacking(cells, required)) == len(lacking([], required)):
        found += ". With no header, give `peerfix import` each column by its number, such as --time 1"
    missing = lacking(cells, required) or required
    return InputError(f"the header lacks {', '.join(map(quote, missing))}; {found}", path, line)


def header_by_number(head: Sequence[Row], required: Sequence[str]) -> tuple[int, list[str]]:
    """The line and titles of a header, which may state units, if one stands above the values. Else 0 and numbers."""
    places = [int(title) - 1 for title in required]
    above: Row | None = None
    for line, cells in head:
        if len(cells) > max(places) and any(_VALUE.search(cells[place]) for place in places):
            if above and len(above[1]) > max(places):
                return above[0], [cell.strip() for cell in above[1]]
            break
        above = (line, cells) if any(cells) else above
    width = max(max(places) + 1, *(len(cells) for _, cells in head), 0)
    return 0, [str(number) for number in range(1, width + 1)]
