"""Which room a device is in, and whether it is in the site at all, decided so as not to flicker."""

import math

import numpy as np

from peerfix.shared.arrays import Floats, interpolate

# A device is unsettled when it is new or walking, and its room then follows the belief. Once it has settled, a change
# takes either overwhelming evidence, or a lead that lasts.
_SETTLES, _WALKING = 10.0, 0.25  # ticks; m/s
_KEPT_ON_A_CHANGE = 0.3  # of the time settled, so that two rooms that sound alike do not keep each other restless
_LEAVING_AT_FIRST, _LEAVING_AT_LAST = 0.3, 2e-4  # chances a second
_NEVER_SURE = 1e-4
_LOYALTY = 16.0  # per tick
_LASTING_TICKS, _LASTING_LEAD = 25.0, 2.2
# The belief takes a lasting error for proof. These are the shares of its chances' roots, and how often they held.
_STATED, _HELD = (0, 0.35, 0.55, 0.75, 1), (0, 0.33, 0.62, 0.92, 0.99)
_OUTSIDE_DB, _BACK_INSIDE_DB = 6.0, 0.0  # under the faintest place in the site
_OUTSIDE_TICKS = 6


class RoomChoice:
    """A second, slower filter, over zones: it is told each tick how the belief over cells adds up."""

    def __init__(self, chances: Floats) -> None:
        self._chances, self._lately = chances, np.sqrt(chances)
        self._ones = np.ones(len(chances))  # a product with them is faster than `sum`
        self._stayed = 0.0
        self.zone = int(chances.argmax())

    def update(self, seconds: float, chances: Floats, speed: float) -> None:
        self._stayed *= math.exp(-((speed / _WALKING) ** 4))
        settled = self._stayed**2 / (self._stayed**2 + _SETTLES**2)
        leaving = _LEAVING_AT_FIRST * min(seconds * (_LEAVING_AT_LAST / _LEAVING_AT_FIRST) ** settled, 1)
        # By its root, since the belief of one tick repeats most of the last.
        weighed = (self._chances + (chances - self._chances) * leaving) * np.sqrt(chances + _NEVER_SURE)
        weighed[self.zone] *= _LOYALTY**settled
        flattened, zone = np.sqrt(chances), int(weighed.argmax())
        share = 1 if zone != self.zone else max(min(seconds**0.5 / _LASTING_TICKS, 0.3), 1 / (self._stayed + 2))
        self._lately = self._lately + share * (flattened - self._lately)
        if self._lately.item(leader := int(self._lately.argmax())) > _LASTING_LEAD * self._lately.item(zone):
            weighed, zone = self._lately, leader
        self._chances = weighed / weighed.dot(self._ones)
        self._stayed = self._stayed + 1 if zone == self.zone else self._stayed * _KEPT_ON_A_CHANGE
        self.zone = zone

    @property
    def probability(self) -> float:
        return interpolate(self._lately.item(self.zone) / float(self._lately.dot(self._ones)), _STATED, _HELD)


class Doorstep:
    """Follows how far the loudest anchor falls short of what any place inside would give."""

    def __init__(self) -> None:
        self._shortfall = 0.0
        self.outside = False

    def update(self, shortfall_db: float) -> None:
        self._shortfall += (
            min(max(shortfall_db, -2 * _OUTSIDE_DB), 2 * _OUTSIDE_DB) - self._shortfall
        ) / _OUTSIDE_TICKS
        self.outside = self._shortfall > (_BACK_INSIDE_DB if self.outside else _OUTSIDE_DB)
