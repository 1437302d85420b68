"""The files in a recording's folder, and reading a log that lies in several."""

import math
from pathlib import Path

from peerfix.formats.archive import Archive
from peerfix.formats.files import RECORDING_FILES
from peerfix.formats.logs import read_log
from peerfix.formats.moments import ALWAYS, Moment, Span, nothing_within, read_span
from peerfix.shared.errors import InputError
from peerfix.shared.observations import Log
from peerfix.shared.site import Site

SITE_FILE, OBSERVATIONS_FILE, TRUTH_FILE, MARKS_FILE, CLEARANCE_FILE = RECORDING_FILES
_ATTEMPTS = 3  # to read a recording whose recorder closes a part meanwhile
_DISORDER = 120.0  # s by which a recorder's row may be older than one before it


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
    archive = Archive(folder)
    archived = [*(part.path for part in archive.parts()), *(path for _, path in archive.sites())]
    return [path for name in RECORDING_FILES if (path := find(folder, name))] + archived


def read_observations(folder: Path, site: Site, start: Moment = None, end: Moment = None) -> tuple[Log, Span]:
    """The log, which holds at least the span that is returned with it."""
    archive = Archive(folder)
    dated = [part.span for part in archive.parts() if part.span != ALWAYS]
    if not archive.parts():
        log = read_log(require(folder, OBSERVATIONS_FILE), site)
        return log, read_span(start, end, log.span[0])
    span = read_span(start, end, dated[0][0]) if dated else ALWAYS
    for attempts_left in reversed(range(_ATTEMPTS)):
        parts, newest = archive.parts(span), find(folder, OBSERVATIONS_FILE)
        paths = [part.path for part in parts]
        if newest and not (dated and span[1] < dated[-1][1] - _DISORDER and _begins_after(newest, span[1])):
            paths.append(newest)
        try:
            if not paths:
                raise nothing_within(span, (dated[0][0], math.inf))
            log = read_log(paths[-1], site, paths[:-1], span)
        except InputError:
            if archive.parts(span) == parts or not attempts_left:
                raise
        else:
            if {part.token for part in archive.parts(span)} <= {part.token for part in parts}:
                break
    return log, span if dated else read_span(start, end, log.span[0])


def _begins_after(path: Path, time: float) -> bool:
    return (first := first_time(path)) is not None and first > time + _DISORDER


def first_time(path: Path) -> float | None:
    """That of the first row of a table as a recorder writes it."""
    with path.open("rb") as file:
        file.readline(1000)
        try:
            return float(file.readline(1000).partition(b",")[0])
        except ValueError:
            return None
