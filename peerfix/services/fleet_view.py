"""How each member of a fleet is, from the messages alone. Every viewer asks here.

Only a message that was just sent shows that an agent runs. A broker keeps `status` after its sender has died or was
revoked, so one status proves nothing. A running agent repeats it every 10 s, and the repeat is the proof.
"""

import math
import re
from dataclasses import dataclass, field
from enum import StrEnum

from peerfix.shared import messages
from peerfix.shared.lessons import Lesson
from peerfix.shared.messages import Address, Fix, Heard, Marked, Message, NoFix, Observations, State, Status
from peerfix.shared.site import Site

STALE_AFTER = 25.0  # s: two repeats of a status, or two reports of a slow scanner, have been missed
_SILENT_AFTER = 12.0  # s: a device's agent says at least every 5 s where it is, or why not
_FORGET_AFTER = 300.0  # s
_LINK_MEMORY = 10.0  # s
_LINK_TIMEOUT = 60.0  # s
_MAX_MEMBERS, _MAX_LINKS = 20_000, 512

Key = tuple[str, str]
"""A site's name in topics, and an id."""


class Condition(StrEnum):
    ONLINE = "online"
    """A device's agent runs. It has a fix, or says why not."""
    OUTSIDE = "outside"
    """Its agent runs, and it is heard only faintly, from beyond the site."""
    AWAY = "away"
    """Its agent runs, and it has not been heard for too long to be in the site."""
    ANCHOR = "anchor"
    """An anchor's agent runs."""
    HOST = "host"
    """An agent runs that only hosts tags, and has no position of its own."""
    BEACON = "beacon"
    """An anchor with no agent is being heard."""
    UNKNOWN = "unknown"
    """The viewer is off the broker, or has not been on it for long enough to tell."""
    SILENT = "silent"
    """A device's agent is late with its messages."""
    OFFLINE = "offline"
    """Its agent died, froze, was revoked or lost the broker."""
    LEFT = "left"
    """Its agent was stopped, or `peerfix broker` revoked it."""
    MISSING = "missing"
    """The site lists it, but it has no agent, and is not heard as a beacon."""

    @property
    def running(self) -> bool:
        """Whether an agent is known to be at work for it."""
        return self in (Condition.ONLINE, Condition.OUTSIDE, Condition.AWAY, Condition.ANCHOR, Condition.HOST)


@dataclass
class LinkView:
    """What one member hears of one transmitter. The sums fade over about ten seconds."""

    since: float
    at: float
    packets: float = 0.0
    levels: float = 0.0
    total: int = 0

    def add(self, now: float, levels: list[float]) -> None:
        self.total += len(levels)
        kept = math.exp((self.at - now) / _LINK_MEMORY)
        self.at, self.packets, self.levels = now, self.packets * kept + len(levels), self.levels * kept + sum(levels)

    @property
    def level(self) -> float:
        """dBm."""
        return self.levels / self.packets

    @property
    def mean_rate(self) -> float:
        """Packets a second from the first to the latest, for a link that is too slow for `rate`."""
        return (self.total - 1) / (self.at - self.since) if self.at > self.since else math.inf

    def rate(self, now: float) -> float:
        """Packets a second."""
        ticks = (1 - math.exp((self.since - now - 1) / _LINK_MEMORY)) / (1 - math.exp(-1 / _LINK_MEMORY))
        return self.packets * math.exp(min(self.at + 1 - now, 0) / _LINK_MEMORY) / ticks


@dataclass
class DeviceView:
    """A member that has an agent, or had one."""

    awaited_since: float
    """From when its messages would have reached the viewer."""
    repeats_status: bool = True
    status: Status | None = None
    status_at: float = -math.inf
    ended: Condition | None = None
    """`LEFT` or `OFFLINE`, if that was the last word on it."""
    alive_at: float = -math.inf
    position: Fix | NoFix | None = None
    last_fix: Fix | None = None
    fix_at: float = -math.inf
    geometry: int = 0
    network: int = 0
    """The checksums of its site and of its tracker, or 0 while unknown."""
    changed: tuple[str, ...] = ()
    """The anchors that it finds no longer read like themselves."""
    heard: tuple[int, int] | None = None
    """Packets and transmitters in its latest tick."""
    links: dict[str, LinkView] = field(default_factory=dict)
    arrivals: dict[str, float] = field(default_factory=dict)
    """When each kind of message last came."""

    @property
    def role(self) -> str:
        return self.status.role if self.status else "device"

    @property
    def host(self) -> str | None:
        """Who runs its agent, if it is a tag or a gateway."""
        return self.status.host if self.status else None

    def condition(self, now: float) -> Condition:
        if self.ended:
            return self.ended
        quiet_for = now - self.alive_at
        if self.role != "device":  # which may have nothing to say but its status
            if quiet_for <= STALE_AFTER or not self.repeats_status:
                return Condition(self.role)
        elif quiet_for <= _SILENT_AFTER:
            if isinstance(self.position, NoFix):
                return Condition.AWAY if self.position.away else Condition.ONLINE
            return Condition.OUTSIDE if self.position and self.position.outside else Condition.ONLINE
        elif quiet_for <= STALE_AFTER or not self.repeats_status:
            return Condition.SILENT
        return Condition.OFFLINE if now - self.awaited_since > STALE_AFTER else Condition.UNKNOWN

    def fix(self, now: float) -> Fix | None:
        """Its fix, while that is current. `last_fix` outlives it."""
        current = self.condition(now).running and now - self.fix_at <= _SILENT_AFTER
        return self.position if current and isinstance(self.position, Fix) else None

    def fix_age(self, now: float) -> float | None:
        """Seconds since the last packet behind `last_fix`."""
        return None if self.last_fix is None else self.last_fix.age + now - self.fix_at

    def note(self, now: float, kind: str, message: Message | None) -> None:
        """Take in a message that this member sent. None is an emptied status."""
        match message:
            case None:
                self.ended = Condition.LEFT
            case Status():
                self._note_status(now, message)
            case Lesson():  # which a broker may have kept
                self.changed = message.changed
            case _:
                self.alive_at, self.ended = now, None
        match message:
            case Fix():
                self.position, self.last_fix, self.fix_at = message, message, now
            case NoFix():
                self.position = message
            case State():
                self.geometry, self.network = message.geometry, message.network
            case Observations():
                self._note_observations(now, message)
        self.arrivals[kind] = now

    def _note_status(self, now: float, status: Status) -> None:
        if not status.online:
            self.ended = Condition.OFFLINE
        elif self.ended:  # it was started again, and nothing of its last run holds
            self.ended, self.position, self.alive_at = None, None, now
            self.geometry = self.network = 0
        elif status.host or not self.repeats_status or now - self.status_at <= STALE_AFTER:
            self.alive_at = now  # a hosted agent's status is never retained
        self.geometry, self.network = status.geometry or self.geometry, status.network or self.network
        self.status, self.status_at = status, now

    def _note_observations(self, now: float, observations: Observations) -> None:
        self.geometry = observations.geometry or self.geometry
        self.heard = sum(map(len, observations.readings.values())), len(observations.readings)
        for far, readings in observations.readings.items():
            if readings and (far in self.links or len(self.links) < _MAX_LINKS):
                self.links.setdefault(far, LinkView(now, now)).add(now, [rssi for _, rssi, _ in readings])


@dataclass
class TransmitterView:
    """Who has heard a member, with or without an agent of its own."""

    heard_at: float
    fixed_listener: str | None = None
    """The anchor that heard it last."""


class FleetView:
    def __init__(self, *, replay: bool = False) -> None:
        """The agents of a `replay` send their status once, and it holds until they leave."""
        self.devices: dict[Key, DeviceView] = {}
        self.transmitters: dict[Key, TransmitterView] = {}
        self.messages = self.unreadable = 0
        self._replay = replay
        self._connected_since: float | None = None

    def note_connection(self, now: float, connected: bool) -> None:
        """Say, as often as you like, whether the viewer is on the broker: its own outage is no member's fault.

        A view that is never told counts as connected from its first message.
        """
        if self._connected_since is None or connected != self.connected:
            self._connected_since = now if connected else math.inf
            for device in self.devices.values():
                device.awaited_since = self._connected_since
                device.status_at = -math.inf  # the broker will hand over its copy again

    @property
    def connected(self) -> bool:
        return self._connected_since != math.inf

    def is_replay(self, site_name: str) -> bool:
        """A viewer of a whole broker knows a replay by the name under which it publishes."""
        return self._replay or re.search("-replay(-[0-9a-f]{6})?$", site_name) is not None

    def watched_for(self, now: float) -> float:
        """Seconds for which no message has been missed."""
        return 0.0 if self._connected_since is None else max(now - self._connected_since, 0.0)

    def add(self, now: float, topic: str, payload: bytes) -> None:
        self.note_connection(now, True)
        self.messages += 1
        try:
            address, message = messages.read(topic, payload)
        except messages.BadMessageError:
            self.unreadable += 1
            return
        emptied = message is None and address.kind == messages.STATUS
        own = isinstance(message, Status | Fix | NoFix | State | Observations | Heard | Marked | Lesson)
        if (own or emptied) and address.kind != messages.RADIO:
            self._note(now, address, message)

    def condition(self, site: Site, member: str, now: float) -> Condition:
        """Of any id, also of a beacon or a listed device that has never spoken."""
        key = site.topic_name, member
        if device := self.devices.get(key):
            return device.condition(now)
        if member in site.anchors and self.unheard_for(key, now) <= STALE_AFTER:
            return Condition.BEACON
        return Condition.MISSING if self.watched_for(now) > STALE_AFTER else Condition.UNKNOWN

    def unheard_for(self, key: Key, now: float) -> float:
        """Seconds since any member reported a packet from it."""
        return now - self.transmitters[key].heard_at if key in self.transmitters else math.inf

    def members(self, site_name: str) -> dict[str, DeviceView]:
        """By id, for a site's name in topics."""
        return {name: device for (site, name), device in self.devices.items() if site == site_name}

    def expire(self, now: float) -> None:
        """Forget old links, and those who left long ago. An anchor is missed for as long as others of its site stay."""
        long_gone = {
            key
            for key, device in self.devices.items()
            if device.ended is Condition.LEFT and now - max(device.arrivals.values()) > _FORGET_AFTER
        }
        active_sites = {site for site, _ in self.devices.keys() - long_gone}
        for key in long_gone:
            if self.devices[key].role != "anchor" or key[0] not in active_sites:
                del self.devices[key]
        for key in [key for key in self.transmitters if key[0] not in active_sites]:
            del self.transmitters[key]
        for device in self.devices.values():
            for far in [far for far, link in device.links.items() if now - link.at > _LINK_TIMEOUT]:
                del device.links[far]

    def _note(self, now: float, address: Address, message: Message | None) -> None:
        key = address.site, address.device
        if key not in self.devices:
            if len(self.devices) >= _MAX_MEMBERS:
                return
            self.devices[key] = DeviceView(now, repeats_status=not self.is_replay(address.site))
        device = self.devices[key]
        device.note(now, address.kind, message)
        for far, readings in message.readings.items() if isinstance(message, Observations) else ():
            if readings and ((address.site, far) in self.transmitters or len(self.transmitters) < _MAX_MEMBERS):
                transmitter = self.transmitters.setdefault((address.site, far), TransmitterView(now))
                transmitter.heard_at = now
                if device.role == "anchor":
                    transmitter.fixed_listener = address.device
