"""Faults that a user can mend. The commands print them without a traceback."""

import re
from pathlib import Path

# What follows "irk", however mistyped; and 128 bits in hex or Base64, unless they are an iBeacon's UUID or a path.
_NAMED_KEY = re.compile(r"(?i)(?<![a-z])(irk(?:\s?[:=]\s?|[_-](?=[0-9a-f]{12})))(?=\S{0,40}\d)[^\s'\",;]{8,}")
_BARE_KEY = re.compile(
    r"(?i)(?<![0-9a-z/])(?<!ibeacon:)(?:[0-9a-f]{28,36}(?![0-9a-z/])|(?:[0-9a-f]{2}[: -]){13,}\w+|[a-z0-9+/]{22}==)"
)


class PeerfixError(Exception):
    """Base of every error that peerfix raises on purpose."""


class InputError(PeerfixError):
    """A file or a setting is wrong."""

    def __init__(self, cause: str, path: Path | None = None, line: int | None = None) -> None:
        super().__init__(locate(cause, path, line))


class BrokerError(PeerfixError):
    """The broker cannot be started or reached, or failed to deliver."""


class RadioError(PeerfixError):
    """Bluetooth cannot scan or advertise."""


def names_a_key(text: str) -> bool:
    return _NAMED_KEY.search(text) is not None


def _without_keys(text: str) -> str:
    """Without whatever may be an identity resolving key. People paste messages into bug reports.

    Unlike `keys.hide_keys`, which is for text that users typed, this spares the paths and ids in a message.
    """
    return _BARE_KEY.sub("(hidden)", _NAMED_KEY.sub(r"\1(hidden)", text))


def locate(text: str, path: Path | None, line: int | None) -> str:
    place = "" if path is None else f"{path}: " if line is None else f"{path}, line {line}: "
    return _NAMED_KEY.sub(r"\1(hidden)", place) + _without_keys(text)


def quote(value: object) -> str:
    """A user's value for a message: short, and free of control characters and keys."""
    text = _without_keys(repr(value)[:200])
    return text if len(text) <= 80 else text[:77] + "..."


def require_version(found: object, known: int, what: str, path: Path) -> None:
    if found != known:
        raise InputError(f"this {what} has format version {quote(found)}; upgrade peerfix", path)
