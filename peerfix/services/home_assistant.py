"""Announce a site's devices to Home Assistant by MQTT discovery: a room, and a position.

States are never retained, since where people are must not outlive their devices on the broker. They
are sent again when Home Assistant restarts, and when it has had time to take in an announcement.
"""

import asyncio
import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from peerfix.broker.link import Broker, Publication
from peerfix.broker.reconnect import follow_topics, keep_connected
from peerfix.services.fleet_view import FleetView
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError
from peerfix.shared.messages import HA_DISCOVERY, HA_STATES, Fix
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

ELSEWHERE = "elsewhere"
_BIRTH = f"{HA_DISCOVERY}/status"
_MOVE, _MOVE_EVERY = 1.0, 10.0  # a new position takes this many metres, and this many seconds
_SETTLE, _REMIND_EVERY = 3.0, 120.0  # s


@dataclass
class _Told:
    fix: Fix | None = None
    at: float = -math.inf
    remind_at: float = -math.inf


class Announcer:
    """No I/O: messages in, and publications out."""

    def __init__(self, site: Site) -> None:
        self._site, self._view = site, FleetView()
        self._told: dict[str, _Told] = {}
        self.availability = f"{HA_STATES}/{site.topic_name}/availability"
        self.filters = [
            _BIRTH,
            *(messages.Address(site.topic_name, "+", kind).topic for kind in (messages.POSITION, messages.STATUS)),
        ]
        self.announcements = f"{HA_DISCOVERY}/sensor/peerfix_{site.topic_name}/+/config"

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        if topic != _BIRTH:
            self._view.add(now, topic, payload)
        elif payload == b"online":
            self.start_over()

    def start_over(self) -> None:
        self._told.clear()

    def due(self, now: float) -> tuple[list[Publication], list[Publication]]:
        """What to publish now: retained, and not."""
        retained: list[Publication] = []
        passing: list[Publication] = []
        for (_, name), device in self._view.devices.items():
            if name in self._site.anchors:
                continue
            fix = device.position if device.condition(now) == "online" and isinstance(device.position, Fix) else None
            if name not in self._told:
                retained += self._announce(name)
                self._told[name] = _Told(remind_at=now + _SETTLE)
            told = self._told[name]
            if now >= told.remind_at:
                told.remind_at = now + _REMIND_EVERY
                # The same state again adds nothing to Home Assistant's history.
                passing += self._state(name, told.fix)
            if _is_news(fix, told.fix, now - told.at):
                told.fix, told.at = fix, now
                passing += self._state(name, fix)
        return retained, passing

    def _announce(self, device: str) -> Iterator[Publication]:
        site = self._site
        topic = f"{HA_STATES}/{site.topic_name}/{device}"
        metres = {"device_class": "distance", "unit_of_measurement": "m"}
        sensors = {"room": {"icon": "mdi:floor-plan"}, "x": metres, "y": metres}
        for key, kind in (sensors | ({"floor": {"icon": "mdi:stairs"}} if site.floors else {})).items():
            config = {
                "name": key.capitalize(),
                "unique_id": f"peerfix/{site.topic_name}/{device}/{key}",
                "state_topic": f"{topic}/state",
                "value_template": f"{{{{ value_json.{key} }}}}",
                "availability": [{"topic": self.availability}, {"topic": f"{topic}/availability"}],
                "availability_mode": "all",
                "device": {
                    "identifiers": [f"peerfix/{site.topic_name}/{device}"],
                    "name": device,
                    "manufacturer": "peerfix",
                },
                **kind,
            }
            yield self.announcements.replace("+", f"{device}_{key}"), json.dumps(config).encode()

    def _state(self, device: str, fix: Fix | None) -> Iterator[Publication]:
        topic = f"{HA_STATES}/{self._site.topic_name}/{device}"
        if fix:
            room = self._site.rooms.get(fix.room or "")
            state = {
                "room": (room and room.name[:255]) or fix.room or ELSEWHERE,
                "floor": fix.floor,
                "x": round(fix.x, 1),
                "y": round(fix.y, 1),
            }
            yield f"{topic}/state", json.dumps(state).encode()
        yield f"{topic}/availability", b"online" if fix else b"offline"


def _is_news(fix: Fix | None, told: Fix | None, seconds: float) -> bool:
    if not (fix and told):
        return fix is not told
    moved = math.hypot(fix.x - told.x, fix.y - told.y) >= _MOVE and seconds >= _MOVE_EVERY
    return moved or (fix.room, fix.floor) != (told.room, told.floor)


async def announce(site: Site, broker: Broker, home: Broker) -> None:
    """Follow the site on `broker`, and tell the Home Assistant on `home`, for ever."""
    announcer = Announcer(site)

    def deliver(topic: str, payload: bytes) -> None:
        announcer.receive(elapsed(), topic, payload)

    async def converse(on_connected: Callable[[], None]) -> None:
        gone = announcer.availability, b"offline"
        async with home.connect(f"peerfix-ha-{site.topic_name}", deliver, will=gone) as link:
            await link.subscribe(announcer.filters[:1])
            await link.publish([(announcer.availability, b"online")], retain=True)
            on_connected()
            announcer.start_over()
            try:
                async with alongside(link.watch(), "connection"):
                    while True:
                        retained, passing = announcer.due(elapsed())
                        await link.publish(retained, retain=True)
                        await link.publish(passing)
                        await asyncio.sleep(0.5)
            except asyncio.CancelledError:
                with suppress(BrokerError):
                    await link.publish([gone], retain=True)
                raise

    async with alongside(follow_topics(broker, announcer.filters[1:], deliver), "site"):
        await keep_connected(converse)


async def withdraw(site: Site, home: Broker, devices: list[str]) -> int:
    """Remove the sensors of these devices, or of all. Returns how many there were."""
    announcer, found = Announcer(site), set[str]()
    async with home.connect(f"peerfix-ha-{site.topic_name}-removal", lambda topic, _: found.add(topic)) as link:
        await link.subscribe([announcer.announcements])
        await asyncio.sleep(1)  # MQTT does not say when the last retained message has come
        topics = [topic for topic in found if not devices or topic.split("/")[-2].rpartition("_")[0] in devices]
        await link.publish(
            [(topic, b"") for topic in (*topics, *[announcer.availability] * (not devices))], retain=True
        )
    return len(topics)
