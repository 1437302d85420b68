"""What one device learns of the site: from where it works out that it has been, and from where it is told it is."""

import math
from collections import deque
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from peerfix.models.hearing import Levels
from peerfix.models.layout import Layout, Place, Places
from peerfix.models.locator import Pin, Sighting
from peerfix.models.patch import Patch
from peerfix.models.survey import Survey, Surveys
from peerfix.shared.arrays import Flags, Floats, Integers

_VISIT_EVERY, _SELDOM_EVERY = 3.0, 8.0  # s
_STAY_VISITS = 6  # that one stay may teach
_MOVED_DB, _STEADYING = 4.0, 0.6  # levels that differ by this much, once steadied, are another stay's
_SPENT_ON_THE_PLACE = 2.0  # anchors: with no more than this, any levels fit some place, and teach nothing
_SILENT_BELOW_DB = 4.0  # under the level that it would have been heard at
_MARK_HOLDS, _MARK_TEACHES, _MARK_MOVED_DB = 60.0, 15, 6.0  # s; ticks
_UNDO_DEPTH = 8
_MAX_PENDING = 64
_KEPT_READINGS = 16
# An anchor has changed when its squared misfits, in spreads, stay far above those of the others.
_MISFIT_VISITS, _MAX_MISFIT, _ODD_MISFIT, _ODD_RATIO = 30.0, 9.0, 1.2, 3.0
_KNOWN_VISITS = 40.0  # before an anchor can be said to have changed
_CHANGED_VISITS = 2000  # for which the change is reported, and older lessons on that anchor are left out


class _Visit(NamedTuple):
    place: Place
    anchors: Integers
    heard: Floats
    expected: Floats
    worth: float


class Experience:
    def __init__(self, layout: Layout, surveys: Surveys | None = None) -> None:
        self._layout = layout
        self._surveys = surveys or Surveys(Survey.empty(layout), Survey.empty(layout))
        self._pending: tuple[list[_Visit], list[_Visit]] = [], []
        self.fresh_visits = 0.0
        """Their weight since it last gave a lesson."""
        self.urgent_news = False
        """Whether that includes a mark, an undoing or a changed anchor, which should not wait."""
        self.readings: deque[tuple[Patch, Levels]] = deque(maxlen=_KEPT_READINGS)
        """One from each of the latest stays, to try other devices' lessons on."""
        self._visited_at = -math.inf
        self._steady: Floats = np.zeros(0)
        self._patch: Patch | None = None
        self._stay: Floats = self._steady
        self._stay_visits = 0
        self._pin: Pin | None = None
        self._pinned_levels: Floats | None = None
        self._pinned_at, self._pinned_ticks = -math.inf, 0
        self._before_marks: deque[Survey] = deque(maxlen=_UNDO_DEPTH)
        self._misfits = np.zeros(len(layout.anchors), np.float32)
        self._changed = dict.fromkeys(self._surveys.changed, _CHANGED_VISITS)

    def surveys(self) -> Surveys:
        self._settle()
        return self._surveys

    @property
    def changed(self) -> frozenset[int]:
        return self._surveys.changed

    def mark(self, now: float, pin: Pin) -> None:
        """It holds for a minute, or until the levels show that the device has moved."""
        self._settle()
        self._before_marks.append(self._surveys.told)
        self._pin, self._pinned_at, self._pinned_ticks, self._pinned_levels = pin, now, 0, None

    def undo(self) -> bool:
        if not self._before_marks:
            return False
        self._settle()
        self._surveys = replace(self._surveys, told=self._before_marks.pop())
        self._pin, self.urgent_news = None, True
        return True

    def pin_at(self, now: float) -> Pin | None:
        if now - self._pinned_at > _MARK_HOLDS:
            self._pin = None
        return self._pin

    def wants_sighting(self, now: float, learn: bool, seldom: bool) -> bool:
        """`seldom` is for a device whose notes are of little use just now, to itself and to others."""
        wait = _SELDOM_EVERY if seldom else _VISIT_EVERY
        return self._pin is not None or (learn and now - self._visited_at >= wait)

    def add(self, now: float, sighting: Sighting, learn: bool) -> None:
        """Without `learn`, it only watches whether a mark still holds."""
        level = sighting.heard.table[0]
        if sighting.radio_map.patch is not self._patch:
            self._patch, self._steady, self._pinned_levels = sighting.radio_map.patch, level, None
            self._stay, self._stay_visits = level, 0
        self._steady = self._steady + _STEADYING * (level - self._steady)
        if self._pin:
            self._follow_pin(sighting, learn)
        elif learn:
            self._visited_at = now
            self._visit(sighting)

    def _follow_pin(self, sighting: Sighting, learn: bool) -> None:
        if self._pinned_levels is None:
            self._pinned_levels = self._steady
        if self._distance_db(self._pinned_levels, sighting) > _MARK_MOVED_DB:
            self._pin = None
        elif learn and self._pinned_ticks < _MARK_TEACHES:
            self._pinned_ticks += 1
            self._note(sighting, 1.0, told=True)
            self.urgent_news = True

    def _distance_db(self, levels: Floats, sighting: Sighting) -> float:
        weight, apart = sighting.heard.table[1], self._steady - levels
        return math.sqrt(float(weight.dot(apart * apart)) / (sum(weight.tolist()) + 1e-9))

    def _visit(self, sighting: Sighting) -> None:
        if self._distance_db(self._stay, sighting) > _MOVED_DB:
            self._stay, self._stay_visits = self._steady, 0
        self._stay_visits += 1
        if self._stay_visits > _STAY_VISITS:
            return
        if self._stay_visits == 1:
            self.readings.append((sighting.radio_map.patch, sighting.heard))
        table = sighting.heard.table
        heard = table[1] > table[2]
        anchors = (len(heard) + int(np.count_nonzero(heard))) / 2  # a silent one counts half
        self._note(sighting, sighting.certainty**2 * max(1 - _SPENT_ON_THE_PLACE / anchors, 0), told=False)
        self._watch_anchors(sighting, heard)

    def _note(self, sighting: Sighting, worth: float, told: bool) -> None:
        radio_map, heard, expected, place, _ = sighting
        self._pending[told].append(_Visit(place, radio_map.patch.anchors, heard.table, expected, worth))
        self.fresh_visits += worth
        if len(self._pending[told]) >= _MAX_PENDING:
            self._settle()

    def _watch_anchors(self, sighting: Sighting, heard: Flags) -> None:
        anchors, surprise = sighting.radio_map.patch.anchors, sighting.heard.table[0] - sighting.expected
        surprise *= heard | (surprise < 0)  # a silent anchor may well be fainter still
        misfit = np.minimum(surprise * surprise * sighting.radio_map.precision, _MAX_MISFIT)
        misfits = self._misfits[anchors]
        self._misfits[anchors] = misfits = misfits + (misfit - misfits) / _MISFIT_VISITS
        worst, most = anchors.item(row := int(misfits.argmax())), misfits.item(row)
        changed = {anchor: left - 1 for anchor, left in self._changed.items() if left > 1}
        odd = most > _ODD_MISFIT and most > _ODD_RATIO * median(misfits.tolist())
        if odd and worst not in changed and self._surveys.used.weights[:, worst].sum() > _KNOWN_VISITS:
            changed[worst] = _CHANGED_VISITS
            self._settle()
            self._surveys = self._surveys.trusting({worst})
        self._changed = changed
        if changed.keys() != self._surveys.changed:
            self._surveys, self.urgent_news = replace(self._surveys, changed=frozenset(changed)), True

    def _settle(self) -> None:
        if any(self._pending):
            used, told = (
                survey.joined(self._survey_of(pending)).merged(self._layout).bounded() if pending else survey
                for survey, pending in zip((self._surveys.used, self._surveys.told), self._pending, strict=True)
            )
            self._surveys, self._pending = replace(self._surveys, used=used, told=told), ([], [])

    def _survey_of(self, visits: list[_Visit]) -> Survey:
        places, anchors, heard, expected, worth = (np.array(column) for column in zip(*visits, strict=True))
        level, weight, silence = heard.transpose(1, 0, 2)
        levels, weights = np.zeros((2, len(visits), len(self._layout.anchors)), np.float32)
        cells = np.arange(len(visits))[:, None], anchors
        levels[cells] = np.where(weight > silence, level, np.minimum(expected, level - _SILENT_BELOW_DB))
        weights[cells] = worth[:, None] * (weight + silence)
        return Survey(Places(places[:, 0], places[:, 1], places[:, 2].astype(int)), levels, weights)
