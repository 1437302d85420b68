"""Learn a site's radio map from a survey, and say how good it is."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from peerfix.agents.methods.learned import Learned
from peerfix.formats.calibration_file import Calibration
from peerfix.formats.recording import Recording
from peerfix.models.map_filter import SURVEY_REACH
from peerfix.models.map_fitting import Survey, fit_map
from peerfix.models.radio_map import RadioMap
from peerfix.scenarios.evaluation import Score, evaluate
from peerfix.scenarios.replay import replay
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.errors import InputError
from peerfix.shared.site import Bounds

_MAX_TRUTH_GAP = 60.0  # s between two true positions, for the device to be placed between them
_MIN_PACKETS = 50
_FOLDS, _STRETCHES = 4, 12
_MIN_AREA = 1.0  # m²


@dataclass(frozen=True)
class Hole:
    """A connected area that the survey did not come near."""

    area: float
    box: Bounds
    deepest: tuple[float, float]
    """Its point farthest from the survey: the place to go next."""


def calibrate(survey: Recording) -> Calibration:
    """A radio map from observations with truth."""
    return Calibration(**vars(fit_map(survey.site, place_packets(survey)[0])))


def cross_validate(survey: Recording) -> tuple[Score, Score]:
    """The survey's own error with and without a map that never saw the stretch being scored.

    Whole stretches of time are held out, since neighbouring packets share their errors.
    """
    packets, times = place_packets(survey)
    cuts = np.quantile(times, np.linspace(0, 1, _STRETCHES + 1)[1:-1])

    def fold_of(moments: Floats) -> Integers:
        return np.searchsorted(cuts, moments) % _FOLDS

    truth = survey.truth or {}
    folds = np.concatenate([fold_of(track.time) for track in truth.values()])
    without: list[Score] = []
    with_map: list[Score] = []
    for fold in np.unique(folds):
        rows = survey.log.rows.where(fold_of(survey.log.rows.time) == fold)
        training = packets.where(fold_of(times) != fold)
        if len(rows.time) and len(training.rssi):
            held_out = survey.with_rows(rows)
            for scores, radio_map in ((without, None), (with_map, fit_map(survey.site, training))):
                fixes = replay(held_out, Learned(calibration=radio_map))
                scores.append(evaluate(held_out, fixes).where(folds == fold))
    if not with_map:
        raise InputError("the survey is too short to check a map against")
    return Score.joined(without), Score.joined(with_map)


def find_holes(radio_map: RadioMap) -> list[Hole]:
    """Largest first."""
    grid = radio_map.grid
    labels, count = ndimage.label((radio_map.gaps > np.mean(SURVEY_REACH)).reshape(grid.rows, grid.columns))
    centres, half = grid.centres(), grid.cell_size / 2
    holes = []
    for label in range(1, count + 1):
        inside = labels.ravel() == label
        cells = centres[inside]
        x, y = cells[radio_map.gaps[inside].argmax()].tolist()
        box = Bounds(*(cells.min(axis=0) - half).tolist(), *(cells.max(axis=0) + half).tolist())
        holes.append(Hole(float(len(cells) * grid.cell_size.prod()), box, (x, y)))
    return sorted((hole for hole in holes if hole.area >= _MIN_AREA), key=lambda hole: -hole.area)


def place_packets(survey: Recording) -> tuple[Survey, Floats]:
    """The packets between an anchor and a device whose place is known, and their times."""
    if len(survey.site.floors) > 1:
        raise InputError("a calibration covers one floor, and this site has several")
    names, rows = survey.log.names, survey.log.rows
    numbers = {name: number for number, name in enumerate(survey.site.anchors)}
    anchor_of = np.array([numbers.get(name, -1) for name in names])
    anchor = np.maximum(anchor_of[rows.receiver], anchor_of[rows.transmitter])
    device = np.where(anchor_of[rows.receiver] < 0, rows.receiver, rows.transmitter)
    place = np.full((len(anchor), 2), np.nan)
    for name, track in (survey.truth or {}).items():
        if name in names and name not in numbers:
            own = np.flatnonzero((device == names.index(name)) & (anchor >= 0))
            time = rows.time[own]
            padded = np.concatenate([[-np.inf], track.time, [np.inf]])
            after = np.searchsorted(padded, time)
            stayed = np.append(np.append(False, ~np.diff(track.position, axis=0).any(axis=1)), False)
            known = (np.diff(padded)[after - 1] <= _MAX_TRUTH_GAP) | stayed[after - 1]
            place[own[known]] = track.at(time[known])
    placed = ~np.isnan(place[:, 0])
    if placed.sum() < _MIN_PACKETS:
        raise InputError(
            f"only {placed.sum()} packets join an anchor to a device at a known place, and a map needs {_MIN_PACKETS}; "
            f"the truth must use the observations' ids and clock, with rows at most {_MAX_TRUTH_GAP:.0f} s apart"
        )
    return Survey(place, anchor, rows.rssi.astype(float), device).where(placed), rows.time[placed]
