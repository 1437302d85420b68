"""Turn users' own logs, tables or Bluetooth captures, into a recording."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from peerfix.formats.captures import is_capture, read_capture
from peerfix.formats.cells import Names, Numbers, Times
from peerfix.formats.import_names import Naming
from peerfix.formats.import_truth import Logs, TruthLayout, import_truth
from peerfix.formats.logs import LEVEL_LIMIT, require_rows
from peerfix.formats.recording import Recording
from peerfix.formats.sheets import Damaged, column_number
from peerfix.formats.tables import Block, Form, Table, open_table
from peerfix.formats.units import LEVEL, without_unit
from peerfix.shared.arrays import Flags, Integers
from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.observations import CHANNELS, COLUMNS, TIME_LIMIT, UNKNOWN_TRANSMITTER, Log, Rows, assemble
from peerfix.shared.site import Site

NO_TRANSMITTER, GARBLED, LEFT_OUT = "with no transmitter", "garbled", "not chosen by --where"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LogLayout:
    form: Form = field(default_factory=Form)
    wide: bool = False
    """A column of levels per transmitter, in place of `transmitter` and `rssi`."""
    device: str | None = None
    """The receiver, for files without such a column; by default, each file's name."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """From a name in the logs, or a log's path, to an id."""
    time_unit: str | None = None
    """By default seconds, unless the title names a unit or the values can only be finer Unix time."""
    day_first: bool | None = None


def import_logs(paths: Sequence[Path], site: Site, layout: LogLayout, truth: TruthLayout | None = None) -> Recording:
    paths = list({path.resolve(): path for path in paths}.values())
    naming = Naming(site, layout.renames)
    importer = _Importer(site, layout, naming)
    for path in paths:
        importer.meet_receivers(path)
    log = importer.read(paths)
    if importer.strangers & naming.members:  # a late row has shown one of them to be an agent
        importer = _Importer(site, layout, naming)
        log = importer.read(paths)
    require_rows(log, paths[0])
    logs = Logs(log, naming, layout.form.titles, layout.device, importer.time_unit, layout.day_first)
    return Recording(site, log, import_truth(truth, site, logs) if truth else None)


class _Importer:
    def __init__(self, site: Site, layout: LogLayout, naming: Naming) -> None:
        self._site, self._layout, self._naming = site, layout, naming
        self._numbers: dict[str, int] = {}
        self.strangers: set[str] = set()
        """Transmitters that were no members when their rows came."""
        self.time_unit: Fraction | None = None
        self._receivers = Names(self._numbers, self._naming.receiver)
        self._transmitters = Names(self._numbers, self._naming.id_of)
        self._id_of: Callable[[str], str] = lru_cache(100_000)(self._naming.id_of)
        self._skipped: Counter[str] = Counter()
        self._first_skipped: dict[str, tuple[Path, int]] = {}

    def meet_receivers(self, path: Path) -> None:
        """Those at the file's start, which are usually all. Which of a wide table's columns count depends on all."""
        if is_capture(path):
            self._receiver_of_file(path)
            return
        with self._open(path) as table:
            if not table.has("receiver"):
                self._receiver_of_file(path)
                return
            for block in islice(table.blocks(COLUMNS, lambda *_: None), None if self._layout.wide else 1):
                self._meet(block)

    def read(self, paths: Sequence[Path]) -> Log:
        readers = ((self._read_capture if is_capture(path) else self._read_table)(path) for path in paths)
        log = assemble(self._numbers, chain.from_iterable(readers), self._naming.members)
        firsts = {reason: f" (first: {path}, line {line})" for reason, (path, line) in self._first_skipped.items()}
        log.skipped.update({reason + firsts.get(reason, ""): count for reason, count in (+self._skipped).items()})
        return log

    def _meet(self, block: Block) -> None:
        """A garbled row makes nobody a receiver."""
        column, members = block["receiver"], self._naming.members
        if not all(self._id_of(cell.strip()) in members for cell in set(column.cells)):
            cells = column.cells if self._layout.wide else column.where(_legible(block).tolist()).cells
            members.update(self._id_of(name) for name in set(map(str.strip, cells)) if name)

    def _open(self, path: Path) -> AbstractContextManager[Table]:
        return open_table(path, ["time"] if self._layout.wide else ["time", "transmitter", "rssi"], self._layout.form)

    def _read_table(self, path: Path) -> Iterator[Rows]:
        layout = self._layout
        times, channels = Times(layout.day_first, unit=layout.time_unit, guess=True), Numbers(optional=True)
        with self._open(path) as table:
            titles = self._transmitter_titles(table) if layout.wide else ["rssi"]
            unit = "dbm" if layout.wide else None  # a wide table's brackets may hold a remark on the transmitter
            levels = {title: Numbers(LEVEL, unit=unit, optional=True, limit=LEVEL_LIMIT) for title in titles}
            blocks = table.blocks([*COLUMNS, *titles], None if layout.wide else partial(self._excuse, table))
            for block in blocks if layout.wide else filter(None, map(self._of_members, blocks)):
                time, receiver = times.read(block["time"]), self._receivers_of(path, block)
                given = channels.read(block["channel"]) if "channel" in block else time * np.nan
                channel = np.where(np.isin(given, CHANNELS), given, 0).astype(np.int8)
                for title, parser in levels.items():
                    rssi = parser.read(block[title])
                    if layout.wide:
                        number = self._number(self._id_of(without_unit(title)))
                        yield Rows(time, receiver, np.full(len(time), number), rssi, channel).where(~np.isnan(rssi))
                    else:
                        yield Rows(time, receiver, self._transmitters.read(block["transmitter"]), rssi, channel)
            self._skipped[LEFT_OUT] += table.left_out
        for parser in (times, *levels.values()):
            parser.finish()
        self.time_unit = times.unit or self.time_unit

    def _of_members(self, block: Block) -> Block | None:
        """The rows about members. The others are counted and never parsed, so that they cannot stop an import."""
        if "receiver" in block:
            self._meet(block)
        column = block["transmitter"]
        verdicts = {cell: self._is_member(cell) for cell in set(column.cells)}
        if all(verdicts.values()):
            return block
        kept = [verdicts[cell] for cell in column.cells]
        others = {title: block[title].where([not keep for keep in kept]) for title in ("time", "transmitter", "rssi")}
        unnamed = np.array([not cell.strip() for cell in others["transmitter"].cells])
        legible = _legible(others)
        for reason, rows in ((NO_TRANSMITTER, unnamed), (GARBLED, ~unnamed & ~legible)):
            if rows.any():
                self._skip(reason, column.path, others["time"].lines[int(rows.argmax())], int(rows.sum()))
        self._skipped[UNKNOWN_TRANSMITTER] += int(legible.sum())
        return {title: column.where(kept) for title, column in block.items()} if any(kept) else None

    def _excuse(self, table: Table, line: int, cells: Damaged) -> None:
        """Skip a row that is not well formed, unless it may be about a member."""
        at = table.place_of("transmitter")
        shift = max(len(cells) - len(table.titles), 0)  # each separator too many may have moved it one place on
        if any(map(self._is_member, cells[at : at + shift + 1])):
            raise InputError(cells.cause, table.path, line)
        self._skip(GARBLED, table.path, line)

    def _skip(self, reason: str, path: Path, line: int, count: int = 1) -> None:
        self._skipped[reason] += count
        first_path, first_line = self._first_skipped.setdefault(reason, (path, line))
        if path == first_path:
            self._first_skipped[reason] = path, min(line, first_line)

    def _is_member(self, cell: str) -> bool:
        id_ = self._id_of(cell.strip())
        if id_ not in self._naming.members:
            self.strangers.add(id_)
        return id_ in self._naming.members

    def _read_capture(self, path: Path) -> Iterator[Rows]:
        """Only transmitters that the site names: a capture is full of bystanders."""
        receiver = self._receiver_of_file(path)
        with path.open("rb") as file:
            adverts = read_capture(file, path, self._skipped)
            while block := list(islice(adverts, 50_000)):
                rows = [
                    (advert.time, self._number(member), advert.rssi, advert.channel or 0)
                    for advert in block
                    if (member := self._site.recognise(advert.identities)) and abs(advert.time) < TIME_LIMIT
                ]
                self._skipped[UNKNOWN_TRANSMITTER] += len(block) - len(rows)
                time, transmitter, rssi, channel = np.reshape(rows, (-1, 4)).T
                yield Rows(time, np.full(len(rows), receiver), transmitter, rssi, channel)

    def _number(self, id_: str) -> int:
        return self._numbers.setdefault(id_, len(self._numbers))

    def _receivers_of(self, path: Path, block: Block) -> Integers:
        if "receiver" in block:
            return self._receivers.read(block["receiver"])
        return np.full(len(block["time"].lines), self._receiver_of_file(path))

    def _receiver_of_file(self, path: Path) -> int:
        return self._number(self._naming.receiver_of_file(path, self._layout.device))

    def _transmitter_titles(self, table: Table) -> list[str]:
        own = ("time", "receiver", "channel", *(title for title, _ in self._layout.form.where))
        taken = {table.place_of(title) for title in own if table.has(title) or column_number(title)}
        candidates = [title for at, title in enumerate(table.titles) if title and at not in taken]
        titles = [title for title in candidates if self._is_member(without_unit(title))]
        if not titles:
            raise table.fault("no column is named after an anchor or a device; use identities in the site, or --rename")
        if others := [quote(title) for title in candidates if title not in titles]:
            _log.warning(locate(f"not in the site, so left out: {', '.join(others[:10])}", table.path, None))
        return titles


def _legible(block: Block) -> Flags:
    """The rows that could be observations, whoever they are about."""
    legible = np.array([bool(cell.strip()) for cell in block["transmitter"].cells], bool)
    legible &= Times().legible(block["time"].cells) & Numbers(LEVEL, optional=True).legible(block["rssi"].cells)
    return legible
