"""What ESPresense nodes, Theengs and OpenMQTTGateway gateways and Home Assistant's proxies publish, in one form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from peerfix.radio import proxies
from peerfix.shared.adverts import payload_identities
from peerfix.shared.names import canonical_identity, without_key

ESPRESENSE, THEENGS, PROXY = "espresense", "theengs", "proxy"
NODE_PREFIX = "node:"  # how an ESPresense node reports another
USUAL_BASE = "home"
_MAX_REPORT_BYTES = 16 << 10
_CACHED = 1 << 14


class Gateway(NamedTuple):
    system: str
    name: str
    base: str = ""
    """The levels that come before its name in a Theengs topic."""

    @property
    def identity(self) -> str:
        return f"{self.system}:{self.name.lower()}"

    def __str__(self) -> str:
        return f"{self.base or self.system}/{self.name}"


class Sighting(NamedTuple):
    identities: tuple[str, ...]
    """The one that a site should list comes first, and the address last, or "" if that is unknown."""
    rssi: float
    espresense_id: str = ""
    """Which may be a secret key."""
    name: str = ""


class Report(NamedTuple):
    """Without sightings, it is a sign of life or of death."""

    gateway: Gateway
    sightings: Sequence[Sighting] = ()
    online: bool = True
    machine: str = ""
    """The sender's network address, where it says."""
    hears_others: bool = False
    """Its radio works, though it reports nobody."""


class _Payload(msgspec.Struct):
    """The fields used. Others, such as ESPresense's secret `irk`, are never read."""

    rssi: float | None = None
    id: str = ""
    mac: str = ""
    name: str = ""
    uuid: str = ""
    major: int = 0
    minor: int = 0
    manufacturerdata: str = ""
    servicedata: str = ""
    servicedatauuid: str = ""
    ip: str = ""


_DECODER = msgspec.json.Decoder(_Payload, strict=False)


def report_filters(base_topics: Sequence[str] = ()) -> list[str]:
    """By default, Theengs gateways are found under any base topic of one or two levels."""
    bases = dict.fromkeys(base.strip("/") for base in base_topics) or ("+", "+/+")
    return [
        "espresense/devices/+/+",
        "espresense/rooms/+/status",
        "espresense/rooms/+/telemetry",
        *(f"{base}/+/{rest}" for base in bases for rest in ("BTtoMQTT/+", "SYStoMQTT", "LWT")),
    ]


def read_report(topic: str, payload: bytes) -> Report:
    """Raises ValueError for a message that is none."""
    match topic.split("/"):
        case ["espresense", "devices", device, node]:
            fields = _decode(payload)
            if fields.rssi is None:
                raise ValueError("no level")
            identities = espresense_identities(device, fields.mac)
            return Report(Gateway(ESPRESENSE, node), [Sighting(identities, fields.rssi, device, fields.name)])
        case [*base, name, "BTtoMQTT", last]:
            gateway, fields = Gateway(THEENGS, name, "/".join(base)), _decode(payload)
            if fields.rssi is None:  # a sensor's values, or the result of a command
                return Report(gateway)
            return Report(gateway, [Sighting(_theengs_identities(last, fields), fields.rssi, name=fields.name)])
        case [proxies.ROOT, _, proxies.HEARD, source]:
            heard = proxies.read_heard(payload)
            sightings = [Sighting((_canonical(id_) or id_.lower(), ""), rssi) for id_, rssi in heard.packets]
            return Report(Gateway(PROXY, source), sightings, heard.online, hears_others=heard.hearing)
        case ["espresense", "rooms", node, "status"]:
            return Report(Gateway(ESPRESENSE, node), online=payload == b"online")
        case ["espresense", "rooms", node, "telemetry"]:
            return Report(Gateway(ESPRESENSE, node), machine=_decode(payload).ip)
        case [*base, name, "LWT"]:
            return Report(Gateway(THEENGS, name, "/".join(base)), online=payload.lower() == b"online")
        case [*base, name, "SYStoMQTT"]:
            return Report(Gateway(THEENGS, name, "/".join(base)), machine=_decode(payload).ip)
    raise ValueError("no gateway's topic")


@lru_cache(_CACHED)
def espresense_identities(device: str, mac: str = "") -> tuple[str, ...]:
    """All that a site may list for what ESPresense calls `device`, a key's fingerprint before the key."""
    name = device.removeprefix(NODE_PREFIX).lower()
    universal = canonical_identity(name)
    spellings = [without_key(universal), universal] if universal else []
    return *dict.fromkeys([*spellings, f"{ESPRESENSE}:{name}", name]), _address(mac)


def _theengs_identities(last_level: str, fields: _Payload) -> tuple[str, ...]:
    address = _address(last_level) or _address(fields.id) or _address(fields.mac)
    found = []
    if fields.uuid and (beacon := _canonical(f"ibeacon:{fields.uuid}:{fields.major}:{fields.minor}")):
        found.append(beacon)
    if fields.manufacturerdata or fields.servicedata:  # the gateway has no decoder, or none for this packet
        company, service = bytes.fromhex(fields.manufacturerdata), fields.servicedatauuid.lower().removeprefix("0x")
        found += payload_identities(
            {int.from_bytes(company[:2], "little"): company[2:]},
            {f"0000{service}-0000-1000-8000-00805f9b34fb": bytes.fromhex(fields.servicedata)},
            (),
        )
    return *found, address


_canonical = lru_cache(_CACHED)(canonical_identity)


def _address(text: str) -> str:
    identity = _canonical(text) if 12 <= len(text) <= 17 else None
    return identity if identity and identity.count(":") == 5 else ""


def _decode(payload: bytes) -> _Payload:
    if len(payload) > _MAX_REPORT_BYTES:
        raise ValueError("too large")
    try:
        return _DECODER.decode(payload)
    except RecursionError:
        raise ValueError("nested too deeply") from None
