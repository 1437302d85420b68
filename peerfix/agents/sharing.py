"""How anchors share the site's tags out with no coordinator. No I/O.

Each anchor that offers to host has a weight for each tag: a hash of both ids (rendezvous hashing). The heaviest
hosts it, and the next two stand by. So the tags spread evenly, and only those of an anchor that comes or goes move.
"""

from collections.abc import Iterable
from hashlib import blake2s

from peerfix.agents.claim import DRAW_BITS, STATUS_LIFETIME
from peerfix.shared.messages import STATUS, Address, Status
from peerfix.shared.site import Site

_CANDIDATES = 3  # for each tag
_CHECK_AFTER, _CHECK_FOR, _CHECK_EVERY = 6.0, 12.0, 600.0  # s: long enough for any agent to repeat its status
_MAX_CHECKED = 100


def weight(tag: str, anchor: str) -> int:
    return int.from_bytes(blake2s(f"{tag}/{anchor}".encode(), digest_size=4).digest()) >> (32 - DRAW_BITS)


class Sharing:
    def __init__(self, anchor: str) -> None:
        self._anchor = anchor
        self._offers: dict[str, float] = {}  # when each other anchor last offered
        self._basis: tuple[Site | None, list[str]] = None, []
        self._places: dict[str, int] = {}

    def subscriptions(self, site: Site) -> set[str]:
        return {Address(site.topic_name, anchor, STATUS).topic for anchor in site.anchors} if site.devices else set()

    def receive(self, now: float, sender: str, status: Status | None) -> None:
        if status and status.online and status.hosting and sender != self._anchor:
            self._offers[sender] = now
        else:
            self._offers.pop(sender, None)

    def extend_offers(self, now: float) -> None:
        """After a time in which none could have been heard."""
        self._offers = dict.fromkeys(self._offers, now)

    def places(self, now: float, site: Site) -> dict[str, int]:
        """For each tag that this anchor is a candidate for, how many come before it."""
        self._offers = {other: at for other, at in self._offers.items() if now - at < STATUS_LIFETIME}
        others = sorted(self._offers.keys() & site.anchors.keys())
        if self._basis[0] is not site or self._basis[1] != others:
            self._basis = site, others
            places = ((tag, self._place(tag, others)) for tag in site.devices)
            self._places = {tag: place for tag, place in places if place < _CANDIDATES}
        return self._places

    def _place(self, tag: str, others: list[str]) -> int:
        own, heavier = weight(tag, self._anchor), 0
        for other in others:
            heavier += weight(tag, other) > own
            if heavier == _CANDIDATES:
                break
        return heavier


class HostingCheck:
    """An agent listens for a while, now and then, whether anybody hosts the tags that it cannot."""

    def __init__(self) -> None:
        self._starts_at = 0.0
        self._unseen: set[str] | None = None
        self.heard: set[str] = set()
        """Listed devices that this agent has heard. Those with identities are checked anyway."""

    def restart(self, now: float) -> None:
        self._starts_at, self._unseen = now + _CHECK_AFTER, None

    def subscriptions(self, site: Site) -> set[str]:
        return {Address(site.topic_name, tag, STATUS).topic for tag in self._unseen or ()}

    def receive(self, sender: str, status: Status | None) -> None:
        if self._unseen and status and status.online:
            self._unseen.discard(sender)

    def tick(self, now: float, site: Site, suspects: Iterable[str]) -> list[str] | None:
        """At the end of a check, those of the `suspects` that nobody hosts."""
        if self._unseen is None and now >= self._starts_at:
            tags = [tag for tag in suspects if site.facts(tag).identities or tag in self.heard]
            self._starts_at, self._unseen = now, set(tags[:_MAX_CHECKED])
        elif self._unseen is not None and now >= self._starts_at + _CHECK_FOR:
            unhosted, self._starts_at, self._unseen = sorted(self._unseen), now + _CHECK_EVERY, None
            return unhosted
        return None
