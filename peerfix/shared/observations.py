"""Observations, one at a time and as the columns of a log."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from peerfix.shared.arrays import Flags, Floats, Integers

COLUMNS = ("time", "receiver", "transmitter", "rssi", "channel")
CHANNELS = (37, 38, 39)
NO_RSSI = -127  # what Bluetooth controllers report when they have no figure
TIME_LIMIT = 1e11  # s: anything later is Unix time in milliseconds or finer
IMPOSSIBLE = "impossible RSSI"
UNKNOWN_TRANSMITTER = "unknown transmitter"
_PART = 1 << 20  # rows
_Level = TypeVar("_Level", float, Floats)


class Observation(NamedTuple):
    """One packet, as its receiver heard it."""

    time: float  # s, on the receiver's own clock
    transmitter: str
    rssi: float  # dBm
    channel: int | None = None


def is_possible(rssi: _Level) -> bool | Flags:
    return (rssi > NO_RSSI) & (rssi < 0)


class Rows(NamedTuple):
    """Receivers and transmitters are places in a list of names; channel 0 is unknown."""

    time: Floats
    receiver: Integers
    transmitter: Integers
    rssi: Floats
    channel: Integers

    def where(self, chosen: Flags | Integers | slice) -> "Rows":
        return Rows._make(column[chosen] for column in self)


class ObservationArrays(NamedTuple):
    """A value per packet in each array, in order of time. Channel 0 is unknown."""

    time: Floats
    receiver: NDArray[np.object_]
    transmitter: NDArray[np.object_]
    rssi: Floats
    channel: Integers


@dataclass(frozen=True)
class Log:
    """Everyone's observations, in order of time."""

    names: Sequence[str]
    rows: Rows
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def receivers(self) -> list[str]:
        return sorted(self.names[number] for number in np.flatnonzero(np.bincount(self.rows.receiver)).tolist())

    @property
    def span(self) -> tuple[float, float]:
        return float(self.rows.time[0]), float(self.rows.time[-1])

    @property
    def observations(self) -> ObservationArrays:
        """Copies of the columns, with ids in place of numbers."""
        rows, names = self.rows, np.array(self.names, object)
        rssi = rows.rssi.astype(float).round(3)
        return ObservationArrays(
            rows.time.copy(), names[rows.receiver], names[rows.transmitter], rssi, rows.channel.copy()
        )

    def heard_by(self, receivers: Container[str]) -> "Log":
        wanted = np.array([name in receivers for name in self.names])
        return Log(self.names, self.rows.where(wanted[self.rows.receiver]))

    def __iter__(self) -> Iterator[tuple[str, Observation]]:
        """The rows, each with its receiver."""
        name_of = self.names.__getitem__
        for start in range(0, len(self.rows.time), 10_000):
            time, receiver, transmitter, rssi, channel = self.rows.where(slice(start, start + 10_000))
            levels, channels = rssi.astype(float).round(3).tolist(), [on or None for on in channel.tolist()]
            rows = zip(time.tolist(), map(name_of, transmitter.tolist()), levels, channels, strict=True)
            yield from zip(map(name_of, receiver.tolist()), map(Observation._make, rows), strict=True)


def assemble(names: Collection[str], blocks: Iterable[Rows], listed: Collection[str]) -> Log:
    """Join and sort blocks of rows, leaving out and counting what no agent could use.

    `names` may grow while `blocks` is read. A transmitter counts if it is `listed` or ever receives.
    """
    types = (np.float64, np.int32, np.int32, np.float32, np.int8)
    buffers = [bytearray() for _ in types]
    for block in blocks:
        for buffer, column, kind in zip(buffers, block, types, strict=True):
            buffer += column.astype(kind).tobytes()
    columns: list[NDArray[Any]] = [np.frombuffer(buffers.pop(0), kind) for kind in types]
    _, receiver, transmitter, rssi, _ = columns
    names = list(names)
    known = np.array([name in listed for name in names], bool)
    known[receiver] = True
    skipped: Counter[str] = Counter()
    usable = np.ones(len(rssi), bool)
    for reason, passed in (
        (IMPOSSIBLE, is_possible(rssi)),
        (UNKNOWN_TRANSMITTER, known[transmitter]),
        ("heard by itself", receiver != transmitter),
    ):
        skipped[reason] = int((usable & ~passed).sum())
        usable &= passed
    del receiver, transmitter, rssi, _
    # One column at a time, so that a long log is never in memory twice.
    numbers = np.int16 if len(names) < 1 << 15 else np.int32
    columns = [columns.pop(0)[usable].astype(numbers if kind is np.int32 else kind, copy=False) for kind in types]
    del usable
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable").astype(np.uint32)
        columns = [_reordered(columns.pop(0), order) for _ in types]
    return Log(names, Rows._make(columns), +skipped)


def _reordered(column: NDArray[Any], order: Integers) -> NDArray[Any]:
    """In parts, since NumPy widens a whole index to 64 bits before it uses it."""
    result = np.empty_like(column)
    for start in range(0, len(order), _PART):
        result[start : start + _PART] = column[order[start : start + _PART]]
    return result


def describe_skipped(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(skipped.items()))
