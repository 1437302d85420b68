"""What people run today, as methods that a replay can drive."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from peerfix import Estimate, Estimator, Evidence, Method, NoEstimate, Paper
from peerfix.agents.methods.base import NOTHING_HEARD
from peerfix.formats.recording import Recording
from peerfix.models.lateration import weighted_centroid
from peerfix.models.layout import layout_of
from peerfix.models.path_loss import distance_at
from peerfix.shared.site import Site
from peerfix.training.calibration import place_packets


@dataclass(frozen=True)
class Centroid(Method):
    """The anchors' centroid, weighted by 1/d², with the settings of ESPresense-companion's example."""

    window: float = 15.0
    exponent: float = 2.7

    def estimator(self, site: Site, device: str) -> Estimator:
        return _CentroidEstimator(self, site)


class LoudestAnchor(Method):
    """The room of the anchor that was loudest over 5 s: the idea behind ESPresense's and Bermuda's room sensors."""

    needs_coordinates = False
    finds_floor = True

    def estimator(self, site: Site, device: str) -> Estimator:
        return _LoudestEstimator(site)


class _Window:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._recent: deque[tuple[float, str, float]] = deque()

    def mean_levels(self, evidence: Evidence) -> dict[str, float]:
        now, anchors = evidence.now, evidence.site.anchors
        self._recent += [(now - new.age, new.far, new.rssi) for new in evidence.samples if new.far in anchors]
        while self._recent and self._recent[0][0] <= now - self._seconds:
            self._recent.popleft()
        levels = defaultdict(list)
        for _, anchor, rssi in self._recent:
            levels[anchor].append(rssi)
        return {anchor: fmean(heard) for anchor, heard in levels.items()}


class _LoudestEstimator(Estimator):
    def __init__(self, site: Site) -> None:
        self._window, self._rooms = _Window(5), anchor_rooms(site)

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        levels = self._window.mean_levels(evidence)
        return Estimate(room=self._rooms[max(levels, key=levels.get)]) if levels else NOTHING_HEARD


def anchor_rooms(site: Site) -> dict[str, str | None]:
    layout = layout_of(site)
    return {name: layout.rooms[zone] for name, zone in zip(layout.anchors, layout.anchor_places.zone, strict=True)}


class _CentroidEstimator(Estimator):
    def __init__(self, settings: Centroid, site: Site) -> None:
        self._settings, self._window = settings, _Window(settings.window)

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        if not (levels := self._window.mean_levels(evidence)):
            return NOTHING_HEARD
        ranges = distance_at(np.array([*levels.values()]), -35, self._settings.exponent)
        x, y = weighted_centroid(np.array([evidence.site.places[anchor] for anchor in levels]), ranges).tolist()
        return Estimate((x, y))


def implied_rssi_1m(recording: Recording, devices: Iterable[str]) -> dict[str, float]:
    """The level at 1 m that the truth implies for each device: a perfect registration."""
    truth, log = recording.truth, recording.log
    # Hold each first and last true position for all time, since some devices are scored only once.
    first, last = log.span
    held = {}
    for device in devices:
        track = truth[device]
        rows = np.r_[0, : len(track.time), -1]
        times = np.r_[min(first, track.time[0]) - 1, track.time, max(last, track.time[-1]) + 1]
        held[device] = track.where(rows)._replace(time=times)
    packets = place_packets(replace(recording, truth=held))
    anchors = np.array([(anchor.x, anchor.y) for anchor in recording.site.anchors.values()])
    distances = np.linalg.norm(packets.place - anchors[packets.anchor], axis=1)
    implied = packets.rssi + 10 * Paper().exponent * np.log10(np.maximum(distances, 0.5))
    return {log.names[number]: float(implied[packets.device == number].mean()) for number in np.unique(packets.device)}


def registered(recording: Recording) -> Recording:
    site = recording.site
    levels = implied_rssi_1m(recording, recording.truth)
    devices = {device: replace(site.facts(device), rssi_1m=level) for device, level in levels.items()}
    return replace(recording, site=replace(site, devices={**site.devices, **devices}))
