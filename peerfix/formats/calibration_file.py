"""The file of a radio map: lessons from a survey, from a replay, or from an agent's own use."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from peerfix.formats.files import CALIBRATION, writing
from peerfix.formats.lessons import anchors_unchanged, from_lesson, to_lesson
from peerfix.models.layout import Layout, Places, layout_of
from peerfix.models.survey import Survey, Surveys
from peerfix.shared.errors import InputError, quote, require_version
from peerfix.shared.lessons import Lesson, Lessons
from peerfix.shared.site import Bounds, Site

FORMAT_VERSION = 2
MAX_BYTES = 256 << 20
_KIND = "peerfix calibration"
_GRID_STEP_DB = 0.125  # version 1 stores whole multiples of this
_GRID_REACH, _GRID_VISITS_PER_M2 = 0.35, 20.0  # m from a surveyed place, within which its cells become spots


class _Header(msgspec.Struct):
    kind: str
    version: int


class _File(_Header):
    site: str
    lessons: dict[str, Lesson]
    forgotten: int = 0


class _GridFile(_Header):
    """Version 1: a level for each anchor in every cell of one floor, and each cell's distance from the survey."""

    site: str
    geometry: int
    bounds: Bounds
    columns: Annotated[int, msgspec.Meta(ge=1)]
    rows: Annotated[int, msgspec.Meta(ge=1)]
    anchors: list[str]
    levels: bytes
    gaps: bytes

    def __post_init__(self) -> None:
        cells, (west, south, east, north) = self.rows * self.columns, self.bounds
        whole = len(self.gaps) == 2 * cells and len(self.levels) == 2 * cells * len(self.anchors)
        if not (whole and west < east and south < north):
            raise ValueError

    def to_lesson(self, layout: Layout) -> Lesson:
        levels, gaps = (np.frombuffer(packed, "<i2") * _GRID_STEP_DB for packed in (self.levels, self.gaps))
        cells = np.flatnonzero(gaps < _GRID_REACH)
        size = np.subtract(self.bounds[2:], self.bounds[:2]) / (self.columns, self.rows)
        centres = (np.column_stack(np.divmod(cells, self.columns)[::-1]) + 0.5) * size
        x, y = (centres + np.subtract(self.bounds[:2], layout.origin)).T
        all_levels, weights = np.zeros((2, len(cells), len(layout.anchors)), np.float32)
        for anchor, row in zip(self.anchors, levels.reshape(len(self.anchors), -1), strict=True):
            if (column := layout.anchor_numbers.get(anchor)) is not None:
                all_levels[:, column], weights[:, column] = row[cells], _GRID_VISITS_PER_M2 * size.prod()
        told = Survey(Places(x, y, layout.zones_at(np.zeros(len(x), int), x, y)), all_levels, weights)
        return to_lesson(layout, Surveys(Survey.empty(layout), told.merged(layout)))


@dataclass(frozen=True)
class Calibration:
    site: str
    lessons: Lessons
    forgotten: int = 0
    """In an agent's own file: the number of the last order to forget that it obeyed."""
    path: Path | None = None

    def lessons_for(self, site: Site) -> Lessons:
        """Raises `InputError` if this is of another site. Of an edited one, what still holds is used."""
        layout = layout_of(site)
        try:
            for lesson in self.lessons.values():
                from_lesson(layout, lesson)
        except ValueError as error:
            raise InputError(f"this calibration is damaged: {error}", self.path) from None
        unchanged = sum(anchors_unchanged(layout, lesson) for lesson in self.lessons.values())
        if 2 * unchanged < sum(len(lesson.anchors) for lesson in self.lessons.values()):
            cause = f"this calibration is of site {quote(self.site)}, and most anchors here differ"
            raise InputError(f"{cause}; run `peerfix calibrate` on data of this site", self.path)
        return self.lessons

    def save(self, path: str | os.PathLike[str]) -> None:
        with writing(Path(path), CALIBRATION) as draft:
            draft.write_bytes(self._encoded())

    def _encoded(self) -> bytes:
        return msgspec.msgpack.encode(_File(_KIND, FORMAT_VERSION, self.site, dict(self.lessons), self.forgotten))


@dataclass(frozen=True, kw_only=True)
class _GridCalibration(Calibration):
    """A file of version 1 does not say where its anchors stood, so it becomes a lesson when it meets its site."""

    grid: _GridFile
    content: bytes

    def lessons_for(self, site: Site) -> Lessons:
        site.require_geometry(self.grid.geometry, self.site, "calibration", "calibrate", self.path)
        if not self.lessons:
            object.__setattr__(self, "lessons", {"survey": self.grid.to_lesson(layout_of(site))})
        return super().lessons_for(site)

    def _encoded(self) -> bytes:
        return self.content


def load_calibration(path: str | os.PathLike[str]) -> Calibration:
    """Read a file from `peerfix calibrate` or `peerfix replay --save-map`, or one that an agent keeps."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
        header = msgspec.msgpack.decode(content, type=_Header)
        if header.kind != _KIND:
            raise ValueError
        if header.version == 1:
            grid = msgspec.msgpack.decode(content, type=_GridFile)
            return _GridCalibration(grid.site, {}, path=path, grid=grid, content=content)
        require_version(header.version, FORMAT_VERSION, "calibration", path)
        stored = msgspec.msgpack.decode(content, type=_File)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (ValueError, RecursionError):
        raise InputError("this is not a whole file from `peerfix calibrate`", path) from None
    return Calibration(stored.site, stored.lessons, stored.forgotten, path)
