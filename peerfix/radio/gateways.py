"""ESPresense nodes, Theengs and OpenMQTTGateway gateways and Home Assistant's proxies as listening anchors.

They run no peerfix, so a host runs an agent for each, and is told here what that one hears. There is no I/O.
"""

from collections import Counter
from typing import Protocol

from peerfix.radio.gateway_watch import GatewayWatch
from peerfix.radio.matched import MatchedDevices
from peerfix.radio.reports import THEENGS, USUAL_BASE, Gateway, Report, Sighting, read_report
from peerfix.shared.names import espresense_slug
from peerfix.shared.observations import IMPOSSIBLE, UNKNOWN_TRANSMITTER, is_possible
from peerfix.shared.site import Site

DEAD_AFTER = 300.0  # s without a message: an OpenMQTTGateway says how it is every two minutes


class Hosting(Protocol):
    def add(self, member: str, /) -> None: ...

    def remove(self, member: str, /) -> None: ...

    def hear(self, anchor: str, transmitter: str, rssi: float, /) -> None: ...

    def hear_bystander(self, anchor: str, /) -> None: ...


def anchor_of(site: Site, gateway: Gateway) -> str | None:
    """By its identity, by its id, or by what ESPresense makes of its id or display name."""
    for name in (gateway.identity, gateway.name):
        if (anchor := site.resolve(name)) in site.anchors:
            return anchor
    slug = espresense_slug(gateway.name)
    alike = [id_ for id_, anchor in site.anchors.items() if slug in map(espresense_slug, (id_, anchor.name))]
    return alike[0] if slug and len(alike) == 1 else None


class Gateways:
    """An anchor is hosted while its gateway lives. One that never reports may be a beacon, or run its own agent."""

    def __init__(self, site: Site, host: Hosting, *, patterns: bool = True) -> None:
        """With `patterns` off, only the devices that the site lists are followed."""
        self._site, self._host, self._patterns = site, host, patterns
        self.watch = GatewayWatch()
        self.matched = MatchedDevices(site, host.add, host.remove)
        self.dropped: Counter[str] = Counter()
        self._anchors: dict[Gateway, str | None] = {}
        self._speakers: dict[str, Gateway] = {}  # the one gateway that each hosted anchor is

    def set_site(self, site: Site) -> None:
        self._site = site
        self._anchors.clear()
        for anchor, gateway in list(self._speakers.items()):
            if anchor_of(site, gateway) != anchor:
                self._release(anchor)
        self.matched.set_site(site)

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        """A message that was sent just now. A retained one may be of any age, and must not come here."""
        try:
            report = read_report(topic, payload)
        except ValueError:
            self.dropped["malformed report"] += 1
            return
        gateway = report.gateway
        if gateway.system == THEENGS and not report.sightings and gateway not in self.watch.tallies:
            return  # other things, such as Tasmota, have topics of this shape too
        if gateway not in self._anchors:
            if not self.watch.has_room(gateway):
                self.dropped["unknown gateway"] += 1
                return
            self._anchors[gateway] = anchor_of(self._site, gateway)
        anchor = self._anchors[gateway]
        self.watch.note(now, report, anchor)
        if anchor is None:
            self.dropped["unknown gateway"] += len(report.sightings)
        elif not report.online:
            if self._speakers.get(anchor) == gateway:
                self._release(anchor)
        elif self._speakers.get(anchor) == gateway or self._take(anchor, gateway):
            self._hear(now, anchor, report)
        else:
            self.dropped["second gateway of one name"] += len(report.sightings)

    def expire(self, now: float) -> None:
        self.matched.expire(now)
        for gateway in self.watch.forget(now - DEAD_AFTER):
            anchor = self._anchors.pop(gateway, None) or anchor_of(self._site, gateway)
            if anchor and self._speakers.get(anchor) == gateway:
                self._release(anchor)

    def _take(self, anchor: str, gateway: Gateway) -> bool:
        """Two gateways stand in two places, so only one of them can be the anchor."""
        speaker = self._speakers.get(anchor)
        if speaker is None:
            self._host.add(anchor)
        elif speaker.identity != gateway.identity and gateway.identity in self._site.anchors[anchor].identities:
            return True  # the site says that they stand together
        elif speaker.system == gateway.system == THEENGS and gateway.base == USUAL_BASE != speaker.base:
            self.watch.note_rivals(anchor, gateway, speaker)
        else:
            self.watch.note_rivals(anchor, speaker, gateway)
            return False
        self._speakers[anchor] = gateway
        return True

    def _release(self, anchor: str) -> None:
        del self._speakers[anchor]
        self._host.remove(anchor)

    def _hear(self, now: float, anchor: str, report: Report) -> None:
        if report.hears_others:
            self._host.hear_bystander(anchor)
        for sighting in report.sightings:
            if not is_possible(sighting.rssi):
                self.dropped[IMPOSSIBLE] += 1
            elif transmitter := self._identify(now, sighting):
                self._host.hear(anchor, transmitter, sighting.rssi)
                self.watch.note_level(now, report.gateway, transmitter, sighting.rssi)
            else:
                self.dropped[UNKNOWN_TRANSMITTER] += 1
                self._host.hear_bystander(anchor)

    def _identify(self, now: float, sighting: Sighting) -> str | None:
        if listed := self._site.recognise(sighting.identities):
            self.matched.give_way(sighting)
            return listed
        return self.matched.member_for(now, sighting) if self._patterns else None
