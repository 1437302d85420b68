"""What is on another system's broker: its gateways, the devices that its owner has named, and who is on the air."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from secrets import token_hex
from typing import NamedTuple

import msgspec

from peerfix.broker.transport import Broker
from peerfix.radio import proxies
from peerfix.radio.gateways import anchor_of
from peerfix.radio.reports import ESPRESENSE, NODE_PREFIX, PROXY, Gateway, Sighting, read_report, report_filters
from peerfix.shared.errors import quote
from peerfix.shared.keys import hide_keys
from peerfix.shared.messages import GATEWAY_TOPICS, MAX_PAYLOAD_BYTES
from peerfix.shared.names import FINGERPRINT_PREFIX, canonical_identity, claim_id, is_secret, to_id, without_key
from peerfix.shared.observations import is_possible
from peerfix.shared.site import Anchor, Device, Plan, Room, Site, room_key
from peerfix.shared.tasks import alongside

_MAX_SIGHTINGS, _MAX_ENTRIES = 1_000_000, 10_000
_log = logging.getLogger(__name__)


class _Place(NamedTuple):
    name: str
    room: str
    floor: str = ""


class _Enrolment(msgspec.Struct):
    """What ESPresense's nodes are told to call a device."""

    id: str | None = None
    name: str | None = None


@dataclass
class GatewaySurvey:
    gateways: dict[Gateway, _Place] = field(default_factory=dict)
    """Those that are online."""
    sightings: list[tuple[Gateway, Sighting]] = field(default_factory=list)
    _node_names: dict[str, str] = field(default_factory=dict)
    _devices: dict[str, Device] = field(default_factory=dict)  # by first identity

    def receive(self, topic: str, payload: bytes, retained: bool = False) -> None:
        if len(payload) <= MAX_PAYLOAD_BYTES and len(self.gateways) + len(self._devices) < _MAX_ENTRIES:
            with suppress(ValueError, RecursionError):
                self._read(topic, payload, retained)

    def new_site(self, name: str, known: Site | None = None) -> Site:
        """A room for each gateway, and the devices that were named in ESPresense or Home Assistant.

        It leaves out the anchors and devices that the `known` site has.
        """
        members = {**known.anchors, **known.devices} if known else {}
        taken = set(map(str.lower, members))
        listed = {without_key(identity) for member in members.values() for identity in member.identities}
        places = {
            gateway.identity: self._place(gateway)
            for gateway in sorted(self.gateways)
            if canonical_identity(gateway.identity) and not (known and anchor_of(known, gateway))
        }
        floors = {place.floor for place in places.values()}
        if "" in floors or len(floors) < 2:  # a site has a floor for all its rooms, or for none
            floors = set()
        anchors, rooms, room_ids = {}, dict[str, Room](), dict[str, str]()
        for identity, place in places.items():
            floor = to_id(place.floor).lower() if floors else None
            if (key := room_key(place.room)) not in room_ids:
                room_ids[key] = claim_id(set(rooms), _lower_id(place.room))
                rooms[room_ids[key]] = Room(name=place.room, floor=floor)
            room = room_ids[key]
            anchor = Anchor(room=room, floor=rooms[room].floor, identities=(identity,))
            anchors[claim_id(taken, _lower_id(place.name))] = anchor
        devices = {
            claim_id(taken, _lower_id(device.name)): device
            for device in self._devices.values()
            if listed.isdisjoint(device.identities)
        }
        return Site(name, None, anchors, devices, rooms, {to_id(floor).lower(): Plan() for floor in sorted(floors)})

    def _place(self, gateway: Gateway) -> _Place:
        place = self.gateways[gateway]
        if gateway.system == ESPRESENSE:
            return place._replace(room=self._node_names.get(gateway.name) or place.room)
        if not place.room:
            _log.warning("the proxy %s has no area in Home Assistant, so its name is its room", quote(place.name))
        return place._replace(room=place.room or place.name)

    def _read(self, topic: str, payload: bytes, retained: bool) -> None:
        match topic.split("/"):
            case ["espresense", "rooms", node, "name"]:
                self._node_names[node] = payload.decode().strip()[:255]
            case ["espresense", "settings", device, "config"]:
                self._enrol(device, msgspec.json.decode(payload, type=_Enrolment))
            case _ if topic == proxies.INVENTORY:
                inventory = proxies.read_inventory(payload)
                for proxy in inventory.proxies:
                    place = _Place(proxy.name or proxy.source, proxy.area, proxy.floor)
                    self.gateways[Gateway(PROXY, proxy.source)] = place
                for phone in inventory.phones:
                    self._add_device(phone.name, [FINGERPRINT_PREFIX + phone.fingerprint])
            case _:
                gateway, sightings, online, *_ = read_report(topic, payload)
                if not online:
                    self.gateways.pop(gateway, None)
                # Only a node's retained status is kept true by the broker.
                elif (sightings and not retained) or topic.startswith("espresense/rooms/"):
                    self.gateways.setdefault(gateway, _Place(gateway.name, gateway.name))
                if not retained and len(self.sightings) < _MAX_SIGHTINGS:
                    self.sightings += [(gateway, seen) for seen in sightings if is_possible(seen.rssi)]

    def _enrol(self, device: str, enrolment: _Enrolment) -> None:
        alias = enrolment.id or device
        if (enrolment.id or enrolment.name) and not alias.startswith(NODE_PREFIX):
            spellings = (
                canonical_identity(device),
                canonical_identity(alias) or canonical_identity(f"espresense:{alias}"),
            )
            identities = [without_key(identity) for identity in spellings if identity]
            self._add_device(enrolment.name or alias, [identity for identity in identities if not is_secret(identity)])

    def _add_device(self, name: str, identities: Sequence[str]) -> None:
        """One phone may be known to both systems, and under two keys."""
        same = next((key for key, known in self._devices.items() if set(known.identities) & set(identities)), None)
        if identities:
            known = self._devices.get(same or "", Device(name=hide_keys(name) or "phone"))
            merged = tuple(dict.fromkeys((*known.identities, *identities)))
            self._devices[merged[0]] = Device(name=known.name, identities=merged)


async def survey(broker: Broker, seconds: float, base_topics: Sequence[str] = ()) -> GatewaySurvey:
    """Listen, and publish nothing. Raises `BrokerError`."""
    found = GatewaySurvey()
    filters = [*report_filters(base_topics), "espresense/rooms/+/name", "espresense/settings/+/config"]

    def on_retained(topic: str, payload: bytes) -> None:
        found.receive(topic, payload, retained=True)

    async with broker.connect(f"peerfix-survey-{token_hex(4)}", found.receive, on_retained=on_retained) as session:
        await session.require(read=GATEWAY_TOPICS)
        await session.subscribe([*filters, proxies.INVENTORY])
        _log.info("Listening to %s for %g s.", broker, seconds)
        async with alongside(session.watch(), "connection"):
            await asyncio.sleep(seconds)
            await session.settle()
    return found


def _lower_id(name: str) -> str:
    return to_id(name).lower().replace("-", "_")
