"""A radio map: the level to expect from each anchor in each cell of a site."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.site import Bounds, Site


@dataclass(frozen=True)
class Grid:
    """Equal cells that tile the bounds, numbered row by row from the south-west."""

    bounds: Bounds
    columns: int
    rows: int

    @property
    def cell_size(self) -> Floats:
        return np.subtract(self.bounds[2:], self.bounds[:2]) / (self.columns, self.rows)

    def centres(self) -> Floats:
        rows, columns = np.divmod(np.arange(self.rows * self.columns), self.columns)
        centres: Floats = self.bounds[:2] + (np.column_stack([columns, rows]) + 0.5) * self.cell_size
        return centres

    def cells(self, x: Floats, y: Floats) -> Integers:
        width, height = self.cell_size
        column = np.clip((x - self.bounds.west) / width, 0, self.columns - 1).astype(int)
        row = np.clip((y - self.bounds.south) / height, 0, self.rows - 1).astype(int)
        cells: Integers = row * self.columns + column
        return cells


@dataclass(frozen=True)
class RadioMap:
    site: str
    geometry: int
    grid: Grid
    anchors: list[str]
    levels: Floats
    """dBm per anchor and cell, as the surveying device heard it."""
    doubts: Floats
    """The standard deviation of each level, in dB."""
    gaps: Floats
    """Metres from each cell to the nearest surveyed place."""
    path: Path | None = None

    @cached_property
    def rows(self) -> dict[str, int]:
        return {anchor: row for row, anchor in enumerate(self.anchors)}

    def require_site(self, site: Site) -> None:
        site.require_geometry(self.geometry, self.site, "calibration", "calibrate", self.path)
