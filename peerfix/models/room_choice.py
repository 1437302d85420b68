"""Which room a device is in, and whether it is in the site at all, decided so as not to flicker."""

import math

import numpy as np

from peerfix.shared.arrays import Floats

# The chance a second of leaving a room falls with the time spent in it, as it does for people.
_LEAVING_AT_FIRST, _LEAVING_AT_LAST, _SETTLES = 0.3, 1e-3, 15.0  # the last in ticks
_KEPT_ON_A_CHANGE = 0.5  # of that time, so that two rooms that sound alike do not keep each other restless
_ROOM_WEIGHT = 0.5  # the belief of one tick repeats most of the last
_WALKING = 0.25
_LOYALTY = 10.0
_NEVER_SURE = 1e-5
_CERTAINTY, _CERTAINTY_TICKS = 0.35, 10  # the belief is too sure: see `probability`
FAINT = -84.0  # dBm: a device that is louder at any anchor is inside
_OUTSIDE_DB, _BACK_INSIDE_DB = 6.0, 3.0  # under the faintest place in the site
_OUTSIDE_TICKS = 4


class RoomChoice:
    """A second, slower filter, over zones: it is told each tick how the belief over cells adds up."""

    def __init__(self, chances: Floats) -> None:
        self._chances, self._lately = chances, chances**_CERTAINTY
        self._stayed = 0.0
        self.zone = int(chances.argmax())

    def update(self, seconds: float, chances: Floats, speed: float) -> None:
        self._stayed *= math.exp(-((speed / _WALKING) ** 4))
        settled = self._stayed**2 / (self._stayed**2 + _SETTLES**2)
        leaving = min(
            seconds * _LEAVING_AT_FIRST * (_LEAVING_AT_LAST / _LEAVING_AT_FIRST) ** settled, _LEAVING_AT_FIRST
        )
        weighed = (self._chances + leaving * (chances - self._chances)) * (chances + _NEVER_SURE) ** _ROOM_WEIGHT
        weighed[self.zone] *= _LOYALTY**settled
        self._chances = weighed / weighed.sum()
        self._lately += (chances**_CERTAINTY - self._lately) / min(self._stayed + 1, _CERTAINTY_TICKS)
        zone = int(weighed.argmax())
        self._stayed = self._stayed + 1 if zone == self.zone else self._stayed * _KEPT_ON_A_CHANGE
        self.zone = zone

    @property
    def probability(self) -> float:
        """Both filters take a lasting error for proof, so their chances are flattened to match how often they hold."""
        flattened = self._lately * self._chances ** (_CERTAINTY / 10)
        return float(flattened.max() / flattened.sum())


class Doorstep:
    """Follows how far the loudest anchor falls short of what any place inside would give."""

    def __init__(self) -> None:
        self._shortfall = 0.0
        self.outside = False

    def update(self, shortfall_db: float) -> None:
        self._shortfall += (
            float(np.clip(shortfall_db, -_OUTSIDE_DB, 2 * _OUTSIDE_DB)) - self._shortfall
        ) / _OUTSIDE_TICKS
        self.outside = self._shortfall > (_BACK_INSIDE_DB if self.outside else _OUTSIDE_DB)
