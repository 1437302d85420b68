"""Reading an ESPresense-companion `config.yaml`, with errors that name the line and quote no password."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from peerfix.shared.errors import InputError, locate
from peerfix.shared.site import COORDINATE_LIMIT

MAX_BYTES = 1 << 20
_log = logging.getLogger(__name__)

Point3 = tuple[float, float, float]


class Entry(dict[str, Any]):
    line = 1


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, so a room called `no` or `010` is not changed. Mappings know their line."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        entry = Entry({str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()})
        entry.line = node.start_mark.line + 1
        return entry

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._aliases = getattr(self, "_aliases", 0) + self.check_event(yaml.AliasEvent)
        if self._aliases > 1000:
            raise yaml.MarkedYAMLError(problem="over 1000 aliases", problem_mark=self.get_mark())
        return super().compose_node(parent, index)


class Configuration:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"a configuration may hold at most {MAX_BYTES >> 20} MB", path)
        try:
            top = yaml.load(content, _Loader)
        except yaml.MarkedYAMLError as error:  # its full text would quote the file, passwords and all
            raise InputError(
                f"not valid YAML: {error.problem}", path, error.problem_mark.line + 1 if error.problem_mark else None
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise InputError("not YAML in UTF-8, or nested too deeply", path) from None
        if not isinstance(top, Entry):
            raise InputError("this is not an ESPresense-companion configuration", path, 1)
        self.top = top

    def fault(self, entry: Entry, cause: str) -> InputError:
        return InputError(cause, self.path, entry.line)

    def warn(self, entry: Entry, text: str) -> None:
        _log.warning(locate(text, self.path, entry.line))

    def entries(self, parent: Entry, key: str) -> list[Entry]:
        entries = parent.get(key) or []
        if not isinstance(entries, list) or not all(isinstance(entry, Entry) for entry in entries):
            raise self.fault(parent, f"{key} must be a list of entries")
        return entries

    def text(self, entry: Entry, key: str) -> str:
        given = entry.get(key, "")
        if not isinstance(given, str):
            raise self.fault(entry, f"{key} must be text; put it in quotes")
        return given.strip()

    def id(self, entry: Entry) -> str:
        """As the companion takes it: the id, or else the name in snake case."""
        name = self.text(entry, "name")
        given = self.text(entry, "id") or snake_case(name) or name
        if not given:
            raise self.fault(entry, "this entry needs a name or an id")
        return given

    def points(self, entry: Entry, key: str, least: int) -> list[Point3]:
        """Empty if they are left out."""
        given = entry.get(key) or []
        if not isinstance(given, list) or 0 < len(given) < least:
            raise self.fault(entry, f"{key} must list at least {least} points")
        return [self.point(entry, point) for point in given]

    def point(self, entry: Entry, point: object) -> Point3:
        try:
            if not isinstance(point, list) or len(point) not in (2, 3):
                raise ValueError
            x, y, z = (*map(float, point), 0.0)[:3]
            if not all(abs(value) < COORDINATE_LIMIT for value in (x, y, z)):
                raise ValueError
        except (ValueError, TypeError):
            raise self.fault(entry, "a point must be [x, y] or [x, y, z], with decimal points") from None
        return x, y, z


def snake_case(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).strip("_").lower()
