"""Learn a site's radio map from a recording, and say how good it is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peerfix.agents.methods.learned import Learned
from peerfix.formats.calibration_file import Calibration
from peerfix.formats.lessons import to_lesson
from peerfix.formats.marks import TimedMark
from peerfix.formats.recording import Recording, require_one_site
from peerfix.formats.truth import check_truth
from peerfix.models.layout import Layout, Places, layout_of
from peerfix.models.link_statistics import NEPERS_PER_DB
from peerfix.models.survey import Survey, Surveys
from peerfix.scenarios.evaluation import Score, evaluate
from peerfix.scenarios.replay import replay, replay_with
from peerfix.scenarios.shards import AgentSettings
from peerfix.shared.arrays import Flags, Floats, Integers, rows_by_key
from peerfix.shared.errors import InputError
from peerfix.shared.lessons import Lesson
from peerfix.shared.messages import VERSION, Mark

_MAX_TRUTH_GAP = 60.0  # s between two true positions, for the device to be placed between them
_MIN_PACKETS = 50
_FOLDS, _STRETCHES = 4, 12
_ERROR_MARGIN, _ROOM_MARGIN = 0.05, 0.02  # of the mean error, and of all rows: a smaller rise may well be chance
_CELLS_AT_ONCE = 1 << 22  # packets times anchors


class PlacedPackets(NamedTuple):
    """A row per packet between an anchor, numbered as in the site, and a device whose place is known."""

    time: Floats
    place: Floats
    floor: Integers
    anchor: Integers
    rssi: Floats
    device: Integers

    def where(self, rows: Flags | Integers | slice) -> "PlacedPackets":
        return PlacedPackets._make(column[rows] for column in self)


def calibrate(survey: Recording) -> Calibration:
    """True positions are told to the map as they are. Room labels and marks, or else mere use, go through a replay."""
    site = require_one_site([survey])
    check_truth(site, survey.truth, survey.log.span)
    packets = place_packets(survey)
    has_places = site.measured and any(len(track.placed.time) for track in (survey.truth or {}).values())
    if has_places and len(packets.time) < _MIN_PACKETS:
        raise InputError(
            f"only {len(packets.time)} packets join an anchor to a device at a known place, and a map needs "
            f"{_MIN_PACKETS}; the truth must use the observations' ids and clock, with rows at most "
            f"{_MAX_TRUTH_GAP:.0f} s apart"
        )
    return _calibrate(survey, packets)


def _calibrate(survey: Recording, packets: PlacedPackets) -> Calibration:
    layout = layout_of(survey.site)
    lessons = {
        f"survey-{survey.log.names[device]}"[:64]: _lesson_of(layout, packets.where(rows))
        for device, rows in rows_by_key(packets.device).items()
    }
    marks = sorted([*survey.marks, *_labels_as_marks(survey)], key=lambda timed: timed.time)
    if marks or not lessons:
        lessons |= replay_with(replace(survey, marks=marks), AgentSettings(Learned())).lessons
    if not lessons:
        raise InputError("nothing could be learned: no device is heard by several anchors for long enough")
    return Calibration(survey.site.name, lessons)


def cross_validate(survey: Recording) -> tuple[Score, Score] | None:
    """The survey's own score without a map, and with one that never saw the stretch being scored.

    Whole stretches of time are held out, since neighbouring packets share their errors. None without enough truth.
    """
    truth = survey.truth or {}
    times = np.concatenate([np.zeros(0), *(track.time for track in truth.values())])
    if len(times) < _STRETCHES:
        return None
    packets, cuts = place_packets(survey), np.quantile(times, np.linspace(0, 1, _STRETCHES + 1)[1:-1])

    def fold_of(moments: Floats) -> Integers:
        return np.searchsorted(cuts, moments) % _FOLDS

    without: list[Score] = []
    with_map: list[Score] = []
    for fold in np.unique(fold_of(times)):
        held = fold_of(survey.log.rows.time) == fold
        rest = {device: track.where(fold_of(track.time) != fold) for device, track in truth.items()}
        marks = [timed for timed in survey.marks if fold_of(np.array(timed.time)) != fold]
        if held.any() and not held.all():
            training = replace(survey.with_rows(survey.log.rows.where(~held)), truth=rest, marks=marks)
            calibration = _calibrate(training, packets.where(fold_of(packets.time) != fold))
            held_out = replace(survey.with_rows(survey.log.rows.where(held)), marks=())
            for scores, given in ((without, None), (with_map, calibration)):
                fixes = replay(held_out, Learned(given, learning=False))
                scores.append(evaluate(survey, fixes).where(fold_of(times) == fold))
    return (Score.joined(without), Score.joined(with_map)) if with_map else None


def harms(without: Score, with_map: Score) -> list[str]:
    """In words, what a map made worse."""
    found = []
    if without.measured and with_map.mean > (1 + _ERROR_MARGIN) * without.mean:
        found.append(f"the mean error rose from {without.mean:.2f} to {with_map.mean:.2f} m")
    if (before := without.rooms) and (after := with_map.rooms) and after.right < before.right - _ROOM_MARGIN:
        found.append(f"wrong rooms rose from {1 - before.right:.0%} to {1 - after.right:.0%}")
    return found


def place_packets(survey: Recording) -> PlacedPackets:
    site, names, rows = survey.site, survey.log.names, survey.log.rows
    layout = layout_of(site)
    anchor_of = np.array([layout.anchor_numbers.get(name, -1) for name in names])
    anchor = np.maximum(anchor_of[rows.receiver], anchor_of[rows.transmitter])
    device = np.where(anchor_of[rows.receiver] < 0, rows.receiver, rows.transmitter)
    place, floor = np.full((len(anchor), 2), np.nan), np.zeros(len(anchor), int)
    for name, whole in (survey.truth or {}).items() if site.measured else ():
        track = whole.placed
        if name not in names or name in site.anchors or not len(track.time):
            continue
        stated = [
            floor or (site.rooms[room].floor if room in site.rooms else "")
            for floor, room in zip(track.floor, track.room, strict=True)
        ]
        if len(site.floors) > 1 and not any(stated):
            raise InputError("this site has several floors, so the truth needs a column `floor` or `room`")
        floors = np.array([layout.floor_number(name) if name or len(site.floors) < 2 else -1 for name in stated])
        own = np.flatnonzero((device == names.index(name)) & (anchor >= 0))
        time = rows.time[own]
        after = np.searchsorted(track.time, time)
        ends = np.clip([after - 1, after], 0, len(track.time) - 1)
        between = (
            (after > 0) & (after < len(track.time)) & (floors[ends[0]] == floors[ends[1]]) & (floors[ends[0]] >= 0)
        )
        stayed = (track.position[ends[0]] == track.position[ends[1]]).all(axis=1)
        known = between & ((track.time[ends[1]] - track.time[ends[0]] <= _MAX_TRUTH_GAP) | stayed)
        place[own[known]], floor[own[known]] = track.at(time[known]), floors[ends[0][known]]
    offsets = np.array([site.anchors[name].rssi_offset if name in site.anchors else 0 for name in names])
    packets = PlacedPackets(rows.time, place, floor, anchor, rows.rssi + offsets[rows.receiver], device)
    return packets.where(~np.isnan(place[:, 0]))


def _lesson_of(layout: Layout, packets: PlacedPackets) -> Lesson:
    """Each second in which an anchor was heard counts as a visit."""
    anchors = len(layout.anchors)
    _, second, counts = np.unique(packets.time // 1 * anchors + packets.anchor, return_inverse=True, return_counts=True)
    survey, step = Survey.empty(layout), max(_CELLS_AT_ONCE // anchors, 1)
    for rows in (slice(start, start + step) for start in range(0, len(second), step)):
        part = packets.where(rows)
        x, y = (np.clip(part.place, layout.site.area[:2], layout.site.area[2:]) - layout.origin).T
        amplitudes, weights = np.zeros((2, len(x), anchors), np.float32)
        cells = np.arange(len(x)), part.anchor
        amplitudes[cells], weights[cells] = np.exp(part.rssi * NEPERS_PER_DB), 1 / counts[second[rows]]
        survey = survey.joined(Survey(Places(x, y, layout.zones_at(part.floor, x, y)), amplitudes, weights)).merged(
            layout
        )
    told = survey._replace(levels=np.log(survey.levels + 1e-30) / NEPERS_PER_DB)
    return to_lesson(layout, Surveys(Survey.empty(layout), told))


def _labels_as_marks(survey: Recording) -> list[TimedMark]:
    """The rows of the truth that give a room, and no place that the site could use."""
    return [
        TimedMark(time, device, Mark(v=VERSION, room=room))
        for device, track in (survey.truth or {}).items()
        for time, room, x in zip(track.time.tolist(), track.room, track.position[:, 0].tolist(), strict=True)
        if room and (np.isnan(x) or not survey.site.measured)
    ]
