"""Turn an ESPresense-companion `config.yaml` into a site."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from peerfix.formats.companion_yaml import Configuration, Entry, Point3, snake_case
from peerfix.shared.errors import InputError, quote
from peerfix.shared.keys import hide_keys
from peerfix.shared.names import canonical_identity, claim_id, espresense_slug, is_secret, to_id
from peerfix.shared.patterns import DevicePatterns, is_pattern
from peerfix.shared.site import Anchor, Bounds, Device, Plan, Room, Site

_MAX_FLOORS = 200


@dataclass(eq=False)
class _Floor:
    entry: Entry
    name: str
    box: list[Point3]
    """Its bounds, which may be left out."""
    rooms: list[tuple[str, Room]] = field(default_factory=list)

    @property
    def heights(self) -> tuple[float, float]:
        heights = [z for *_, z in self.box] or [0.0]
        return min(heights), max(heights)

    def surrounds(self, other: "_Floor") -> bool:
        """Whether this is no storey, but a box around the house that catches what is in none."""
        if not (self.box and other.box and other.rooms):
            return False
        around = Bounds.around(point[:2] for point in self.box)
        (low, high), (base, ceiling) = self.heights, other.heights
        below, above = base - low, high - ceiling
        # Some give every storey bounds from the ground up, so one with rooms must reach past both ends.
        taller = min(below, above) > 0 if self.rooms else min(below, above) >= 0 and below + above > 0
        return taller and all(around.contains(x, y) for x, y, _ in other.box)


@dataclass
class _Node:
    entry: Entry
    name: str
    point: Point3
    floors: list[_Floor]
    """Those that it is listed for."""


def import_companion(path: Path) -> Site:
    config = Configuration(path)
    floors = _read_floors(config)
    nodes = _read_nodes(config, floors)
    storeys = _storeys(config, floors, nodes)
    rooms, anchors, patterns = _rooms(floors, storeys), _anchors(config, nodes, storeys), _patterns(config)
    corners = [(x, y) for floor in storeys for x, y, _ in floor.box]
    corners += [point for room in rooms.values() for point in room.points]
    boxed = {floor for floor in storeys if floor.box}
    # A node outside its own storey's bounds is more likely mistyped, which the site's checks then tell.
    corners += [node.point[:2] for node in nodes if node.floors and boxed.isdisjoint(node.floors)]
    return Site(
        "home",
        Bounds.around(corners),
        anchors,
        _devices(config, patterns, anchors),
        rooms,
        {to_id(floor.name): Plan() for floor in storeys},
        espresense=patterns,
    )


def _read_floors(config: Configuration) -> list[_Floor]:
    floors: dict[str, _Floor] = {}
    for entry in config.entries(config.top, "floors"):
        if len(floors) == _MAX_FLOORS:
            raise config.fault(entry, f"there may be at most {_MAX_FLOORS} floors")
        floor = _Floor(entry, config.id(entry), config.points(entry, "bounds", 2))
        if floors.setdefault(to_id(floor.name).lower(), floor) is not floor:
            raise config.fault(entry, f"two floors are called {quote(floor.name)}")
        stated = Bounds.around(point[:2] for point in floor.box) if floor.box else None
        for room in config.entries(entry, "rooms"):
            name, outline = config.id(room), [(x, y) for x, y, _ in config.points(room, "points", 3)]
            if not outline:
                config.warn(room, f"leaving out the room {quote(name)}, which has no points")
                continue
            if stated and not all(stated.contains(*point) for point in outline):
                config.warn(room, f"the room {quote(name)} reaches past its floor's bounds, which grow to hold it")
            outline = outline[:-1] if outline[0] == outline[-1] else outline
            floor.rooms.append((name, Room(tuple(outline), config.text(room, "name"))))
    if not any(floor.box or floor.rooms for floor in floors.values()):
        raise InputError("there are no floors with bounds or rooms", config.path, 1)
    return list(floors.values())


def _read_nodes(config: Configuration, floors: list[_Floor]) -> list[_Node]:
    nodes: dict[str, _Node] = {}
    by_name = {floor.name.lower(): floor for floor in floors}
    for entry in config.entries(config.top, "nodes"):
        name = config.id(entry)
        if not entry.get("point") or "false" in (str(entry.get(key)).lower() for key in ("enabled", "stationary")):
            config.warn(entry, f"leaving out {quote(name)}: off, or with no fixed point")
            continue
        named = entry.get("floors") or []
        listed = [by_name.get(str(floor).lower()) for floor in (named if isinstance(named, list) else [named])]
        if None in listed:
            raise config.fault(entry, f"a floor of {quote(name)} is not among {', '.join(by_name)}")
        node = _Node(entry, name, config.point(entry, entry["point"]), list(filter(None, listed)))
        if nodes.setdefault(to_id(name).lower(), node) is not node:
            raise config.fault(entry, f"two nodes are called {quote(name)}")
    if not nodes:
        raise InputError("there are no nodes with a point; `peerfix init --from-broker` needs none", config.path, 1)
    return list(nodes.values())


def _storeys(config: Configuration, floors: list[_Floor], nodes: list[_Node]) -> list[_Floor]:
    """The floors that people walk on."""
    only_floors = {node.floors[0].name for node in nodes if len(node.floors) == 1}
    storeys = []
    for floor in floors:
        if not (floor.box or floor.rooms or floor.name in only_floors):
            config.warn(floor.entry, f"leaving out the floor {quote(floor.name)}, which has no bounds and no rooms")
        elif any(floor.surrounds(other) for other in floors if other is not floor):
            config.warn(
                floor.entry,
                f"{quote(floor.name)} surrounds other floors, so it is no floor here; its nodes and rooms join those",
            )
        else:
            storeys.append(floor)
    return storeys


def _storey_at(z: float, storeys: list[_Floor]) -> _Floor:
    """The highest that is not above z, or else the lowest."""
    return max(storeys, key=lambda floor: (bool(floor.box), floor.heights[0] <= z, -abs(z - floor.heights[0])))


def _rooms(floors: list[_Floor], storeys: list[_Floor]) -> dict[str, Room]:
    rooms, taken = dict[str, Room](), set[str]()
    for floor in sorted(floors, key=lambda floor: floor not in storeys):  # the house's own choose their ids first
        storey = floor if floor in storeys else _storey_at(0.0, storeys)
        for name, room in floor.rooms:
            id_ = claim_id(taken, name, f"{floor.name}_{name}", f"{name}_{len(rooms) + 1}")
            rooms[id_] = replace(room, floor=to_id(storey.name))
    return rooms


def _anchors(config: Configuration, nodes: list[_Node], storeys: list[_Floor]) -> dict[str, Anchor]:
    anchors, uses = {}, Counter(name for node in nodes for name in _spellings(config, node))
    for node in nodes:
        id_, (x, y, z) = to_id(node.name), node.point
        storey = _storey_at(z, [floor for floor in node.floors if floor in storeys] or storeys)
        height = round(z - storey.heights[0], 3) if storey.box else None
        names = {name for name in _spellings(config, node) if uses[name] == 1 or name == node.name.lower()}
        identities = filter(None, (canonical_identity(f"espresense:{name}") for name in sorted(names - {id_.lower()})))
        anchors[id_] = Anchor(x, y, floor=to_id(storey.name), z=height, identities=tuple(identities))
    return anchors


def _spellings(config: Configuration, node: _Node) -> set[str]:
    """A node publishes under a slug of the name that it was given, which is not always the companion's id for it."""
    given = config.text(node.entry, "id") or config.text(node.entry, "name")
    return {node.name.lower(), espresense_slug(given)}


def _ids_and_names(config: Configuration, key: str) -> list[tuple[str, str]]:
    return [(config.text(entry, "id"), config.text(entry, "name")) for entry in config.entries(config.top, key)]


def _patterns(config: Configuration) -> DevicePatterns:
    """A device with a plain id is listed instead, and its name is only for show."""
    wanted = [(id_, name) for id_, name in _ids_and_names(config, "devices") if not id_ or is_pattern(id_)]
    unwanted = _ids_and_names(config, "exclude_devices")
    columns = ([pair[place] for pair in pairs] for pairs in (wanted, unwanted) for place in (0, 1))
    return DevicePatterns(*(tuple(dict.fromkeys(filter(None, column))) for column in columns))


def _devices(config: Configuration, patterns: DevicePatterns, anchors: dict[str, Anchor]) -> dict[str, Device]:
    devices, taken, seen = {}, {name.lower() for name in anchors}, set()
    for number, entry in enumerate(config.entries(config.top, "devices"), 1):
        given, name = config.text(entry, "id"), config.text(entry, "name")
        if not given or is_pattern(given):
            continue
        identity = canonical_identity(given) or canonical_identity(f"espresense:{given}")
        if identity is None:
            raise config.fault(entry, "this id cannot be part of an MQTT topic")
        if identity in seen or patterns.ignores(given, name):
            config.warn(entry, "leaving out a device that is listed twice, or is among exclude_devices")
            continue
        seen.add(identity)
        name = "" if hide_keys(name) != name else name
        wish = snake_case(name or ("" if is_secret(given) else given)) or "device"
        devices[claim_id(taken, wish, f"{wish}_{number}")] = Device(identities=(identity,), name=name)
    return devices
