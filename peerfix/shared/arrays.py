"""The NumPy array types that the package passes around, and the grouping of their rows."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def rows_by_key(keys: NDArray[Any]) -> dict[Any, Integers]:
    """The numbers of the rows that hold each key. Keys and rows both ascend."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """`np.interp` for one number, in a fifth of the time."""
    right = bisect(xs, x, 1, len(xs) - 1)
    share = (x - xs[right - 1]) / (xs[right] - xs[right - 1])
    return ys[right - 1] + min(max(share, 0), 1) * (ys[right] - ys[right - 1])
