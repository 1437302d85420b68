"""Ticks the cores of one process in lockstep, so that they share their calls and their decoding."""

from collections.abc import Iterator, Sequence

from peerfix.agents.core import Core, Output
from peerfix.agents.inbox import Post
from peerfix.shared.lockstep import run_together
from peerfix.shared.observations import Observation

_GROUP = 64  # cores: with more, their data no longer fits the processor's cache


def tick_together(
    heard: Sequence[tuple[Core, Sequence[Observation]]], now: float, stamp: float | None = None
) -> Iterator[Output]:
    """Tick each core with its observations, as `Core.tick` would. The outputs come in the same order."""
    post = Post() if len(heard) > 1 else None
    for first in range(0, len(heard), _GROUP):
        yield from run_together(core.ticking(now, seen, stamp, post) for core, seen in heard[first : first + _GROUP])
