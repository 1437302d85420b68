"""Adding a phone or a tag to the site: what an anchor hears, and the entry for the one that is picked."""

import base64
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import NamedTuple

import msgspec

from peerfix.broker.asking import ANSWER_WAIT, NoAnswerError, ask
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.formats.site_editing import Set, edit_site
from peerfix.formats.site_file import parse_site
from peerfix.radio.gateways import anchor_of
from peerfix.radio.reports import PROXY
from peerfix.radio.sources import Packet
from peerfix.services.fleet_view import FleetView
from peerfix.services.gateway_survey import survey
from peerfix.shared.adverts import AGENT_PREFIX, address_resolver
from peerfix.shared.errors import InputError, PeerfixError, quote
from peerfix.shared.looks import Look, Seen, Sighting, Sightings, look_topics
from peerfix.shared.messages import STATUS, VERSION, Address
from peerfix.shared.names import IRK_PREFIX, canonical_identity, is_id, is_secret, not_an_id, to_id
from peerfix.shared.site import Site, room_key

_KEY_BYTES = 16
_LONGEST_NAME = 64
_ROTATING = re.compile(r"[4-7][0-9a-f](:[0-9a-f]{2}){5}")


class Candidate(NamedTuple):
    identity: str
    """The most lasting one in its packets."""
    level: float
    packets: int
    member: str | None = None
    """Its id, if the site has it already."""

    @property
    def may_rotate(self) -> bool:
        """Phones and watches take a new such address every few minutes. Some fixed addresses look the same."""
        return _ROTATING.fullmatch(self.identity) is not None


def find_anchor(site: Site, text: str) -> str:
    """By id or name, or the only anchor of a room."""
    rooms = site.rooms_called(text)
    found = [name for name in site.anchors if name == site.resolve(text)] or [
        name for name, anchor in site.anchors.items() if room_key(anchor.name) == room_key(text) or anchor.room in rooms
    ]
    if len(found) != 1:
        raise InputError(f"{quote(text)} is not one anchor of this site; these are: {', '.join(found or site.anchors)}")
    return found[0]


async def look_through(site: Site, anchor: str, seconds: int, broker: Broker, gateways: Broker) -> list[Sighting]:
    """What an anchor hears: from its own agent, or else from its gateway's reports on the broker of `gateways`."""
    if any(identity.startswith(f"{PROXY}:") for identity in site.anchors[anchor].identities):
        raise InputError(f"{anchor} is a proxy, which reports only listed devices; see `peerfix scan --gateways`")
    if await _has_own_agent(broker, site, anchor):
        return await _ask_agent(broker, site, anchor, seconds)
    reports = (await survey(gateways, seconds)).sightings
    own = {gateway for gateway in {gateway for gateway, _ in reports} if anchor_of(site, gateway) == anchor}
    if not own:
        raise PeerfixError(f"{anchor} has no agent on the broker, and no gateway reports for it; choose another anchor")
    return sightings_in(
        Packet(tuple(filter(None, seen.identities)), seen.rssi) for gateway, seen in reports if gateway in own
    )


async def _has_own_agent(broker: Broker, site: Site, anchor: str) -> bool:
    """The broker keeps the status of such an agent, and not that of a gateway's."""
    view, topic = FleetView(), Address(site.topic_name, anchor, STATUS).topic
    async with broker.connect(f"peerfix-add-{token_hex(4)}", partial(view.add, 0)) as session:
        await session.subscribe([topic])
        await session.settle()
    return any(not (agent.ended or agent.host) for agent in view.devices.values())


async def _ask_agent(broker: Broker, site: Site, anchor: str, seconds: int) -> list[Sighting]:
    """Only an administrator may."""
    try:
        seen: Seen = await ask(
            broker,
            look_topics(site.topic_name, anchor),
            lambda serial: msgspec.json.encode(Look(VERSION, serial, seconds)),
            partial(msgspec.json.decode, type=Seen),
            seconds + ANSWER_WAIT,
        )
    except NoAnswerError as error:
        raise NoAnswerError(f"{anchor}: {error}") from None
    if seen.refusal:
        cause = "".join(filter(str.isprintable, seen.refusal))
        raise PeerfixError(f"{anchor} will not look: {cause}. On its own machine, `peerfix add` needs no --near")
    return seen.sightings


def sightings_in(packets: Iterable[Packet]) -> list[Sighting]:
    tally = Sightings()
    for packet in packets:
        tally.add(packet.transmitter, packet.rssi)
    return tally.loudest()


def candidates(site: Site, sightings: Iterable[Sighting]) -> list[Candidate]:
    """Loudest first. Anchors and other agents are left out, as is whatever a site file could not name."""
    found: dict[str, Candidate] = {}
    for sighting in sorted(sightings, key=lambda sighting: -sighting.level):
        identities = [identity for identity in map(canonical_identity, sighting.identities) if identity]
        identities = [identity for identity in identities if not is_secret(identity)]
        is_agent = any(identity.startswith(AGENT_PREFIX) for identity in sighting.identities)
        if identities and not is_agent and identities[0].isprintable():
            member = site.recognise(identities)
            if member not in site.anchors:
                found.setdefault(identities[0], Candidate(identities[0], sighting.level, sighting.packets, member))
    return list(found.values())


def identity_from_key(typed: str, heard: Sequence[Candidate]) -> str:
    """Tools give a key in hex or base64, and in either byte order. The right reading resolves an address just heard.

    No error repeats what was typed.
    """
    text = re.sub(r"(?i)^(irk|key)\s*[:=]", "", typed.strip()).strip(" \"'")
    readings = []
    with suppress(ValueError):
        readings.append(bytes.fromhex(re.sub("(?i)0x|[:,-]", "", text)))
    with suppress(ValueError):
        readings.append(base64.b64decode(text, validate=True))
    keys = [order.hex() for key in readings if len(key) == _KEY_BYTES for order in (key, key[::-1])]
    if not keys:
        raise InputError("a key is 32 hexadecimal digits, or 24 characters of base64")
    resolve = address_resolver({key: key for key in keys})
    for candidate in heard:
        if candidate.may_rotate and (key := resolve(candidate.identity)):
            return IRK_PREFIX + key
    raise InputError("this key fits none of the addresses that were heard, so it is mistyped or another device's")


def new_id(site: Site, name: str, chosen: str | None = None) -> str:
    """`chosen`, or one made from the name. Raises `InputError` if it cannot be a new member's."""
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(f"a name is 1 to {_LONGEST_NAME} printable characters")
    device = chosen or to_id(re.sub("['\u2019]", "", name.lower()))
    if not is_id(device):
        raise InputError(not_an_id(device))
    if taken := site.resolve(device):
        raise InputError(f"the site has {taken} already; choose another name")
    return device


async def add_device(feed: SiteFeed, device: str, name: str, identity: str) -> None:
    """Returns once the site with the new device is in force."""

    def add(text: str) -> str:
        site = parse_site(text, feed.where)  # somebody may have been quicker
        new_id(site, name, device)
        if owner := site.resolve(identity):
            raise InputError(f"the site has this device already, as {owner}")
        entry = ({} if name == device else {"name": name}) | {"identities": [identity]}
        return edit_site(text, [Set(("devices", device), entry)])

    await feed.edit(add)
