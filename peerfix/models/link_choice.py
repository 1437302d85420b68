"""Which links a node works with, and whose messages it follows. Agents and training both choose here.

Theory of operation. A link is usable if it leads to an anchor, or to a neighbour whose state can be
used, and only usable links count toward the cap. A node learns a state only by following its sender.
So it also follows, on trial, the links that would be chosen if they proved usable. A tag that
publishes nothing stays on trial for good, which costs no traffic and finds it when its agent starts.
When there are more such links than trials, they take turns.

Links lie along the last axis, so one call serves one node or a batch.
"""

from enum import IntEnum

import numpy as np

from peerfix.shared.arrays import Flags, Floats

RESERVED_FOR_ANCHORS = 12
MAX_TRIALS = 32
TRIAL_TICKS = 3  # long enough to subscribe, and to lose one message
_LOYALTY_DB = 2.0  # in favour of a link in use, so that subscriptions do not flap
_TIER = 1000.0  # dB: more than any two links differ by


class Standing(IntEnum):
    """Columns of what is remembered of a link between choices. A new link has zeros."""

    IN_USE = 0
    ON_TRIAL = 1  # ticks of the present trial
    PENALTY = 2  # for a failed trial; wears off by 1 a tick, so the one that has waited longest goes next


_ONLY_IN_USE = np.eye(len(Standing))[Standing.IN_USE]
_FULL_PENALTY = 100.0  # ticks: longer than a round of all the links that an agent can know


def claims(strengths: Floats, to_anchor: Flags, standing: Floats) -> Floats:
    """What links are ranked by: the strongest anchors come first, then the strongest of what is left."""
    strengths = strengths + _LOYALTY_DB * standing[..., Standing.IN_USE]
    return strengths + _TIER * best(strengths, to_anchor, RESERVED_FOR_ANCHORS)


def best(scores: Floats, among: Flags, count: int) -> Flags:
    """Up to `count` of `among`, with the highest scores. Of equals, the first."""
    if np.count_nonzero(among) <= count:
        return among
    order = np.where(among, -scores, np.inf).argsort(kind="stable")
    return among & (order.argsort() < count)


def choose(
    strengths: Floats,
    to_anchor: Flags,
    known: Flags | bool,
    usable: Flags,
    standing: Floats,
    count: int,
    ticks: int = 1,
) -> tuple[Flags, Flags]:
    """The links to use, at most `count`, and those to follow. Updates `standing`, of shape (..., links, Standing).

    `ticks` have passed since the last choice.
    """
    claim = claims(strengths, to_anchor & usable, standing)
    used = best(claim, usable, count)
    if usable.all():  # so nobody is on trial
        standing[...] = used[..., None] * _ONLY_IN_USE
        return used, used
    weakest = np.where(used, claim, np.inf).min(-1, keepdims=True)
    promising = known & ~usable & ((claim > weakest) | (used.sum(-1, keepdims=True) < count))
    penalty = np.maximum(standing[..., Standing.PENALTY] - ticks, 0)
    tried = best(claim - _TIER * penalty, promising, MAX_TRIALS)
    on_trial = np.minimum(standing[..., Standing.ON_TRIAL] + ticks, TRIAL_TICKS) * tried
    standing[..., Standing.IN_USE] = used
    standing[..., Standing.ON_TRIAL] = on_trial % TRIAL_TICKS
    standing[..., Standing.PENALTY] = np.where(on_trial == TRIAL_TICKS, _FULL_PENALTY, penalty * ~usable)
    return used, used | tried
