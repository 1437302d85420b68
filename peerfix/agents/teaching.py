"""Devices teach each other: whose lessons make this device's map, and when it gives its own.

Every agent keeps the same few teachers, those that know most, and only they speak. So traffic and memory are
bounded in any fleet. A lesson holds only what its sender met itself, so nothing is counted twice, and a false
one is not passed on. Teachers repeat themselves, which serves newcomers and makes up for lost messages.
"""

import math
import zlib
from collections.abc import Iterable

from msgspec import Struct

from peerfix.formats.lessons import from_lesson, to_lesson
from peerfix.models.belief import Belief
from peerfix.models.experience import Experience
from peerfix.models.layout import Layout
from peerfix.models.patch import Patch
from peerfix.models.radio_map import RadioMap, fit_map, is_outlandish
from peerfix.models.survey import MAX_SPOTS, Surveys
from peerfix.models.trial import misleads
from peerfix.shared.lessons import Lesson, Lessons

MAX_TEACHERS = 12
_OUTBID = 1.5  # times the worth of the last teacher, to take its place
_WORTH_HALVES = 7 * 86_400.0  # s, for a teacher that is no longer heard
_FIRST_AFTER, _FIRST_SPREAD = 20.0, 40  # s: a fleet that starts together must not all speak at once
_NEWS_GAP, _GAP, _LONGEST_GAP = 5.0, 20.0, 600.0  # s between two different lessons
_FIRST_VISITS, _GROWTH, _GROWN = 3.0, 0.15, 400.0  # new visits that make a new lesson worth while
_REPEAT_AFTER, _BYTES_A_SECOND = 10.0, 300.0
_REFIT_EVERY, _TRY_NEW_EVERY, _TRY_EVERY = 30, 3.0, 60.0  # s
_TEACHERS_PER_WAIT = 3  # with more, each moves the map less, so it is refitted and they are retried less often
_MUCH_GROWN = 0.1  # of all their worth: then it is refitted as often as with few
_TRIAL_READINGS = 4


class _Teacher(Struct):
    lesson: Lesson
    surveys: Surveys
    heard_at: float | None  # None until the first tick, for one that was stored

    @property
    def size(self) -> int:
        return len(self.lesson.used) + len(self.lesson.told)

    def worth(self, now: float) -> float:
        return self.surveys.worth * 0.5 ** (0 if self.heard_at is None else (now - self.heard_at) / _WORTH_HALVES)


class Teaching:
    def __init__(self, device: str, layout: Layout, given: Iterable[Lesson], stored: Lessons) -> None:
        """`given` are a calibration's, which always count. `stored` are from an earlier run, its own among them."""
        self._device, self._layout = device, layout
        calibration = sorted((from_lesson(layout, lesson) for lesson in given), key=lambda surveys: -surveys.worth)
        self._given = tuple(calibration[:MAX_TEACHERS])
        self._teachers: dict[str, _Teacher] = {}
        for name, lesson in stored.items():
            try:
                self._teachers[name] = _Teacher(lesson, from_lesson(layout, lesson), None)
            except ValueError:
                continue
        own = self._teachers.get(device)
        self.experience = Experience(layout, own.surveys if own else None)
        self._keep_the_best(0.0)
        self._misleads: dict[str, bool] = {}  # by teacher, the one tried longest ago first
        self._try_at = -math.inf
        self._map: RadioMap | None = None
        self._fitted_to: tuple[Surveys, ...] = ()
        self._now = self._fitted_at = self._said_at = self._tried_at = self._composed_at = -math.inf
        self._first_at: float | None = None
        self._composed_worth = own.surveys.worth if own else 0.0
        self._urgent = self._told_news = False
        self._grown = 0.0  # of the teachers' worth, the share that is new since the last fit
        self.map_matters = True
        """Whether the fix rests on the map. While it does not, no teacher is tried."""

    @property
    def has_been_told(self) -> bool:
        """Whether the map in use, or the calibration, holds any place that somebody gave."""
        return any(len(surveys.told.levels) for surveys in self._fitted_to or self._given)

    @property
    def is_outranked(self) -> bool:
        """Whether all the teachers' places are taken by others."""
        return len(self._teachers) >= MAX_TEACHERS and self._device not in self._teachers

    def lessons(self) -> Lessons:
        """To store: its teachers', and its own as it stands."""
        lessons = {name: teacher.lesson for name, teacher in self._teachers.items()}
        own = self.experience.surveys()
        return lessons | ({self._device: to_lesson(self._layout, own)} if own.worth else {})

    def hear(self, now: float, sender: str, lesson: Lesson) -> None:
        """Raises `ValueError` for a malformed lesson."""
        if sender != self._device:
            if len(lesson.used) + len(lesson.told) > 2 * MAX_SPOTS * (10 + 4 * lesson.slots):
                raise ValueError("too many spots")
            self._take(now, sender, lesson)

    def speak(self, now: float) -> Lesson | None:
        """Call once a tick. Returns the lesson to publish, if one is due."""
        self._now = now
        if self._first_at is None:
            self._first_at = now + _FIRST_AFTER + zlib.crc32(self._device.encode()) % _FIRST_SPREAD
            for teacher in self._teachers.values():
                teacher.heard_at = now
        own = self._teachers.get(self._device)
        if self._has_news(now, own) and self._compose(now):
            own = self._teachers[self._device]
        elif not own or now - self._said_at < _REPEAT_AFTER + own.size / _BYTES_A_SECOND:
            return None
        self._said_at = own.heard_at = now
        return own.lesson

    def map_of(self, patch: Patch, belief: Belief) -> RadioMap:
        """Refitted twice a minute at most, and at the same moments in all agents, so that they share the work."""
        now, current = self._now, self._map
        self._urgent |= self.map_matters and now >= self._try_at and self._try_a_teacher(patch, belief)
        if current and current.patch is patch and not (self._urgent or self._refit_is_due(patch)):
            return current
        believed = (
            teacher.surveys
            for name, teacher in sorted(self._teachers.items())
            if name == self._device or self._believes(patch, name, teacher.surveys)
        )
        fitted_to, self._fitted_at = (*self._given, *believed), now
        self._urgent, self._told_news, self._grown = False, False, 0.0
        news, self._fitted_to = fitted_to != self._fitted_to, fitted_to
        if news or not (current and current.patch is patch):
            current = self._map = fit_map(patch, fitted_to, self.experience.changed)
        if news and fitted_to and (gain := current.gain_of(self.experience.surveys())) is not None:
            belief.gain = gain
        return current

    def _refit_is_due(self, patch: Patch) -> bool:
        every = _REFIT_EVERY * (1 if self._told_news or self._grown > _MUCH_GROWN else self._patience)
        offset = sum(patch.corner)  # so that a host does not fit all its patches in one tick
        return (self._now + offset) // every != (self._fitted_at + offset) // every

    @property
    def _patience(self) -> int:
        return math.ceil(len(self._teachers) / _TEACHERS_PER_WAIT) or 1

    def _believes(self, patch: Patch, name: str, surveys: Surveys) -> bool:
        """Large gains of anchors are taken on trust only from a teacher that has passed its trial."""
        return not (self._misleads.get(name) or is_outlandish(patch, surveys, allow_gains=name in self._misleads))

    def _has_news(self, now: float, own: _Teacher | None) -> bool:
        experience, quiet_for = self.experience, now - self._composed_at
        if experience.urgent_news:
            return quiet_for >= _NEWS_GAP
        if not experience.fresh_visits or quiet_for < _GAP or now < (self._first_at or 0):
            return False
        enough = _FIRST_VISITS + _GROWTH * min(self._composed_worth, _GROWN)
        return experience.fresh_visits >= enough or (own is not None and quiet_for >= _LONGEST_GAP)

    def _compose(self, now: float) -> bool:
        experience, urgent, self._composed_at = self.experience, self.experience.urgent_news, now
        self._composed_worth += experience.fresh_visits  # a guess, which spares most of a large fleet the sums
        experience.fresh_visits, experience.urgent_news = 0.0, False
        must_outbid = self.is_outranked and not urgent
        to_outbid = _OUTBID * min(other.worth(now) for other in self._teachers.values()) if must_outbid else 0
        if self._composed_worth < to_outbid:
            return False
        self._composed_worth = (surveys := experience.surveys()).worth
        if surveys.worth < to_outbid:
            return False
        self._take(now, self._device, to_lesson(self._layout, surveys))
        self._urgent |= urgent
        return self._device in self._teachers

    def _take(self, now: float, name: str, lesson: Lesson) -> None:
        known = self._teachers.get(name)
        if known and known.lesson == lesson:  # as most are: a repeat
            known.heard_at = now
            return
        surveys = from_lesson(self._layout, lesson)
        self._urgent |= not self._teachers  # a newcomer profits at once
        self._teachers[name] = _Teacher(lesson, surveys, now)
        self._keep_the_best(now)
        if name in self._teachers:
            self._told_news |= lesson.told != (known.lesson.told if known else b"")
            gained = surveys.worth - (known.surveys.worth if known else 0)
            self._grown += gained / (sum(teacher.surveys.worth for teacher in self._teachers.values()) + 1e-9)

    def _keep_the_best(self, now: float) -> None:
        """What this device was told, it keeps using even if others know more."""
        while len(self._teachers) > MAX_TEACHERS:
            own = self._teachers.get(self._device)
            kept = self._device if own and len(own.surveys.told.levels) else None
            _, weakest = max([(-other.worth(now), name) for name, other in self._teachers.items() if name != kept])
            del self._teachers[weakest]

    def _try_a_teacher(self, patch: Patch, belief: Belief) -> bool:
        """New teachers are tried first, and then each in turn. Returns whether that changes whom it believes."""
        verdicts = self._misleads = {
            name: verdict for name, verdict in self._misleads.items() if name in self._teachers
        }
        untried = sorted(self._teachers.keys() - verdicts.keys() - {self._device})
        readings = [heard for where, heard in self.experience.readings if where is patch]
        self._try_at = self._now + _TRY_NEW_EVERY * max(len(self._teachers) - 1, 1)
        if len(readings) < _TRIAL_READINGS or not (untried or verdicts):
            return False
        if not untried and self._now < self._tried_at + _TRY_EVERY * self._patience:
            return False
        name, self._tried_at = next(iter(untried or verdicts)), self._now
        surveys = self._teachers[name].surveys
        believed = self._believes(patch, name, surveys)
        verdicts.pop(name, None)
        verdicts[name] = misleads(patch, surveys, readings, belief.radio)
        return self._believes(patch, name, surveys) != believed
