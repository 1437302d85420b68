"""Who is on the air: a tally of transmitters, for choosing which ones a site should name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import tomlkit

from peerfix.scenarios.comparison import Grid
from peerfix.shared.keys import hide_keys
from peerfix.shared.names import canonical_identity, claim_id, is_secret
from peerfix.shared.site import Site

_MAX_TRANSMITTERS = 100_000
_BEACON_ENTRIES, _DEVICE_ENTRIES = 8, 20


@dataclass
class _Tally:
    id: str
    address: str
    name: str = ""
    heard: dict[str, tuple[int, float]] = field(default_factory=dict)
    """The packets and the sum of their levels, by listener."""
    channels: frozenset[int] = frozenset()

    @property
    def packets(self) -> int:
        return sum(packets for packets, _ in self.heard.values())

    @property
    def loudest(self) -> tuple[float, str]:
        """The mean level at the listener that hears it best, and that listener."""
        return max((total / packets, listener) for listener, (packets, total) in self.heard.items())


class Census:
    def __init__(self, site: Site | None) -> None:
        self._site = site
        self.tallies: dict[str, _Tally] = {}
        """By the identity that a site file should use."""

    def add(
        self, identities: Sequence[str], rssi: float, channel: int | None = None, name: str = "", listener: str = ""
    ) -> None:
        """`identities` ends with the address."""
        tally = self.tallies.get(identities[0])
        if tally is None:
            if len(self.tallies) == _MAX_TRANSMITTERS or not identities[0] or is_secret(identities[0]):
                return
            member = self._site and self._site.recognise(identities)
            tally = self.tallies[identities[0]] = _Tally(member or "", identities[-1])
        packets, total = tally.heard.get(listener, (0, 0.0))
        tally.heard[listener] = packets + 1, total + rssi
        tally.name = tally.name or (name and _printable(hide_keys(name[:100])))
        if channel and channel not in tally.channels:
            tally.channels |= {channel}

    def grid(self, title: str, seconds: float) -> Grid:
        """Loudest first. Gateways know names, and no channels."""
        by_gateways = any(tally.loudest[1] for tally in self.tallies.values())
        rows = [
            [
                _printable(identity),
                "" if tally.address == identity else tally.address,
                tally.id,
                f"{tally.loudest[0]:.0f}",
                str(tally.packets),
                f"{tally.packets / max(seconds, 1):.1f}",
                *([_printable(tally.loudest[1]), tally.name] if by_gateways else [_channels(tally)]),
            ]
            for identity, tally in self._loudest_first()
        ]
        last = ["Nearest", "Name"] if by_gateways else ["Channels"]
        return Grid(title, ["Identity", "Address", "In site", "dBm", "Packets", "Per s", *last], rows)

    def beacon_entries(self) -> str:
        """Text for the site file: the loudest transmitters that it lacks, as anchors."""
        place = {"x": 0.0, "y": 0.0} if self._site and self._site.measured else {"room": "its room"}
        entries = [
            _entry("anchors", f"beacon-{_tail(identity)}", {**place, "identities": [identity]}, tally)
            for identity, tally in self._strangers()[:_BEACON_ENTRIES]
        ]
        return _for_site("Hold a beacon beside this device to bring it to the top, and fill in its place.", entries)

    def device_entries(self, news: Site) -> str:
        """Text for the site file: the gateways and named devices in `news`, then the loudest other transmitters."""
        entries = []
        for id_, anchor in news.anchors.items():
            fields = {"room": news.rooms[anchor.room or ""].name, "identities": anchor.identities}
            if self._site and len(self._site.floors) > 1 and not self._site.rooms_called(str(fields["room"])):
                fields["floor"] = anchor.floor or next(iter(self._site.floors))
            entries.append(_entry("anchors", id_, fields))
        for id_, device in news.devices.items():
            entries.append(_entry("devices", id_, {"name": device.name, "identities": device.identities}))
        sites = [site for site in (self._site, news) if site]
        taken = {id_.lower() for site in sites for id_ in (*site.anchors, *site.devices)}
        strangers = [(identity, tally) for identity, tally in self._strangers() if not news.resolve(identity)]
        for identity, tally in strangers[:_DEVICE_ENTRIES]:
            id_ = claim_id(taken, tally.name.lower() or f"tag-{_tail(identity)}")
            entries.append(_entry("devices", id_, {"name": tally.name, "identities": [identity]}, tally))
        return _for_site("Paste only what is yours. Hold a device beside a gateway to bring it to the top.", entries)

    def _loudest_first(self) -> list[tuple[str, _Tally]]:
        return sorted(self.tallies.items(), key=lambda item: -item[1].loudest[0])

    def _strangers(self) -> list[tuple[str, _Tally]]:
        return [(name, tally) for name, tally in self._loudest_first() if not tally.id and canonical_identity(name)]


def _for_site(advice: str, entries: list[str]) -> str:
    return "\n".join([f"# For site.toml. {advice}\n", *entries]) if entries else ""


def _entry(section: str, id_: str, fields: Mapping[str, object], tally: _Tally | None = None) -> str:
    remark = f"  # {tally.loudest[0]:.0f} dBm" if tally else ""
    return f"[{section}.{id_}]{remark}\n" + tomlkit.dumps({key: value for key, value in fields.items() if value != ""})


def _tail(identity: str) -> str:
    return identity[-12:].replace(":", "")


def _channels(tally: _Tally) -> str:
    return " ".join(map(str, sorted(tally.channels)))


def _printable(text: str) -> str:
    """Anybody nearby chooses these, and they go to a terminal."""
    return "".join(filter(str.isprintable, text))
