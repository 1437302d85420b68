"""An event loop that takes a busy stream of small messages in batches.

Waking for a packet, with cold caches, costs more than handling it. At 300 packets a second, waking 25 times a second
instead halves an agent's use of the processor.
"""

import asyncio
import selectors
import time

_NAP = 0.04  # s: the most by which anything is noticed late. Timers are never late.
_FREE_WAKINGS = 25  # in a burst, so that an exchange of calls and answers is not slowed while all else is quiet


class _BatchingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self._spent_until = 0.0  # each wait uses up one nap's worth of time

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (ready := super().select(0)) or (timeout is not None and timeout <= 0):
            return ready
        now = time.monotonic()
        allowance = now + _FREE_WAKINGS * _NAP
        self._spent_until = min(max(self._spent_until, now) + _NAP, allowance)
        if self._spent_until < allowance:
            return super().select(timeout)
        nap = _NAP if timeout is None else min(timeout, _NAP)
        time.sleep(nap)
        return super().select(None if timeout is None else timeout - nap)


def batching_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(_BatchingSelector())
