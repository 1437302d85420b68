"""The folder `earlier` in a long recording: closed parts of the log, and the site as it was before each edit.

Names say which times a file covers, so that a reader can pass over it unopened.
"""

import gzip
import logging
import math
import re
import secrets
import shutil
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from peerfix.formats.cells import Times
from peerfix.formats.files import PRIVATE_FOLDER, replacing, write_secret
from peerfix.formats.logs import open_log
from peerfix.formats.moments import ALWAYS, Span
from peerfix.shared.errors import InputError

FOLDER = "earlier"
_STAMP, _STAMP_FORMAT = r"\d{8}T\d{6}Z", "%Y%m%dT%H%M%S%z"
_PART = re.compile(rf"observations-(?:({_STAMP})-({_STAMP})-)?([0-9a-f]{{8}})\.csv(\.gz)?")
_SITE = re.compile(rf"site-until-({_STAMP})\.toml")
_COMPRESSION = 5  # above this, gzip takes several times as long for a few percent
_log = logging.getLogger(__name__)


class Part(NamedTuple):
    span: Span
    """`ALWAYS` until the part has been looked through."""
    path: Path
    token: str
    """Stays the same when the part is compressed."""

    @property
    def packed(self) -> bool:
        return self.path.suffix == ".gz" and self.span != ALWAYS


def _stamp(seconds: int) -> str:
    return datetime.fromtimestamp(max(seconds, 0), UTC).strftime(_STAMP_FORMAT).replace("+0000", "Z")


def _seconds(stamp: str) -> float:
    return datetime.strptime(stamp, _STAMP_FORMAT).timestamp()


class Archive:
    def __init__(self, recording: Path) -> None:
        self._folder = recording / FOLDER
        self._packing = threading.Lock()

    def parts(self, span: Span = ALWAYS) -> list[Part]:
        """Those that may hold times within `span`, oldest first."""
        # A crash between writing the compressed part and deleting the plain one leaves both.
        best = {part.token: part for part in sorted(self._all_parts(), key=lambda part: part.packed)}
        return sorted(part for part in best.values() if part.span[0] <= span[1] and span[0] <= part.span[1])

    def sites(self) -> list[tuple[float, Path]]:
        """Each earlier site file with the time until which it held, oldest first."""
        return sorted((_seconds(found[1]), path) for found, path in self._named(_SITE))

    def add_site(self, text: str, until: float) -> None:
        self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        path = self._folder / f"site-until-{_stamp(math.ceil(until))}.toml"
        if not path.exists():  # or else this site held for less than a second
            write_secret(path, text)

    def add_part(self, table: Path, span: Span = ALWAYS) -> None:
        """Move a closed table of observations in here. A rename, so that no crash loses or repeats a row."""
        self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        table.rename(self._path(span, secrets.token_hex(4), gzipped=table.suffix.lower() == ".gz"))

    def pack_in_background(self) -> threading.Thread:
        """What an exit cuts short is done again by the next recorder."""
        thread = threading.Thread(target=self._pack_all, name="compressing", daemon=True)
        thread.start()
        return thread

    def forget_before(self, time: float) -> None:
        for path in [part.path for part in self._all_parts() if part.span[1] < time]:
            path.unlink(missing_ok=True)
        for path in [path for until, path in self.sites() if until < time]:
            path.unlink()

    def _named(self, pattern: re.Pattern[str]) -> list[tuple[re.Match[str], Path]]:
        paths = self._folder.iterdir() if self._folder.is_dir() else ()
        return [(found, path) for path in paths if (found := pattern.fullmatch(path.name))]

    def _all_parts(self) -> list[Part]:
        return [
            Part((_seconds(found[1]), _seconds(found[2])) if found[1] else ALWAYS, path, found[3])
            for found, path in self._named(_PART)
        ]

    def _path(self, span: Span, token: str, gzipped: bool) -> Path:
        times = "" if span == ALWAYS else f"{_stamp(math.floor(span[0]))}-{_stamp(math.ceil(span[1]))}-"
        return self._folder / f"observations-{times}{token}.csv{'.gz' * gzipped}"

    def _pack_all(self) -> None:
        with self._packing:
            for draft in self._folder.glob(".*-observations-*.csv.gz"):
                draft.unlink(missing_ok=True)
            for part in [part for part in self._all_parts() if not part.packed]:
                try:
                    self._pack(part)
                except (InputError, OSError) as error:
                    _log.warning("%s stays uncompressed: %s", part.path, error)

    def _pack(self, part: Part) -> None:
        packed = self._path(_span_of(part.path) if part.span == ALWAYS else part.span, part.token, gzipped=True)
        if part.path.suffix == ".gz":
            part.path.rename(packed)
            return
        with (
            replacing(packed, private=True) as draft,
            part.path.open("rb") as plain,
            gzip.open(draft, "wb", _COMPRESSION) as compressed,
        ):
            shutil.copyfileobj(plain, compressed, 1 << 20)
        part.path.unlink()


def _span_of(path: Path) -> Span:
    times, first, last = Times(), math.inf, 0.0
    with open_log(path) as table:
        for block in table.blocks(("time",)):
            read = times.read(block["time"])
            first, last = min(first, float(read.min())), max(last, float(read.max()))
    return min(first, last), last
