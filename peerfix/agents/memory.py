"""What a host remembers of the site for its cores: over a restart, and when a tag moves between hosts."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from peerfix.agents.core import Core
from peerfix.agents.lesson_file import LessonFile
from peerfix.broker.served import FORGET, read_order_to_forget, site_topic
from peerfix.broker.transport import Publication
from peerfix.formats.calibration_file import Calibration
from peerfix.shared import messages
from peerfix.shared.lessons import Lesson, Lessons
from peerfix.shared.messages import LEARNED, MARKED, Address

_MAX_OWN, _MAX_HEARD = 64, 24
_FIRST_SAVE, _SAVE_EVERY = 60.0, 300.0  # s
_AFTER_A_MARK, _MARK_STEP = (5.0, 20.0), 5.0  # s: soon, and when it has taught all it will; on a grid, to share saves
_COLLECTED_PER_TICK = 4  # cores, at a few milliseconds each
_HANDOVER = 15.0  # s in which a new core takes its lesson from the host that had it
_DEAF_AFTER_FORGETTING = 5.0  # s, for the lessons that were on their way
_log = logging.getLogger(__name__)


class Memory:
    """It wakes with the first core whose method learns. Until then it reads and writes nothing."""

    def __init__(self, site_name: str, file: LessonFile | None) -> None:
        self._site_name, self._file = site_name, file
        self._forget_topic = site_topic(site_name, FORGET)
        self._all_lessons = Address(site_name, "+", LEARNED).topic
        self._awake = False
        self._own: dict[str, Lesson] = {}  # of the cores that run or ran here, and all from the file
        self._heard: dict[str, Lesson] = {}  # the latest last
        self._cores: dict[str, tuple[Core, float]] = {}  # with when each began
        self._forgotten: int | None = None  # None until the file or the broker has said
        self._forgot_at, self._just_forgot = -math.inf, False
        self._round_at: float | None = None
        self._uncollected: deque[str] = deque()
        self._marks: set[tuple[float, str]] = set()
        self._save_due = asyncio.Event()

    def subscriptions(self, stands_by: bool) -> set[str]:
        """A host that `stands_by` for tags must know their lessons before it has their cores."""
        return {self._forget_topic, *[self._all_lessons] * stands_by} if self._awake else set()

    def seed(self, now: float, core: Core) -> Core:
        if getattr(core.method, "learning", False):
            if not self._awake and self._file and (stored := self._file.load()):
                self._own, self._forgotten = dict(stored.lessons), stored.forgotten
            self._awake = True
            self._collect(core.device)  # of a core that this one replaces
            self._cores[core.device] = core, now
            if lessons := self._lessons_for(core):
                core.restore(lessons)
        return core

    def connected(self) -> None:
        """The broker has handed over any order that it retains."""
        if self._awake and self._forgotten is None:
            self._forgotten = 0

    def receive(self, now: float, topic: str, payload: bytes) -> bool:
        """Whether the cores may have this message too."""
        if topic == self._forget_topic and (order := read_order_to_forget(payload)):
            obeyed, self._forgotten = self._forgotten, order
            if obeyed not in (None, order):
                self._forget(now, "as an administrator has ordered")
        elif self._awake and _is_lesson(topic):
            if now - self._forgot_at < _DEAF_AFTER_FORGETTING:
                return False
            with suppress(messages.BadMessageError):
                address, lesson = messages.read(topic, payload)
                if isinstance(lesson, Lesson):
                    self._hear(now, address.device, lesson)
        return True

    def still_valid(self, ticked_at: float, publications: list[Publication]) -> list[Publication]:
        """A lesson from before an order to forget would undo that for everybody."""
        if ticked_at > self._forgot_at:
            return publications
        return [(topic, payload) for topic, payload in publications if not _is_lesson(topic)]

    def after_tick(self, now: float, cores: Sequence[Core], said: Sequence[Publication]) -> list[Publication]:
        """Returns the lessons of the cores that have left, for their next host."""
        if not self._awake:
            return []
        if self._just_forgot:  # this tick has read the lessons that were waiting
            self._just_forgot = False
            self._empty_cores()
        farewells = self._release(self._cores.keys() - {core.device for core in cores})
        if self._file:
            self._plan_saving(now, said)
            if self._file.was_deleted():
                self._forget(now, "as its file was deleted")
                return []
        return farewells

    async def keep_saving(self) -> None:
        """Until cancelled, and then once more."""
        if not (file := self._file):
            return
        try:
            while True:
                await self._save_due.wait()
                self._save_due.clear()
                await asyncio.to_thread(file.save, self._snapshot())
        finally:
            if self._awake and not file.was_deleted():
                for device in self._cores:
                    self._collect(device)
                file.save(self._snapshot())

    def _snapshot(self) -> Calibration:
        ranked = sorted(self._own, key=lambda device: (device not in self._cores, -_size(self._own[device])))
        self._own = {device: self._own[device] for device in ranked[:_MAX_OWN]}
        return Calibration(self._site_name, self._heard | self._own, self._forgotten or 0)

    def _trades(self, core: Core) -> bool:
        return self._all_lessons in core.subscriptions

    def _lessons_for(self, core: Core) -> Lessons:
        """Its own, and the largest of the others'."""
        known = self._heard | self._own
        others = sorted(known, key=lambda device: -_size(known[device]))[:_MAX_HEARD] if self._trades(core) else []
        return {device: known[device] for device in (*others, core.device) if device in known}

    def _collect(self, device: str) -> None:
        if device in self._cores:
            core, _ = self._cores[device]
            self._heard.pop(device, None)
            self._own.pop(device, None)
            if lesson := core.lessons().get(device):
                self._own[device] = lesson

    def _hear(self, now: float, sender: str, lesson: Lesson) -> None:
        if sender not in self._cores:
            self._own.pop(sender, None)
            self._heard.pop(sender, None)
            self._heard[sender] = lesson
            if len(self._heard) > _MAX_HEARD:
                del self._heard[next(iter(self._heard))]
            return
        core, since = self._cores[sender]
        if now - since < _HANDOVER and _size(lesson) > _size(core.lessons().get(sender)):  # else it is an echo
            self._own[sender] = lesson
            core.restore(self._lessons_for(core))

    def _release(self, devices: set[str]) -> list[Publication]:
        farewells = []
        for device in sorted(devices):
            self._collect(device)
            core, _ = self._cores.pop(device)
            if device in self._own and self._trades(core):
                farewells.append((Address(self._site_name, device, LEARNED).topic, messages.encode(self._own[device])))
        return farewells

    def _plan_saving(self, now: float, said: Sequence[Publication]) -> None:
        for device in (topic.split("/")[2] for topic, _ in said if topic.endswith(f"/{MARKED}")):
            self._marks.update((math.ceil((now + wait) / _MARK_STEP) * _MARK_STEP, device) for wait in _AFTER_A_MARK)
        for mark in [mark for mark in self._marks if now >= mark[0]]:
            self._marks.remove(mark)
            self._collect(mark[1])
            self._save_due.set()
        self._round_at = self._round_at or now + _FIRST_SAVE
        if now >= self._round_at:
            self._uncollected = self._uncollected or deque(self._cores)
            for _ in range(min(_COLLECTED_PER_TICK, len(self._uncollected))):
                self._collect(self._uncollected.popleft())
            if not self._uncollected:
                self._round_at = now + _SAVE_EVERY
                self._save_due.set()

    def _forget(self, now: float, why: str) -> None:
        _log.info("forgetting what was learned of the site, %s", why)
        self._forgot_at, self._just_forgot = now, True
        self._empty_cores()
        self._save_due.set()

    def _empty_cores(self) -> None:
        self._own, self._heard = {}, {}
        for core, _ in self._cores.values():
            core.restore({})


def _size(lesson: Lesson | None) -> int:
    return len(lesson.used) + len(lesson.told) if lesson else 0


def _is_lesson(topic: str) -> bool:
    return topic.endswith(f"/{LEARNED}") and topic.count("/") == 3
