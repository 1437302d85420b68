"""Members that were set up otherwise than this agent: with another site file, or another network.

Theory of operation. Messages carry a checksum of their sender's site. A neighbour with another one
speaks in other coordinates, and is left out. An anchor with another one may have been moved, and
nobody can tell whose file is the newer. But each anchor also says where its own file puts it. If
that is where this agent has it, the two files agree on all that matters to this link, and it stays
in use. So an agent that alone has an old file loses only the anchors that really moved.
"""

import math
from typing import Literal, NamedTuple

from peerfix.models.tracker_layout import LINK_TIMEOUT
from peerfix.shared.messages import State
from peerfix.shared.site import Site

Cause = Literal["site", "network"]
_SAME_PLACE = 0.01  # m: places are rounded on the wire
_NAMES_SHOWN = 3


class _Shown(NamedTuple):
    checksum: int
    time: float


class Mismatches:
    def __init__(self, site: Site, network: int) -> None:
        """A `network` of 0 gets on with any."""
        self._site, self._network = site, network
        self._other_sites: dict[str, _Shown] = {}
        self._other_networks: dict[str, float] = {}  # when last shown
        self._confirmed: dict[str, int] = {}  # anchors, by the checksum of the file that agreed on their place
        self._same_sites: dict[str, float] = {}

    @property
    def causes(self) -> dict[str, Cause]:
        return {**dict.fromkeys(self._other_networks, "network"), **dict.fromkeys(self._other_sites, "site")}

    @property
    def distrusted(self) -> set[str]:
        """Those whose place cannot be relied on."""
        if not self._other_sites:
            return set()
        return {far for far, shown in self._other_sites.items() if self._confirmed.get(far) != shown.checksum}

    def check_site(self, now: float, far: str, geometry: int) -> bool:
        """Whether a message fits this agent's site. One with a checksum of 0 does not say."""
        if geometry == self._site.geometry:
            self._same_sites[far] = now
            self._other_sites.pop(far, None)
        elif geometry:
            self._other_sites[far] = _Shown(geometry, now)
            self._same_sites.pop(far, None)
            return False
        return True

    def check_state(self, now: float, far: str, state: State) -> Cause | None:
        """Why a state cannot be used, if it cannot."""
        if not self.check_site(now, far, state.geometry):
            if self._stands_as_listed(far, state):
                self._confirmed[far] = state.geometry
            return "site"
        only_a_place = far in self._site.anchors and not state.network
        if self._network in (0, state.network) or only_a_place:
            self._other_networks.pop(far, None)
            return None
        self._other_networks[far] = now
        return "network"

    def expire(self, now: float) -> None:
        if self._other_sites or self._other_networks or len(self._same_sites) > 1024:
            since = now - LINK_TIMEOUT
            self._other_sites = {far: shown for far, shown in self._other_sites.items() if shown.time > since}
            self._other_networks = {far: time for far, time in self._other_networks.items() if time > since}
            self._same_sites = {far: time for far, time in self._same_sites.items() if time > since}
            self._confirmed = {far: site for far, site in self._confirmed.items() if far in self._other_sites}

    def notes(self) -> list[str]:
        if not (self._other_sites or self._other_networks):
            return []
        notes = []
        if distrusted := self.distrusted:
            notes.append(f"ignoring {_some(distrusted)}, whose anchors or bounds differ")
        if confirmed := self._other_sites.keys() - distrusted:
            notes.append(f"another site file at {_some(confirmed)}")
        if len(self._other_sites) > len(self._same_sites) + 1:
            notes.append("this agent's site file is the odd one out")
        if others := self._other_networks.keys() - self._other_sites.keys():
            notes.append(f"not collaborating with {_some(others)}, whose network or method differs")
        return notes

    def _stands_as_listed(self, far: str, state: State) -> bool:
        site = self._site
        if far not in site.places or not site.measured or state.floor != site.anchors[far].floor:
            return False
        listed = site.places[far]
        # An anchor that stands outside the bounds reports the nearest place inside.
        return min(math.dist(place, state.position) for place in (listed, site.area.clamp(*listed))) < _SAME_PLACE


def _some(names: set[str]) -> str:
    shown, more = ", ".join(sorted(names)[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
