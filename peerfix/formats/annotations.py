"""A growing recording's two small tables, the truth and the marks. Each change replaces the file whole."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np

from peerfix.formats import marks
from peerfix.formats.files import replacing
from peerfix.formats.marks import TimedMark, read_marks, write_marks
from peerfix.formats.recording_folder import MARKS_FILE, TRUTH_FILE, find
from peerfix.formats.sheets import column_key
from peerfix.formats.tables import open_table
from peerfix.formats.tracks import TRUTH_COLUMNS, Track, read_tracks, write_truth
from peerfix.shared.errors import InputError, quote
from peerfix.shared.messages import Mark
from peerfix.shared.site import Site


class Annotations:
    def __init__(self, folder: Path, site: Site) -> None:
        self._folder, self.site = folder, site

    def truth_of(self, device: str) -> list[tuple[float, float, str | None]]:
        if device not in self._truth:
            return []
        track = self._truth[device].placed
        return [(x, y, floor or None) for (x, y), floor in zip(track.position.tolist(), track.floor, strict=True)]

    def add_truth(self, time: float, device: str, x: float, y: float, floor: str | None) -> None:
        track = Track.from_rows(np.array([[round(time, 3), x, y]]), floor=[floor or ""])
        if device in self._truth:
            track = Track._make(map(np.concatenate, zip(self._truth[device], track, strict=True)))
        self._store_truth(self._truth | {device: track})

    def undo_truth(self, device: str) -> bool:
        if device not in self._truth:
            return False
        self._store_truth(self._truth | {device: self._truth[device].where(slice(-1))})
        return True

    def add_mark(self, time: float, device: str, mark: Mark) -> None:
        own = [number for number, timed in enumerate(self._marks) if timed.device == device]
        if not mark.undo or (own and self._marks[own[-1]].mark.undo):
            self._store_marks([*self._marks, TimedMark(round(time, 3), device, mark)])
        elif own:
            self._store_marks([timed for number, timed in enumerate(self._marks) if number != own[-1]])

    def forget_before(self, time: float) -> None:
        if any(track.time[0] < time for track in self._truth.values()):
            self._store_truth({device: track.where(track.time >= time) for device, track in self._truth.items()})
        if any(timed.time < time for timed in self._marks):
            self._store_marks([timed for timed in self._marks if timed.time >= time])

    @cached_property
    def _truth(self) -> dict[str, Track]:
        path = self._existing(TRUTH_FILE, TRUTH_COLUMNS)
        return dict(read_tracks(path, self.site)) if path else {}

    @cached_property
    def _marks(self) -> list[TimedMark]:
        path = self._existing(MARKS_FILE, marks.COLUMNS)
        return read_marks(path, self.site) if path else []

    def _existing(self, name: str, columns: Collection[str]) -> Path | None:
        if path := find(self._folder, name):
            with open_table(path, ("time", "device")) as table:
                for title in (title for title in table.titles if title and column_key(title) not in columns):
                    raise InputError(f"changing this file would lose its column {quote(title)}; move it away", path)
        return path

    def _store_truth(self, truth: dict[str, Track]) -> None:
        truth = {device: track for device, track in truth.items() if len(track.time)}
        path = find(self._folder, TRUTH_FILE) or self._folder / TRUTH_FILE
        if truth:
            with replacing(path, private=True) as draft:
                write_truth(draft, truth)
        else:
            path.unlink(missing_ok=True)
        self._truth = truth

    def _store_marks(self, timed: list[TimedMark]) -> None:
        with replacing(find(self._folder, MARKS_FILE) or self._folder / MARKS_FILE, private=True) as draft:
            write_marks(draft, timed)
        self._marks = timed
