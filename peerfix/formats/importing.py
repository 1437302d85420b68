"""Turn users' own logs, CSV tables or Bluetooth captures, into a recording."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from peerfix.formats.captures import is_capture, read_capture
from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.logs import require_rows
from peerfix.formats.recording import Recording
from peerfix.formats.tables import Column, Table, column_key, open_table, without_unit
from peerfix.formats.tracks import Tracks, read_tracks
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.errors import InputError, quote
from peerfix.shared.names import to_id
from peerfix.shared.observations import CHANNELS, TIME_LIMIT, UNKNOWN_TRANSMITTER, Log, Rows, assemble
from peerfix.shared.site import Site

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Titles of columns. None takes the field's own name, if the file has such a column."""

    time: str = "time"
    receiver: str | None = None
    transmitter: str = "transmitter"
    rssi: str = "rssi"
    channel: str | None = None
    wide: bool = False
    """A column of levels per transmitter, in place of `transmitter` and `rssi`."""
    device: str | None = None
    """The receiver, for files without such a column; by default, each file's name."""
    renames: Mapping[str, str] = field(default_factory=dict)
    time_unit: str | None = None
    """By default seconds, unless the title names a unit or the values can only be finer Unix time."""
    day_first: bool | None = None


def import_logs(paths: Sequence[Path], site: Site, layout: Layout, truth: Path | None = None) -> Recording:
    importer = _Importer(site, layout)
    if layout.wide:  # a column may stand for a device that only a later file shows to be an agent
        for path in paths:
            importer.meet_receivers(path)
    blocks = (block for path in paths for block in (importer.read_capture if is_capture(path) else importer.read)(path))
    log = assemble(importer.numbers, blocks, {*site.anchors, *site.devices})
    log.skipped.update(importer.skipped)
    require_rows(log, paths[0])
    return Recording(site, log, importer.read_truth(truth, log) if truth else None)


class _Importer:
    def __init__(self, site: Site, layout: Layout) -> None:
        self._site, self._layout = site, layout
        self.numbers: dict[str, int] = {}
        self._receivers = Names(self.numbers, self._receiver_id)
        self._transmitters = Names(self.numbers, self._id)
        self.skipped: Counter[str] = Counter()
        self._seconds_per_unit = 1.0
        self._spellings: dict[str, str] = {}
        self._receiver_title, self._channel_title = layout.receiver or "receiver", layout.channel or "channel"
        self._required = [layout.time, *filter(None, (layout.receiver, layout.channel))]
        self._required += [] if layout.wide else [layout.transmitter, layout.rssi]

    def meet_receivers(self, path: Path) -> None:
        if is_capture(path):
            return
        with open_table(path, self._required) as table:
            for block in table.blocks([self._layout.time, self._receiver_title]):
                self._receivers_of(path, block)

    def read(self, path: Path) -> Iterator[Rows]:
        layout = self._layout
        with open_table(path, self._required) as table:
            titles = self._transmitter_titles(table) if layout.wide else [layout.rssi]
            levels = {title: Numbers(optional=True, limit=1e6) for title in titles}
            times, channels = Times(layout.day_first), Numbers(optional=True)
            unit = layout.time_unit
            for block in table.blocks([*self._required, self._receiver_title, self._channel_title, *titles]):
                time = times.read(block[layout.time])
                unit = "s" if times.stamped else unit or _time_unit(table, layout.time, time)
                self._seconds_per_unit = SECONDS_PER_UNIT[unit]
                time = time * self._seconds_per_unit
                for row in np.flatnonzero(np.abs(time) > TIME_LIMIT)[:1]:
                    raise block[layout.time].fault(row, f"too large for the unit {unit!r}; see --time-unit")
                receiver = self._receivers_of(path, block)
                given = channels.read(block[self._channel_title]) if self._channel_title in block else time * np.nan
                channel = np.where(np.isin(given, CHANNELS), given, 0).astype(np.int8)
                for title, parser in levels.items():
                    rssi = parser.read(block[title])
                    if layout.wide:
                        number = self.numbers.setdefault(self._id(without_unit(title)), len(self.numbers))
                        yield Rows(time, receiver, np.full(len(time), number), rssi, channel).where(~np.isnan(rssi))
                    else:
                        yield Rows(time, receiver, self._transmitters.read(block[layout.transmitter]), rssi, channel)
        for parser in (times, *levels.values()):
            parser.finish()

    def read_capture(self, path: Path) -> Iterator[Rows]:
        """Only transmitters that the site names: a capture is full of bystanders."""
        receiver = self._receiver_of_file(path)
        with path.open("rb") as file:
            adverts = read_capture(file, path, self.skipped)
            while block := list(islice(adverts, 50_000)):
                rows = [
                    (advert.time, self.numbers.setdefault(member, len(self.numbers)), advert.rssi, advert.channel or 0)
                    for advert in block
                    if (member := self._site.recognise(advert.identities)) and abs(advert.time) < TIME_LIMIT
                ]
                self.skipped += Counter({UNKNOWN_TRANSMITTER: len(block) - len(rows)})
                time, transmitter, rssi, channel = np.reshape(rows, (-1, 4)).T
                yield Rows(time, receiver.repeat(len(rows)), transmitter, rssi, channel)

    def read_truth(self, path: Path, log: Log) -> Tracks:
        """With the logs' names, and in whichever unit puts it beside them in time."""
        truth = read_tracks(path, self._id, self._layout.day_first, self._site)
        first, last = log.span
        for seconds in (self._seconds_per_unit, 1.0):
            if any(track.time[0] * seconds <= last and track.time[-1] * seconds >= first for track in truth.values()):
                return {device: track._replace(time=track.time * seconds) for device, track in truth.items()}
        raise InputError("no true position lies within the time of the logs; use the same clock for both", path)

    def _id(self, name: str) -> str:
        name = self._layout.renames.get(name, name)
        return self._site.resolve(name) or self._site.resolve(to_id(name)) or to_id(name)

    def _receiver_id(self, name: str) -> str:
        id_ = self._id(name)
        deliberate = name in self._layout.renames or self._site.resolve(name)
        if not deliberate and self._spellings.setdefault(id_, name) != name:
            raise ValueError(f"{quote(name)} and {quote(self._spellings[id_])} would share the id {id_}; use --rename")
        return id_

    def _receivers_of(self, path: Path, block: dict[str, Column]) -> Integers:
        if self._receiver_title in block:
            return self._receivers.read(block[self._receiver_title])
        return self._receiver_of_file(path).repeat(len(block[self._layout.time].lines))

    def _receiver_of_file(self, path: Path) -> Integers:
        name = self._layout.device or Path(path.name.removesuffix(".gz")).stem
        return self._receivers.read(Column(path, "receiver", [name], [1]))

    def _transmitter_titles(self, table: Table) -> list[str]:
        taken = {column_key(title) for title in (*self._required, self._receiver_title, self._channel_title)}
        ids = {
            title: self._id(without_unit(title)) for title in table.titles if title and column_key(title) not in taken
        }
        titles = [title for title, id_ in ids.items() if self._site.resolve(id_) or id_ in self.numbers]
        if not titles:
            cause = "no column is named after an anchor or a device; use identities in the site, or --rename"
            raise InputError(cause, table.path, table.header_line)
        if others := [quote(title) for title in ids if title not in titles]:
            _log.warning("%s: not in the site, so left out: %s", table.path, ", ".join(others[:10]))
        return titles


def _time_unit(table: Table, title: str, values: Floats) -> str:
    spelled = next(other for other in table.titles if column_key(other) == column_key(title))
    named = spelled.strip(")] ").replace("(", "_").replace("[", "_").replace(" ", "_").rpartition("_")[2].lower()
    if named in SECONDS_PER_UNIT:
        return named
    fitting = (unit for unit, seconds in SECONDS_PER_UNIT.items() if 1e9 < abs(values[0]) * seconds < 4e9)
    return next(fitting, "s")
