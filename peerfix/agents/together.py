"""Ticks the cores of one process in lockstep, so that they share their calls and their decoding."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from peerfix.agents.core import Core, Output
from peerfix.agents.inbox import Post
from peerfix.shared.lockstep import run_together
from peerfix.shared.observations import Observation

_GROUP = 64  # cores at most: with more, their data no longer fits the processor's cache
_Item = TypeVar("_Item")


def in_groups(items: Sequence[_Item], size: int = _GROUP) -> list[Sequence[_Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def tick_together(
    groups: Sequence[Sequence[tuple[Core, Sequence[Observation]]]], now: float, stamp: float | None = None
) -> Iterator[tuple[Core, Output]]:
    """Tick each core with its observations, in order. But for rounding, it says what `Core.tick` would."""
    post = Post() if sum(map(len, groups)) > 1 else None
    for group in groups:
        outputs = run_together(core.ticking(now, seen, stamp, post) for core, seen in group)
        yield from zip((core for core, _ in group), outputs, strict=True)
