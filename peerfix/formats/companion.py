"""Turn an ESPresense-companion `config.yaml` into a site."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.names import IRK_PREFIX, canonical_identity, to_id
from peerfix.shared.site import COORDINATE_LIMIT, Anchor, Bounds, Device, Plan, Room, Site

MAX_BYTES = 1 << 20
_log = logging.getLogger(__name__)


class _Entry(dict[str, Any]):
    line = 1


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, so a room called `no` or `010` is not changed. Mappings know their line."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        entry = _Entry({str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()})
        entry.line = node.start_mark.line + 1
        return entry

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._aliases = getattr(self, "_aliases", 0) + self.check_event(yaml.AliasEvent)
        if self._aliases > 1000:
            raise yaml.MarkedYAMLError(problem="over 1000 aliases", problem_mark=self.get_mark())
        return super().compose_node(parent, index)


def import_companion(path: Path) -> Site:
    return _Importer(path).site()


class _Importer:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"a configuration may hold at most {MAX_BYTES >> 20} MB", path)
        try:
            self._top = yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:  # its full text would quote the file, passwords and all
            raise InputError(
                f"not valid YAML: {error.problem}", path, error.problem_mark.line + 1 if error.problem_mark else None
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise InputError("not YAML in UTF-8, or nested too deeply", path) from None
        if not isinstance(self._top, _Entry):
            raise InputError("this is not an ESPresense-companion configuration", path, 1)

    def site(self) -> Site:
        floors, rooms, corners = {}, {}, []
        for floor in self._entries(self._top, "floors"):
            name, box = self._id(floor), self._points(floor, "bounds", 2)
            floors[name] = min(point[2] for point in box)
            corners += box
            for room in self._entries(floor, "rooms"):
                outline = [(x, y) for x, y, _ in self._points(room, "points", 3)]
                own = to_id(self._id(room))
                own = to_id(f"{name}_{own}") if own in rooms else own
                outline = outline[:-1] if outline[0] == outline[-1] else outline
                rooms[own] = Room(tuple(outline), str(room.get("name", "")), to_id(name))
        if not floors:
            raise InputError("there are no floors", self._path, 1)
        anchors = dict(self._anchors(floors))
        if not anchors:
            raise InputError("there are no nodes with a point", self._path, 1)
        xs, ys, _ = zip(*corners, strict=True)
        devices = dict(self._devices(set(anchors)))
        return Site(
            "home",
            Bounds(min(xs), min(ys), max(xs), max(ys)),
            anchors,
            devices,
            rooms,
            {to_id(name): Plan() for name in floors},
        )

    def _anchors(self, floors: dict[str, float]) -> Iterator[tuple[str, Anchor]]:
        seen = set()
        for node in self._entries(self._top, "nodes"):
            name = self._id(node)
            if "point" not in node or "false" in (str(node.get(key)).lower() for key in ("enabled", "stationary")):
                _log.warning(locate(f"leaving out {quote(name)}: off, or with no fixed point", self._path, node.line))
                continue
            if to_id(name).lower() in seen:
                raise InputError(f"two nodes are called {quote(name)}", self._path, node.line)
            seen.add(to_id(name).lower())
            x, y, z = self._point(node, node["point"])
            # A node may be listed for several floors; it stands on the highest that is not above it.
            named = node.get("floors") or list(floors)
            wanted = {str(floor).lower() for floor in (named if isinstance(named, list) else [named])}
            listed = [floor for floor in floors if floor.lower() in wanted]
            if len(listed) < len(wanted):
                raise InputError(f"a floor of {quote(name)} is not among {', '.join(floors)}", self._path, node.line)
            floor = max(listed, key=lambda of: (floors[of] <= z, -abs(z - floors[of])))
            identities = () if to_id(name) == name else (f"espresense:{name.lower()}",)
            yield to_id(name), Anchor(x, y, floor=to_id(floor), z=round(z - floors[floor], 3), identities=identities)

    def _devices(self, taken: set[str]) -> Iterator[tuple[str, Device]]:
        for number, device in enumerate(self._entries(self._top, "devices"), 1):
            given = str(device.get("id", "*"))
            if "*" in given:  # a pattern would take in bystanders
                _log.warning(
                    locate("leaving out a device that is a pattern; list each by its id", self._path, device.line)
                )
                continue
            name = to_id(
                _snake_case(str(device.get("name") or ("" if given.startswith(IRK_PREFIX) else given))) or "device"
            )
            name = f"{name[:56]}_{number}" if name in taken else name
            taken.add(name)
            yield name, Device(identities=(canonical_identity(given) or f"espresense:{given.lower()}",))

    def _entries(self, parent: _Entry, key: str) -> list[_Entry]:
        entries = parent.get(key) or []
        if not isinstance(entries, list) or not all(isinstance(entry, _Entry) for entry in entries):
            raise InputError(f"{key} must be a list of entries", self._path, parent.line)
        return entries

    def _id(self, entry: _Entry) -> str:
        given = entry.get("id") or entry.get("name")
        if not given or not isinstance(given, str):
            raise InputError("this entry needs a name or an id", self._path, entry.line)
        return given if entry.get("id") else _snake_case(given)

    def _points(self, entry: _Entry, key: str, least: int) -> list[tuple[float, float, float]]:
        if not isinstance(entry.get(key), list) or len(entry[key]) < least:
            raise InputError(f"{key} must list at least {least} points", self._path, entry.line)
        return [self._point(entry, point) for point in entry[key]]

    def _point(self, entry: _Entry, point: object) -> tuple[float, float, float]:
        try:
            if not isinstance(point, list) or len(point) not in (2, 3):
                raise ValueError
            x, y, z = (*map(float, point), 0.0)[:3]
            if not all(abs(value) < COORDINATE_LIMIT for value in (x, y, z)):
                raise ValueError
        except (ValueError, TypeError):
            raise InputError(
                "a point must be [x, y] or [x, y, z], with decimal points", self._path, entry.line
            ) from None
        return x, y, z


def _snake_case(name: str) -> str:
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).strip("_").lower()
