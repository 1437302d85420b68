"""From a column's text to numbers, times and ids. A parser serves one column of one file."""

import re
import warnings
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
from dateutil import parser as dates
from numpy.typing import NDArray

from peerfix.formats.tables import Column
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.errors import InputError, quote

Labels = NDArray[np.object_]
"""Of `str`."""

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_NOT_MEASURED = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_UNIT = re.compile(r"(?i)(?<=\d)\s*(dbm?|m|s)$")
_GROUPING = re.compile(r"(?<=\d)[ \xa0\u202f'\u2019](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:(?:\1\d{3})*(?!\1)[.,]\d*|(?:\1\d{3})+)")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CLOCK = re.compile(r"\d{1,2}:\d\d:\d\d")
_DAY = 86_400


class Numbers:
    """Reads decimal points or decimal commas, but not a column that could be either."""

    def __init__(self, optional: bool = False, limit: float = np.inf) -> None:
        self._optional, self._limit = optional, limit
        self._points = self._sure_commas = self._whole = False
        self._doubt: InputError | None = None

    def read(self, column: Column) -> Floats:
        """NaN stands for an optional value that is absent."""
        try:
            values = np.array(column.cells, float)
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

    def finish(self) -> None:
        """Call after the last block: only the whole column can show what '1,234' means."""
        if self._doubt and (self._points or (self._whole and not self._sure_commas)):
            raise self._doubt

    def _read_cell(self, column: Column, row: int) -> float:
        cell = column.cells[row].strip().lstrip("'")
        if cell.lower() in _NOT_MEASURED:
            return np.nan
        text = _GROUPING.sub("", _UNIT.sub("", cell)).replace("\u2212", "-").replace("\u2013", "-")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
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
        return value


class Times(Numbers):
    """Seconds, or timestamps, which become Unix time. One without a zone is taken as UTC."""

    def __init__(self, day_first: bool | None = None) -> None:
        super().__init__()
        self.stamped: bool | None = None
        self._day_first = day_first

    def read(self, column: Column) -> Floats:
        if self.stamped is None:
            self.stamped = bool(re.search(r":|\d[-/T]\d", column.cells[0]))
        if not self.stamped:
            return _refuse_day_numbers(column, super().read(column))
        if self._day_first is None:
            self._day_first = _day_comes_first(column)
        seconds = np.array([self._read_stamp(column, row) for row in range(len(column.cells))])
        for row in np.flatnonzero((np.diff(seconds) < -_DAY / 2) & (seconds[:-1] < _DAY))[:1]:
            raise column.fault(row + 1, "these times of day seem to pass midnight; add the date")
        return seconds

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
                        raise ValueError("the value runs over several lines; is a quote left open?")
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
            raise column.fault(row, "the value runs over several lines; is a quote left open?")
    labels = {cell: "" if label.lower() in _NOT_MEASURED else label for cell, label in labels.items()}
    return [labels[cell] for cell in column.cells]


def read_flags(column: Column) -> list[bool]:
    words = [label.lower() for label in read_labels(column)]
    for row, word in enumerate(words):
        if word not in _FLAGS:
            raise column.fault(row, f"{quote(column.cells[row])} is neither 1 nor empty")
    return [_FLAGS[word] for word in words]
