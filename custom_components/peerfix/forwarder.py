"""The exchange with `peerfix bridge`, over Home Assistant's MQTT connection."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from itertools import count
from typing import Any

from homeassistant.components import bluetooth, mqtt
from homeassistant.core import HomeAssistant, callback
from homeassistant.exceptions import HomeAssistantError

from .const import INVENTORY_TOPIC, ROOT, VERSION
from .inventory import inventory, private_devices, topic_level
from .listener import Listener
from .request import Request

_SEND_EVERY = 0.25  # s
_REVIEW_EVERY = 8  # sendings
_REQUEST_LIFETIME = 35.0  # s: a running bridge asks every 10 s
_DEAF_AFTER = 60.0  # s without a packet from anyone
_MAX_SITES = 16
_log = logging.getLogger(__name__)


class Forwarder:
    def __init__(self, hass: HomeAssistant) -> None:
        self._hass = hass
        self.listener = Listener(hass)
        self._requests: dict[str, Request] = {}
        self._asked_at: dict[str, float] = {}
        self._inventory: dict[str, Any] | None = None  # as the broker has it
        self._sources: set[str] = set()

    @callback
    def on_connection(self, connected: bool) -> None:
        self._inventory = None  # a broker that was restarted may have lost it

    @callback
    def on_request(self, message: mqtt.ReceiveMessage) -> None:
        site = message.topic.split("/")[1]
        if message.retain or (site not in self._requests and len(self._requests) >= _MAX_SITES):
            return
        try:
            self._requests[site] = Request.parse(str(message.payload))
        except ValueError as error:
            _log.warning("Ignoring a message on %s: %s", message.topic, error)
            return
        self._asked_at[site] = time.monotonic()
        self._look()

    async def run(self) -> None:
        for turn in count():
            # What cannot be sent now is dropped, since later it would pass for new.
            with suppress(HomeAssistantError):
                packets = self.listener.take_packets()
                if mqtt.is_connected(self._hass):
                    for (site, source), heard in packets.items():
                        await self._send(site, source, packets=list(heard))
                    if turn % _REVIEW_EVERY == 0:
                        await self._review()
            await asyncio.sleep(_SEND_EVERY)

    def _look(self) -> None:
        oldest = time.monotonic() - _REQUEST_LIFETIME
        self._asked_at = {site: at for site, at in self._asked_at.items() if at > oldest}
        self._requests = {site: self._requests[site] for site in self._asked_at}
        keys = {fingerprint: key for fingerprint, (_, key) in private_devices(self._hass).items()}
        self.listener.look_for(dict(self._requests), keys)

    async def _review(self) -> None:
        """Say what has changed, and which scanners live: one that hears none of the site's devices is evidence too."""
        self._look()
        self.listener.forget_absent()
        if (current := inventory(self._hass)) != self._inventory:
            await mqtt.async_publish(self._hass, INVENTORY_TOPIC, json.dumps(current), retain=True)
            self._inventory = current
        hearing = {
            scanner.source: scanner.time_since_last_detection() < _DEAF_AFTER
            for scanner in bluetooth.async_current_scanners(self._hass)
        }
        before, self._sources = self._sources, set(hearing)
        for site in list(self._requests):
            for source in before | self._sources:
                await self._send(site, source, packets=[], online=source in hearing, hearing=hearing.get(source, False))

    async def _send(self, site: str, source: str, **fields: Any) -> None:
        topic = f"{ROOT}/{site}/heard/{topic_level(source)}"
        await mqtt.async_publish(self._hass, topic, json.dumps({"v": VERSION, **fields}))
