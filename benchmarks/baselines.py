"""What people run today, as methods that a replay can drive."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from peerfix import Estimate, Estimator, Evidence, Method, NoEstimate, Paper
from peerfix.agents.methods.base import NOTHING_HEARD
from peerfix.formats.recording import Recording
from peerfix.models.lateration import weighted_centroid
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


class _CentroidEstimator(Estimator):
    def __init__(self, settings: Centroid, site: Site) -> None:
        self._settings, self._anchors = settings, site.anchors
        self._recent: deque[tuple[float, str, float]] = deque()

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        self._recent += [(evidence.now - s.age, s.far, s.rssi) for s in evidence.samples if s.far in self._anchors]
        while self._recent and self._recent[0][0] <= evidence.now - self._settings.window:
            self._recent.popleft()
        levels = defaultdict(list)
        for _, anchor, rssi in self._recent:
            levels[self._anchors[anchor]].append(rssi)
        if not levels:
            return NOTHING_HEARD
        ranges = distance_at(np.array([np.mean(heard) for heard in levels.values()]), -35, self._settings.exponent)
        x, y = weighted_centroid(np.array([(anchor.x, anchor.y) for anchor in levels]), ranges).tolist()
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
        held[device] = track._replace(time=times, position=track.position[rows])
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
