"""`observations.csv`: reading and writing a log."""

import csv
import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.tables import open_table
from peerfix.shared.errors import InputError, quote
from peerfix.shared.observations import CHANNELS, COLUMNS, TIME_LIMIT, Log, Rows, assemble, describe_skipped
from peerfix.shared.site import Site


def read_log(path: Path, site: Site) -> Log:
    numbers: dict[str, int] = {}

    def blocks() -> Iterator[Rows]:
        times, levels, channels = Times(), Numbers(limit=1e6), Numbers(optional=True)
        receivers = Names(numbers, site.id_of)
        transmitters = Names(numbers, lambda name: site.resolve(name) or name)
        with open_table(path, COLUMNS[:4]) as table:
            for block in table.blocks(COLUMNS):
                time = times.read(block["time"])
                for row in np.flatnonzero(np.abs(time) > TIME_LIMIT)[:1]:
                    raise block["time"].fault(row, "too large for seconds; `peerfix import` converts milliseconds")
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

    return require_rows(assemble(numbers, blocks(), {*site.anchors, *site.devices}), path)


def require_rows(log: Log, path: Path) -> Log:
    if not len(log.rows.time):
        detail = f"skipped: {describe_skipped(log.skipped)}" if log.skipped else "there are no rows"
        raise InputError(f"no usable observations ({detail})", path)
    return log


def write_log(path: Path, log: Log) -> None:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows((round(time, 6), by, of, f"{rssi:g}", channel) for by, (time, of, rssi, channel) in log)
