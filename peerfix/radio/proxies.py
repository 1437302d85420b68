"""The bridge's side of its exchange with `custom_components/peerfix`, which runs inside Home Assistant.

The bridge says what to look for, and the integration answers with ids and levels. So neither a key nor anything
about a bystander crosses the broker. `docs/other-systems.md` has the messages.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from peerfix.shared.adverts import agent_token
from peerfix.shared.errors import quote
from peerfix.shared.messages import MAX_PAYLOAD_BYTES, PROXIES, VERSION, Id
from peerfix.shared.names import canonical_identity, without_key
from peerfix.shared.site import Site

ROOT, HEARD = PROXIES, "heard"
INVENTORY = f"{ROOT}/inventory"
ASK_EVERY = 10.0  # s: the integration forgets a request after three of these

_Label = Annotated[str, Meta(max_length=255)]
_Message = TypeVar("_Message")


class Proxy(Struct, frozen=True):
    source: Annotated[str, Meta(pattern=r"^[^/+#]{1,128}\Z")]
    name: _Label = ""
    area: _Label = ""
    floor: _Label = ""


class Phone(Struct, frozen=True):
    """A Private BLE Device, whose key Home Assistant holds."""

    fingerprint: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    name: _Label = ""


class Inventory(Struct, frozen=True):
    v: Literal[1]
    proxies: tuple[Proxy, ...] = ()
    phones: tuple[Phone, ...] = ()


class Wanted(Struct, frozen=True):
    """Each gives the id of a member of the site."""

    v: Literal[1]
    addresses: dict[str, str]
    contents: dict[str, str]
    """By the bytes, in hex, that its packets hold."""
    fingerprints: dict[str, str]


class ProxyReport(Struct, frozen=True):
    """From one proxy."""

    v: Literal[1]
    packets: list[tuple[Id, float]]
    online: bool = True
    hearing: bool = False
    """It has lately had a packet from anyone."""


def heard_filter(site: Site) -> str:
    return f"{ROOT}/{site.topic_name}/{HEARD}/+"


def has_proxies(site: Site) -> bool:
    return any(identity.startswith("proxy:") for anchor in site.anchors.values() for identity in anchor.identities)


def wanted(site: Site) -> Wanted:
    found = Wanted(VERSION, {}, {}, {})
    for name, member in {**site.anchors, **site.devices}.items():
        found.contents[agent_token(site.topic_name, name)] = name
        for identity in map(without_key, (*member.identities, *filter(None, [canonical_identity(name)]))):
            match identity.split(":"):
                case ["ibeacon", uuid, major, minor]:
                    found.contents[f"0215{uuid}{int(major):04x}{int(minor):04x}"] = name
                case ["eddystone", namespace, instance]:
                    found.contents[namespace + instance] = name
                case ["fingerprint", fingerprint]:
                    found.fingerprints[fingerprint] = name
                case [first, _, _, _, _, _] if len(first) == 2:
                    found.addresses[identity] = name
    return found


def request(site: Site) -> tuple[str, bytes]:
    return f"{ROOT}/{site.topic_name}/wanted", msgspec.json.encode(wanted(site))


def disagreements(site: Site, inventory: Inventory) -> Iterator[str]:
    """What has changed in Home Assistant since the site was made, or was never set up there."""
    for proxy in inventory.proxies:
        anchor = site.anchors.get(site.resolve(f"proxy:{proxy.source}") or "")
        if anchor and anchor.room and proxy.area and anchor.room not in site.rooms_called(proxy.area):
            cause = f"the proxy {quote(proxy.name)} is in the area {quote(proxy.area)}"
            yield f"{cause}, but the site has it in {anchor.room}; if it was moved, change its room there too"
    held = {phone.fingerprint for phone in inventory.phones}
    for fingerprint, member in wanted(site).fingerprints.items():
        if fingerprint not in held:
            yield f"the proxies cannot know {member} until its key is a Private BLE Device in Home Assistant"


def read_heard(payload: bytes) -> ProxyReport:
    return _read(payload, ProxyReport)


def read_inventory(payload: bytes) -> Inventory:
    """An emptied one lists nothing."""
    return _read(payload, Inventory) if payload else Inventory(VERSION)


def _read(payload: bytes, kind: type[_Message]) -> _Message:
    """Raises ValueError."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError("too large")
    try:
        return msgspec.json.decode(payload, type=kind)
    except RecursionError:
        raise ValueError("nested too deeply") from None
