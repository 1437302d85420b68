"""What a viewer knows of each device, from the messages alone."""

import math
from dataclasses import dataclass, field

from peerfix.shared import messages
from peerfix.shared.messages import Address, Fix, Message, NoFix, Observations, Status

_FORGET_AFTER = 300.0  # s
_SILENT_AFTER = 12.0  # s without a message from a device that calls itself online
_LINK_MEMORY = 10.0  # s
_LINK_TIMEOUT = 60.0  # s
_MAX_DEVICES, _MAX_LINKS = 20_000, 512


@dataclass
class LinkView:
    """Sums that fade over about ten seconds."""

    since: float
    at: float
    packets: float = 0.0
    levels: float = 0.0

    def add(self, now: float, levels: list[float]) -> None:
        kept = math.exp((self.at - now) / _LINK_MEMORY)
        self.at, self.packets, self.levels = now, self.packets * kept + len(levels), self.levels * kept + sum(levels)

    def rate(self, now: float) -> float:
        """Packets a second."""
        ticks = (1 - math.exp((self.since - now - 1) / _LINK_MEMORY)) / (1 - math.exp(-1 / _LINK_MEMORY))
        return self.packets * math.exp(min(self.at + 1 - now, 0) / _LINK_MEMORY) / ticks


@dataclass
class DeviceView:
    status: Status | None = None
    left: bool = False
    position: Fix | NoFix | None = None
    last_fix: Fix | None = None
    heard: tuple[int, int] | None = None
    """Packets and transmitters in its latest tick."""
    links: dict[str, LinkView] = field(default_factory=dict)
    arrivals: dict[str, float] = field(default_factory=dict)

    def condition(self, now: float) -> str:
        if self.left:
            return "left"
        if self.status and self.status.role == "anchor":  # which may have nothing to say
            return "anchor" if self.status.online else "offline"
        if self.status and not self.status.online:
            return "offline"
        return "silent" if now - max(self.arrivals.values()) > _SILENT_AFTER else "online"


class FleetView:
    def __init__(self) -> None:
        self.devices: dict[tuple[str, str], DeviceView] = {}
        """By site and id."""
        self.messages = self.unreadable = 0

    def add(self, now: float, topic: str, payload: bytes) -> None:
        self.messages += 1
        try:
            address, message = messages.read(topic, payload)
        except messages.BadMessageError:
            self.unreadable += 1
            return
        if address.kind != messages.RADIO and (address[:2] in self.devices or len(self.devices) < _MAX_DEVICES):
            self._note(now, address, message)

    def _note(self, now: float, address: Address, message: Message | None) -> None:
        device = self.devices.setdefault(address[:2], DeviceView())
        device.arrivals[address.kind] = now
        device.left = message is None
        match message:
            case Status():
                device.status = message
            case Fix():
                device.position = device.last_fix = message
            case NoFix():
                device.position = message
            case Observations(readings=readings):
                device.heard = sum(map(len, readings.values())), len(readings)
                for far, of in readings.items():
                    if of and (far in device.links or len(device.links) < _MAX_LINKS):
                        device.links.setdefault(far, LinkView(now, now)).add(now, [rssi for _, rssi, _ in of])

    def expire(self, now: float) -> None:
        for key, device in list(self.devices.items()):
            if device.left and now - max(device.arrivals.values()) > _FORGET_AFTER:
                del self.devices[key]
            for far in [far for far, link in device.links.items() if now - link.at > _LINK_TIMEOUT]:
                del device.links[far]
