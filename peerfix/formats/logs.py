"""`observations.csv`: reading and writing a log."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

import numpy as np

from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.tables import Form, Table, open_table, write_table
from peerfix.formats.units import LEVEL
from peerfix.shared.errors import InputError, quote
from peerfix.shared.names import ID_PATTERN
from peerfix.shared.observations import CHANNELS, COLUMNS, Log, Rows, assemble, describe_skipped
from peerfix.shared.site import Site

LEVEL_LIMIT = 1e6
_ROWS_AT_ONCE = 50_000
_BROKEN_ROW = re.compile(rf"[\d.]+,{ID_PATTERN},{ID_PATTERN}\n,-[\d.e-]+,\d*\n?")


def read_log(
    path: Path, site: Site, earlier: Sequence[Path] = (), span: tuple[float, float] = (-math.inf, math.inf)
) -> Log:
    """One log of `path` and the `earlier` parts of its recording, with the rows within `span`."""
    numbers: dict[str, int] = {}
    blocks = (
        rows.where((rows.time >= span[0]) & (rows.time <= span[1]))
        for part in (*earlier, path)
        for rows in _blocks(part, site, numbers)
    )
    return require_rows(assemble(numbers, blocks, {*site.anchors, *site.devices}), path)


def open_log(path: Path) -> AbstractContextManager[Table]:
    return open_table(path, COLUMNS[:4], Form(mend=_rejoined))


def _blocks(path: Path, site: Site, numbers: dict[str, int]) -> Iterator[Rows]:
    times, levels, channels = Times(), Numbers(LEVEL, limit=LEVEL_LIMIT), Numbers(optional=True)
    receivers = Names(numbers, site.id_of)
    transmitters = Names(numbers, lambda name: site.resolve(name) or name)
    with open_log(path) as table:
        for block in table.blocks(COLUMNS):
            time = times.read(block["time"])
            channel = np.zeros(len(time))
            if "channel" in block:
                channel = np.nan_to_num(channels.read(block["channel"]))
                for row in np.flatnonzero(~np.isin(channel, (0, *CHANNELS)))[:1]:
                    cell = block["channel"].cells[row]
                    raise block["channel"].fault(row, f"{quote(cell)} is not 37, 38, 39 or empty")
            ends = receivers.read(block["receiver"]), transmitters.read(block["transmitter"])
            yield Rows(time, *ends, levels.read(block["rssi"]), channel.astype(np.int8))
    times.finish()
    levels.finish()


def _rejoined(lines: Iterator[str]) -> Iterator[str]:
    """The recorder of release 0.1.0 could write a line break after a transmitter, which cut its row in two."""
    held = next(lines, "")
    for line in lines:
        if line[0] == "," and _BROKEN_ROW.fullmatch(held + line):
            held, line = held[:-1] + line, "\n"
        yield held
        held = line
    if held:
        yield held


def require_rows(log: Log, path: Path) -> Log:
    if not len(log.rows.time):
        detail = f"skipped: {describe_skipped(log.skipped)}" if log.skipped else "there are no rows"
        raise InputError(f"no usable observations ({detail})", path)
    return log


def write_log(path: Path, log: Log) -> None:
    write_table(path, COLUMNS, chain.from_iterable(_cells(log)))


def _cells(log: Log) -> Iterator[Iterable[tuple[object, ...]]]:
    """A column at a time, which is several times faster than a row at a time."""
    names = np.array(log.names, object)
    for start in range(0, len(log.rows.time), _ROWS_AT_ONCE):
        time, receiver, transmitter, rssi, channel = log.rows.where(slice(start, start + _ROWS_AT_ONCE))
        distinct, which = np.unique(rssi, return_inverse=True)
        levels = np.array([f"{round(level, 3):g}" for level in distinct.tolist()], object)[which]
        times = [round(moment, 6) for moment in time.tolist()]
        channels = [number or None for number in channel.tolist()]
        yield zip(times, names[receiver].tolist(), names[transmitter].tolist(), levels.tolist(), channels, strict=True)
