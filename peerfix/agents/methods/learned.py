"""The default method: a belief over rooms and floors on a map that it learns, guided by the tracker network."""

from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Self

from peerfix.agents.methods.base import (
    NOTHING_HEARD,
    Briefing,
    Estimate,
    Estimator,
    Evidence,
    LockstepEstimator,
    Method,
    NoEstimate,
)
from peerfix.agents.methods.tracking import Tracking, understands
from peerfix.agents.teaching import Teaching
from peerfix.formats.calibration_file import Calibration
from peerfix.models.layout import Layout, Place, layout_of
from peerfix.models.locator import Guide, Locator, Pin, Whereabouts
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.models.tracker import TrackerNetwork
from peerfix.shared.errors import InputError
from peerfix.shared.lessons import Lesson, Lessons
from peerfix.shared.lockstep import Routine
from peerfix.shared.messages import Mark, State
from peerfix.shared.site import Site

_ENOUGH = 3  # anchors


@dataclass(frozen=True)
class Learned(Method):
    needs_coordinates = False
    runs_on_anchors = True
    finds_floor = True

    calibration: Calibration | None = None
    shadowing: ShadowingNetwork | None = None
    _: KW_ONLY
    learning: bool = True
    network: TrackerNetwork = field(default_factory=TrackerNetwork)

    def __post_init__(self) -> None:
        if not isinstance(self.calibration, Calibration | None):
            raise InputError("the calibration must come from load_calibration(path) or calibrate(survey)")

    @property
    def checksum(self) -> int:
        return self.network.checksum

    def with_model(self, path: Path) -> Self:
        return replace(self, network=TrackerNetwork(path))

    def require_site(self, site: Site) -> None:
        if self.calibration:
            self.calibration.lessons_for(site)

    def estimator(self, site: Site, device: str) -> Estimator:
        if device not in site.anchors:
            return _DeviceEstimator(self, site, device)
        return Tracking(self.network, site, device) if site.measured else _Idle()


class _Idle(Estimator):
    """An anchor with no place has nothing to tell its neighbours."""

    def update(self, evidence: Evidence) -> NoEstimate:
        return NOTHING_HEARD


class _DeviceEstimator(LockstepEstimator):
    def __init__(self, settings: Learned, site: Site, device: str) -> None:
        self._settings, self._site, self._device = settings, site, device
        self.learns = settings.learning
        self._tracking: Tracking | None = None
        self._tracked_floor: str | None = None
        self._marked = False
        self._last: Estimate | NoEstimate = NOTHING_HEARD
        self.restore({})

    def adopt(self, site: Site) -> bool:
        if not (site.measured and self._tracking and self._tracking.adopt(site)):
            self._tracking = None
        self._site = site
        if layout_of(site) is not self._layout:
            self._last = self._last if self._still_holds(self._last) else NOTHING_HEARD
            self.restore(self.lessons())
        return True

    def _still_holds(self, last: Estimate | NoEstimate) -> bool:
        """In the edited site, so that a silent device keeps its place through an edit."""
        site = self._site
        if not isinstance(last, Estimate) or (last.position is not None) != site.measured:
            return False
        return last.room in (None, *site.rooms) and last.floor in (None, *site.floors)

    def can_use(self, state: State) -> bool:
        return understands(self._site, state)

    def briefing(self) -> Briefing:
        return self._tracking.briefing() if self._tracking else Briefing()

    def lessons(self) -> Lessons:
        return self._teaching.lessons()

    def restore(self, lessons: Lessons) -> None:
        calibration, self._layout = self._settings.calibration, layout_of(self._site)
        given = calibration.lessons_for(self._site).values() if calibration else ()
        self._teaching = Teaching(self._device, self._layout, given, lessons if self.learns else {})
        self._locator = Locator(self._layout, self._teaching.map_of)

    def hear_lesson(self, now: float, sender: str, lesson: Lesson) -> None:
        if self.learns:
            self._teaching.hear(now, sender, lesson)

    def give_lesson(self, now: float) -> Lesson | None:
        return self._teaching.speak(now)

    def mark(self, now: float, mark: Mark) -> None:
        experience = self._teaching.experience
        if mark.undo:
            if not experience.undo():
                raise InputError(f"{self._device} has no mark to undo since its agent started")
            self._locator.start_over()
        else:
            floor = self._last.floor if isinstance(self._last, Estimate) else None
            experience.mark(now, _pin_of(self._layout, mark, floor))
        self._marked = True

    def updating(self, evidence: Evidence) -> Routine[Estimate | NoEstimate]:
        """A silent device holds its place until it is away."""
        tracking, numbers = self._tracking_for(evidence), self._layout.anchor_numbers
        answer = (yield from tracking.updating(evidence)) if tracking else None
        tracked = answer if isinstance(answer, Estimate) else None
        readings = [(numbers[sample.far], sample.rssi) for sample in evidence.samples if sample.far in numbers]
        marked, self._marked = self._marked, False
        if evidence.away:
            self._locator.start_over()
            self._last = NOTHING_HEARD
        elif readings or (tracked and tracked.neighbours and evidence.samples) or (marked and self._locator.has_heard):
            self._last = yield from self._locating(evidence, readings, tracked)
        elif tracked and not isinstance(self._last, Estimate):  # from links that are older than this estimator
            self._last = tracked
        return self._last

    def _locating(
        self, evidence: Evidence, readings: list[tuple[int, float]], tracked: Estimate | None
    ) -> Routine[Estimate]:
        now, site, experience = evidence.now, self._site, self._teaching.experience
        pin = experience.pin_at(now)
        open_floor = not site.rooms and len(site.floors) < 2
        # Then the belief would add nothing to the fix, and runs only to learn.
        aside = bool(tracked and tracked.neighbours and open_floor and not (pin or self._teaching.has_been_told))
        instructive = experience.wants_sighting(now, self.learns, seldom=aside or self._teaching.is_outranked)
        if tracked and aside and not instructive:
            return tracked
        self._teaching.map_matters = not aside
        found = yield from self._locator.updating(now, readings, self._guide(tracked), pin)
        if instructive and (sighting := self._locator.sighting()):
            experience.add(now, sighting, self.learns)
        if self._tracking and (instructive or not self.learns):
            self._tracking.corrections = self._locator.corrections()
        return self._describe(found, tracked, evidence)

    def _tracking_for(self, evidence: Evidence) -> Tracking | None:
        """The network needs coordinates and three anchors, and among walls it adds nothing but the neighbours."""
        to_anchor = evidence.links.to_anchor
        among_devices = not all(to_anchor)
        if not (self._site.measured and (among_devices or (len(to_anchor) >= _ENOUGH and not self._layout.is_walled))):
            self._tracking = None
        elif not self._tracking or evidence.floor != self._tracked_floor:  # its memory is of one floor
            self._tracking = Tracking(self._settings.network, self._site, self._device)
            self._tracked_floor = evidence.floor
        return self._tracking

    def _guide(self, tracked: Estimate | None) -> Guide | None:
        if not (tracked and tracked.position and tracked.radius95):
            return None
        (x, y), (west, south) = tracked.position, self._layout.origin
        floor = self._layout.floor_number(self._tracked_floor)
        return Guide(floor, x - west, y - south, tracked.radius95, bool(tracked.neighbours))

    def _describe(self, found: Whereabouts, tracked: Estimate | None, evidence: Evidence) -> Estimate:
        layout, (x, y, zone) = self._layout, found.place
        position = (x + layout.origin[0], y + layout.origin[1]) if self._site.measured else None
        neighbours = tracked.neighbours if tracked else ()
        return Estimate(
            position,
            None if found.outside else found.radius95,
            standalone=tracked.standalone if tracked and neighbours else position,
            floor=layout.floors[layout.floor_of_zone.item(zone)],
            room=None if found.outside else layout.rooms[zone],
            room_probability=found.probability if layout.rooms[zone] and not found.outside else None,
            outside=found.outside,
            anchors=tracked.anchors if tracked and neighbours else _anchors_heard(evidence),
            neighbours=neighbours,
            notes=("heard only faintly, as from outside",) if found.outside else (),
        )


def _anchors_heard(evidence: Evidence) -> tuple[str, ...]:
    heard = compress(evidence.links.names, evidence.links.to_anchor)
    return tuple(set(heard) - evidence.distrusted if evidence.distrusted else heard)


def _pin_of(layout: Layout, mark: Mark, present_floor: str | None) -> Pin:
    """Raises `InputError` with the reason why the site has no such place."""
    site = layout.site
    if mark.room is not None and mark.room not in site.rooms:
        raise InputError(f"the site has no room {mark.room}")
    if mark.floor is not None and mark.floor not in site.floors:
        raise InputError(f"the site has no floor {mark.floor}")
    if mark.x is not None and mark.y is not None and (site.measured or not mark.room):
        if not site.area.contains(mark.x, mark.y):
            raise InputError("that place is outside the site")
        floor = layout.floor_number(mark.floor or (site.rooms[mark.room].floor if mark.room else present_floor))
        x, y = mark.x - layout.origin[0], mark.y - layout.origin[1]
        return Pin(Place(x, y, layout.zone_at(floor, x, y)), exact=True)
    if mark.room is None:
        raise InputError("a mark needs a room, or both x and y")
    if not (place := layout.room_place(layout.room_numbers[mark.room])):
        raise InputError(f"the room {mark.room} has no outline; draw it, or mark x and y")
    return Pin(place, exact=False)
