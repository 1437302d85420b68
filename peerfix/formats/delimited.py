"""Delimited text as people save it: any of the usual separators, perhaps under a title."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path

from peerfix.formats.sheets import (
    LINES_ABOVE_HEADER,
    Damaged,
    Row,
    Sheet,
    by_number,
    header_by_number,
    lacking,
    no_header,
)
from peerfix.shared.errors import InputError

OPEN_QUOTE = "the value runs over several lines; is a quote left open?"
_DELIMITERS = ",;\t| "


def read_delimited(path: Path, lines: Iterator[str], required: Sequence[str]) -> Sheet:
    head = list(islice(lines, LINES_ABOVE_HEADER))
    if "\0" in next((line for line in head if line.strip("\ufffd\n")), ""):
        raise InputError("this is not UTF-8 text; save the file as CSV in UTF-8", path, 1)
    if by_number(required):
        delimiter = _commonest_delimiter(head)
        rows = [(number, _split(line, delimiter)) for number, line in enumerate(head, 1)]
        header_line, titles = header_by_number(rows, required)
    else:
        header_line, titles, delimiter = _find_header(path, head, required)
    return Sheet(header_line, titles, _rows(chain(head[header_line:], lines), header_line, delimiter, titles))


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _commonest_delimiter(head: list[str]) -> str:
    """Commas and spaces come last, since numbers and dates hold them too."""
    lines = [line.strip() for line in head if line.strip() and line[0] not in "#%"]
    return next((mark for mark in "\t;|, " if 2 * sum(mark in line for line in lines) > len(lines)), ",")


def _find_header(path: Path, head: list[str], required: Sequence[str]) -> tuple[int, list[str], str]:
    candidates = []
    for number, line in enumerate(head, 1):
        for delimiter in _DELIMITERS:
            cells = [cell.strip() for cell in _split(line, delimiter)]
            if not lacking(cells, required) and _heads_a_table(cells, delimiter, head[number:]):
                return number, cells, delimiter
            candidates.append((number, cells))
    raise no_header(path, candidates, required)


def _heads_a_table(cells: list[str], delimiter: str, following: list[str]) -> bool:
    """A title in prose may well name the columns too, but then another separator rules below it."""
    if delimiter == " ":
        return not any(re.search("[;\t|]|,.*,.*,", line) for line in following)
    return len(cells) > 1


def _rows(lines: Iterator[str], above: int, delimiter: str, titles: list[str]) -> Iterator[Row]:
    """A quote that is left open damages its own line only, and does not swallow the rows below."""
    lines, again = tee(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width, done = len(titles), 0
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:  # an open quote has run into the limit of a field
            cells = []
        if cells is None:
            return
        if reader.line_num == done + 1 and len(cells) == width:
            next(again)
            done += 1
            yield above + done, cells
            continue
        taken = list(islice(again, reader.line_num - done))
        if len(cells) == width and not all(line.count(delimiter) >= width - 1 for line in taken[:2]):
            yield above + done + 1, cells  # a cell with a line break in it
        else:
            yield from enumerate((_lone_row(line, delimiter, titles) for line in taken), above + done + 1)
        done = reader.line_num


def _lone_row(line: str, delimiter: str, titles: list[str]) -> list[str]:
    cells = _split(line, delimiter)
    if cells and cells[-1].endswith("\n"):
        title = titles[min(len(cells), len(titles)) - 1]
        return Damaged(_split(line.replace('"', ""), delimiter), f"{title}: {OPEN_QUOTE}")
    return cells
