"""A recording that grows as it is made, and is whole at every moment."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from peerfix.formats import tracks
from peerfix.formats.files import replacing
from peerfix.formats.recording import OBSERVATIONS_FILE, SITE_FILE, TRUTH_FILE
from peerfix.formats.site_file import load_site
from peerfix.formats.site_writing import format_site
from peerfix.shared import observations
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError
from peerfix.shared.observations import Observation, is_possible
from peerfix.shared.site import Site


class Journal:
    """Adds to a recording of the same site if the folder holds one, so a restart loses nothing.

    Times are given by `elapsed` and written as Unix time, tied together once so that a jump of the
    wall clock cannot tear the recording.
    """

    def __init__(self, folder: Path, site: Site) -> None:
        self._folder = folder
        self._offset = time.time() - elapsed()
        self.rows = self.marks = 0
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # where people were is private
        if not any(folder.iterdir()):
            with replacing(folder / SITE_FILE) as draft:
                draft.write_text(format_site(site), encoding="utf-8")
        elif not (folder / SITE_FILE).exists() or load_site(folder / SITE_FILE).geometry != site.geometry:
            raise InputError("this folder holds something other than a recording of this site", folder)
        self._append(OBSERVATIONS_FILE, observations.COLUMNS, [])

    def add(self, heard: Iterable[tuple[str, Observation]]) -> None:
        rows = [
            f"{at + self._offset:.3f},{receiver},{transmitter},{rssi:g},{channel or ''}\n"
            for receiver, (at, transmitter, rssi, channel) in heard
            if is_possible(rssi)
        ]
        if rows:
            self._append(OBSERVATIONS_FILE, observations.COLUMNS, rows)
            self.rows += len(rows)

    def mark(self, device: str, x: float, y: float) -> None:
        """The device is at this true position now."""
        self._append(TRUTH_FILE, tracks.REQUIRED, [f"{elapsed() + self._offset:.3f},{device},{x:.3f},{y:.3f}\n"])
        self.marks += 1

    def _append(self, name: str, columns: Sequence[str], rows: list[str]) -> None:
        """All of the rows reach the disk or none do. Raises `InputError` if it is full."""
        path, header = self._folder / name, f"{','.join(columns)}\n".encode()
        with path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if size and file.read(len(header)) != header:
                raise InputError("this file has other columns than peerfix writes, so it cannot add to it", path)
            tail_at = file.seek(max(size - 4096, 0))
            whole = tail_at + file.read().rfind(b"\n") + 1  # a power cut can leave half a line
            pending = memoryview(header * (not whole) + "".join(rows).encode())
            try:
                file.truncate(whole)
                while pending:
                    pending = pending[file.write(pending) :]
                os.fsync(file.fileno())
            except OSError as error:
                with suppress(OSError):
                    file.truncate(whole)
                raise InputError(f"{error.strerror}; the recording is whole up to here", path) from None
