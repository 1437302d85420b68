"""Noticing that an adapter reports each transmitter only once per scan, and restarting the scan if so.

No system says whether it does. Linux asks every controller to, and itself makes up for that only on some makes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

Step = Callable[[bool], Awaitable[set[str]]]
"""Scans for a moment, afresh if told to, and returns the addresses that were reported."""

# All in steps.
_SILENT_AFTER = 6
_FORGET_AFTER = 24  # longer than the 10.24 s after which Linux starts a scan afresh
_TRIAL = 8
_BETWEEN_TRIALS = 60
_BETWEEN_DOUBTS = 240
STEPS_TO_SUSPECT = _FORGET_AFTER + _SILENT_AFTER  # at most, on joining a scan that is under way


class DuplicateFilter:
    """What is believed about one adapter's filter."""

    def __init__(self, present: bool = False) -> None:
        self.present = present
        self.suspected = False
        """Most transmitters have fallen silent at some time, whether or not restarts then helped."""
        self.judged = asyncio.Event()
        """Set once a filter that was there from the start would have been found."""

    async def work_round(self, step: Step) -> NoReturn:
        while True:
            if self.present:
                self.judged.set()
                for _ in range(_BETWEEN_DOUBTS):
                    await step(True)
                self.present = not await _repeats_get_through(step)
                continue
            silent = await self._until_most_fall_silent(step)
            self.suspected = True
            self.present = await _restarts_bring_back(silent, step)
            self.judged.set()
            for _ in range(0 if self.present else _BETWEEN_TRIALS):
                await step(False)

    async def _until_most_fall_silent(self, step: Step) -> set[str]:
        ages: dict[str, int] = {}
        steps = 0
        while True:
            ages = {address: age + 1 for address, age in ages.items() if age < _FORGET_AFTER}
            ages |= dict.fromkeys(await step(False), 0)
            silent = {address for address, age in ages.items() if age >= _SILENT_AFTER}
            if 2 * len(silent) > len(ages):
                return silent
            if (steps := steps + 1) == 2 * _SILENT_AFTER:
                self.judged.set()


async def _restarts_bring_back(silent: set[str], step: Step) -> bool:
    """Those that have left, or truly send so seldom, are heard at most twice each in a trial."""
    returns = 0
    for _ in range(_TRIAL):
        returns += len(silent & await step(True))
        if returns > 2 * len(silent):
            return True
    return False


async def _repeats_get_through(step: Step) -> bool:
    """Undoes a mistake, such as a lone transmitter that paused and went on just as it was being tried."""
    first = await step(True)
    await step(False)  # a scan response may trail its advert
    later = await step(False) | await step(False)
    return 2 * len(first & later) > len(first)
