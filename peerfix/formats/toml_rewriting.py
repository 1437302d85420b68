"""Changing a TOML text so that it holds other data, and touching no line that need not change."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

import tomlkit

from peerfix.formats.toml_layout import Item, Keys, line_end, line_start, scan
from peerfix.shared.errors import InputError

Table = dict[str, Any]
Moves = Mapping[Keys, Keys | None]
"""By the section and name that an entry had: those that it has now, or None if it was removed."""
_Element = tuple[Item | None, str | None]
"""In brackets or braces: an old item and its new text. None for the first is an addition, for the second a removal."""

_ENTRY_DEPTH = 2  # keys: a section and a name
_ABSENT, _IN_ARRAY = object(), object()
_COMMENT_LINE = re.compile(r"[ \t]*#[^\n]*\n")
_BLANK_LINES = re.compile(r"(?:[ \t]*\r?\n)*")
_HEADING = re.compile(r"[-=#*]{3}|^[\s#]*\[")  # a rule, or a table that is commented out
_DISABLED_KEY = re.compile(r"[\s#]*[\w-]+ *=")


def parse(text: str) -> Table:
    """With one object for every NaN, so that equal documents compare equal."""
    return tomllib.loads(text, parse_float=lambda number: math.nan if "nan" in number else float(number))


def rewrite(text: str, wanted: Table, moves: Moves) -> str:
    """`text`, changed to hold `wanted`. The result is parsed and compared, so nothing is lost unnoticed."""
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    unended = text[-1:] not in ("", "\n")
    result = _Rewriter(text + newline * unended, newline, wanted, moves).result()
    try:
        faithful = _filled(parse(result)) == _filled(wanted)
    except ValueError:
        faithful = False
    if not faithful:
        raise InputError("this change cannot be written into the file; make it by hand")
    return result.removesuffix(newline) if unended else result


def _filled(document: Table) -> Table:
    return {key: value for key, value in document.items() if value != {}}


def _look_up(table: Any, keys: Keys | None) -> Any:
    for key in keys or ():
        if not isinstance(table, dict):
            return _IN_ARRAY if isinstance(table, list) else _ABSENT
        table = table.get(key, _ABSENT)
    return _ABSENT if keys is None else table


def _dotted(keys: Keys) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _pair(keys: Keys, value: Any) -> str:
    return f"{_dotted(keys)} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair((key,), item) for key, item in value.items())} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return str(tomlkit.item(value).as_string())


def _comparable(value: Any) -> str:
    """Equal for 2 and 2.0."""
    if isinstance(value, list):
        return repr([_comparable(item) for item in value])
    return repr(float(value) if isinstance(value, int) else value)


class _Rewriter:
    """One pass changes or drops what is written; a second adds what is then missing."""

    def __init__(self, text: str, newline: str, wanted: Table, moves: Moves) -> None:
        self._text, self._newline, self._wanted, self._moves = text, newline, wanted, moves
        self._old = parse(text)
        self._splices: list[tuple[int, int, str]] = []
        self._new_tables: list[tuple[int, int, str]] = []
        self._present: set[Keys] = set()  # every path that stays, and its parents
        self._values: set[Keys] = set()
        self._last_pair: dict[Keys, tuple[Keys, Item]] = {}  # by table: the header above its last line, and that line
        self._section_ends: dict[str, int] = {}

    def result(self) -> str:
        tables = scan(self._text)
        for table in tables:
            self._change_table(table)
        for keys, value in list(self._missing((), self._wanted)):
            self._add(keys, value, tables)
        parts, at = [], 0
        for start, end, replacement in sorted(self._splices + self._new_tables, key=lambda splice: splice[:2]):
            parts += [self._text[at:start], replacement]
            at = max(at, end)
        return "".join([*parts, self._text[at:]])

    def _moved(self, keys: Keys) -> Keys | None:
        """The path that an old one has now, or None if it is gone."""
        entry = self._moves.get(keys[:_ENTRY_DEPTH], keys[:_ENTRY_DEPTH])
        now = None if entry is None else entry + keys[_ENTRY_DEPTH:]
        return None if _look_up(self._wanted, now) is _ABSENT else now

    def _keep(self, keys: Keys) -> None:
        self._present.update(keys[:length] for length in range(len(keys) + 1))

    def _change_table(self, table: Item) -> None:
        header = self._moved(table.keys)
        if header is None:
            self._erase(table.start, (table.members or [table])[-1].end, with_comments_below=True)
            return
        self._keep(header)
        if header:
            self._splices.append((table.start, table.end, self._renamed(table, table.keys, header, table.end)))
            self._last_pair[header] = header, table
            self._section_ends[header[0]] = self._comments_below((table.members or [table])[-1].end)
        if not isinstance(_look_up(self._wanted, header), dict):  # an array of tables is the user's own
            return
        for pair in table.members:
            was = table.keys + pair.keys
            if (now := self._moved(was)) is not None:
                self._splices.append((pair.start, pair.value.stop, self._changed_pair(pair, was, now)))
                self._last_pair.update({now[:length]: (header, pair) for length in range(len(header), len(now))})
            elif len(was) >= _ENTRY_DEPTH and self._moved(was[:_ENTRY_DEPTH]) is None:
                self._erase(pair.start, pair.end, with_comments_below=False)
            else:
                self._splices.append((line_start(self._text, pair.start), pair.end, ""))

    def _renamed(self, item: Item, was: Keys, now: Keys, end: int) -> str:
        """The item's text up to `end`, with the keys that differ spelled anew."""
        parts, at, own = [], item.start, -len(item.keys)
        for span, old, new in zip(item.key_spans, was[own:], now[own:], strict=True):
            parts += [self._text[at : span.start], self._text[span] if old == new else _dotted((new,))]
            at = span.stop
        return "".join([*parts, self._text[at:end]])

    def _changed_pair(self, pair: Item, was: Keys, now: Keys) -> str:
        old, new = _look_up(self._old, was), _look_up(self._wanted, now)
        if isinstance(old, dict) and isinstance(new, dict):
            value = self._bracketed(pair, list(self._changed_inline_table(pair, was, now)))
        else:
            value = self._changed_value(pair, old, new)
        self._keep(now)
        self._values.add(now)
        return self._renamed(pair, was, now, pair.value.start) + value

    def _changed_inline_table(self, table: Item, was: Keys, now: Keys) -> Iterator[_Element]:
        for pair in table.members:
            moved = self._moved(was + pair.keys)
            yield pair, None if moved is None else self._changed_pair(pair, was + pair.keys, moved)
        for keys, value in self._missing(now, _look_up(self._wanted, now)):
            yield None, _pair(keys[len(now) :], value)

    def _changed_value(self, item: Item, old: Any, new: Any) -> str:
        if old is new or old == new:
            return self._text[item.value]
        if isinstance(old, list) and isinstance(new, list):
            return self._bracketed(item, list(self._changed_array(item.members, old, new)))
        return _inline(new)

    def _changed_array(self, items: list[Item], old: list[Any], new: list[Any]) -> Iterator[_Element]:
        """Elements keep their lines and comments, also when others come or go."""
        if len(old) == len(new):
            stretches = [(0, len(old), 0, len(new))]
        else:
            matcher = SequenceMatcher(None, [*map(_comparable, old)], [*map(_comparable, new)], autojunk=False)
            stretches = [opcode[1:] for opcode in matcher.get_opcodes()]
        for old_start, old_end, new_start, new_end in stretches:
            paired = min(old_end - old_start, new_end - new_start)
            for step in range(paired):
                item = items[old_start + step]
                yield item, self._changed_value(item, old[old_start + step], new[new_start + step])
            yield from ((item, None) for item in items[old_start + paired : old_end])
            yield from ((None, _inline(value)) for value in new[new_start + paired : new_end])

    def _bracketed(self, whole: Item, elements: list[_Element]) -> str:
        """An array or an inline table with these elements, laid out as it was."""
        text, first, last = self._text, whole.value.start, whole.value.stop - 1
        at = line_end(text, first + 1)
        line_each = at > first + 1 or any(text[item.end - 1] == "\n" for item in whole.members)
        if not line_each and any(item is None or body is None for item, body in elements):
            padding = " " * (text[first + 1] == " ")
            inside = ", ".join(body for _, body in elements if body is not None)
            return text[first] + (f"{padding}{inside}{padding}" if inside else "") + text[last]
        final = max((number for number, (_, body) in enumerate(elements) if body is not None), default=0)
        indent = self._indent(whole.members[-1]) if whole.members else "  "
        parts = [text[first:at]]
        for number, (item, body) in enumerate(elements):
            if item is None:
                parts.append(f"{indent}{body},{self._newline}")
                continue
            rest_of_line = text[item.comma_end : item.end]
            if body is not None:
                comma = text[item.value.stop : item.comma_end] or "," * (number < final)
                parts.append(text[at : item.start] + body + comma + rest_of_line)
            elif not parts[-1].endswith("\n"):  # others share its line
                parts.append(rest_of_line)
            at = item.end
        return "".join([*parts, text[at : last + 1]])

    def _indent(self, item: Item) -> str:
        before = self._text[line_start(self._text, item.start) : item.start]
        return before[: len(before) - len(before.lstrip())]

    def _missing(self, keys: Keys, table: Table) -> Iterator[tuple[Keys, Any]]:
        for key, value in table.items():
            path = (*keys, key)
            is_section = not keys and isinstance(value, dict)  # it is implied by its entries
            if path not in self._present and not is_section:
                yield path, value
            elif isinstance(value, dict) and path not in self._values:
                yield from self._missing(path, value)

    def _add(self, keys: Keys, value: Any, tables: list[Item]) -> None:
        header, above = self._last_pair.get(keys[:-1], ((), None))
        follows_inline_table = above is not None and self._text[above.value].startswith("{")
        if isinstance(value, dict) and not follows_inline_table:
            self._add_table(keys, value)
        elif above is not None:
            line = self._indent(above) + _pair(keys[len(header) :], value) + self._newline
            self._splices.append((above.end, above.end, line))
        elif len(keys) == 1:
            at = self._comments_above(line_start(self._text, tables[1].start)) if tables[1:] else len(self._text)
            self._splices.append((at, at, _pair(keys, value) + self._newline))
        elif keys[:-1] not in self._values:  # so far the table was only implied by tables within it
            self._values.add(keys[:-1])
            siblings = _look_up(self._wanted, keys[:-1]).items()
            self._add_table(keys[:-1], {key: item for key, item in siblings if not isinstance(item, dict)})

    def _add_table(self, keys: Keys, table: Table) -> None:
        lines = ["", f"[{_dotted(keys)}]", *(_pair((key,), value) for key, value in table.items()), ""]
        at = self._section_ends.get(keys[0], len(self._text))
        self._new_tables.append((at, at, self._newline.join(lines)))

    def _erase(self, start: int, end: int, with_comments_below: bool) -> None:
        """An entry's lines, with the comments that touch them and the blank lines that would double."""
        start = self._comments_above(line_start(self._text, start))
        end = self._comments_below(end) if with_comments_below else end
        above = line_start(self._text, start - 1) if start else 0
        if not self._text[above:start].strip():
            if end == len(self._text):
                start = above
            elif blank := _BLANK_LINES.match(self._text, end):
                end = blank.end()
        self._splices.append((start, end, ""))

    def _comments_above(self, at: int) -> int:
        """Where the comments begin that describe the line at `at`."""
        while at:
            line = self._text[line_start(self._text, at - 1) : at]
            if not _COMMENT_LINE.match(line) or _HEADING.search(line) or _DISABLED_KEY.match(line):
                break
            at -= len(line)
        return at

    def _comments_below(self, at: int) -> int:
        """Where the comments end that follow a table's last line, and do not describe the next table."""
        end = at
        while (line := _COMMENT_LINE.match(self._text, end)) and not _HEADING.search(line[0]):
            end = line.end()
        next_line = self._text[end : self._text.find("\n", end)]
        return max(at, self._comments_above(end)) if next_line.strip() else end
