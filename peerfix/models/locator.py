"""From one device's readings of the anchors to its floor, its room and its place."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from peerfix.models.belief import Belief
from peerfix.models.hearing import Hearing, Levels
from peerfix.models.layout import Layout, Place
from peerfix.models.likelihood import weighing
from peerfix.models.patch import Patch, patch_around
from peerfix.models.radio_map import RadioMap
from peerfix.models.room_choice import Doorstep, RoomChoice
from peerfix.shared.arrays import Floats, interpolate
from peerfix.shared.lockstep import CATCH_UP, Routine

# The tracker network has heard the same anchors, so alone it weighs little on the belief. Neighbours are news.
_GUIDANCE, _GUIDANCE_WITH_PEERS = 1.0, 3.0
_OTHER_FLOOR = 3.0  # nats against a floor that the neighbours are not on, when no anchor is heard
_SHARE, _SHARE_WITH_PEERS = 0.3, 0.4  # of the belief in the answer: on a blank map, and with peers on a told one
_USE_IS_WORTH = 0.2  # of being told
_LEAD = 0.5  # s beyond the belief's own: readings are late, most of all those of listening anchors
_PATCH_KEPT_WITHIN = 0.6  # of the way to its edge
_NEAR_GUIDE, _TOLD_AROUND = 6.0, (0.4, 0.75)  # the told share of where it expects the device: no trust, and full
_CORRECTING = 4, 7  # anchors: with few, what use has taught is too unsure to correct the network's inputs
_PINNED = 30.0  # nats against any place but the marked one
_PIN_RADIUS = 0.35  # m
# radius95 is the belief's spread, plus a share of the network's radius or a term of the site's size, plus metres.
_GUIDE_RADIUS, _SITE_RADIUS, _RADIUS_GUIDED, _RADIUS_UNGUIDED = 0.5, 0.36, 0.6, 1.2
_FEW_ANCHORS = 8
_SITE_POWER = 1.45  # the farther off a device can be, the less its level says
# dBm of the loudest anchor at the faintest place. With no coordinates, a room without an anchor may lie anywhere.
_FAINTEST_AT_MOST, _FAINTEST_UNMEASURED, _SURELY_INSIDE = -78.0, -84.0, -70.0


class Guide(NamedTuple):
    """The tracker network's estimate, in the layout's coordinates."""

    floor: int
    x: float
    y: float
    radius95: float
    peers: bool


class Pin(NamedTuple):
    """Where somebody says that the device is: at a place, or anywhere in that place's zone."""

    place: Place
    exact: bool


class Whereabouts(NamedTuple):
    place: Place
    probability: float
    radius95: float
    outside: bool


class Sighting(NamedTuple):
    """What a tick can teach."""

    radio_map: RadioMap
    heard: Levels
    expected: Floats
    """Per anchor, at `place` and with the device's gain."""
    place: Place
    certainty: float


class Locator:
    def __init__(self, layout: Layout, map_of: Callable[[Patch, Belief], RadioMap]) -> None:
        """`map_of` is asked in every tick."""
        self._layout, self._map_of = layout, map_of
        self._hearing, self._doorstep = Hearing(), Doorstep()
        self.belief = Belief(patch_around(layout, layout.anchor_place(0)))
        self._rooms: RoomChoice | None = None
        self._last = -math.inf
        self._settled, self._certainty = (0.0, 0.0), 0.0  # at the time of the last readings
        self._sighted: tuple[RadioMap, Levels] | None = None

    @property
    def has_heard(self) -> bool:
        return bool(self._hearing.heard_at)

    def corrections(self) -> dict[str, float]:
        """By anchor: dB that undo what the map has learned of it, half here and half over the whole patch."""
        if not self._sighted or (radio_map := self._sighted[0]).learned is None:
            return {}
        trust = max(
            interpolate(len(self._hearing.heard_at), _CORRECTING, (0, 1)), radio_map.known[1] @ self.belief.cells
        )
        undone = radio_map.learned @ (self.belief.cells + radio_map.patch.prior) * (-trust / 2)
        return dict(zip(radio_map.patch.names, undone.tolist(), strict=True))

    def start_over(self) -> None:
        """Forget where the device was, and keep what is known of its radio."""
        self._rooms, self._doorstep = None, Doorstep()

    def updating(
        self, now: float, readings: Sequence[tuple[int, float]], guide: Guide | None, pin: Pin | None = None
    ) -> Routine[Whereabouts]:
        """With neither readings nor a guide, the last readings serve again, so there must have been some."""
        layout, belief = self._layout, self.belief
        if readings:
            self._hearing.add(now, readings)
        by_anchors = bool(readings) or (self.has_heard and (guide is None or not guide.peers or pin is not None))
        patch = self._choose_patch(pin, None if by_anchors else guide)
        radio_map, self._sighted = self._map_of(patch, belief), None
        if by_anchors:
            heard = self._hearing.levels(patch.rows, radio_map.precision)
            evidence, common = yield weighing(radio_map.terms, heard, belief.radio, belief.cells)
            evidence = evidence + radio_map.log_prior
            self._sighted = radio_map, heard
            if layout.site.rooms:
                self._doorstep.update(-math.inf if pin else self._shortfall(radio_map, heard))
        else:
            evidence = radio_map.log_prior - np.float32(_OTHER_FLOOR) * (patch.floor != (guide and guide.floor))
        used, told = radio_map.known.dot(belief.cells).tolist()
        if guide:
            off_guide = np.log(patch.squares_from(guide.x, guide.y) * (1 / guide.radius95**2) + 1)
            if told:  # a survey of part of the site must not draw the device into that part
                near_guide = np.exp(-_NEAR_GUIDE * off_guide) * (patch.floor == guide.floor) + 1e-12
                told *= interpolate(float(radio_map.known[1] @ near_guide / near_guide.sum()), _TOLD_AROUND, (0, 1))
        known = 1 - (1 - _USE_IS_WORTH * used) * (1 - told)
        if guide:
            evidence -= (_GUIDANCE_WITH_PEERS / (1 + told) if guide.peers else _GUIDANCE * (1 - known)) * off_guide
        if pin:
            evidence -= self._against(pin)
        seconds, self._last = min(now - self._last, 1e4), now
        yield CATCH_UP
        belief.update(seconds if self._rooms else 0, evidence, told)
        if readings and not self._doorstep.outside:
            belief.learn_gain(common)
        yield CATCH_UP
        chances = np.bincount(patch.places.zone, belief.ahead, len(layout.rooms)).astype(float, copy=False)
        if self._rooms and not pin:
            self._rooms.update(seconds, chances, math.hypot(*belief.velocity))
        if not self._rooms or pin or not chances.item(self._rooms.zone):  # the last is a room that the patch has left
            self._rooms = RoomChoice(chances)
        self._certainty = chances.item(self._rooms.zone)
        yield CATCH_UP
        share = _SHARE_WITH_PEERS * told if guide and guide.peers else _SHARE + (1 - _SHARE) * known
        place, radius95 = self._place(self._rooms.zone, guide, share if by_anchors else 0, told, pin)
        return Whereabouts(place, self._rooms.probability, radius95, self._doorstep.outside)

    def sighting(self) -> Sighting | None:
        """Of the latest tick, unless it heard no anchor or the device was outside."""
        if not (self._sighted and self._rooms) or self._doorstep.outside:
            return None
        radio_map, heard = self._sighted
        expected = radio_map.levels.dot(self.belief.cells) + self.belief.gain
        return Sighting(radio_map, heard, expected, self._inside(self._rooms.zone, *self._settled), self._certainty)

    def _choose_patch(self, pin: Pin | None, guide: Guide | None) -> Patch:
        layout, belief = self._layout, self.belief
        patch = belief.patch
        if not patch.is_whole_site:
            if pin:
                hint = pin.place
            elif guide:
                hint = Place(guide.x, guide.y, layout.zone_at(guide.floor, guide.x, guide.y))
            else:
                hint = layout.anchor_place(self._hearing.loudest)
            if not (self._rooms and patch.is_around(hint, 1)):
                patch = patch_around(layout, hint)
            elif not patch.is_around(last := Place(*self._settled, self._rooms.zone), _PATCH_KEPT_WITHIN):
                patch = patch_around(layout, last)
        if not self._rooms:
            belief.start_over(patch)
        elif patch is not belief.patch:
            belief.move_to(patch)
        return patch

    def _shortfall(self, radio_map: RadioMap, heard: Levels) -> float:
        loudest = heard.loudest
        at_work = self._hearing.at_work(radio_map.patch.rows) if loudest < _SURELY_INSIDE else ()
        if not at_work:
            return -math.inf
        if not self._layout.site.measured:
            return _FAINTEST_UNMEASURED + min(self.belief.gain, 0) - loudest
        return min(radio_map.faintest(at_work) + self.belief.gain, _FAINTEST_AT_MOST) - loudest

    def _against(self, pin: Pin) -> Floats:
        patch = self.belief.patch
        nats = np.float32(_PINNED) * (patch.places.zone != pin.place.zone)
        if pin.exact:
            nats += np.minimum(patch.squares_from(pin.place.x, pin.place.y) / (2 * _PIN_RADIUS**2), _PINNED)
        return np.asarray(nats)

    def _place(self, zone: int, guide: Guide | None, share: float, told: float, pin: Pin | None) -> tuple[Place, float]:
        """The belief's mean on the zone's floor, blended with the guide and held inside the zone."""
        layout, belief, patch = self._layout, self.belief, self.belief.patch
        floor = layout.floor_of_zone.item(zone)
        if not layout.site.measured:
            self._settled = 0.0, 0.0
            return Place(0.0, 0.0, zone), 0.0
        total, sum_x, sum_y, sum_squares = patch.moments_on(floor, belief.ahead)
        mean_x, mean_y = patch.middle[0] + sum_x / total, patch.middle[1] + sum_y / total
        variance = max(sum_squares / total - (sum_x**2 + sum_y**2) / total**2, 0)
        if pin and pin.exact:
            self._settled = pin.place[:2]
            return pin.place, _RADIUS_GUIDED
        east, north = belief.velocity
        self._settled = mean_x - east, mean_y - north
        x, y = mean_x + _LEAD * east, mean_y + _LEAD * north
        if guide and guide.floor == floor:
            x, y = guide.x + share * (x - guide.x), guide.y + share * (y - guide.y)
        place = self._inside(zone, x, y)
        spread = math.sqrt(variance + (place.x - mean_x) ** 2 + (place.y - mean_y) ** 2)
        if guide and guide.peers:
            self._settled = place[:2]
            return place, guide.radius95
        if guide:
            return place, spread + _GUIDE_RADIUS * (1 - told / 2) * guide.radius95 + _RADIUS_GUIDED
        anchors = (len(patch.anchors) + len(self._hearing.heard_at)) / 2
        if not patch.is_whole_site:  # those beyond it, or on other floors, say little
            anchors = min(anchors, max(patch.anchors_within / patch.shape[0], _FEW_ANCHORS))
        to_anywhere = math.hypot(patch.spread, math.dist(place[:2], patch.middle))
        return place, spread + to_anywhere**_SITE_POWER * _SITE_RADIUS / anchors + _RADIUS_UNGUIDED

    def _inside(self, zone: int, x: float, y: float) -> Place:
        layout, patch = self._layout, self.belief.patch
        if layout.site.rooms and layout.site.measured and not layout.is_well_inside(zone, x, y):
            return patch.nearest_in(zone, x, y)
        return Place(x, y, zone)
