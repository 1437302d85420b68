"""Whether a site's anchors are placed well. A sparse home is no fault: rooms need far fewer anchors than metres do."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from peerfix.models.lateration import in_a_line
from peerfix.services.findings import OK, WARNING, Finding
from peerfix.shared.site import Site

_REACH = 15.0  # m: beyond this an anchor says little
_SAME_PLACE, _FAR_OUTSIDE = 0.2, 3.0  # m
_PROBES = 40  # along each side of the site


def check_geometry(site: Site) -> Iterator[Finding]:
    if site.measured:
        for floor in site.floors or [None]:
            yield from _check_floor(site, floor)
    elif site.bounds is None and not site.places:
        yield Finding(OK, "anchors", f"{len(site.anchors)}, with no coordinates, so fixes have a room and no x and y")
    else:
        lacking = [f"a place for {name}" for name in site.anchors if name not in site.places][:10]
        detail = f"fixes have no x and y until the site has {', '.join(['bounds'] * (site.bounds is None) + lacking)}"
        yield Finding(WARNING, "anchors", detail, "Rooms are found all the same.")
    if not site.measured:
        held = {anchor.room for anchor in site.anchors.values()}
        if empty := [name for name in site.rooms if name not in held]:
            advice = "Teach each with `peerfix mark DEVICE ROOM`, standing in it."
            yield Finding(OK, "rooms", f"with no anchor: {', '.join(empty[:10])}", advice)


def _check_floor(site: Site, floor: str | None) -> Iterator[Finding]:
    subject = f"anchors on {floor}" if floor else "anchors"
    names = [name for name, anchor in site.anchors.items() if anchor.floor == floor]
    if not names:
        yield Finding(WARNING, subject, "none", "Add one, or devices on this floor will often be put on another.")
        return
    places = np.array([site.places[name] for name in names])
    tree, area = KDTree(places), site.area
    probes = np.meshgrid(np.linspace(area.west, area.east, _PROBES), np.linspace(area.south, area.north, _PROBES))
    gap = float(np.max(tree.query(np.stack(probes, axis=-1))[0]))
    outside = [name for name in names if math.dist(site.places[name], area.clamp(*site.places[name])) > _FAR_OUTSIDE]
    paired = {names[number] for pair in tree.query_pairs(_SAME_PLACE) for number in pair}
    together = sorted(name for name in paired if site.anchors[name].x is not None)  # the others only name a room
    only_metres = not site.rooms
    problems = [
        (only_metres and len(names) < 3, f"only {len(names)}", "Good x and y take three; four in the corners is best."),
        (only_metres and len(names) >= 3 and in_a_line(places), "all in a line", "Move one to the opposite wall."),
        (len(together) > 1, f"at one place: {', '.join(together[:10])}", "Fill in each anchor's own x and y."),
        (outside, f"far outside the bounds: {', '.join(outside[:10])}", "Check their x and y, and the units: metres."),
        (gap > _REACH, f"part of the site is {gap:.0f} m from any", "Add an anchor there, or shrink the bounds."),
    ]
    found = [Finding(WARNING, subject, detail, advice) for present, detail, advice in problems if present]
    yield from found or [Finding(OK, subject, f"{len(names)}, and no place is over {gap:.0f} m from one")]
