"""The method of the collaborative paper: lateration on anchors, then on neighbours, then the midpoint."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from peerfix.agents.methods.base import NOTHING_HEARD, Estimate, Estimator, Evidence, NoEstimate, to_millimetres
from peerfix.agents.methods.site_trained import SiteTrained
from peerfix.models.lateration import in_a_line, laterate
from peerfix.models.path_loss import distance_at, trimmed_mean
from peerfix.models.range_network import RangeNetwork
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.shared.arrays import Floats
from peerfix.shared.errors import InputError
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

_ENOUGH = 3  # places that fix a point in the plane


@dataclass(frozen=True)
class Paper(SiteTrained):
    """The paper's settings are the defaults."""

    window: float = 60.0
    """Seconds of readings to average."""
    _: KW_ONLY
    trim: float = 25.0
    """Readings below this percentile, and as many above, are outliers."""
    threshold: float = -83.0
    """Weaker anchors are left out, as long as three remain."""
    exponent: float = 2.1
    weight_power: float = 2.0
    """A range d is weighted by 1 / d to this power."""
    rssi_1m: float = -59.0
    """For a device that has not been registered: the customary figure of an iBeacon."""
    model: RangeNetwork | None = None
    shadowing: ShadowingNetwork | None = None
    on_inputs: Callable[[float, str, Sequence[str], Floats], None] | None = None
    """Sees the time, the device, its neighbours and the network's input for each: for training."""

    def __post_init__(self) -> None:
        limits = {
            "window": (1, 3600),
            "trim": (0, 49),
            "threshold": (-127, 0),
            "exponent": (0.5, 10),
            "weight_power": (0, 8),
            "rssi_1m": (-126, -1),
        }
        for setting, (low, high) in limits.items():
            if not low <= getattr(self, setting) <= high:
                raise InputError(f"{setting} must lie between {low} and {high}, not {getattr(self, setting)}")

    def fallbacks(self, site: Site, devices: Sequence[str], peers: bool) -> Iterator[str]:
        if peers and not self.model:
            yield "No --model for this site: ranges between devices come from the log-distance model."
        if count := sum(site.facts(device).rssi_1m is None for device in devices):
            yield f"No rssi_1m in the site for {count} device(s): using the nominal {self.rssi_1m:g} dBm."

    def with_model(self, path: Path) -> Self:
        return replace(self, model=RangeNetwork(path))

    def estimator(self, site: Site, device: str) -> Estimator:
        return _PaperEstimator(self, site, device)


class _PaperEstimator(Estimator):
    def __init__(self, settings: Paper, site: Site, device: str) -> None:
        self._settings, self._device = settings, device
        self._windows: dict[tuple[str, bool], deque[tuple[float, float]]] = {}
        self.adopt(site)

    def adopt(self, site: Site) -> bool:
        registered = site.facts(self._device).rssi_1m
        self._site, self._rssi_1m = site, self._settings.rssi_1m if registered is None else registered
        return True

    def can_use(self, state: State) -> bool:
        return state.standalone is not None

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        self._slide(evidence)
        notes: list[str] = []
        standalone, anchors = self._stand_alone(notes)
        collaborative, neighbours = self._collaborate(evidence, standalone, notes)
        found = [point for point in (standalone, collaborative) if point]
        if not found:
            return NOTHING_HEARD if not notes else NoEstimate(f"no anchor heard, and {notes[0]}")
        midpoint = (found[0][0] + found[-1][0]) / 2, (found[0][1] + found[-1][1]) / 2
        return Estimate(
            midpoint,
            standalone=standalone,
            collaborative=collaborative,
            anchors=anchors,
            neighbours=neighbours,
            notes=tuple(notes),
        )

    def _slide(self, evidence: Evidence) -> None:
        for sample in evidence.samples:
            window = self._windows.setdefault((sample.far, sample.by_far_end), deque())
            window.append((evidence.now - sample.age, sample.rssi))
        start = evidence.now - self._settings.window
        for key, window in list(self._windows.items()):
            while window and window[0][0] <= start:
                window.popleft()
            if not window or key[0] in evidence.distrusted:
                del self._windows[key]

    def _level(self, far: str) -> float | None:
        """This end's readings, to which its registration applies; failing those, the far end's."""
        window = self._windows.get((far, False)) or self._windows.get((far, True))
        return trimmed_mean((rssi for _, rssi in window), self._settings.trim) if window else None

    def _stand_alone(self, notes: list[str]) -> tuple[Point | None, tuple[str, ...]]:
        anchors = self._site.places
        heard = {far for far, _ in self._windows if far in anchors}
        ranked = sorted(((level, far) for far in heard if (level := self._level(far)) is not None), reverse=True)
        ranked = ranked[: max(_ENOUGH, sum(level >= self._settings.threshold for level, _ in ranked))]
        if not ranked:
            return None, ()
        if len(ranked) < _ENOUGH:
            notes.append("under three anchors")
        places = np.array([anchors[far] for _, far in ranked])
        ranges = distance_at(np.array([level for level, _ in ranked]), self._rssi_1m, self._settings.exponent)
        return self._laterate(places, ranges, "anchors", notes), tuple(far for _, far in ranked)

    def _collaborate(
        self, evidence: Evidence, own: Point | None, notes: list[str]
    ) -> tuple[Point | None, tuple[str, ...]]:
        settings = self._settings
        rows = {
            far: (level, *state.standalone, *(own or (0, 0)), self._rssi_1m)
            for far, state in sorted(evidence.states.items())
            if state.standalone and far not in self._site.anchors and (level := self._level(far)) is not None
        }
        inputs = np.array(list(rows.values()))
        if settings.on_inputs and own and rows:
            settings.on_inputs(evidence.now, self._device, list(rows), inputs)
        if len(rows) < _ENOUGH:
            notes.extend(["under three neighbours"] if rows else [])
            return None, ()
        if settings.model and own:
            ranges = settings.model.ranges(inputs)
        else:
            notes.append("log-distance ranges to neighbours")
            ranges = distance_at(inputs[:, 0], self._rssi_1m, settings.exponent)
        return self._laterate(inputs[:, 1:3], ranges, "neighbours", notes), tuple(rows)

    def _laterate(self, places: Floats, ranges: Floats, what: str, notes: list[str]) -> Point:
        if len(places) >= _ENOUGH and in_a_line(places):
            notes.append(f"{what} in a line")
        return to_millimetres(self._site, laterate(places, ranges, self._site.area, self._settings.weight_power))
