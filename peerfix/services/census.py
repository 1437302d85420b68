"""Who is on the air: a tally of transmitters, for choosing which ones a site should name."""

from collections.abc import Sequence
from dataclasses import dataclass

from peerfix.scenarios.comparison import Grid
from peerfix.shared.site import Site

_MAX_TRANSMITTERS = 100_000


@dataclass
class _Tally:
    id: str
    address: str
    packets: int = 0
    total: float = 0.0
    channels: frozenset[int] = frozenset()


class Census:
    def __init__(self, site: Site | None) -> None:
        self._site = site
        self.tallies: dict[str, _Tally] = {}
        """By the identity that a site file should use."""

    def add(self, identities: Sequence[str], rssi: float, channel: int | None) -> None:
        """`identities` ends with the address."""
        tally = self.tallies.get(identities[0])
        if tally is None:
            if len(self.tallies) == _MAX_TRANSMITTERS:
                return
            member = self._site and self._site.recognise(identities)
            tally = self.tallies[identities[0]] = _Tally(member or "", identities[-1])
        tally.packets += 1
        tally.total += rssi
        if channel and channel not in tally.channels:
            tally.channels |= {channel}

    def grid(self, title: str, seconds: float) -> Grid:
        """Loudest first."""
        rows = [
            [
                identity,
                "" if of.address == identity else of.address,
                of.id,
                f"{of.total / of.packets:.0f}",
                str(of.packets),
                f"{of.packets / max(seconds, 1):.1f}",
                " ".join(map(str, sorted(of.channels))),
            ]
            for identity, of in sorted(self.tallies.items(), key=lambda item: -item[1].total / item[1].packets)
        ]
        return Grid(title, ["Identity", "Address", "In site", "dBm", "Packets", "Per s", "Channels"], rows)
