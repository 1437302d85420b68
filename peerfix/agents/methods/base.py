"""What a positioning method is given each tick, and what it returns. `docs/api.md` shows one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple, Self

from peerfix.agents.links import Links, Sample
from peerfix.agents.stages.base import Stage
from peerfix.agents.stages.shadowing import ShadowingStage
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.shared.errors import InputError
from peerfix.shared.lessons import Lesson, Lessons
from peerfix.shared.lockstep import Routine, run_alone
from peerfix.shared.messages import Mark, State
from peerfix.shared.site import Point, Site


class Evidence(NamedTuple):
    """All that a device knows in one tick."""

    now: float
    site: Site
    samples: Sequence[Sample]
    """The readings that are new this tick, from both ends of each link."""
    states: Mapping[str, State]
    """The latest of each neighbour in use."""
    links: Links
    rows: Sequence[int]
    """The links in use, as rows of `links`: each leads to an anchor or to one of `states`."""
    distrusted: Set[str] = frozenset()
    """Members whose site file differs. Their samples are withheld, and earlier ones are best forgotten."""
    floor: str | None = None
    """The one that `rows` and `states` are of."""
    away: bool = False
    """The device has been silent for too long to be in the site."""


class Estimate(NamedTuple):
    """Where a method puts the device. The fields mean what they do in a `Fix`."""

    position: Point | None = None
    radius95: float | None = None
    standalone: Point | None = None
    collaborative: Point | None = None
    floor: str | None = None
    """By default, the floor whose anchors are loudest."""
    room: str | None = None
    """By default, the room under `position`."""
    room_probability: float | None = None
    outside: bool = False
    anchors: tuple[str, ...] = ()
    neighbours: tuple[str, ...] = ()
    """The ids of those that were used."""
    notes: tuple[str, ...] = ()


class NoEstimate(NamedTuple):
    reason: str


NOTHING_HEARD = NoEstimate("no link to an anchor, or to a neighbour that has a position")


class Briefing(NamedTuple):
    """What an estimator tells its neighbours beyond its estimate. They find it in `Evidence.states`."""

    digest: bytes = b""
    """Up to 1024 bytes, in a form of the method's own."""
    anchor_age: float = 0.0
    """Seconds since an anchor was heard, by this device or through its neighbours."""


class Estimator(ABC):
    """Follows one device."""

    learns = False
    """Whether it trades lessons with the other devices."""

    @abstractmethod
    def update(self, evidence: Evidence) -> Estimate | NoEstimate: ...

    def briefing(self) -> Briefing:
        """Asked after each estimate."""
        return Briefing()

    def can_use(self, state: State) -> bool:
        """Whether a neighbour that says this is worth one of the device's links."""
        return True

    def adopt(self, site: Site) -> bool:
        """Carry on in a changed site and return True, or return False to be replaced by a fresh estimator."""
        return False

    def mark(self, now: float, mark: Mark) -> None:
        """Somebody says where the device is. Raise `InputError` with the reason to refuse."""
        raise InputError("this device's method takes no marks")

    def hear_lesson(self, now: float, sender: str, lesson: Lesson) -> None:
        """Raise `ValueError` for one that is malformed."""
        return

    def give_lesson(self, now: float) -> Lesson | None:
        """Asked before each update, for a lesson to publish."""
        return None

    def lessons(self) -> Lessons:
        """All that it has learned and been taught, to be stored."""
        return {}

    def restore(self, lessons: Lessons) -> None:
        """Go on from these in place of what it knows."""
        return


class LockstepEstimator(Estimator):
    """One whose update shares its calls with those of the other agents in the process."""

    @abstractmethod
    def updating(self, evidence: Evidence) -> Routine[Estimate | NoEstimate]: ...

    def update(self, evidence: Evidence) -> Estimate | NoEstimate:
        return run_alone(self.updating(evidence))


class Method(ABC):
    """Settings, and whatever all the agents of a process can share."""

    needs_coordinates = True
    runs_on_anchors = False
    """Whether a listening anchor gets an estimator too, to brief its neighbours."""
    finds_floor = False
    """Whether its estimates name the floor and the room. It then gets the samples of every floor."""
    shadowing: ShadowingNetwork | None = None

    @abstractmethod
    def estimator(self, site: Site, device: str) -> Estimator: ...

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def checksum(self) -> int:
        """Of whatever writes its digests. Unless it is 0, neighbours with another are named and left out."""
        return 0

    def stages(self) -> list[Stage]:
        """New stages for one device. Its samples pass through them in this order."""
        return [ShadowingStage(self.shadowing)] if self.shadowing else []

    def require_site(self, site: Site) -> None:
        """Raise `InputError` for a site where the method cannot work."""
        if self.needs_coordinates and not site.measured:
            raise InputError(f"the method {self.name} needs coordinates: give the site bounds, and each anchor x and y")

    def fallbacks(self, site: Site, devices: Sequence[str], peers: bool) -> Iterable[str]:
        """Sentences on what the method lacks for these devices, and what takes its place."""
        return ()

    def with_model(self, path: Path) -> Self:
        """A copy that uses the file given by `--model`."""
        raise InputError(f"the method {self.name} takes no --model")


def to_millimetres(site: Site, point: Point) -> Point:
    """And inside the bounds."""
    x, y = site.area.clamp(float(point[0]), float(point[1]))  # first, or a huge number would overflow
    return site.area.clamp(round(x * 1000) / 1000, round(y * 1000) / 1000)
