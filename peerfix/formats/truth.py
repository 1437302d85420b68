"""Refusing truth that cannot belong to its site or its recording."""

import logging
from pathlib import Path

import numpy as np

from peerfix.formats.tracks import Track, Tracks
from peerfix.shared.arrays import Floats
from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.site import Bounds, Site

MAX_FIX_AGE = 60.0  # s for which a fix answers for its device
_BESIDE = 1.0  # m outside the bounds, which a tape measure or a doorstep explains
_OUT_OF_EARSHOT = 50.0  # m outside the bounds
_MOST_OUTSIDE = 0.5
_TIME_ZONE_STEP = 900.0  # s
_FEWEST_WITHIN, _LEAST_OVERLAP = 0.25, 0.02  # of the truth's rows, and of its duration; either will do
_UNITS_PER_METRE = {"feet": 1 / 0.3048, "centimetres": 100.0, "millimetres": 1000.0}
_log = logging.getLogger(__name__)


def check_truth(site: Site, truth: Tracks | None, span: tuple[float, float] | None, path: Path | None = None) -> None:
    """Raise `InputError` for truth in other coordinates or rooms than the site's, or on another clock.

    `span` is the first and the last time of the observations. A device may leave the site for a while, and the
    truth may start early or end late.
    """
    for device, track in (truth or {}).items():
        _check_clock(device, track.time, "observations", span, path)
    tracks = list((truth or {}).values())
    if tracks and site.measured and (cause := _out_of_bounds(site.area, tracks)):
        raise InputError(cause, path)
    for level, known in (("room", site.rooms), ("floor", site.floors if len(site.floors) > 1 else {})):
        named = {label for track in tracks for label in getattr(track, level)} - {""}
        if known and (unknown := named - set(known)):
            cause = f"the truth names {level}s that the site lacks: {', '.join(sorted(unknown)[:10])}"
            if unknown == named:
                raise InputError(f"{cause}; use the site's own, such as {quote(next(iter(known)))}", path)
            _log.warning("%s.", locate(cause, path, None))


def check_fixes(truth: Tracks, fixes: Tracks, path: Path) -> None:
    """Raise `InputError` if the fixes in a file are of other devices than the truth, or on another clock."""
    common = [device for device in truth if device in fixes]
    if fixes and not common:
        devices = f"these fixes are of {quote(list(fixes))}, and the truth is of {quote(list(truth))}"
        raise InputError(f"{devices}; use the same ids in both", path)
    for device in common:
        _check_clock(device, truth[device].time, "fixes", (fixes[device].time[0], fixes[device].time[-1]), path)


def _check_clock(device: str, times: Floats, what: str, span: tuple[float, float] | None, path: Path | None) -> None:
    if not span or not len(times):
        return
    (first, last), start, end = span, float(times[0]), float(times[-1])
    within = np.mean((times >= first - MAX_FIX_AGE) & (times <= last + MAX_FIX_AGE))
    overlap = min(end, last + MAX_FIX_AGE) - max(start, first - MAX_FIX_AGE)
    shift = start - first
    shifted = abs(shift) >= _TIME_ZONE_STEP and abs(end - last - shift) < abs(shift) / 5
    if shifted or (within < _FEWEST_WITHIN and overlap <= _LEAST_OVERLAP * (end - start)):
        spans = f"it runs from {start:,.1f} to {end:,.1f} s, and the {what} from {first:,.1f} to {last:,.1f} s"
        apart = f", {abs(shift) / 3600:.1f} hours apart" if shifted and abs(shift) < 86_400 else ""
        cause = f"the truth of {quote(device)} is on another clock: {spans}{apart}"
        raise InputError(f"{cause}; use one clock, unit and time zone for both", path)


def _outside(area: Bounds, positions: Floats) -> Floats:
    metres: Floats = np.linalg.norm(positions - np.clip(positions, *area.corners), axis=1)
    return metres


def _out_of_bounds(area: Bounds, tracks: list[Track]) -> str | None:
    tracks = [track.placed for track in tracks]
    positions = np.concatenate([track.position for track in tracks])
    # Among rows that name rooms, one that names none says that the device has gone out.
    gone_out = np.concatenate([(track.room == "") & (track.room != "").any() for track in tracks])
    metres = _outside(area, positions)
    astray = metres > _BESIDE
    mostly = astray.any() and astray[~gone_out].mean() > _MOST_OUTSIDE
    if not mostly and not (metres > _OUT_OF_EARSHOT).any():
        return None
    x, y = positions[metres.argmax()]
    found = (
        f"{astray.sum():,} of {len(metres):,} true positions lie outside the site's bounds, "
        f"as far as ({x:g}, {y:g}), which is {metres.max():,.0f} m out; "
        "give them in metres, from the site's own origin"
    )
    suspects = {"are x and y swapped?": positions[:, ::-1]}
    suspects |= {f"are they in {unit}?": positions / size for unit, size in _UNITS_PER_METRE.items()}
    for question, mended in suspects.items() if mostly else ():
        # Any positions fit once they are shrunk enough, but not with the spread of a walk.
        if _outside(area, mended).max() <= _BESIDE and np.ptp(mended, axis=0).max() > _BESIDE:
            return f"{found} ({question})"
    return found
