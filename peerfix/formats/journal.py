"""A recording that grows as it is made, and is whole at every moment."""

import math
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from peerfix.formats.annotations import Annotations
from peerfix.formats.archive import Archive
from peerfix.formats.files import PRIVATE_FOLDER, open_private
from peerfix.formats.moments import ALWAYS
from peerfix.formats.recorded_site import FindPicture, could_become, update_site, write_site
from peerfix.formats.recording_folder import OBSERVATIONS_FILE, SITE_FILE, find, first_time, require
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Mark
from peerfix.shared.names import is_id
from peerfix.shared.observations import CHANNELS, COLUMNS, Observation, is_possible
from peerfix.shared.site import Site

PART_SECONDS = 3600.0
_DAY = 86_400  # s
_FORGET_EVERY = 60.0  # s
_HEADER = f"{','.join(COLUMNS)}\n".encode()
_TAIL = 4096  # bytes
_LOUDEST = -20  # dBm. A level that was cut short reads louder
_NO_ROWS = (math.inf, -math.inf)


class Journal:
    """Adds to a recording of the same site if the folder holds one, so a restart loses nothing.

    Times are given by `elapsed` and written as Unix time, tied together once so that a jump of the
    wall clock cannot tear the recording. Every hour the log so far is closed and compressed.
    """

    def __init__(
        self, folder: Path, site: Site, picture: FindPicture | None = None, keep_days: float | None = None
    ) -> None:
        """`picture` finds the floor plans of a site that has no folder."""
        self._folder, self._picture, self._keep_days = folder, picture, keep_days
        self._path, self._archive = folder / OBSERVATIONS_FILE, Archive(folder)
        self._offset = time.time() - elapsed()
        self._forgotten_at = -math.inf
        self.rows = 0
        self._made_folders = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)  # where people were is private
        if is_new := not any(folder.iterdir()):
            write_site(folder, site, picture=picture)
        elif not ((stored := find(folder, SITE_FILE)) and could_become(stored, site)):
            raise InputError("this folder holds something other than a recording of this site", folder)
        self._annotations = Annotations(folder, site)
        self._span, self._opened_at = _NO_ROWS, math.inf
        """The times of the open table's rows, or `ALWAYS` if an earlier run began it; and that of its first."""
        self.set_site(site)
        self._take_over()
        self._first_paths = set(folder.rglob("*")) if is_new else None
        self.packing: threading.Thread = self._archive.pack_in_background()

    def set_site(self, site: Site) -> None:
        """The site has been edited."""
        table = find(self._folder, OBSERVATIONS_FILE)
        has_rows = self._archive.parts() or (table and table.stat().st_size > len(_HEADER))
        update_site(require(self._folder, SITE_FILE), site, self._picture, self._now() if has_rows else None)
        self._annotations.site = site

    def add(self, heard: Iterable[tuple[str, Observation]]) -> None:
        """Call it also when nothing was heard, so that what is due is closed or forgotten."""
        self._tidy()
        usable = [(by, seen) for by, seen in heard if is_possible(seen.rssi) and is_id(seen.transmitter)]
        if not usable:
            return
        rows = (
            f"{at + self._offset:.3f},{receiver},{transmitter},{rssi:g},{channel or ''}\n"
            for receiver, (at, transmitter, rssi, channel) in usable
        )
        self._append("".join(rows).encode())
        self.rows += len(usable)
        times = [seen.time + self._offset for _, seen in usable]
        self._span = min(self._span[0], *times), max(self._span[1], *times)
        self._opened_at = min(self._opened_at, self._now())

    def add_truth(self, device: str, x: float, y: float, floor: str | None = None) -> None:
        """For a survey: the device is at this true position now."""
        self._annotations.add_truth(self._now(), device, x, y, floor)

    def undo_truth(self, device: str) -> bool:
        """Remove the device's latest true position. False if it has none."""
        return self._annotations.undo_truth(device)

    def truth_of(self, device: str) -> list[tuple[float, float, str | None]]:
        """The device's true positions as x, y and floor, also those of earlier runs."""
        return self._annotations.truth_of(device)

    def add_mark(self, at: float, device: str, mark: Mark) -> None:
        """A mark that the device's agent took. One that undoes removes the device's latest."""
        self._annotations.add_mark(at + self._offset, device, mark)

    def discard_if_empty(self) -> bool:
        """Take back a recording that this journal began, if nobody has added a row or a file. Says whether it did."""
        paths = set(self._folder.rglob("*"))
        if paths != self._first_paths or self._path.stat().st_size > len(_HEADER):
            return False
        with suppress(OSError):  # a folder above may have got other content
            for path in (*sorted(paths, reverse=True), *self._made_folders):
                (path.rmdir if path.is_dir() else path.unlink)()
        return True

    def _now(self) -> float:
        return elapsed() + self._offset

    def _take_over(self) -> None:
        """Go on with the table that is there. One that is gzipped or laid out otherwise becomes a closed part."""
        if table := find(self._folder, OBSERVATIONS_FILE):
            with table.open("rb") as file:
                head = file.read(len(_HEADER) + 1)
            first = first_time(table)
            if table.name == self._path.name and head.startswith(_HEADER) and first is not None:
                self._span, self._opened_at = ALWAYS, min(first, self._now())
            elif table.name != self._path.name or not _HEADER.startswith(head):
                self._archive.add_part(table)
        self._append(b"")

    def _tidy(self) -> None:
        now = self._now()
        if now - self._opened_at >= PART_SECONDS:
            self._append(b"")
            self._archive.add_part(self._path, self._span)
            self._span, self._opened_at = _NO_ROWS, math.inf
            self._append(b"")
            self.packing = self._archive.pack_in_background()
        if self._keep_days is not None and now - self._forgotten_at >= _FORGET_EVERY:
            self._forgotten_at = now
            self._archive.forget_before(now - self._keep_days * _DAY)
            self._annotations.forget_before(now - self._keep_days * _DAY)

    def _append(self, rows: bytes) -> None:
        """All of the rows reach the disk or none do. Raises `InputError` if it is full."""
        with open(self._path, "a+b", buffering=0, opener=open_private) as file:
            whole, line_break = _end_of_rows(file)
            pending = memoryview((line_break if whole else _HEADER) + rows)
            try:
                file.truncate(whole)
                while pending:
                    pending = pending[file.write(pending) :]
                os.fsync(file.fileno())
            except OSError as error:
                with suppress(OSError):
                    file.truncate(whole)
                raise InputError(f"{error.strerror}; the recording is whole up to here", self._path) from None


def _end_of_rows(file: BinaryIO) -> tuple[int, bytes]:
    """Where the whole rows end, and the line break that the last lacks. A power cut can leave half a row, or zeros."""
    size = start = file.seek(0, os.SEEK_END)
    tail = b""
    while start and b"\n" not in tail:
        end, start = start, file.seek(max(start - _TAIL, 0))
        tail = file.read(end - start)
    line_start = start + tail.rfind(b"\n") + 1
    file.seek(line_start)
    return (size, b"\n") if _is_whole(file.read(_TAIL)) else (line_start, b"")


def _is_whole(row: bytes) -> bool:
    cells = row.strip().split(b",")
    try:
        if len(cells) == len(COLUMNS):
            return not cells[-1] or int(cells[-1]) in CHANNELS
        return len(cells) == len(COLUMNS) - 1 and float(cells[-1]) <= _LOUDEST
    except ValueError:
        return False
