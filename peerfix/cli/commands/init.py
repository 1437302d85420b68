"""Write a commented site file to fill in."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.formats.files import replacing
from peerfix.formats.site_file import TEMPLATE
from peerfix.shared.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, nargs="?", default=Path("site.toml"), help="a file or folder (site.toml)")


def run(arguments: Namespace) -> None:
    path = arguments.path / "site.toml" if arguments.path.is_dir() else arguments.path
    if path.is_file():
        raise InputError("this exists already, and was left as it is", path)
    with replacing(path) as draft:
        draft.write_text(TEMPLATE, encoding="utf-8")
    print(f"Wrote {path}. Put your own bounds and anchors in it.")
