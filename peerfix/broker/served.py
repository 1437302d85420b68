"""The topics and messages by which a site is served. `docs/messages.md` is the reference."""

from hashlib import sha256
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from peerfix.shared.messages import SITE_ROOT

PUBLIC, KEYED, PICTURE, EDIT, EDITED, LOOK, SEEN = "public", "keyed", "picture", "edit", "edited", "look", "seen"
FORGET = "forget"
MAX_SERVED_BYTES = 16 << 20  # of one message: a site, a floor plan or an edit
_Message = TypeVar("_Message")


def site_topic(site: str, *parts: str) -> str:
    return "/".join((SITE_ROOT, site, *parts))


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


class ServedSite(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    text: str
    """A site file without the user's comments. Only on the `keyed` topic does it hold keys."""
    revision: str
    """The same on both topics."""
    pictures: dict[str, str] = {}
    """The digest of each floor plan, by its name in the site."""
    outdated: bool = False
    """The file has a broken edit, so this is the last good site."""


class Draft(NamedTuple):
    """A site file's whole text, as it was read for editing."""

    text: str
    revision: str


class Edit(Struct, frozen=True, kw_only=True):
    """Asks for the site file's text, or with a `text`, replaces it."""

    v: Literal[1] = 1
    serial: int = 0
    text: str | None = None
    revision: str = ""
    """Of the text that was edited."""
    pictures: dict[str, bytes] = {}


class Edited(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    serial: int
    outcome: Literal["done", "changed", "refused"]
    text: str = ""
    """The file's text if that was asked for; else the cause of a refusal."""
    revision: str = ""


class _Forget(Struct, frozen=True):
    v: Literal[1]
    serial: Annotated[int, msgspec.Meta(ge=1, le=1 << 53)]


def order_to_forget(serial: int) -> bytes:
    """`serial` is drawn at random. Whoever last obeyed another one forgets what it has learned."""
    return msgspec.json.encode(_Forget(1, serial))


def read_order_to_forget(payload: bytes) -> int:
    """Its serial; 0 for what is no order."""
    try:
        return msgspec.json.decode(payload, type=_Forget).serial
    except (ValueError, RecursionError):
        return 0


def decode(payload: bytes, kind: type[_Message]) -> _Message | None:
    """None for what is empty, too large or not of this version."""
    try:
        return msgspec.msgpack.decode(payload, type=kind) if len(payload) <= MAX_SERVED_BYTES else None
    except (ValueError, RecursionError):
        return None
