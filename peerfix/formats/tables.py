"""Delimited text as people save it: find the header, then hand over the rows in blocks."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from peerfix.shared.errors import InputError, quote

MAX_LINE_CHARS = 100_000
MAX_LINES = 100_000_000
_LINES_ABOVE_HEADER = 100
_BLOCK_CELLS = 100_000
_DELIMITERS = ",;\t| "


def without_unit(title: str) -> str:
    return re.sub(r"(?<=\S)\s*[(\[][^(\[]*$", "", title)


def column_key(title: str) -> str:
    """A title without letter case, spacing or a unit: 'RSSI (dBm)' is 'rssi'."""
    return re.sub(r"[\s_-]+", "", without_unit(title)).lstrip("#\ufeff").casefold()


@dataclass(frozen=True)
class Column:
    """The cells of one column in a block of rows."""

    path: Path
    title: str
    cells: Sequence[str]
    lines: Sequence[int]

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.title}: {cause}", self.path, self.lines[row])


class Table:
    """Iterating gives blocks of rows, as a column per title asked for that the file has."""

    def __init__(self, path: Path, file: TextIO, required: Sequence[str]) -> None:
        self.path = path
        lines = self._lines(file)
        head = list(islice(lines, _LINES_ABOVE_HEADER))
        self.header_line, self._delimiter, self.titles = self._find_header(head, required)
        self._body = chain(head[self.header_line :], lines)

    def has(self, title: str) -> bool:
        return column_key(title) in map(column_key, self.titles)

    def blocks(self, titles: Iterable[str]) -> Iterator[dict[str, Column]]:
        places = {title: self._place_of(title) for title in titles if self.has(title)}
        rows = self._rows()
        while block := list(islice(rows, _BLOCK_CELLS // len(self.titles) + 1)):
            lines, cells = zip(*block, strict=True)
            columns = list(zip(*cells, strict=True))
            yield {title: Column(self.path, title, columns[at], lines) for title, at in places.items()}

    def _place_of(self, title: str) -> int:
        places = [at for at, other in enumerate(self.titles) if other == title] or [
            at for at, other in enumerate(self.titles) if column_key(other) == column_key(title)
        ]
        if len(places) > 1:
            raise InputError(f"two columns are called {quote(title)}", self.path, self.header_line)
        return places[0]

    def _lines(self, file: TextIO) -> Iterator[str]:
        for number in range(1, MAX_LINES + 2):
            try:
                line = file.readline(MAX_LINE_CHARS)
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"cannot be read from here on: {error}", self.path, number) from None
            if not line:
                return
            if len(line) == MAX_LINE_CHARS:
                raise InputError(f"a line may hold at most {MAX_LINE_CHARS:,} characters", self.path, number)
            yield line
        raise InputError(f"a file may hold at most {MAX_LINES:,} lines", self.path)

    def _find_header(self, head: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
        nearest, nearest_line = list(required), 1
        for number, line in enumerate(head, 1):
            if "\0" in line:
                raise InputError("this is not UTF-8 text; save the file as CSV in UTF-8", self.path, number)
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                keys = {column_key(cell) for cell in cells}
                missing = [title for title in required if column_key(title) not in keys]
                if not missing and _heads_a_table(cells, delimiter, head[number:]):
                    return number, delimiter, [cell.strip() for cell in cells]
                if missing and len(missing) < len(nearest):
                    nearest, nearest_line = missing, number
        found = f"found {quote(head[nearest_line - 1].strip())}" if head else "the file is empty"
        raise InputError(f"the header lacks {', '.join(map(quote, nearest))}; {found}", self.path, nearest_line)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.titles)
        reader = csv.reader(self._body, delimiter=self._delimiter, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                first = cells[0] if cells else ""
                usual = len(cells) == width and "0" <= first < ":"
                if usual or self._is_data(cells, line):
                    yield line, cells if usual else (cells + [""] * width)[:width]
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{error}; is a quote left open?", self.path, line) from None

    def _is_data(self, cells: list[str], line: int) -> bool:
        """False for an empty row, a comment, a row of units, or the header again where files were joined."""
        if not "".join(cells).strip("\x1a \t\xa0") or (cells[0].startswith("#") and not any(cells[2:])):
            return False
        if line == self.header_line + 1 and _are_units(cells):
            return False
        if [cell.strip("\ufeff ") for cell in cells] == self.titles:
            return False
        if "".join(cells[len(self.titles) :]).strip():
            cause = f"{len(cells)} values under {len(self.titles)} titles; does a value hold the separator?"
            raise InputError(cause, self.path, line)
        return True


def _are_units(cells: list[str]) -> bool:
    return not any(re.search(r"\d", cell) for cell in cells) and all(len(cell.strip("()[] ")) <= 7 for cell in cells)


def _heads_a_table(cells: list[str], delimiter: str, following: list[str]) -> bool:
    """A title in prose may well name the columns too, but then another separator rules below it."""
    if delimiter == " ":
        return not any(re.search("[;\t|]|,.*,.*,", line) for line in following)
    return len(cells) > 1


@contextmanager
def open_table(path: Path, required: Sequence[str]) -> Iterator[Table]:
    """Open a plain or gzipped table whose header has the `required` titles."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Stray bytes only matter in a cell that is read, and there they fail as any wrong text does.
        file = opener(path, "rt", encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    with file:
        yield Table(path, file, required)


def write_table(path: Path, titles: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """As CSV, gzipped if the name says so. None is an empty cell."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(titles)
        writer.writerows(rows)
