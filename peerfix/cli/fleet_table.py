"""The table of `peerfix watch`."""

from itertools import groupby

from rich import box
from rich.table import Table
from rich.text import Text

from peerfix.services.fleet_view import DeviceView, FleetView
from peerfix.shared import messages
from peerfix.shared.messages import Fix

_TITLES = ("Device", "Status", "x, y", "±95%", "Age", "Heard", "Age", "Peers", "Note")


def render(view: FleetView, title: str, now: float, max_rows: int | None = None) -> Table:
    view.expire(now)
    counts = f"{len(view.devices)} devices, {view.messages:,} messages, {view.unreadable:,} unreadable."
    table = Table(
        title=Text(title),
        caption=f"{counts} Heard: packets/senders.",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for heading in _TITLES:
        table.add_column(
            heading, justify="left" if heading in ("Device", "Status", "Note") else "right", no_wrap=heading != "Note"
        )
    # Those that have left go last, so that a finished replay does not hide the next one.
    shown = sorted(view.devices.items(), key=lambda item: (item[1].ended == "left", item[0]))[:max_rows]
    for (_, site), members in groupby(shown, key=lambda item: (item[1].ended == "left", item[0][0])):
        table.add_row(Text(site[-20:], style="bold"))
        for (_, name), device in members:
            table.add_row(*(Text(cell, no_wrap=True, overflow="ellipsis") for cell in _cells(now, name, device)))
    return table


def _cells(now: float, name: str, device: DeviceView) -> list[str]:
    def age(kind: str) -> str:
        return f"{now - device.arrivals[kind]:.1f}s" if kind in device.arrivals else ""

    place = radius = neighbours = ""
    fix = device.position
    notes = [fix.note[:80]] if fix else []
    if isinstance(fix, Fix):
        place = f"{fix.x:.1f}, {fix.y:.1f}"
        radius = "" if fix.radius95 is None else f"{fix.radius95:.1f}"
        neighbours = str(len(fix.neighbours))
        blocked, beside = " ".join(fix.blocked[:8]), " ".join(fix.neighbours[:8])
        notes = [fix.room or fix.floor or "", blocked and f"blocked: {blocked}", *notes, beside and f"with {beside}"]
    note = "".join(filter(str.isprintable, "; ".join(filter(None, notes))))
    heard = "/".join(map(str, device.heard or ())), age(messages.OBSERVATIONS)
    return [name, device.condition(now), place, radius, age(messages.POSITION), *heard, neighbours, note]
