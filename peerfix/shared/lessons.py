"""What a device has learned of the site, as it is told to the others and stored. It holds no times and no track."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from peerfix.shared.site import COORDINATE_LIMIT

_Coordinate = Annotated[float, Meta(ge=-COORDINATE_LIMIT, le=COORDINATE_LIMIT)]
_Name = Annotated[str, Meta(pattern=r"^[\w-]{1,64}\Z")]


class TaughtAnchor(Struct, frozen=True, array_like=True):
    """As it was when the lesson was learned, so that a moved one can be told."""

    name: _Name
    place: tuple[_Coordinate, _Coordinate] | None = None
    floor: _Name | None = None
    room: _Name | None = None
    rssi_offset: float = 0.0


class Lesson(Struct, frozen=True, cache_hash=True):
    """`formats/lessons.py` gives the layout of `used` and `told`."""

    v: Literal[1]
    changed: Annotated[tuple[_Name, ...], Meta(max_length=1000)] = ()
    """Anchors that no longer read like themselves."""
    origin: tuple[_Coordinate, _Coordinate] | None = None
    """Of the spots' coordinates. None if the site had none."""
    zones: Annotated[tuple[tuple[_Name | None, _Name | None], ...], Meta(max_length=1 << 16)] = ()
    """Floors and rooms."""
    anchors: Annotated[tuple[TaughtAnchor, ...], Meta(max_length=1 << 16)] = ()
    slots: Annotated[int, Meta(ge=1, le=64)] = 1
    used: bytes = b""
    told: bytes = b""


Lessons = Mapping[str, Lesson]
"""By the device that learned each."""
