"""Seeded flats of four rooms a floor, with a node in each outer corner, and what the nodes hear of one phone."""

import math
from dataclasses import replace

import numpy as np

import peerfix
from peerfix.shared.site import Anchor, Bounds, Device, Plan, Room, Site

ROOMS = ("kitchen", "lounge", "bedroom", "study")


def box(west, south, east, north, floor=None):
    return Room(((west, south), (east, south), (east, north), (west, north)), floor=floor)


def flat(seed, floors=(None,), nodes=None):
    """Rooms and nodes are named like `kitchen` or, with floors, `up-kitchen`. `nodes` keeps only some."""
    rng = np.random.default_rng(seed)
    width, depth = rng.uniform(8, 12), rng.uniform(7, 10)
    (south_wall, north_wall), middle = rng.uniform(0.4, 0.6, 2) * width, rng.uniform(0.42, 0.58) * depth
    boxes = (
        (0, 0, south_wall, middle),
        (south_wall, 0, width, middle),
        (0, middle, north_wall, depth),
        (north_wall, middle, width, depth),
    )
    corners = (0.3, 0.5), (width - 0.4, 0.6), (0.4, depth - 0.5), (width - 0.5, depth - 0.4)
    rooms, anchors = {}, {}
    for floor in floors:
        for name, edges, corner in zip(ROOMS, boxes, corners, strict=True):
            name = f"{floor}-{name}" if floor else name
            rooms[name] = box(*edges, floor)
            if nodes is None or name in nodes:
                anchors[f"n-{name}"] = Anchor(*corner, floor)
    plans = {floor: Plan() for floor in floors if floor}
    return Site("flat", Bounds(0, 0, width, depth), anchors, {"phone": Device()}, rooms, plans)


def unmeasured(site):
    anchors = {name: Anchor(room=name.removeprefix("n-")) for name in site.anchors}
    return replace(site, bounds=None, anchors=anchors, rooms=dict.fromkeys(site.rooms, Room()), floors={})


def heard(site, seed, moments, slab_db=12, gains=None, spread=0.0):
    """A recording of `moments`: (time, x, y, floor). With `spread`, each node reports that much later at most."""
    rng, rows = np.random.default_rng(seed), []
    delays = dict(zip(site.anchors, rng.uniform(0, spread, len(site.anchors)), strict=True))
    for time, x, y, floor in moments:
        for name, anchor in site.anchors.items():
            across = anchor.floor != floor
            metres = math.hypot(x - anchor.x, y - anchor.y, 2.8 * across, 0.3)
            level = -59 - 27 * math.log10(metres) - slab_db * across + (gains or {}).get(name, 0) + rng.normal(0, 4.5)
            if rng.random() < 0.8 and level > -98:
                rows.append((time + delays[name], name, "phone", round(level)))
    return peerfix.Recording.from_arrays(site, *zip(*rows, strict=True))


def sitting(place, start, end, floor=None, every=1):
    return [(time, *place, floor) for time in range(start, end, every)]


def share(fixes, room):
    return np.mean([fix.room == room for fix in fixes])
