"""Scoring fixes against the truth.

Each row of the truth takes its device's latest fix at or before that time. The error is the distance in the
plane. A fix that is missing or over 60 s old counts as the centre of the bounds, and as the wrong room and floor.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from peerfix.formats.cells import Labels
from peerfix.formats.recording import Recording
from peerfix.formats.tracks import Track, TrackCollector, Tracks
from peerfix.formats.truth import MAX_FIX_AGE, check_truth
from peerfix.scenarios.agreement import Agreement
from peerfix.shared.arrays import Flags, Floats, Integers, rows_by_key
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Fix
from peerfix.shared.site import Site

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
    time: Floats
    truth: Floats
    """NaN where the truth, or the site, has no coordinates."""
    missing: Flags
    positions: Mapping[str, Floats]
    """`final`; also `standalone` and `collaborative`, if the fixes carry both."""
    radius95: Floats
    labels: Mapping[str, Labels]
    """For `room` and for `floor`: a column of the true one and a column of the fix's."""
    seams: Flags
    """The rows that begin a device's truth, or resume it after rows that were left out."""
    room_names: Mapping[str, str]
    """By id, of the rooms that have a name of their own."""

    @property
    def placed(self) -> Flags:
        """The rows that are scored in metres."""
        placed: Flags = ~np.isnan(self.truth[:, 0])
        return placed

    @property
    def measured(self) -> bool:
        return bool(self.placed.any())

    def errors(self, stage: str = "final") -> Floats:
        """Of the `placed` rows."""
        errors: Floats = np.linalg.norm(self.positions[stage] - self.truth, axis=1)
        return errors[self.placed]

    @property
    def mean(self) -> float:
        if not self.measured:
            raise InputError("there is no error in metres: the site or the truth has no coordinates")
        return float(self.errors().mean())

    @property
    def coverage(self) -> float | None:
        """The share of stated `radius95` circles that hold the truth."""
        radii = self.radius95[self.placed]
        stated = ~np.isnan(radii)
        return float(np.mean(self.errors()[stated] <= radii[stated])) if stated.any() else None

    @property
    def rooms(self) -> Agreement | None:
        """None if the truth names no room, or the site has none."""
        return self._agreement("room")

    @property
    def floors(self) -> Agreement | None:
        """None if the truth names no floor, or the site has only one."""
        return self._agreement("floor")

    def where(self, rows: Flags | Integers) -> "Score":
        positions = {stage: places[rows] for stage, places in self.positions.items()}
        labels = {level: pairs[rows] for level, pairs in self.labels.items()}
        columns = self.devices[rows], self.time[rows], self.truth[rows], self.missing[rows]
        numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
        seams = self.seams[rows] | (np.diff(numbers, prepend=-1) != 1)
        return Score(*columns, positions, self.radius95[rows], labels, seams, self.room_names)

    def by_device(self) -> dict[str, "Score"]:
        return {device: self.where(rows) for device, rows in rows_by_key(self.devices).items()}

    def summary(self) -> dict[str, Any]:
        """As `peerfix evaluate --json` prints it. What cannot be scored is None."""
        summary: dict[str, Any] = {"points": len(self.truth), "missing": int(self.missing.sum())}
        summary |= summarise(self.errors()) if self.measured else dict.fromkeys(METRICS)
        summary["radius95_coverage"] = self.coverage
        if self.measured and "standalone" in self.positions:
            alone = summary["standalone"] = summarise(self.errors("standalone"))
            summary["collaborative"] = summarise(self.errors("collaborative"))
            summary["difference_percent"] = {key: difference_percent(alone[key], summary[key]) for key in METRICS}
        for name, agreement in (("rooms", self.rooms), ("floors", self.floors)):
            summary[name] = agreement.summary() if agreement else None
        return summary

    @classmethod
    def joined(cls, scores: Iterable["Score"]) -> "Score":
        parts = list(scores)
        stages = [stage for stage in parts[0].positions if all(stage in part.positions for part in parts)]
        return cls(
            np.concatenate([part.devices for part in parts]),
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.missing for part in parts]),
            {stage: np.concatenate([part.positions[stage] for part in parts]) for stage in stages},
            np.concatenate([part.radius95 for part in parts]),
            {level: np.concatenate([part.labels[level] for part in parts]) for level in parts[0].labels},
            np.concatenate([part.seams for part in parts]),
            {room: name for part in parts for room, name in part.room_names.items()},
        )

    def _agreement(self, level: str) -> Agreement | None:
        named = self.labels[level][:, 0] != ""
        if not named.any():
            return None
        follows = np.diff(np.cumsum(self.seams)[named], prepend=0) == 0
        true, given = self.labels[level][named].T
        return Agreement(self.time[named], follows, true, given, self.room_names if level == "room" else {})


def evaluate(recording: Recording, fixes: Iterable[Fix]) -> Score:
    check_truth(recording.site, recording.truth, recording.log.span)
    return score(recording.site, recording.truth or {}, TrackCollector().add(fixes).tracks())


def score(site: Site, truth: Tracks, fixes: Tracks) -> Score:
    if not truth:
        raise InputError("there is no truth to score against")
    staged = any(not np.isnan(track.collaborative).all() for track in fixes.values())
    parts = (_score_device(site, device, track, fixes.get(device), staged) for device, track in truth.items())
    shared = Counter(room.name for room in site.rooms.values())
    names = {id_: room.name for id_, room in site.rooms.items() if room.name and shared[room.name] == 1}
    return replace(Score.joined(parts), room_names=names)


def _score_device(site: Site, device: str, truth: Track, fixes: Track | None, staged: bool) -> Score:
    fixes = fixes or Track.from_rows(np.array([[np.inf]]))
    latest = np.searchsorted(fixes.time, truth.time, side="right") - 1
    held = fixes.where(latest)
    stale = (latest < 0) | (truth.time - held.time > MAX_FIX_AGE)

    def places(given: Floats, otherwise: Floats) -> Floats:
        return np.where(stale[:, None] | np.isnan(given), otherwise, given)

    def pairs(true: Labels, given: Labels, scored: bool) -> Labels:
        return np.column_stack([np.where(scored, true, ""), np.where(stale, "", given)])

    centre = np.array(site.bounds.centre if site.bounds and site.measured else (np.nan, np.nan))
    true_places = truth.position if site.measured else np.full_like(truth.position, np.nan)
    positions = {"final": places(held.position, centre)}
    if staged:
        positions["standalone"] = places(held.standalone, centre)
        positions["collaborative"] = places(held.collaborative, positions["final"])
    labels = {
        "room": pairs(truth.room, held.room, bool(site.rooms)),
        "floor": pairs(truth.floor, held.floor, len(site.floors) > 1),
    }
    missing = stale | (np.isnan(held.position[:, 0]) & ~np.isnan(true_places[:, 0]))
    radii = np.where(missing, np.nan, held.radius95)
    devices, seams = np.full(len(missing), device), np.arange(len(missing)) == 0
    return Score(devices, truth.time, true_places, missing, positions, radii, labels, seams, {})
