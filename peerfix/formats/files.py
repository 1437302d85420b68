"""Writing results so that a failure leaves what was there before."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from peerfix.shared.errors import InputError


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{secrets.token_hex(4)}-{path.name}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError("this is a folder; give a file name", path)
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    draft = _draft_beside(path)
    try:
        draft.touch()
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None
    try:
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` if the block succeeds. Nothing is overwritten."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError("this exists already; name a new or empty folder", path)
    draft = _draft_beside(path.resolve())
    draft.mkdir()
    try:
        yield draft
        path.mkdir(exist_ok=True)
        for entry in draft.iterdir():
            entry.rename(path / entry.name)
    finally:
        shutil.rmtree(draft)


def write_secret(path: Path, text: str) -> None:
    """Nobody else can read the file at any moment."""
    draft = _draft_beside(path)
    try:
        draft.touch(0o600, exist_ok=False)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwrite(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError("this is one of the inputs; write the result somewhere else", output)
