"""Scoring fixes against the truth.

Each row of the truth takes its device's latest fix at or before that time. A fix that is missing or
over 60 s old counts as the centre of the bounds. The error is the distance in the plane.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.formats.tracks import Track, TrackCollector, Tracks
from peerfix.shared.arrays import Flags, Floats, Integers, rows_by_key
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Fix
from peerfix.shared.site import Site

MAX_FIX_AGE = 60.0  # s
METRICS = {"rmse": "RMSE", "mean": "Mean", "median": "Median", "p75": "75th percentile", "p90": "90th percentile"}


def summarise(errors: Floats) -> dict[str, float]:
    values = np.sqrt(np.mean(errors**2)), errors.mean(), *np.percentile(errors, [50, 75, 90])
    return dict(zip(METRICS, map(float, values), strict=True))


def difference_percent(baseline: float, value: float) -> float | None:
    """Negative where `value` is the smaller error."""
    return 100 * (value - baseline) / baseline if baseline else None


@dataclass(frozen=True)
class Score:
    """A row per row of the truth."""

    devices: np.ndarray[Any, np.dtype[np.str_]]
    truth: Floats
    missing: Flags
    positions: Mapping[str, Floats]
    """`final`; also `standalone` and `collaborative`, if the fixes carry both."""
    radius95: Floats

    def errors(self, stage: str = "final") -> Floats:
        errors: Floats = np.linalg.norm(self.positions[stage] - self.truth, axis=1)
        return errors

    @property
    def mean(self) -> float:
        return float(self.errors().mean())

    @property
    def coverage(self) -> float | None:
        """The share of stated `radius95` circles that hold the truth."""
        stated = ~np.isnan(self.radius95)
        return float(np.mean(self.errors()[stated] <= self.radius95[stated])) if stated.any() else None

    def where(self, rows: Flags | Integers) -> "Score":
        positions = {stage: of[rows] for stage, of in self.positions.items()}
        return Score(self.devices[rows], self.truth[rows], self.missing[rows], positions, self.radius95[rows])

    def by_device(self) -> dict[str, "Score"]:
        return {device: self.where(rows) for device, rows in rows_by_key(self.devices).items()}

    def summary(self) -> dict[str, Any]:
        """Metres, as `peerfix evaluate --json` prints them."""
        summary: dict[str, Any] = {"points": len(self.truth), "missing": int(self.missing.sum())}
        summary |= summarise(self.errors()) | {"radius95_coverage": self.coverage}
        if "standalone" in self.positions:
            alone = summary["standalone"] = summarise(self.errors("standalone"))
            summary["collaborative"] = summarise(self.errors("collaborative"))
            summary["difference_percent"] = {key: difference_percent(alone[key], summary[key]) for key in METRICS}
        return summary

    @classmethod
    def joined(cls, scores: Iterable["Score"]) -> "Score":
        parts = list(scores)
        stages = [stage for stage in parts[0].positions if all(stage in part.positions for part in parts)]
        return cls(
            np.concatenate([part.devices for part in parts]),
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.missing for part in parts]),
            {stage: np.concatenate([part.positions[stage] for part in parts]) for stage in stages},
            np.concatenate([part.radius95 for part in parts]),
        )


def evaluate(recording: Recording, fixes: Iterable[Fix]) -> Score:
    return score(recording.site, recording.truth or {}, TrackCollector().add(fixes).tracks())


def score(site: Site, truth: Tracks, fixes: Tracks) -> Score:
    if not truth:
        raise InputError("there is no truth to score against")
    staged = any(not np.isnan(track.collaborative).all() for track in fixes.values())
    return Score.joined(
        _score_device(site, device, track, fixes.get(device), staged) for device, track in truth.items()
    )


def _score_device(site: Site, device: str, truth: Track, fixes: Track | None, staged: bool) -> Score:
    fixes = fixes or Track.from_rows(np.array([[np.inf, 0, 0]]))
    latest = np.searchsorted(fixes.time, truth.time, side="right") - 1
    missing = (latest < 0) | (truth.time - fixes.time[latest] > MAX_FIX_AGE)

    def held(places: Floats, otherwise: Floats) -> Floats:
        return np.where(missing[:, None] | np.isnan(places[latest]), otherwise, places[latest])

    centre = np.array(site.bounds.centre)
    positions = {"final": held(fixes.position, centre)}
    if staged:
        positions["standalone"] = held(fixes.standalone, centre)
        positions["collaborative"] = held(fixes.collaborative, positions["final"])
    radii = np.where(missing, np.nan, fixes.radius95[latest])
    return Score(np.full(len(missing), device), truth.position, missing, positions, radii)
