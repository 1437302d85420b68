"""What the default estimator remembers of a link: sums of its readings that fade with age.

A link costs the same few numbers whatever its packet rate. Each of its two directions has a row of
its own, since two radios rarely report the same level for one link.
"""

import math

import numpy as np

from peerfix.shared.arrays import Floats, Integers

REFERENCE_DBM = -70.0  # levels are summed relative to this, which keeps float32 sums accurate
TIME_SCALES = (0.7, 2.0, 6.0, 20.0, 90.0)  # s

RECENT, SETTLED = 2, 3  # of the time scales

# The columns of a row. Squares and amplitudes are kept at the second and the fourth time scale.
COUNTS, LEVELS = slice(0, 5), slice(5, 10)
SQUARES, AMPLITUDES = slice(10, 12), slice(12, 14)
CHANNEL_COUNTS, CHANNEL_LEVELS = slice(14, 17), slice(17, 20)
COLUMNS = 20
_DECAYS = -1 / np.array([*TIME_SCALES * 2, *TIME_SCALES[1::2] * 2, *[40.0] * 6], np.float32)
_CHANNEL_MASKS = np.hstack([np.ones((4, 14)), np.eye(4, 3), np.eye(4, 3)]).T.astype(np.float32, "C")
_COLUMN_NUMBERS = np.arange(COLUMNS)[:, None]
NEPERS_PER_DB = math.log(10) / 20
_TINY = np.float32(1e-20)  # keeps idle sums clear of subnormal numbers, which are slow
NO_CHANNEL = 3  # channels 37, 38 and 39 are 0, 1 and 2

_STALENESS_DB_PER_SECOND = 0.15


def fade(sums: Floats, seconds: float) -> None:
    """Age `sums`, of shape (links, 2, COLUMNS), in place."""
    sums *= np.exp(_DECAYS * seconds)
    sums += _TINY


def accumulate(sums: Floats, rows: Integers, ages: Floats, rssi: Floats, channels: Integers) -> None:
    """Add readings in place. A reading's row is twice its link, plus 1 if the far end measured it."""
    level = rssi.astype(np.float32, copy=False) - REFERENCE_DBM
    terms = _CHANNEL_MASKS.take(channels, 1)
    terms *= np.exp(_DECAYS[:, None] * ages.astype(np.float32, copy=False))
    terms[AMPLITUDES] *= np.exp(level * NEPERS_PER_DB)
    terms[LEVELS.start : SQUARES.stop] *= level
    terms[SQUARES] *= level
    terms[CHANNEL_LEVELS] *= level
    np.add.at(sums.reshape(-1), (_COLUMN_NUMBERS + rows * COLUMNS).ravel(), terms.ravel())


def shift(sums: Floats, gains_db: Floats) -> None:
    """In place: the sums as they would be if each link's readings had been that much louder."""
    gain = gains_db[..., None, None]
    counts, levels = sums[..., COUNTS], sums[..., LEVELS]
    sums[..., SQUARES] += gain * (2 * levels[..., 1::2] + gain * counts[..., 1::2])
    sums[..., AMPLITUDES] *= np.exp(gain * NEPERS_PER_DB)
    sums[..., CHANNEL_LEVELS] += gain * sums[..., CHANNEL_COUNTS]
    levels += gain * counts


def strength(sums: Floats, silences: Floats | float, scale: int = SETTLED) -> Floats:
    """A link's claim to be used: its recent level in dB, less a toll for the time it was silent."""
    both_ways = sums[..., 0, scale : LEVELS.stop : LEVELS.start] + sums[..., 1, scale : LEVELS.stop : LEVELS.start]
    count, level = both_ways[..., 0], both_ways[..., 1]
    strengths: Floats = level / (count + 1e-9) - _STALENESS_DB_PER_SECOND * silences
    return strengths
