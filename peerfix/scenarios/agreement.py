"""How well fixes name the true room, or the true floor."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peerfix.formats.cells import Labels
from peerfix.shared.arrays import Flags, Floats


@dataclass(frozen=True)
class Agreement:
    """A row per row of the truth that names one, each device's in order of time."""

    time: Floats
    follows: Flags
    """Whether the row before is the same device's last one."""
    true: Labels
    given: Labels
    """'' where there was no fix, or it named none."""
    names: Mapping[str, str] = field(default_factory=dict)

    def shown(self, label: str) -> str:
        """For people, to whom the id of a room with a Greek or a Chinese name says nothing."""
        return self.names.get(label, label) or "(none)"

    @property
    def right(self) -> float:
        """The share of the rows."""
        return float(np.mean(self.true == self.given))

    @property
    def changes(self) -> int:
        """From one row to the next. Losing the room and finding it again are two."""
        return int(self._changed(self.given).sum())

    @property
    def true_changes(self) -> int:
        return int(self._changed(self.true).sum())

    @property
    def changes_per_true_change(self) -> float | None:
        return self.changes / self.true_changes if self.true_changes else None

    @property
    def delays(self) -> Floats:
        """Seconds from each true change to the first right row. Infinite if the truth moves on before that."""
        changed = self._changed(self.true)
        starts = np.flatnonzero(changed | ~self.follows)
        ends = np.append(starts[1:], len(changed))
        right = np.append(np.flatnonzero(self.true == self.given), len(changed))
        found = right[np.searchsorted(right, starts)]
        delays: Floats = np.where(found < ends, np.append(self.time, np.inf)[found] - self.time[starts], np.inf)
        return delays[changed[starts]]

    @property
    def median_delay(self) -> float | None:
        """None if nothing changed, or half of the changes were never followed."""
        median = float(np.median(self.delays)) if self.true_changes else np.inf
        return median if np.isfinite(median) else None

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts of rows, by what was true and then by what was given."""
        table: dict[str, dict[str, int]] = {}
        for (true, given), count in sorted(Counter(zip(self.true, self.given, strict=True)).items()):
            table.setdefault(true, {})[given] = count
        return table

    def summary(self) -> dict[str, Any]:
        figures = "right", "changes", "true_changes", "changes_per_true_change", "median_delay", "confusion"
        return {"points": len(self.true)} | {name: getattr(self, name) for name in figures}

    def _changed(self, labels: Labels) -> Flags:
        changed: Flags = self.follows & (labels != np.roll(labels, 1))
        return changed
