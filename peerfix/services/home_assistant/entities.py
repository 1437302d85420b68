"""The entities that Home Assistant is told of, and their topics.

It knows an entity by its unique id and its discovery topic. So those never change, whatever a thing is called.
"""

import json
from collections import Counter
from typing import Any, NamedTuple

from peerfix.shared.messages import HA_DISCOVERY, HA_STATES
from peerfix.shared.site import Site

BIRTH = f"{HA_DISCOVERY}/status"
MAX_STATE_LENGTH = 255
STATE, AVAILABILITY, MARKED, MARK, UNDO = "state", "availability", "marked", "mark", "undo"
HEALTH_STATES = "ok", "warning", "fault"


class Topics(NamedTuple):
    site: str

    @property
    def availability(self) -> str:
        """Whether `peerfix homeassistant` runs."""
        return f"{HA_STATES}/{self.site}/{AVAILABILITY}"

    @property
    def health(self) -> str:
        return f"{HA_STATES}/{self.site}/health"

    def of_device(self, device: str, kind: str) -> str:
        return f"{HA_STATES}/{self.site}/{device}/{kind}"

    def announcement(self, platform: str, entity: str) -> str:
        return f"{HA_DISCOVERY}/{platform}/peerfix_{self.site}/{entity}/config"


def announced_device(announcement: str) -> str:
    """From a discovery topic. It is empty for an entity of the whole site."""
    return announcement.split("/")[-2].rpartition("_")[0]


def room_name(site: Site, room: str) -> str:
    return ((room in site.rooms and site.rooms[room].name) or room)[:MAX_STATE_LENGTH]


def room_choices(site: Site) -> dict[str, str]:
    """Ids by the text that is offered. Rooms that share a name are told apart by their ids."""
    names = {room: room_name(site, room)[:180].strip() for room in site.rooms}
    uses = Counter(names.values())
    return dict(sorted((name if uses[name] == 1 else f"{name} ({room})", room) for room, name in names.items()))


def device_announcements(site: Site, device: str) -> dict[str, bytes]:
    topics = Topics(site.topic_name)

    def showing(field: str, kind: str = STATE) -> dict[str, Any]:
        return {"state_topic": topics.of_device(device, kind), "value_template": f"{{{{ value_json.{field} }}}}"}

    entities = {
        ("device_tracker", "presence"): {"name": None, "source_type": "bluetooth_le", **showing("presence")},
        ("sensor", "room"): {"name": "Room", "icon": "mdi:floor-plan", **showing("room")},
    }
    if site.measured:
        # With the device class `distance`, US units would turn these into feet, and the site's coordinates stay metres.
        metres = {"unit_of_measurement": "m", "suggested_display_precision": 1, "icon": "mdi:axis-arrow"}
        entities |= {("sensor", axis): {"name": axis.upper(), **metres, **showing(axis)} for axis in "xy"}
    if site.floors:
        entities["sensor", "floor"] = {"name": "Floor", "icon": "mdi:stairs", **showing("floor")}
    if site.rooms:
        entities["select", MARK] = {
            "name": "Right room",
            "icon": "mdi:map-marker-check",
            "options": list(room_choices(site)),
            "command_topic": topics.of_device(device, MARK),
            **showing("room", MARKED),
        }
        entities["button", UNDO] = {
            "name": "Undo last mark",
            "icon": "mdi:undo",
            "entity_category": "config",
            "command_topic": topics.of_device(device, UNDO),
        }
        entities["sensor", MARKED] = {"name": "Last mark", "entity_category": "diagnostic", **showing("result", MARKED)}
    common = {
        "availability": [{"topic": topics.availability}, {"topic": topics.of_device(device, AVAILABILITY)}],
        "availability_mode": "all",
        "device": _device(f"{topics.site}/{device}", site.facts(device).name or device),
    }
    return {
        topics.announcement(platform, f"{device}_{key}"): json.dumps(
            {"unique_id": f"peerfix/{topics.site}/{device}/{key}", **common, **config}
        ).encode()
        for (platform, key), config in entities.items()
    }


def site_announcements(site: Site) -> dict[str, bytes]:
    topics = Topics(site.topic_name)
    config = {
        "name": "Health",
        "unique_id": f"peerfix/{topics.site}/health",
        "icon": "mdi:heart-pulse",
        "device_class": "enum",
        "options": HEALTH_STATES,
        "state_topic": topics.health,
        "value_template": "{{ value_json.health }}",
        "json_attributes_topic": topics.health,
        "json_attributes_template": "{{ value_json.attributes | tojson }}",
        "availability_topic": topics.availability,
        "device": _device(topics.site, f"peerfix {site.name}"),
    }
    return {topics.announcement("sensor", "health"): json.dumps(config).encode()}


def _device(path: str, name: str) -> dict[str, Any]:
    return {"identifiers": [f"peerfix/{path}"], "name": name, "manufacturer": "peerfix"}
