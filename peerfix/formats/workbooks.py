"""A sheet of an `.xlsx` workbook as a table."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from peerfix.formats.sheets import LINES_ABOVE_HEADER, Row, Sheet, by_number, header_by_number, lacking, no_header
from peerfix.shared.errors import InputError, quote

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 1 << 30
_MAX_ROWS = 1 << 20  # the format's own limit


@contextmanager
def open_workbook(path: Path, required: Sequence[str], name: str | None) -> Iterator[Sheet]:
    """The sheet of that name, or else the only one that has the `required` titles."""
    import openpyxl  # slow to load

    # openpyxl warns of styles and extensions that it would lose in saving, which never happens here.
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        with _reading(path):
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"a workbook may unpack to at most {MAX_UNPACKED_BYTES >> 20:,} MB", path)
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(workbook):
            pages = {page.title: page for page in workbook.worksheets}
            if name is not None and name not in pages:
                raise InputError(f"there is no sheet {quote(name)}; found {quote(', '.join(pages))}", path)
            yield _choose(path, pages if name is None else {name: pages[name]}, required)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the errors of zipfile, the XML parser and openpyxl share no narrower class
        raise InputError(f"this is not a whole .xlsx workbook: {quote(str(error))}", path) from None


def _choose(path: Path, pages: dict[str, Any], required: Sequence[str]) -> Sheet:
    sheets, candidates = {}, []
    for name, page in pages.items():
        rows = _rows(path, page)
        head = list(islice(rows, LINES_ABOVE_HEADER))
        candidates += head
        if by_number(required):
            header = header_by_number(head, required) if any(any(cells) for _, cells in head) else None
        else:
            header = next((row for row in head if not lacking(row[1], required)), None)
        if header:
            sheets[name] = Sheet(*header, chain(head[header[0] :], rows))
    if len(sheets) > 1:
        raise InputError(f"the sheets {quote(', '.join(sheets))} all hold such a table; choose one with --sheet", path)
    if not sheets:
        raise no_header(path, candidates, required)
    return sheets.popitem()[1]


def _rows(path: Path, page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # some programs state too few rows, and openpyxl would stop there
    with _reading(path):
        for number, values in enumerate(page.values, 1):
            if number > _MAX_ROWS:
                raise InputError(f"a sheet may hold at most {_MAX_ROWS:,} rows", path)
            yield number, [_text(value) for value in values]


def _text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return "" if value is None else str(value).strip()
