"""A log and a truth from a program's own arrays, checked as files are."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from peerfix.formats.tracks import Track, Tracks
from peerfix.shared.arrays import Flags, Floats, Integers
from peerfix.shared.errors import InputError, quote
from peerfix.shared.observations import CHANNELS, TIME_LIMIT, Log, Rows, assemble, describe_skipped
from peerfix.shared.site import Site


def log_from_arrays(
    site: Site, time: ArrayLike, receiver: ArrayLike, transmitter: ArrayLike, rssi: ArrayLike, channel: ArrayLike | None
) -> Log:
    """One value, such as the only receiver's id, stands for all rows."""
    times = _numbers("time", time)
    if times.ndim != 1:
        raise InputError("time must be an array with a value for each packet")
    _require("time", times, np.abs(times) < TIME_LIMIT, "is not a number of seconds")
    levels = _numbers("rssi", _column("rssi", rssi, len(times)))
    channels = np.nan_to_num(_numbers("channel", _column("channel", channel, len(times))))
    _require("channel", channels, np.isin(channels, (0, *CHANNELS)), "is not 37, 38, 39, or 0 for unknown")
    numbers: dict[str, int] = {}
    receivers = _numbered(_column("receiver", receiver, len(times)), site.id_of, numbers)
    senders = _numbered(
        _column("transmitter", transmitter, len(times)), lambda name: site.resolve(name) or name, numbers
    )
    rows = Rows(times, receivers, senders, levels, channels.astype(np.int8))
    log = assemble(numbers, [rows], {*site.anchors, *site.devices})
    if not len(log.rows.time):
        raise InputError(f"no usable observations ({describe_skipped(log.skipped) or 'the arrays are empty'})")
    return log


def truth_from_arrays(site: Site, truth: Mapping[str, Track | ArrayLike]) -> Tracks:
    return {
        _id(site.id_of, name): given if isinstance(given, Track) else _track(site, name, given)
        for name, given in truth.items()
    }


def _track(site: Site, device: str, given: ArrayLike) -> Track:
    title, cells = f"the truth of {quote(device)}", np.asarray(given, object)
    if cells.ndim == 2 and len(cells):
        labelled = cells.shape[1] == 2 and all(isinstance(label, str) for label in cells[:, 1])
        rows = _numbers(title, cells[:, :1] if labelled else cells)
        if (labelled or rows.shape[1] == 3) and np.isfinite(rows).all():
            return Track.from_rows(rows, _room_ids(site, title, cells[:, 1].tolist()) if labelled else None)
    raise InputError(f"{title} must be rows of three numbers, time, x and y, or rows of a time and a room")


def _room_ids(site: Site, title: str, labels: list[str]) -> list[str]:
    called = {label: site.rooms_called(label) for label in dict.fromkeys(labels)}
    for label, rooms in called.items():
        if len(rooms) != 1:
            raise InputError(f"{title}: {quote(label)} is not one room of the site; give a room's id")
    return [called[label][0] for label in labels]


def _column(title: str, values: ArrayLike | None, length: int) -> NDArray[Any]:
    column = np.asarray(values)
    if column.ndim and column.shape != (length,):
        raise InputError(f"{title} has the shape {column.shape}, but there are {length} times")
    return np.broadcast_to(column, length)


def _numbers(title: str, values: ArrayLike) -> Floats:
    try:
        if (array := np.asarray(values)).dtype.kind in "Mm":
            array = (array - array.dtype.type(0, "s")) / np.timedelta64(1, "s")
        return array.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{title} must hold numbers") from None


def _require(title: str, values: Floats, fine: Flags, cause: str) -> None:
    for row in np.flatnonzero(~fine)[:1]:
        raise InputError(f"{title}[{row}]: {values[row]:g} {cause}")


def _id(settle: Callable[[str], str], name: object) -> str:
    try:
        return settle(str(name))
    except ValueError as error:
        raise InputError(str(error)) from None


def _numbered(column: NDArray[Any], settle: Callable[[str], str], numbers: dict[str, int]) -> Integers:
    names = column.tolist()
    known = {name: numbers.setdefault(_id(settle, name), len(numbers)) for name in dict.fromkeys(names)}
    return np.array([known[name] for name in names], np.int32)
