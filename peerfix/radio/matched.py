"""The devices that the site does not list, but whose ESPresense ids or names fit its patterns. There is no I/O."""

from collections import OrderedDict
from collections.abc import Callable

import msgspec

from peerfix.radio.reports import ESPRESENSE, NODE_PREFIX, Sighting
from peerfix.shared.messages import Id
from peerfix.shared.names import claim_id, is_secret, without_key
from peerfix.shared.patterns import DevicePatterns
from peerfix.shared.site import Site

MAX_MATCHED, _MAX_IGNORED = 1000, 10_000
# A silent device is kept for many times as long as it was around: a passer-by for an hour, a resident for a month.
_PATIENCE, _SHORTEST_KEPT, _LONGEST_KEPT = 30, 3600.0, 30 * 86400.0  # times, s, s


class _Match(msgspec.Struct):
    member: Id
    first_heard: float
    last_heard: float

    def shifted(self, seconds: float) -> "_Match":
        return _Match(self.member, self.first_heard + seconds, self.last_heard + seconds)


class _Saved(msgspec.Struct):
    patterns: DevicePatterns
    matches: dict[str, _Match]
    """Timed from the moment of saving."""


class MatchedDevices:
    def __init__(self, site: Site, on_added: Callable[[str], None], on_removed: Callable[[str], None]) -> None:
        self._site, self._on_added, self._on_removed = site, on_added, on_removed
        self._matches: dict[str, _Match] = {}  # by ESPresense's id, with a fingerprint for a key
        self._ignored: OrderedDict[str, None] = OrderedDict()  # the longest silent comes first

    @property
    def members(self) -> set[str]:
        return {match.member for match in self._matches.values()}

    def set_site(self, site: Site) -> None:
        """After a change of the patterns, each device must fit them anew."""
        before, self._site = self._site, site
        if site.espresense != before.espresense:
            self._ignored.clear()
        for device, match in list(self._matches.items()):
            if site.espresense != before.espresense or self._is_listed(device, match):
                self._drop(device)

    def member_for(self, now: float, sighting: Sighting) -> str | None:
        """For a sighting that is of no listed member."""
        patterns, device = self._site.espresense, without_key(sighting.espresense_id.lower())
        if not (device and patterns.track_any) or device.startswith(NODE_PREFIX) or is_secret(device):
            return None
        # Not every report has the name, so a verdict on a name holds for the reports without it.
        if device in self._ignored or patterns.ignores(sighting.espresense_id, sighting.name):
            self._ignore(device)
            return None
        if match := self._matches.get(device):
            match.last_heard = now
            return match.member
        if not patterns.tracks(sighting.espresense_id, sighting.name):
            return None
        if len(self._matches) >= MAX_MATCHED:
            self._drop(min(self._matches, key=lambda other: _kept_until(self._matches[other])))
        taken = {name.lower() for name in (*self._site.anchors, *self._site.devices, *self.members)}
        self._matches[device] = match = _Match(claim_id(taken, device), now, now)
        self._on_added(match.member)
        return match.member

    def give_way(self, sighting: Sighting) -> None:
        """This one is of a listed member, by whatever identity."""
        if self._matches and (device := without_key(sighting.espresense_id.lower())) in self._matches:
            self._drop(device)

    def expire(self, now: float) -> None:
        for device in [device for device, match in self._matches.items() if now > _kept_until(match)]:
            self._drop(device)

    def save(self, now: float) -> bytes:
        """So that a phone which is out during a restart is still known to be away."""
        matches = {device: match.shifted(-now) for device, match in self._matches.items()}
        return msgspec.json.encode(_Saved(self._site.espresense, matches))

    def restore(self, now: float, content: bytes) -> None:
        """Raises ValueError."""
        saved = msgspec.json.decode(content, type=_Saved)
        for device, match in saved.matches.items() if saved.patterns == self._site.espresense else ():
            if not self._is_listed(device, match):
                self._matches[device] = match.shifted(now)
                self._on_added(match.member)

    def _is_listed(self, device: str, match: _Match) -> bool:
        return any(map(self._site.resolve, (match.member, device, f"{ESPRESENSE}:{device}")))

    def _ignore(self, device: str) -> None:
        self._ignored[device] = None
        self._ignored.move_to_end(device)
        if len(self._ignored) > _MAX_IGNORED:
            self._ignored.popitem(last=False)
        if device in self._matches:
            self._drop(device)

    def _drop(self, device: str) -> None:
        self._on_removed(self._matches.pop(device).member)


def _kept_until(match: _Match) -> float:
    kept = _PATIENCE * (match.last_heard - match.first_heard)
    return match.last_heard + min(max(kept, _SHORTEST_KEPT), _LONGEST_KEPT)
