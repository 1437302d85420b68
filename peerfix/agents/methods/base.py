"""What a positioning method is given each tick, and what it must return."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from peerfix.agents.links import Links, Sample
from peerfix.agents.stages.shadowing import Shadowing
from peerfix.shared.arrays import Integers
from peerfix.shared.messages import State
from peerfix.shared.site import Point, Site

NOTHING_HEARD = "no link to an anchor, or to a neighbour that has a position"


class Evidence(NamedTuple):
    now: float
    samples: Sequence[Sample]  # new this tick
    links: Links
    rows: Integers  # the links to work with
    states: Mapping[str, State]  # the latest of each neighbour


class Estimate(NamedTuple):
    state: State
    collaborative: Point | None = None
    anchors: int = 0
    neighbours: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Estimator(Protocol):
    def update(self, evidence: Evidence) -> Estimate | str:
        """The estimate, or the reason why there is none."""


class Method(Protocol):
    """Settings, and whatever all the agents of a process can share."""

    @property
    def name(self) -> str: ...

    @property
    def shadowing(self) -> Shadowing | None:
        """What finds people in links and corrects the levels before the estimator sees them."""

    def stand_ins(self, site: Site, devices: Sequence[str], peers: bool) -> Iterable[str]:
        """Sentences on what the method lacks for these devices, and what takes its place."""

    def estimator(self, site: Site, device: str) -> Estimator | None:
        """None if this id has nothing to work out, as an anchor may not."""


def to_millimetres(site: Site, point: Point) -> Point:
    return site.bounds.clamp(round(point[0], 3), round(point[1], 3))
