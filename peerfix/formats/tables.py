"""Tables of any form, handed over in blocks of columns: delimited text, JSON lines or a workbook."""

import csv
import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice
from pathlib import Path

from peerfix.formats import workbooks
from peerfix.formats.delimited import read_delimited
from peerfix.formats.json_lines import read_json_lines
from peerfix.formats.sheets import Damaged, Row, Sheet, column_key, column_number
from peerfix.formats.units import is_unit, without_unit
from peerfix.shared.errors import InputError, quote

MAX_LINE_CHARS = 100_000
MAX_LINES = 100_000_000
_BLOCK_CELLS = 100_000
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

OnDamage = Callable[[int, Damaged], None]


@dataclass(frozen=True, kw_only=True)
class Form:
    """How a file differs from a table of peerfix's own."""

    titles: Mapping[str, str] = field(default_factory=dict)
    """The file's title, or the column's number, in place of peerfix's. The file must have these."""
    where: Sequence[tuple[str, str]] = ()
    """Titles and values. A row is read if each of these columns holds one of its values, in any letter case."""
    sheet: str | None = None
    mend: Callable[[Iterator[str]], Iterator[str]] = iter
    """Repairs lines of text, and keeps their number."""


@dataclass(frozen=True)
class Column:
    """The cells of one column in a block of rows."""

    path: Path
    title: str
    cells: Sequence[str]
    lines: Sequence[int]
    heading: str = ""
    """The title as the file has it, with any unit."""
    header_line: int = 0

    def where(self, chosen: Sequence[bool]) -> "Column":
        return replace(self, cells=list(compress(self.cells, chosen)), lines=list(compress(self.lines, chosen)))

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.title}: {cause}", self.path, self.lines[row])


Block = dict[str, Column]


class Table:
    def __init__(self, path: Path, sheet: Sheet, form: Form) -> None:
        self.path, self._form = path, form
        self.header_line, self.titles, self._rows = sheet
        self._headings = self.titles
        self.left_out = 0
        """Rows that the form's `where` has turned down so far."""
        self._wanted: defaultdict[int, set[str]] = defaultdict(set)
        for title, value in form.where:
            self._wanted[self._place_of(title)].add(value.strip().casefold())
        self._take_units()

    def has(self, title: str) -> bool:
        return title in self._form.titles or column_key(title) in map(column_key, self.titles)

    def place_of(self, title: str) -> int:
        """In a row's cells."""
        return self._place_of(self._form.titles.get(title, title))

    def fault(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.header_line or None)

    def blocks(self, titles: Iterable[str], on_damage: OnDamage | None = None) -> Iterator[Block]:
        """Blocks of rows, with a column for each of the titles that the file has.

        A row that is not well formed is an error, unless there is an `on_damage` to take it instead.
        """
        places = {title: self.place_of(title) for title in titles if self.has(title)}
        names = {title: self._form.titles.get(title, title) for title in places}
        names = {title: f"column {name}" if column_number(name) else name for title, name in names.items()}
        width = len(self.titles)
        while rows := list(islice(self._rows, _BLOCK_CELLS // width + 1)):
            rows = [
                row
                for row in (self._chosen(rows) if self._wanted else rows)
                if (len(row[1]) == width and "0" <= row[1][0] < ":" and type(row[1]) is list)
                or self._is_data(*row, on_damage)
            ]
            if rows:
                lines, cells = zip(*rows, strict=True)
                columns = list(zip(*cells, strict=True))
                yield {
                    title: Column(self.path, names[title], columns[at], lines, self._headings[at], self.header_line)
                    for title, at in places.items()
                }

    def _place_of(self, title: str) -> int:
        places = [at for at, other in enumerate(self.titles) if other == title] or [
            at for at, other in enumerate(self.titles) if column_key(other) == column_key(title)
        ]
        if len(places) > 1:
            raise self.fault(f"two columns are called {quote(title)}")
        number = places[0] + 1 if places else column_number(title)
        if not number or number > len(self.titles):
            raise self.fault(f"there is no column {quote(title)}; found {quote(', '.join(self.titles))}")
        return number - 1

    def _take_units(self) -> None:
        """A row of units under the header counts as if they stood in the titles."""
        first = list(islice(self._rows, 1 if self.header_line else 0))
        cells = first[0][1] if first else []
        if any(map(is_unit, cells)) and not any(re.search(r"\d", cell) for cell in cells):
            units = chain((cell.strip("()[] ") for cell in cells), [""] * len(self.titles))
            self._headings = [
                f"{title} ({unit})" if unit and title == without_unit(title) else title
                for title, unit in zip(self.titles, units, strict=False)
            ]
        else:
            self._rows = chain(first, self._rows)

    def _chosen(self, rows: list[Row]) -> list[Row]:
        chosen = rows = [row for row in rows if any(row[1])]
        for at, values in self._wanted.items():
            chosen = [row for row in chosen if at < len(row[1]) and row[1][at].strip().casefold() in values]
        self.left_out += len(rows) - len(chosen)
        return chosen

    def _is_data(self, line: int, cells: list[str], on_damage: OnDamage | None) -> bool:
        """False for an empty row, a rule, a comment, or the header again where files were joined. Fits the width."""
        width = len(self.titles)
        if not isinstance(cells, Damaged):
            if not "".join(cells).strip("\x1a \t\xa0-=") or (cells[0].startswith("#") and not any(cells[2:])):
                return False
            if cells[0].strip("\ufeff ") == self.titles[0] and [cell.strip() for cell in cells[1:]] == self.titles[1:]:
                return False
            if len(cells) <= width or not self.header_line or not "".join(cells[width:]).strip():
                cells[:] = (cells + [""] * (width - len(cells)))[:width]
                return True
            cells = Damaged(cells, f"{len(cells)} values under {width} titles; does a value hold the separator?")
        if not on_damage:
            raise InputError(cells.cause, self.path, line)
        on_damage(line, cells)
        return False


def _lines(path: Path) -> Generator[str, None, None]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Stray bytes only matter in a cell that is read, and there they fail as any wrong text does.
        file = opener(path, "rt", encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    with file:
        for number in range(1, MAX_LINES + 2):
            try:
                line = file.readline(MAX_LINE_CHARS)
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"cannot be read from here on: {error}", path, number) from None
            if not line:
                return
            if len(line) == MAX_LINE_CHARS:
                raise InputError(f"a line may hold at most {MAX_LINE_CHARS:,} characters", path, number)
            yield line
    raise InputError(f"a file may hold at most {MAX_LINES:,} lines", path)


@contextmanager
def open_table(path: Path, required: Sequence[str], form: Form | None = None) -> Iterator[Table]:
    """Open a table that has the `required` columns. Text may be gzipped."""
    form = form or Form()
    titles = [form.titles.get(title, title) for title in required]
    titles = list(dict.fromkeys([*titles, *form.titles.values(), *(title for title, _ in form.where)]))
    if path.suffix.lower() == ".geojson":
        raise InputError("peerfix writes GeoJSON for other programs, and reads tables; write the fixes as .csv", path)
    with ExitStack() as stack:

        def read_lines() -> Iterator[str]:
            return stack.enter_context(closing(_lines(path)))

        if path.suffix.lower() in workbooks.SUFFIXES:
            sheet = stack.enter_context(workbooks.open_workbook(path, titles, form.sheet))
        else:
            lines = read_lines()
            head = list(islice(lines, 3))
            if _JSON_SUFFIXES & set(path.suffixes) or any(re.match(r'\s*\{\s*"', line) for line in head):
                sheet = read_json_lines(path, read_lines, titles)
            else:
                sheet = read_delimited(path, form.mend(chain(head, lines)), titles)
        yield Table(path, sheet, form)


def write_table(path: Path, titles: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """As CSV, gzipped if the name says so. None is an empty cell."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(titles)
        writer.writerows(rows)
