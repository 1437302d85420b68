"""JSON lines as a table: an object a line, and a column per key. `{"a": {"b": 1}}` has the column `a.b`."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from peerfix.formats.sheets import Damaged, Row, Sheet, column_key
from peerfix.shared.errors import InputError, quote

MAX_KEYS = 1000
# Numbers stay text, so that they are read and refused exactly as in any other table.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_PAIR = re.compile(r'"([^"]{1,200})"\s*:\s*"?([^",{}]*)')


def read_json_lines(path: Path, read_lines: Callable[[], Iterator[str]], required: Sequence[str]) -> Sheet:
    """The lines are read twice, since a key may first appear anywhere."""
    keys: dict[str, str] = {}
    for number, line in enumerate(read_lines(), 1):
        keys |= _fields(line) or {}
        if len(keys) > MAX_KEYS:
            raise InputError(f"JSON lines may have at most {MAX_KEYS:,} different keys", path, number)
    if not keys:
        raise InputError("JSON is read with one whole object on each line; `jq -c '.[]'` makes that of a list", path)
    titles = list(keys)
    if missing := [title for title in required if column_key(title) not in map(column_key, titles)]:
        raise InputError(f"no line has the key {quote(missing[0])}; found {quote(', '.join(titles))}", path)
    return Sheet(0, titles, _rows(read_lines(), titles))


def _rows(lines: Iterator[str], titles: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if (fields := _fields(line)) is not None:
            yield number, [fields.get(title, "") for title in titles]
        elif line.strip() and not line.startswith("#"):
            legible = dict(_PAIR.findall(line))
            cells = (legible.get(title.rpartition(".")[2], "") for title in titles)
            yield number, Damaged(cells, "this line is not a whole JSON object")


def _fields(line: str) -> dict[str, str] | None:
    try:
        record = _DECODER.decode(line)
        return _flattened(record, "") if isinstance(record, dict) else None
    except (ValueError, RecursionError):
        return None


def _flattened(record: dict[str, Any], prefix: str) -> dict[str, str]:
    fields = {}
    for key, value in record.items():
        if isinstance(value, str):
            fields[prefix + key] = value
        elif isinstance(value, dict):
            fields |= _flattened(value, f"{prefix}{key}.")
        else:
            fields[prefix + key] = "" if value is None else json.dumps(value)
    return fields
