"""A look: an administrator asks one anchor what it hears for a few seconds, bystanders included.

Nothing else ever publishes a bystander. The topics lie under `SITE_ROOT`, where viewers and members cannot read.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from peerfix.shared.messages import SITE_ROOT, Level
from peerfix.shared.observations import is_possible

LONGEST_LOOK = 90  # s
MAX_SIGHTINGS = 30
_MAX_TRANSMITTERS = 5000
_MAX_IDENTITIES, _MAX_IDENTITY_LENGTH = 4, 160


class Look(Struct, frozen=True):
    v: Literal[1]
    serial: int
    """Drawn at random by the sender. The answer repeats it."""
    seconds: Annotated[int, Meta(ge=1, le=LONGEST_LOOK)]


class Sighting(Struct, frozen=True):
    identities: Annotated[
        tuple[Annotated[str, Meta(max_length=_MAX_IDENTITY_LENGTH)], ...],
        Meta(min_length=1, max_length=_MAX_IDENTITIES),
    ]
    """Those in its packets, then its address."""
    level: Level
    """The mean, in dBm."""
    packets: int


class Seen(Struct, frozen=True):
    v: Literal[1]
    serial: int
    sightings: Annotated[list[Sighting], Meta(max_length=MAX_SIGHTINGS)] = []
    refusal: Annotated[str, Meta(max_length=500)] = ""


def look_topics(site: str, anchor: str) -> tuple[str, str]:
    """For `Look`, and for `Seen`. Both are JSON, and never retained."""
    return f"{SITE_ROOT}/{site}/look/{anchor}", f"{SITE_ROOT}/{site}/seen/{anchor}"


class Sightings:
    """A bounded tally of packets by transmitter."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], tuple[int, float]] = {}

    def add(self, transmitter: str | Sequence[str], rssi: float) -> None:
        names = [transmitter] if isinstance(transmitter, str) else transmitter[-_MAX_IDENTITIES:]
        identities = tuple(name[:_MAX_IDENTITY_LENGTH] for name in names)
        if identities and is_possible(rssi) and (identities in self._sums or len(self._sums) < _MAX_TRANSMITTERS):
            packets, levels = self._sums.get(identities, (0, 0.0))
            self._sums[identities] = packets + 1, levels + rssi

    def loudest(self) -> list[Sighting]:
        found = [Sighting(names, levels / packets, packets) for names, (packets, levels) in self._sums.items()]
        return sorted(found, key=lambda sighting: -sighting.level)[:MAX_SIGHTINGS]
