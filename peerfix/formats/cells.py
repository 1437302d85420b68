"""From a column's text to numbers, times and ids. A parser serves one column of one file."""

import re
import warnings
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from typing import TypeVar

import numpy as np
from dateutil import parser as dates
from numpy.typing import NDArray

from peerfix.formats.delimited import OPEN_QUOTE
from peerfix.formats.tables import Column
from peerfix.formats.units import TIME, Quantity
from peerfix.shared.arrays import Flags, Floats, Integers
from peerfix.shared.errors import InputError, quote
from peerfix.shared.observations import TIME_LIMIT

Labels = NDArray[np.object_]
"""Of `str`."""

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_NOT_MEASURED = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_UNIT = re.compile(r"(?<=\d)\s*([^\W\d]+)$")
_GROUPING = re.compile(r"(?<=\d)[ \xa0\u202f'\u2019](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:(?:\1\d{3})*(?!\1)[.,]\d*|(?:\1\d{3})+)")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CLOCK = re.compile(r"\d{1,2}:\d\d:\d\d")
_STAMP = re.compile(r":|\d[-/T]\d")
_DAY = 86_400
_Values = TypeVar("_Values", float, Floats)


class Numbers:
    """Reads decimal points or decimal commas, but not a column that could be either.

    Values come in peerfix's own unit of the `quantity`. The column's is `unit`, or else what its title states.
    """

    def __init__(
        self,
        quantity: Quantity | None = None,
        *,
        unit: str | None = None,
        optional: bool = False,
        limit: float = np.inf,
    ) -> None:
        self._quantity, self._optional, self._limit = quantity, optional, limit
        self.unit = quantity.sizes[unit] if quantity and unit else None
        """None while nothing has stated one."""
        self._points = self._sure_commas = self._whole = False
        self._doubt: InputError | None = None

    def read(self, column: Column) -> Floats:
        """NaN stands for an optional value that is absent."""
        if self._quantity and self.unit is None:
            try:
                self.unit = self._quantity.stated_in(column.heading)
            except ValueError as error:
                raise InputError(f"{column.title}: {error}", column.path, column.header_line or None) from None
        try:
            values = scaled(np.array(column.cells, float), self.unit)
            self._points |= "." in "".join(column.cells)
            self._whole = True
        except ValueError:
            known: dict[str, float] = {}
            for row, cell in enumerate(column.cells):
                if cell not in known:
                    known[cell] = self._read_cell(column, row)
            values = np.array([known[cell] for cell in column.cells])
        for row in np.flatnonzero(~(np.abs(values) < self._limit) & ~(np.isnan(values) & self._optional))[:1]:
            cell = column.cells[row].strip()
            cause = "is out of range" if np.isfinite(values[row]) else "is not a number"
            raise column.fault(row, f"{quote(cell)} {cause}" if cell else "the value is missing")
        return values

    def legible(self, cells: Sequence[str]) -> Flags:
        """Whether each cell could be a value, taken alone. This leaves the parser as it was."""
        try:
            np.array(cells, float)
        except ValueError:
            verdicts = {cell: self._is_legible(cell.strip()) for cell in set(cells)}
            return np.array([verdicts[cell] for cell in cells], bool)
        return np.ones(len(cells), bool)

    def finish(self) -> None:
        """Call after the last block: only the whole column can show what '1,234' means."""
        if self._doubt and (self._points or (self._whole and not self._sure_commas)):
            raise self._doubt

    def _is_legible(self, cell: str) -> bool:
        if cell.lower() in _NOT_MEASURED:
            return self._optional
        try:
            float(self._plain(cell)[0].replace(",", "."))
        except ValueError:
            return False
        return True

    def _plain(self, cell: str) -> tuple[str, Fraction | None]:
        """Without grouping, typographic signs or a unit; and that unit."""
        text, unit = cell.lstrip("'"), None
        if self._quantity and (word := _UNIT.search(text)) and (unit := self._quantity.sizes.get(word[1].casefold())):
            text = text[: word.start()]
        text = _GROUPING.sub("", text).replace("\u2212", "-").replace("\u2013", "-")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        return text, unit

    def _read_cell(self, column: Column, row: int) -> float:
        cell = column.cells[row].strip()
        if cell.lstrip("'").lower() in _NOT_MEASURED:
            return np.nan
        text, unit = self._plain(cell)
        if _MAYBE_GROUPED.fullmatch(text):
            cause = f"{quote(cell)} could hold a decimal comma or a thousands separator; write it without"
            self._doubt = self._doubt or column.fault(row, cause)
        else:
            self._sure_commas |= "," in text
            self._points |= "." in text
            self._whole |= "," not in text
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise column.fault(row, f"{quote(cell)} is not a number") from None
        if self._points and self._sure_commas:
            raise column.fault(row, f"{quote(cell)}: this column mixes decimal points and decimal commas")
        return scaled(value, unit or self.unit)


def scaled(values: _Values, unit: Fraction | None) -> _Values:
    """Dividing by 1000 is exact more often than multiplying by 0.001."""
    return values * unit.numerator / unit.denominator if unit and unit != 1 else values


class Times(Numbers):
    """Seconds, or timestamps, which become Unix time. One without a zone is taken as UTC.

    With `guess`, numbers that can only be Unix time in a finer unit are taken as that.
    """

    def __init__(self, day_first: bool | None = None, *, unit: str | None = None, guess: bool = False) -> None:
        super().__init__(TIME, unit=unit)
        self.stamped: bool | None = None
        self._day_first, self._guess = day_first, guess

    def read(self, column: Column) -> Floats:
        if self.stamped is None:
            self.stamped = bool(_STAMP.search(column.cells[0]))
        if not self.stamped:
            return self._read_numbers(column)
        if self._day_first is None:
            self._day_first = _day_comes_first(column)
        seconds = np.array([self._read_stamp(column, row) for row in range(len(column.cells))])
        for row in np.flatnonzero((np.diff(seconds) < -_DAY / 2) & (seconds[:-1] < _DAY))[:1]:
            raise column.fault(row + 1, "these times of day seem to pass midnight; add the date")
        return seconds

    def _is_legible(self, cell: str) -> bool:
        return bool(_STAMP.search(cell) and _CLOCK.search(cell)) or super()._is_legible(cell)

    def _read_numbers(self, column: Column) -> Floats:
        seconds = super().read(column)
        if self._guess and self.unit is None and seconds[0] > TIME_LIMIT:
            self.unit = next((unit for unit in TIME.sizes.values() if 1e9 < seconds[0] * unit < 4e9), None)
            seconds = scaled(seconds, self.unit)
        self._guess = False
        for row in np.flatnonzero(np.abs(seconds) > TIME_LIMIT)[:1]:
            cause = "is too large for its unit; for milliseconds, call the column 'time (ms)'"
            raise column.fault(row, f"{quote(column.cells[row].strip())} {cause}")
        return seconds if self.unit else _refuse_day_numbers(column, seconds)

    def _read_stamp(self, column: Column, row: int) -> float:
        text = column.cells[row].strip()
        try:
            if not _CLOCK.search(text) and not re.search(r"[\dT ]\d\d?:\d\d|T\d{6}", text[6:]):
                raise ValueError("no time of day")
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                day_first = bool(self._day_first and _NUMERIC_DATE.match(text))
                with warnings.catch_warnings(action="error"):  # an unknown zone is only warned of
                    moment = dates.parse(text, default=datetime(1970, 1, 1), dayfirst=day_first)
        except (ValueError, OverflowError, Warning):
            cause = f"{quote(text)} is not a time; use seconds throughout, or 2024-01-31T14:05:09.25Z throughout"
            raise column.fault(row, cause) from None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _refuse_day_numbers(column: Column, times: Floats) -> Floats:
    """A spreadsheet counts days from 1900. Read as seconds, an hour's log would last a twentieth of one."""
    gaps = np.diff(np.unique(times))
    if len(gaps) and 36_526 < times[0] < 73_051 and gaps.sum() < 2 and np.median(gaps) < 1e-3:
        raise column.fault(
            0, f"{quote(column.cells[0])} is a spreadsheet's day number; format the column as date and time"
        )
    return times


def _day_comes_first(column: Column) -> bool | None:
    doubtful = None
    for row, cell in enumerate(column.cells):
        if date := _NUMERIC_DATE.match(cell.strip()):
            first, second = int(date[1]), int(date[3])
            if max(first, second) > 12 or date[2] == ".":
                return second <= 12
            if doubtful is None and first != second:
                doubtful = row
    if doubtful is not None:
        cause = f"{quote(column.cells[doubtful])} could have the day or the month first"
        raise column.fault(doubtful, f"{cause}; write 2024-01-31, or say which with `peerfix import --dates`")
    return None


class Names:
    """Numbers each name. `settle` maps a name to its id, or raises ValueError with the cause."""

    def __init__(self, numbers: dict[str, int], settle: Callable[[str], str]) -> None:
        self._numbers, self._settle = numbers, settle
        self._seen: dict[str, int] = {}

    def read(self, column: Column) -> Integers:
        for cell in dict.fromkeys(column.cells):
            if cell not in self._seen:
                try:
                    if not cell.strip():
                        raise ValueError("the value is missing")
                    if "\n" in cell:
                        raise ValueError(OPEN_QUOTE)
                    name = self._settle(cell.strip())
                except ValueError as error:
                    raise column.fault(column.cells.index(cell), str(error)) from None
                self._seen[cell] = self._numbers.setdefault(name, len(self._numbers))
        return np.array([self._seen[cell] for cell in column.cells], np.int32)


def read_labels(column: Column) -> list[str]:
    """Free text, with '' for what is not given."""
    labels = {cell: cell.strip() for cell in set(column.cells)}
    for row, cell in enumerate(column.cells) if any("\n" in label for label in labels.values()) else ():
        if "\n" in labels[cell]:
            raise column.fault(row, OPEN_QUOTE)
    labels = {cell: "" if label.lower() in _NOT_MEASURED else label for cell, label in labels.items()}
    return [labels[cell] for cell in column.cells]


def read_flags(column: Column) -> list[bool]:
    words = [label.lower().removesuffix(".0") for label in read_labels(column)]
    for row, word in enumerate(words):
        if word not in _FLAGS:
            raise column.fault(row, f"{quote(column.cells[row])} is neither 1 nor empty")
    return [_FLAGS[word] for word in words]
