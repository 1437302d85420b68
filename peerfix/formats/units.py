"""The units that a column's title, or a cell, may state."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from peerfix.shared.errors import quote

_BRACKET = re.compile(r"(?<=\S)\s*[(\[]([^(\[]*)$")
# Words in a title's brackets that leave its unit as it is.
_REMARKS = {
    *("unix", "epoch", "posix", "utc", "gmt", "local", "relative", "elapsed", "absolute", "time", "timestamp"),
    *("east", "north", "easting", "northing", "true"),
    *("raw", "avg", "average", "mean", "median", "filtered", "smoothed", "measured"),
}
_SINCE = re.compile(r"\b(since|from)\b.*")


def without_unit(title: str) -> str:
    return _BRACKET.sub("", title)


class Quantity(NamedTuple):
    sizes: Mapping[str, Fraction]
    """Of each spelling of a unit, in peerfix's own."""
    usual: tuple[str, ...]
    """A spelling of each unit, for messages and options."""

    def stated_in(self, title: str) -> Fraction | None:
        """The unit of 'time (ms)', 'x [cm]' or 'time_ms'. Raises ValueError if brackets hold an unknown one."""
        bracket = _BRACKET.search(title)
        stated = bracket[1].strip(")] ") if bracket else ""
        words = [word for word in re.findall(r"[^\s,;]+", _SINCE.sub("", stated.casefold())) if word not in _REMARKS]
        if words[:1] == ["in"] and len(words) == 2:
            del words[0]
        if not words or words == ["-"]:
            last_word = re.split(r"[\s_./-]|(?<=[a-z])(?=[A-Z])", without_unit(title).strip("()[] "))[-1]
            return self.sizes.get(last_word.casefold())
        if len(words) > 1 or words[0] not in self.sizes:
            raise ValueError(f"{quote(stated)} is not a unit that peerfix knows; use {', '.join(self.usual)}")
        return self.sizes[words[0]]


def _quantity(units: Mapping[str, int | str]) -> Quantity:
    sizes = {spelling.casefold(): Fraction(size) for spellings, size in units.items() for spelling in spellings.split()}
    return Quantity(sizes, tuple(spellings.split()[0] for spellings in units))


TIME = _quantity(
    {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": "1e-3",
        "us \xb5s usec micros microsecond microseconds": "1e-6",
        "ns nsec nanos nanosecond nanoseconds": "1e-9",
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
    }
)
LENGTH = _quantity(
    {
        "m metre metres meter meters": 1,
        "dm decimetres decimeters": "0.1",
        "cm centimetre centimetres centimeter centimeters": "0.01",
        "mm millimetre millimetres millimeter millimeters": "0.001",
        "km kilometres kilometers": 1000,
        "ft foot feet": "0.3048",
        "in inch inches": "0.0254",
        "yd yard yards": "0.9144",
    }
)
LEVEL = _quantity({"dBm dB": 1})


def is_unit(text: str) -> bool:
    return any(text.strip("()[] ").casefold() in quantity.sizes for quantity in (TIME, LENGTH, LEVEL))
