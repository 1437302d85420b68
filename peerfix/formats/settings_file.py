"""A TOML file of options for the live commands."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from peerfix.shared.errors import InputError, quote

_MAX_CHARACTERS = 64 << 10


class Setting(NamedTuple):
    name: str
    """As the user wrote it: a key of the file, or a variable."""
    value: object
    path: Path | None = None
    line: int | None = None

    def error(self, complaint: str) -> InputError:
        return InputError(f"{quote(self.name)} {complaint}", self.path, self.line)


def read_settings(path: Path) -> dict[str, Setting]:
    """By key, in lower case and with `_` for `-`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it as UTF-8", path) from None
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"a settings file may hold at most {_MAX_CHARACTERS >> 10} kB", path)
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}", path) from None
    lines: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if key := re.match(r"""[\s\["']*([\w-]+)""", line):
            lines.setdefault(key[1], number)
    settings: dict[str, Setting] = {}
    for written, value in table.items():
        name, setting = written.lower().replace("-", "_"), Setting(written, value, path, lines.get(written))
        if name in settings:
            raise setting.error(f"repeats {quote(settings[name].name)}")
        settings[name] = setting
    return settings
