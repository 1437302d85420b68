"""A recording: a folder with a site, a log of observations and, perhaps, the truth."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from peerfix.formats.clearances import Clearances, read_clearances, write_clearances
from peerfix.formats.files import new_folder
from peerfix.formats.logs import read_log, write_log
from peerfix.formats.site_file import load_site
from peerfix.formats.site_writing import format_site
from peerfix.formats.tracks import Tracks, read_tracks, write_truth
from peerfix.shared.errors import InputError
from peerfix.shared.names import IRK_PREFIX
from peerfix.shared.observations import Log, Rows
from peerfix.shared.site import Site

SITE_FILE, OBSERVATIONS_FILE, TRUTH_FILE = "site.toml", "observations.csv", "truth.csv"
CLEARANCE_FILE = "clearance.csv"


@dataclass(frozen=True)
class Recording:
    site: Site
    log: Log
    truth: Tracks | None = None
    clearances: Clearances | None = None

    @property
    def agents(self) -> list[str]:
        """Every listed device, and everything that listens."""
        return sorted({*self.site.devices, *self.log.receivers})

    def with_rows(self, rows: Rows) -> "Recording":
        return replace(self, log=replace(self.log, rows=rows))

    def without_channels(self) -> "Recording":
        """As radios that name no channel would have recorded it."""
        return self.with_rows(self.log.rows._replace(channel=np.zeros_like(self.log.rows.channel)))

    def save(self, folder: str | os.PathLike[str], site_text: str | None = None) -> None:
        """Write to a new or empty folder. `site_text` is the site's own file, to keep its comments."""
        if site_text and IRK_PREFIX in site_text.lower():
            site_text = None  # the keys are secrets
        with new_folder(Path(folder)) as draft:
            (draft / SITE_FILE).write_text(site_text or format_site(self.site), encoding="utf-8")
            write_log(draft / OBSERVATIONS_FILE, self.log)
            if self.truth is not None:
                write_truth(draft / TRUTH_FILE, self.truth)
            if self.clearances is not None:
                write_clearances(draft / CLEARANCE_FILE, self.clearances)


def load_recording(folder: str | os.PathLike[str], site: Site | None = None) -> Recording:
    """Read a recording. A `site` takes the place of the folder's own site file."""
    folder = Path(folder)
    site = site or load_site(require(folder, SITE_FILE), check=False)
    truth, near = find(folder, TRUTH_FILE), find(folder, CLEARANCE_FILE)
    log = read_log(require(folder, OBSERVATIONS_FILE), site)
    return Recording(
        site, log, read_tracks(truth, site.id_of) if truth else None, read_clearances(near, site) if near else None
    )


def require_one_site(recordings: Sequence[Recording]) -> Site:
    if len({recording.site.geometry for recording in recordings}) > 1:
        raise InputError("a model belongs to one site, but these recordings differ in their anchors or bounds")
    return recordings[0].site


def find(folder: Path, name: str) -> Path | None:
    """The folder's file of that name, in any letter case, plain or gzipped."""
    if not folder.is_dir():
        problem = "this is not a folder" if folder.exists() else "no such folder"
        raise InputError(f"{problem}; a recording is a folder with {SITE_FILE} and {OBSERVATIONS_FILE}", folder)
    found = sorted(path for path in folder.iterdir() if path.name.lower() in (name, f"{name}.gz"))
    if len(found) > 1:
        raise InputError(f"both {found[0].name} and {found[1].name} are here; keep one", folder)
    return found[0] if found else None


def require(folder: Path, name: str) -> Path:
    path = find(folder, name)
    if path is None:
        raise InputError(f"there is no {name} here", folder)
    return path


def files_of(folder: Path) -> list[Path]:
    return [path for name in (SITE_FILE, OBSERVATIONS_FILE, TRUTH_FILE, CLEARANCE_FILE) if (path := find(folder, name))]
