"""Where each key, value and comment stands in a TOML text that `tomllib` has accepted.

tomlkit cannot serve here: it moves tables that are not contiguous, and gives a comment to the table above it.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field

Keys = tuple[str, ...]

_STRING = r'"""(?:\\.|[^"\\]|"(?!""))*+"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*+"' r"|'[^']*+'"
_SPACE = r"(?:\s++|#[^\n]*+)*+"
_KEY = re.compile(rf"[ \t]*({_STRING}|[\w-]+)[ \t]*(\.?)", re.DOTALL)
_SCALAR = re.compile(rf"{_STRING}|[^\s,\]}}#]+(?: \d[^\s,\]}}#]*)?", re.DOTALL)  # a date may hold one space
_GAP = re.compile(_SPACE)
_COMMA = re.compile(rf"(?:{_SPACE},)?")
_REST_OF_LINE = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\r?\n)?")
_COMMENT = re.compile(rf"{_STRING}|(#[^\r\n]*)", re.DOTALL)


@dataclass
class Item:
    """A header, a key with its value, or an element of an array. All spans are slices of the text."""

    keys: Keys = ()
    """As written: relative to the table that the item is in."""
    key_spans: list[slice] = field(default_factory=list)
    start: int = 0
    value: slice = field(default_factory=lambda: slice(0, 0))
    members: list["Item"] = field(default_factory=list)
    """Of an array or an inline table; of a header, the pairs below it."""
    comma_end: int = 0
    end: int = 0
    """Past its comma, and past its comment and line break if nothing else follows on the line."""


def scan(text: str) -> list[Item]:
    """The headers, after one with no keys for the top of the file. `text` ends with a line break."""
    tables = [Item()]
    at = _past(_GAP, text, 0)
    while at < len(text):
        if text[at] == "[":
            brackets = 1 + (text[at + 1] == "[")
            item = Item(start=at)
            item.end = line_end(text, _read_keys(text, at + brackets, item) + brackets)
            tables.append(item)
        else:
            item = _read_item(text, at, keyed=True)
            tables[-1].members.append(item)
        at = _past(_GAP, text, item.end)
    return tables


def comments(text: str) -> Iterator[slice]:
    return (slice(*found.span(1)) for found in _COMMENT.finditer(text) if found[1])


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    """Past the line break, if only a comment lies before it; or else `at`."""
    return _past(_REST_OF_LINE, text, at)


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    assert found, "the text is valid TOML"
    return found.end()


def _read_keys(text: str, at: int, item: Item) -> int:
    while found := _KEY.match(text, at):
        spelled, at = found[1], found.end()
        item.keys += (tomllib.loads(f"key = {spelled}")["key"] if spelled[0] in "\"'" else spelled,)
        item.key_spans.append(slice(*found.span(1)))
        if not found[2]:
            break
    return at


def _read_item(text: str, at: int, keyed: bool) -> Item:
    item = Item(start=at)
    if keyed:
        at = _past(_GAP, text, _read_keys(text, at, item) + len("="))
    first = at
    if text[first] in "[{":
        at = _past(_GAP, text, at + 1)
        while text[at] not in "]}":
            item.members.append(_read_item(text, at, keyed=text[first] == "{"))
            at = _past(_GAP, text, item.members[-1].end)
        at += 1
    else:
        at = _past(_SCALAR, text, at)
    item.value, item.comma_end = slice(first, at), _past(_COMMA, text, at)
    item.end = line_end(text, item.comma_end)
    return item
