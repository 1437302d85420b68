"""What agents say to each other, and on which topics. `docs/messages.md` is the reference.

Every number has a range, which also shuts out NaN, so a message that decodes is safe to compute with.
"""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from peerfix.shared.lessons import Lesson
from peerfix.shared.names import ID_PATTERN, is_id
from peerfix.shared.site import COORDINATE_LIMIT

ROOT = "peerfix"
VERSION: Literal[1] = 1
MAX_PAYLOAD_BYTES = 128 << 10
MAX_READINGS = 2000  # in one tick
STATE, OBSERVATIONS, HEARD, POSITION, STATUS = "state", "observations", "heard", "position", "status"
RADIO, MARK, MARKED, LEARNED = "radio", "mark", "marked", "learned"
GATEWAY_TOPICS = "espresense/devices/+/+", "home/+/BTtoMQTT/+"
HA_DISCOVERY, HA_STATES = "homeassistant", "peerfix-ha"
PROXIES = "peerfix-proxies"
SITE_ROOT = "peerfix-site"  # apart from `ROOT`, all of which a viewer may read
_LATE_SERIALS = 100

Id = Annotated[str, Meta(pattern=rf"\A{ID_PATTERN}\Z")]  # `$` would let a line break follow
Coordinate = Annotated[float, Meta(ge=-COORDINATE_LIMIT, le=COORDINATE_LIMIT)]
Level = Annotated[float, Meta(gt=-127, lt=0)]
Amount = Annotated[float, Meta(ge=0, le=1e6)]
Place = tuple[Coordinate, Coordinate]
Reading = tuple[Annotated[int, Meta(ge=0, le=60_000)], Level, Literal[37, 38, 39] | None]
"""Age in milliseconds when sent, RSSI, channel."""
Readings = Annotated[list[Reading], Meta(max_length=MAX_READINGS)]


class State(Struct, frozen=True, omit_defaults=True):
    """An agent's estimate, for its neighbours."""

    v: Literal[1]
    position: Place
    standalone: Place | None = None
    floor: Id | None = None
    z: Annotated[float, Meta(ge=-1e4, le=1e4)] | None = None
    rssi_1m: Level | None = None
    radius95: Amount | None = None
    anchor_age: Amount = 0.0  # s since an anchor was heard, by this device or through its neighbours
    network: int = 0  # checksum of the network that wrote `digest`
    digest: Annotated[bytes, Meta(max_length=1024)] = b""
    geometry: int = 0  # checksum of the sender's site
    serial: int = 0


class Observations(Struct, frozen=True):
    """What an agent heard in one tick, by transmitter."""

    v: Literal[1]
    readings: dict[Id, Readings]
    serial: int = 0
    geometry: int = 0  # checksum of the sender's site


class Heard(Struct, frozen=True):
    """Tells a transmitter that it has a link to the sender."""

    v: Literal[1]
    readings: Readings


class Fix(Struct, frozen=True, kw_only=True, tag="fix", tag_field="kind"):
    """Where a device is, in metres."""

    v: Literal[1] = VERSION
    time: float
    device: Id
    x: Coordinate | None = None
    y: Coordinate | None = None
    """Both are None on a site that is not measured."""
    floor: Id | None = None
    room: Id | None = None
    room_probability: Annotated[float, Meta(ge=0, le=1)] | None = None
    age: Amount = 0.0
    """Seconds since the device was heard. A silent one holds its place until it is away."""
    outside: bool = False
    """It is heard only faintly, as from beyond the site, and has no room."""
    radius95: Amount | None = None
    """The device is within this distance 95% of the time, where the method can say."""
    standalone: Place | None = None
    """From anchors alone. While the default method has neighbours, it is only the anchors' weighted centroid."""
    collaborative: Place | None = None
    """From neighbours alone, where the method works that out."""
    anchors: int = 0
    anchor_ids: tuple[Id, ...] = ()
    """The anchors that were used; `anchors` counts them."""
    neighbours: tuple[Id, ...] = ()
    blocked: tuple[Id, ...] = ()
    """The far ends of links that someone seems to be standing in, if that is looked for."""
    note: str = ""
    """What was lacking, if anything."""


class NoFix(Struct, frozen=True, kw_only=True, tag="no_fix", tag_field="kind"):
    """Why a device has no position."""

    v: Literal[1] = VERSION
    time: float
    device: Id
    note: str
    away: bool = False
    """Its agent runs, and the device has been silent for too long to be in the site."""


class Mark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Somebody says where the topic's device is now: in a room, or at x and y."""

    v: Literal[1]
    serial: int = 0
    """Drawn at random by the sender. The answer repeats it."""
    room: Id | None = None
    x: Coordinate | None = None
    y: Coordinate | None = None
    floor: Id | None = None
    undo: bool = False
    """Take back the device's latest mark instead."""


class Marked(Struct, frozen=True):
    """The answer of the device's agent to a mark."""

    v: Literal[1]
    serial: int
    refusal: Annotated[str, Meta(max_length=500)] = ""


class Status(Struct, frozen=True):
    """The broker retains it, so it must say nothing of where a device is."""

    v: Literal[1]
    online: bool
    role: Literal["device", "anchor", "host"]
    """A host is not located itself: it only runs the agents of others."""
    method: str
    rank: int = 0  # settles which of two agents with one id may speak
    release: Annotated[str, Meta(max_length=40)] = ""
    geometry: int = 0  # checksum of the sender's site
    network: int = 0  # as in its latest `State`
    host: Id | None = None
    """Who runs this agent, for a tag or a gateway. Such a status is not retained, and comes every 2 s."""
    hosting: bool = False
    """It takes its share of the site's tags."""
    silence: Amount | None = None
    """Seconds since its source gave any packet, a bystander's included, or since its start. None with no source."""


class Radio(Struct, frozen=True):
    """Its topic ties an advertised token to an id. Only `Status` says whether that agent still runs."""

    v: Literal[1]


Message = State | Observations | Heard | Fix | NoFix | Status | Radio | Mark | Marked | Lesson


class Address(NamedTuple):
    """The parts of a topic."""

    site: str
    device: str
    kind: str
    target: str | None = None

    @property
    def topic(self) -> str:
        path = f"{ROOT}/{self.site}/{self.device}/{self.kind}"
        return path if self.target is None else f"{path}/{self.target}"


class BadMessageError(ValueError):
    """A topic or a payload is not what this version of the protocol says."""


_DECODERS: dict[str, msgspec.msgpack.Decoder[Any] | msgspec.json.Decoder[Any]] = {
    STATE: msgspec.msgpack.Decoder(State),
    OBSERVATIONS: msgspec.msgpack.Decoder(Observations),
    HEARD: msgspec.msgpack.Decoder(Heard),
    POSITION: msgspec.json.Decoder(Fix | NoFix),
    STATUS: msgspec.json.Decoder(Status),
    RADIO: msgspec.json.Decoder(Radio),
    MARK: msgspec.json.Decoder(Mark),
    MARKED: msgspec.json.Decoder(Marked),
    LEARNED: msgspec.msgpack.Decoder(Lesson),
}
_READABLE = {Fix, NoFix, Status, Radio, Mark, Marked}
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse_topic(topic: str) -> Address:
    root, *parts = topic.split("/")
    well_formed = len(parts) >= 3 and parts[2] in _DECODERS and len(parts) == 3 + (parts[2] in (HEARD, RADIO))
    if root == ROOT and well_formed and all(map(is_id, parts)):
        return Address(*parts)
    raise BadMessageError("not a peerfix topic")


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message) if type(message) in _READABLE else msgspec.msgpack.encode(message)


def decode(kind: str, payload: bytes) -> Message:
    message: Message = _checked(_DECODERS[kind], payload)
    return message


def read(topic: str, payload: bytes) -> tuple[Address, Message | None]:
    """Any message, for a viewer. None is an emptied status: the agent has left."""
    address = parse_topic(topic)
    return address, None if address.kind in (STATUS, RADIO) and not payload else decode(address.kind, payload)


def describe(topic: str, payload: bytes) -> dict[str, object]:
    """Any message as plain data for JSON, or the reason why it cannot be read."""
    try:
        address, message = read(topic, payload)
    except BadMessageError as error:
        return {"topic": topic, "error": str(error)}
    return {"topic": topic, **address._asdict(), "message": msgspec.to_builtins(message)}


def is_late(serial: int, newest: int) -> bool:
    """Whether a message repeats or precedes the newest of its sender. A far jump is a restart; 0 is no serial."""
    return serial != 0 and 0 <= newest - serial < _LATE_SERIALS


def _checked(decoder: msgspec.msgpack.Decoder[Any] | msgspec.json.Decoder[Any], payload: bytes) -> Any:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise BadMessageError(f"larger than {MAX_PAYLOAD_BYTES} bytes")
    try:
        return decoder.decode(payload)
    except UNREADABLE as error:
        raise BadMessageError(str(error)) from None
