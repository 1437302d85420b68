"""Writing files so that nothing is lost or leaked: a failure or a power cut leaves what was there before."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from peerfix.shared.errors import InputError

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
RECORDING_FILES = ("site.toml", "observations.csv", "truth.csv", "marks.csv", "clearance.csv")
_BYTES_RECOGNISED = 16 << 20  # the largest model, whose marks lie at its end


class Kind(NamedTuple):
    """A kind of result. A command may replace an earlier result of the same kind, and nothing else."""

    name: str
    """For messages, such as 'a calibration'."""
    signature: bytes
    """A regular expression that matches such a file from its first byte, and no other file."""
    private: bool = False
    """It tells where people were, so only its owner may read it."""


CALIBRATION = Kind("a calibration", rb".\xa4kind\xb3peerfix calibration", private=True)
RANGE_MODEL = Kind("a range network", rb"\x08.:.*peerfix\.range_network")
SHADOW_MODEL = Kind("a network for the method 'channels'", rb"\x08.:.*peerfix\.shadow_networks")
TRACKER_MODEL = Kind("a tracker network", rb"\x08.\x12\x07pytorch.*next_memory")
DETECTOR_MODEL = Kind("a shadowing network", rb"\x08.\x12\x07pytorch.*next_states")


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a `path` that is one of the command's inputs, or holds anything but an earlier result of this kind.

    Call it before long work. `writing` checks the kind again.
    """
    _refuse_folder(path)
    refuse_overwrite(path, inputs)
    if not path.is_file():
        return
    with path.open("rb") as file:
        content = file.read(_BYTES_RECOGNISED)
    if content and not re.match(kind.signature, content, re.DOTALL):
        cause = f"this exists and is not {kind.name} from peerfix, so it was left as it is"
        raise InputError(f"{cause}; delete it, or write the result somewhere else", path)


@contextmanager
def writing(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """`replacing`, for a command's result: checked by `check_output`, and as private as its kind."""
    check_output(path, kind, inputs)
    with replacing(path, private=kind.private) as draft:
        yield draft


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds.

    Nobody else can read a private file at any moment. Any other keeps the mode of the file that it replaces.
    """
    _refuse_folder(path)
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    draft = _draft_beside(path)
    try:
        draft.touch(PRIVATE_FILE if private else 0o666, exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None
    try:
        if path.exists() and not private:
            shutil.copymode(path, draft)
        yield draft
        _flush(draft)
        draft.replace(path)
        _flush_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def check_new_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError("this exists already; name a new or empty folder", path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` if the block succeeds. Nothing is overwritten; all is private."""
    check_new_folder(path)
    path = path.resolve()
    draft = _draft_beside(path)
    draft.mkdir(PRIVATE_FOLDER)
    try:
        yield draft
        for entry in draft.rglob("*"):
            _restrict(entry)
            (_flush_folder if entry.is_dir() else _flush)(entry)
        if path.exists():  # it may be a shell's working folder, so it is filled and not replaced
            check_new_folder(path)
            _restrict(path)
            for entry in draft.iterdir():
                entry.rename(path / entry.name)
        else:
            draft.rename(path)
        _flush_folder(path)
        _flush_folder(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_secret(path: Path, content: str | bytes) -> None:
    """Replace a file with one that only its owner can read."""
    with replacing(path, private=True) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`, for a private file that is added to in place."""
    return os.open(path, flags, PRIVATE_FILE)


def refuse_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError("this is one of the inputs; write the result somewhere else", output)
    reserved = output.name.lower().removesuffix(".gz") in RECORDING_FILES
    if reserved and not output.exists() and output.with_name(RECORDING_FILES[0]).exists():
        raise InputError("a file of this name would become part of the recording in its folder; choose another", output)


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise InputError("this is a folder; give a file name", path)


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{secrets.token_hex(4)}-{path.name}")


def _restrict(path: Path) -> None:
    with suppress(PermissionError):  # FAT has no modes, and somebody else's folder keeps its own
        path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)


def _flush(path: Path) -> None:
    """Before a rename, or a power cut can leave the new name on an empty file."""
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        _flush(folder)
