"""Surveys as the bytes of a lesson, and back into a site that may have been edited since.

A spot is a record, little-endian: x and y in centimetres from the origin (int32), its zone (uint16), and
then for each slot an anchor (uint16), a weight in 255ths of the most (uint8) and a level in -0.5 dBm (uint8).
"""

import math
from functools import lru_cache

import numpy as np

from peerfix.models.layout import Layout, Places
from peerfix.models.survey import MAX_SPOT_WEIGHT, Survey, Surveys
from peerfix.shared.arrays import Floats, Integers
from peerfix.shared.lessons import Lesson, TaughtAnchor
from peerfix.shared.messages import VERSION

_SLOTS = 20  # the loudest anchors of each spot
_MOVED = 1.0  # m, from which an anchor's levels are learned again


def _record(slots: int) -> np.dtype[np.void]:
    row = (slots,)
    return np.dtype(
        [("place", "<i4", 2), ("zone", "<u2"), ("anchor", "<u2", row), ("weight", "u1", row), ("level", "u1", row)]
    )


def to_lesson(layout: Layout, surveys: Surveys) -> Lesson:
    site, slots = layout.site, min(_SLOTS, len(layout.anchors))
    places, levels, weights = surveys.used.joined(surveys.told).capped()
    loudest = np.argsort(np.where(weights > 0, -levels, np.inf), kind="stable")[:, :slots]
    anchors, zones = np.unique(loudest), np.unique(places.zone)
    records = np.zeros(len(levels), _record(slots))
    records["place"] = np.rint(100 * np.column_stack([places.x, places.y]))
    records["zone"], records["anchor"] = np.searchsorted(zones, places.zone), np.searchsorted(anchors, loudest)
    records["weight"] = np.rint(np.take_along_axis(weights, loudest, 1) * (255 / MAX_SPOT_WEIGHT))
    records["level"] = np.rint(np.clip(-2 * np.take_along_axis(levels, loudest, 1), 0, 255))
    used, told = np.split(records, [len(surveys.used.levels)])
    return Lesson(
        VERSION,
        tuple(layout.anchors[anchor] for anchor in sorted(surveys.changed)),
        layout.origin if site.measured else None,
        tuple((layout.floors[layout.floor_of_zone[zone]], layout.rooms[zone]) for zone in zones.tolist()),
        tuple(_describe(layout, layout.anchors[anchor]) for anchor in anchors.tolist()),
        slots,
        used.tobytes(),
        told.tobytes(),
    )


@lru_cache(64)
def from_lesson(layout: Layout, lesson: Lesson) -> Surveys:
    """Whatever still holds in this layout. Cached, so that the agents of a process share the result.

    Raises `ValueError` for a malformed lesson.
    """
    columns = np.array([_column_of(layout, anchor) for anchor in lesson.anchors], int)
    used, told = (_read(layout, lesson, columns, packed) for packed in (lesson.used, lesson.told))
    changed = frozenset(layout.anchor_numbers[name] for name in lesson.changed if name in layout.anchor_numbers)
    return Surveys(used, told, changed)


def anchors_unchanged(layout: Layout, lesson: Lesson) -> int:
    return sum(_column_of(layout, anchor) >= 0 for anchor in lesson.anchors)


def _describe(layout: Layout, name: str) -> TaughtAnchor:
    anchor, site = layout.site.anchors[name], layout.site
    place = site.places[name] if site.measured else None
    return TaughtAnchor(name, place, anchor.floor, anchor.room, anchor.rssi_offset)


def _column_of(layout: Layout, then: TaughtAnchor) -> int:
    """-1 for an anchor that is gone, or has been moved or adjusted."""
    if then.name not in layout.anchor_numbers:
        return -1
    now = _describe(layout, then.name)
    if then.place and now.place:
        moved = math.dist(then.place, now.place) >= _MOVED or (
            len(layout.floors) > 1 and then.floor not in (None, now.floor)
        )
    else:
        moved = bool(then.room and now.room and then.room != now.room)
    return -1 if moved or then.rssi_offset != now.rssi_offset else layout.anchor_numbers[then.name]


def _read(layout: Layout, lesson: Lesson, columns: Integers, packed: bytes) -> Survey:
    records = np.frombuffer(packed, _record(lesson.slots))
    if not len(records):
        return Survey.empty(layout)
    if records["zone"].max() >= len(lesson.zones) or records["anchor"].max() >= len(columns):
        raise ValueError("a spot names a zone or an anchor that the lesson lacks")
    levels, weights = np.zeros((2, len(records), len(layout.anchors) + 1), np.float32)  # the last takes the unknown
    cells = np.arange(len(records))[:, None], columns[records["anchor"]]
    levels[cells], weights[cells] = records["level"] * -0.5, records["weight"] * (MAX_SPOT_WEIGHT / 255)
    places = _places(layout, lesson, records["place"] / 100, records["zone"])
    survey = Survey(places, levels[:, :-1], weights[:, :-1])
    return survey.where((places.zone >= 0) & (survey.visits > 0)).merged(layout).capped()


def _places(layout: Layout, lesson: Lesson, metres: Floats, zones: Integers) -> Places:
    """By coordinates if both sides have them, and otherwise by room. A spot that fits nowhere gets the zone -1."""
    rooms = np.array([layout.room_numbers.get(room or "", -1) for _, room in lesson.zones])[zones]
    if not (lesson.origin and layout.site.measured):
        middles = {room: layout.room_place(room) for room in set(rooms.tolist()) if room >= 0}
        x, y, zone = np.array([middles.get(room) or (0, 0, -1) for room in rooms.tolist()]).T
        return Places(x, y, zone.astype(int))
    x, y = (metres + np.subtract(lesson.origin, layout.origin)).T
    floors = np.array([layout.floor_number(floor) for floor, _ in lesson.zones])[zones]
    known_floor = np.array(
        [floor is None or floor in layout.floors or len(layout.floors) == 1 for floor, _ in lesson.zones]
    )
    width, height = np.subtract(layout.site.area[2:], layout.origin)
    inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height) & known_floor[zones]
    return Places(x, y, np.where(inside, layout.zones_at(floors, x, y), -1))
