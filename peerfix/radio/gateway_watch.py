"""What the bridge tells its log: which gateways it hears, how often, and whether two go by one name.

It never names a device, since a log is kept and is read by others.
"""

import logging
import math
from collections import deque
from dataclasses import dataclass, field

from peerfix.radio.reports import THEENGS, Gateway, Report
from peerfix.shared.errors import quote
from peerfix.shared.log_limiter import LogLimiter

_MAX_GATEWAYS = 10_000
_MAX_LISTED = 30  # gateways in one line
_FACTORY_NAMES = ("theengsgateway", "openmqttgateway", "omg_esp32_ble")
# Two gateways under one name either report each packet twice at two levels, or take turns far apart in level.
_TWIN_WITHIN, _TWIN_APART, _TWIN_SHARE = 0.05, 3.0, 0.35  # s, dB; it is 0.5 if both hear every packet
_SWING, _SWING_RETURN, _SWING_SHARE = 15.0, 5.0, 0.45  # dB, dB; one faded channel of three gives 0.33
_JUDGED_AFTER = 20  # levels
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Tally:
    anchor: str | None
    since: float
    at: float
    reports: int = 0
    machines: deque[str] = field(default_factory=lambda: deque(maxlen=2))
    """The latest two that differ."""
    latest: dict[str, tuple[float, float, float, float]] = field(default_factory=dict)
    """By transmitter: the time and level of its latest report, and of the one before."""
    levels: int = 0
    twins: int = 0
    swings: int = 0
    suspect: bool = False


class GatewayWatch:
    def __init__(self) -> None:
        self.tallies: dict[Gateway, _Tally] = {}
        self._warnings = LogLimiter(_log, most=200)

    def has_room(self, gateway: Gateway) -> bool:
        return gateway in self.tallies or len(self.tallies) < _MAX_GATEWAYS

    def note(self, now: float, report: Report, anchor: str | None) -> None:
        gateway = report.gateway
        tally = self.tallies.get(gateway)
        if tally is None:
            tally = self.tallies[gateway] = _Tally(anchor, now, now)
            self._introduce(gateway, anchor)
        tally.anchor, tally.at = anchor, now
        tally.reports += len(report.sightings)
        if not report.online:
            _log.warning("the gateway %s has gone offline", quote(str(gateway)))
        if report.machine and report.machine not in list(tally.machines)[-1:]:
            if report.machine in tally.machines:  # one change is a new lease; a change back is not
                self._warn_of_twins(gateway, f"both {quote(tally.machines[-1])} and {quote(report.machine)} send as it")
            tally.machines.append(report.machine)

    def note_level(self, now: float, gateway: Gateway, transmitter: str, level: float) -> None:
        tally = self.tallies[gateway]
        last_at, last, earlier_at, earlier = tally.latest.get(transmitter) or (-math.inf, level, -math.inf, level)
        tally.latest[transmitter] = now, level, last_at, last
        step = abs(level - last)
        # A third in the same instant is a backlog, not a second gateway.
        tally.twins += now - last_at <= _TWIN_WITHIN < last_at - earlier_at and step >= _TWIN_APART
        tally.swings += step >= _SWING and abs(level - earlier) <= _SWING_RETURN
        tally.levels += 1
        if tally.levels == _JUDGED_AFTER:
            twins = gateway.system == THEENGS and tally.twins >= _TWIN_SHARE * tally.levels
            suspect = twins or tally.swings >= _SWING_SHARE * tally.levels
            if suspect and tally.suspect:  # twice in a row, which chance rarely does
                self._warn_of_twins(gateway, "its levels for one device seem to come from two places")
            tally.suspect, tally.levels, tally.twins, tally.swings = suspect, 0, 0, 0

    def note_rivals(self, anchor: str, kept: Gateway, dropped: Gateway) -> None:
        self._warnings.warn(
            f"two gateways go by the name of the anchor {anchor}: using {quote(str(kept))}, and not"
            f" {quote(str(dropped))}. Rename one, or choose with --base-topic."
        )

    def forget(self, before: float) -> list[Gateway]:
        """Returns those that have said nothing since `before`."""
        gone = [gateway for gateway, tally in self.tallies.items() if tally.at < before]
        for gateway in gone:
            if self.tallies.pop(gateway).anchor:
                _log.warning("the gateway %s has fallen silent", quote(str(gateway)))
        return gone

    def summary(self, now: float, expected: set[str]) -> str:
        """The reports a second since the last summary, slowest first, and the `expected` anchors that are unheard."""
        rates: dict[str, float] = {}
        strangers = []
        for gateway, tally in self.tallies.items():
            rate = tally.reports / max(now - tally.since, 1)
            tally.since, tally.reports, tally.latest = now, 0, {}
            if tally.anchor:
                rates[tally.anchor] = rates.get(tally.anchor, 0.0) + rate
            else:
                strangers.append(quote(str(gateway)))
        heard = [f"{anchor} {rates[anchor]:.2f}" for anchor in sorted(rates, key=lambda name: (rates[name], name))]
        parts = {
            "gateways' reports a second": heard,
            "anchors with no reports": sorted(expected - rates.keys()),
            "gateways that are not in the site": sorted(strangers),
        }
        return "; ".join(f"{title}: {_listed(names)}" for title, names in parts.items() if names)

    def _introduce(self, gateway: Gateway, anchor: str | None) -> None:
        name = quote(str(gateway))
        if anchor is None:
            self._warnings.warn(f"the gateway {name} is not in the site; `peerfix scan --gateways` gives its entry")
        else:
            _log.info("hearing the gateway %s, as the anchor %s", name, anchor)
        if gateway.system == THEENGS and gateway.name.lower() in _FACTORY_NAMES:
            self._warnings.warn(f"{name} is a factory name: all gateways that still have it count as one. Rename each.")

    def _warn_of_twins(self, gateway: Gateway, sign: str) -> None:
        name = quote(str(gateway))
        self._warnings.warn(f"two gateways seem to share the name {name}: {sign}. Give each its own name.", key=name)


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
