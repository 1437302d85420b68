"""What a stage is given each tick, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Set

from peerfix.agents.links import Sample


class Stage(ABC):
    """Corrects one device's samples before they are summed and its estimator sees them."""

    blocked: tuple[str, ...] = ()
    """The far ends of the links that someone is standing in now, if the stage looks for that."""

    @abstractmethod
    def correct(self, now: float, samples: list[Sample], followed: Set[str]) -> list[Sample]:
        """`followed` are the far ends worth the work; other samples may pass as they are."""
