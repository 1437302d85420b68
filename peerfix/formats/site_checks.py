"""Sites that are well formed and yet cannot be right."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from peerfix.shared.site import Bounds, Point, Site

EXAMPLE_BOUNDS = Bounds(0.0, 0.0, 8.0, 5.0)
_ONE_PLACE = 0.2  # m
_SMALLEST_SITE = 0.5  # m. In degrees, a site of 1 km measures 0.01
_OUT_OF_RANGE = 150.0  # m: no Bluetooth link indoors is this long. In centimetres, neighbours lie 150 to 1,000 apart
_TALLEST_HALL = 50.0  # m
_SPECK = 30  # a site this many times the anchors' extent is in another unit than they are
_A_LITTLE = 3.0  # m outside the bounds, or a tenth of their length if that is more
_MOST_SAMPLED = 200  # anchors whose nearest neighbour is looked for
_METRES = "Lengths must be in metres"

Doubt = tuple[tuple[str, ...], str]
"""The keys at fault, and the likely cause."""


def doubts(site: Site) -> Iterator[Doubt]:
    """What cannot be right, the likeliest cause first."""
    if site.measured:
        places = {name: site.places[name] for name, anchor in site.anchors.items() if anchor.x is not None}
        yield from _too_small(site, places)
        yield from _too_large(site, places)
        yield from _outside(site, places)


def _sides(box: Bounds) -> list[float]:
    """The shorter and the longer."""
    return sorted([box.east - box.west, box.north - box.south])


def _too_small(site: Site, places: dict[str, Point]) -> Iterator[Doubt]:
    degrees = f"are these degrees of latitude and longitude? {_METRES}, from any origin"
    if (length := _sides(site.area)[1]) < _SMALLEST_SITE:
        yield ("bounds",), f"the site is only {length:.2g} m long; {degrees}"
    floors = {anchor.floor for anchor in site.anchors.values()}  # one above the other is fine
    if len(places) == len(site.anchors) > len(floors):
        extent = _sides(Bounds.around(places.values()))[1]
        if extent < _ONE_PLACE:
            advice = degrees if 0 < extent < 0.01 else "give each its own x and y, or only a room"
            yield ("anchors",), f"all {len(places)} anchors are at one place; {advice}"


def _too_large(site: Site, places: dict[str, Point]) -> Iterator[Doubt]:
    centimetres = f"are these centimetres or millimetres? {_METRES}"
    floors: dict[str | None, set[Point]] = defaultdict(set)
    heights: dict[str | None, list[float]] = defaultdict(list)
    for name, anchor in site.anchors.items():
        floors[anchor.floor].add(site.places[name])
        heights[anchor.floor] += [] if anchor.z is None else [anchor.z]
    gaps = [gap for spots in floors.values() for gap in _nearest(sorted(spots))]
    if gaps and median(gaps) > _OUT_OF_RANGE:
        yield ("anchors",), f"the anchors are {median(gaps):,.0f} m apart, beyond Bluetooth's range; {centimetres}"
    width, length = _sides(site.area)
    extent = _sides(Bounds.around(site.places.values()))[1]
    if width > (1 if gaps else 2) * _OUT_OF_RANGE and (not gaps or length > _SPECK * extent):
        cause = f"the bounds and rooms span {length:,.0f} by {width:,.0f} m, nearly all out of the anchors' range"
        yield ("bounds",), f"{cause}; {centimetres}"
    carried = [device.z for device in site.devices.values() if device.z is not None]
    for levels in (fixed + carried for fixed in heights.values() if fixed):
        if max(levels) - min(levels) > _TALLEST_HALL:
            yield ("z",), f"the heights z run from {min(levels):g} to {max(levels):g} m; {centimetres}"


def _nearest(spots: Sequence[Point]) -> list[float]:
    """For some of the distinct `spots`, how far the next one is."""
    if len(spots) < 2:
        return []
    points = np.array(spots)
    sampled = points[:: len(points) // _MOST_SAMPLED + 1]
    return [float(np.partition(np.hypot(*(points - point).T), 1)[1]) for point in sampled]


def _outside(site: Site, places: dict[str, Point]) -> Iterator[Doubt]:
    beyond = {name: math.dist(place, site.area.clamp(*place)) for name, place in places.items()}
    length, unchanged = _sides(site.area)[1], site.bounds == EXAMPLE_BOUNDS
    tolerated = _A_LITTLE / 2 if unchanged else max(_A_LITTLE, length / 10)
    far = sorted((name for name in places if beyond[name] > tolerated), key=beyond.__getitem__, reverse=True)
    if not far:
        return
    worst = f"anchors.{far[0]} lies {beyond[far[0]]:,.1f} m outside the bounds"
    if len(far) >= max(2, len(site.anchors) / 3) or (unchanged and beyond[far[0]] > length):
        advice = "they are still the example's, so make" if unchanged else "fixes stay inside them, so make"
        others = f", and {len(far) - 1} more are outside" if far[1:] else ""
        yield ("bounds",), f"{worst}{others}; {advice} them take in the whole building"
    elif beyond[far[0]] > max(length, _OUT_OF_RANGE / 3):
        yield ("anchors", far[0]), f"{worst}; check its x and y. {_METRES}"
