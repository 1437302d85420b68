"""What a device has learned of the site, as it is told to the others."""

from typing import Literal

from msgspec import Struct


class Lesson(Struct, frozen=True):
    v: Literal[1]
    changed: tuple[str, ...] = ()
