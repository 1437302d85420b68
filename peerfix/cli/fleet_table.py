"""The screen of `peerfix watch`: a table of members, and what is wrong."""

from collections.abc import Iterator

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from peerfix.services.findings import FAULT
from peerfix.services.fleet_view import Condition, DeviceView, FleetView
from peerfix.services.health import BROKEN_EDIT, check_health, is_settled
from peerfix.shared import messages
from peerfix.shared.site import Site

_COLUMNS = ("Device", "Status", "Room", "x, y", "±95%", "Age", "Heard", "Peers", "Note")
_ON_THE_LEFT = ("Device", "Status", "Room", "Note")
_LEGEND = "Age: since the last packet behind its fix. Heard: its latest packets/senders, and when."
_FRAME_LINES = 8
_Row = dict[str, str]


def render(
    view: FleetView, title: str, now: float, site: Site | None = None, height: int | None = None, outdated: bool = False
) -> Group:
    """Of every site on the broker. `site` adds its names, its beacons and its tags. `height` is in lines."""
    view.expire(now)
    sites = {name: Site(name, None, {}) for name, _ in view.devices} | ({site.topic_name: site} if site else {})
    live = [sites[name] for name in sorted(sites) if not view.is_replay(name)]
    health = [line for each in live for line in _health(view, each, now, outdated and each is site)]
    # A site that all have left goes last, so that a finished replay does not hide the next one.
    active = {name for (name, _), device in view.devices.items() if device.ended is not Condition.LEFT}
    order = sorted(sites, key=lambda name: (name not in active, name))
    rows = [row for name in order for row in _rows(view, sites[name], now)]
    caption = f"{view.messages:,} messages, {view.unreadable:,} unreadable. {_LEGEND}"
    if height:
        if len(health) > (most := max(height // 3, 2)):
            health[most - 1 :] = [Text(f"and {len(health) - most + 1} more; `peerfix doctor` lists them")]
        if len(rows) > (most := max(height - _FRAME_LINES - len(health), 2)):
            rows[most - 1 :] = [{"Device": f"and {len(rows) - most + 1} more"}]
    return Group(_table(rows, title, caption), *health)


def _table(rows: list[_Row], title: str, caption: str) -> Table:
    table = Table(title=Text(title), caption=caption, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.min_width = 78
    columns = [name for name in _COLUMNS if name in _COLUMNS[:2] or any(row.get(name) for row in rows)]
    for name in columns:
        table.add_column(name, justify="left" if name in _ON_THE_LEFT else "right", no_wrap=name != "Note")
    for row in rows:
        table.add_row(*(_plain(row.get(name, ""), "" if "Status" in row else "bold") for name in columns))
    return table


def _plain(text: str, style: str = "") -> Text:
    return Text("".join(filter(str.isprintable, text)), style, no_wrap=True, overflow="ellipsis")


def _health(view: FleetView, site: Site, now: float, outdated: bool) -> list[Text]:
    if findings := check_health(view, site, now) + [BROKEN_EDIT] * outdated:
        return [
            _plain(f"{found.verdict:8} {found.subject}: {found.detail}", "red" if found.verdict == FAULT else "yellow")
            for found in findings
        ]
    if not is_settled(view, site, now):
        return [_plain(f"{site.topic_name}: still listening, to judge its health")]
    scope = "" if site.anchors else " among its agents; beacons and tags need --site"
    return [_plain(f"{site.topic_name}: no problem{scope}", "green")]


def _rows(view: FleetView, site: Site, now: float) -> Iterator[_Row]:
    """Devices come before anchors and hosts, which have no position."""
    agents = view.members(site.topic_name)
    fixed = {*site.anchors, *(name for name, agent in agents.items() if agent.role != "device")}
    yield {"Device": site.topic_name[-20:]}
    for name in sorted({*site.anchors, *site.devices, *agents}, key=lambda name: (name in fixed, name)):
        row = {"Device": (site.facts(name).name or name)[:64], "Status": view.condition(site, name, now)}
        yield row | (_cells(agents[name], site, now) if name in agents else {})


def _cells(device: DeviceView, site: Site, now: float) -> _Row:
    """A place is shown only while it is current."""
    cells, notes = {}, []
    if (age := device.fix_age(now)) is not None:
        cells["Age"] = _seconds(age)
    if device.heard:
        packets, senders = device.heard
        cells["Heard"] = f"{packets}/{senders} {_seconds(now - device.arrivals[messages.OBSERVATIONS])}"
    if fix := device.fix(now):
        room = site.rooms.get(fix.room or "")
        cells["Room"] = ((room and room.name) or fix.room or fix.floor or "")[:40]
        if fix.room and fix.room_probability is not None:
            cells["Room"] += f" {fix.room_probability:.0%}"
        if fix.x is not None and fix.y is not None:
            cells["x, y"] = f"{fix.x:.1f}, {fix.y:.1f}"
        cells["±95%"] = "" if fix.radius95 is None else f"{fix.radius95:.1f}"
        cells["Peers"] = str(len(fix.neighbours) or "")
        blocked, beside = " ".join(fix.blocked[:8]), " ".join(fix.neighbours[:8])
        notes = [blocked and f"blocked: {blocked}", fix.note[:80], beside and f"with {beside}"]
    elif isinstance(device.position, messages.NoFix) and device.condition(now).running:
        notes = [device.position.note[:80]]
    if device.host and device.condition(now).running:
        notes.append(f"hosted by {device.host}")
    return cells | {"Note": "; ".join(filter(None, notes))}


def _seconds(age: float) -> str:
    return f"{age:.0f}s" if age < 100 else f"{age / 60:.0f}m" if age < 6000 else f"{age / 3600:.0f}h"
