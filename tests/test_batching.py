"""The event loop that wakes less often under a stream of packets."""

import asyncio
import selectors

from peerfix.shared import batching


class World:
    """A clock that runs only while the selector waits, and a socket on which a packet arrives every `gap` seconds."""

    def __init__(self, monkeypatch, gap):
        self.now, self.delays, self._gap, self._next = 0.0, [], gap, gap
        monkeypatch.setattr(batching, "time", self)
        monkeypatch.setattr(selectors.DefaultSelector, "select", self._select)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def _select(self, timeout):
        self.now = max(self.now, self._next if timeout is None else min(self._next, self.now + timeout))
        ready = []
        while self._next <= self.now:
            self.delays.append(self.now - self._next)
            self._next += self._gap
            ready = ["socket"]
        return ready


def wakings_in(world, seconds):
    with batching._BatchingSelector() as selector:
        count = 0
        while world.now < seconds:
            count += bool(selector.select())
        return count


def test_a_busy_stream_is_taken_in_batches_and_a_quiet_one_at_once(monkeypatch):
    busy = World(monkeypatch, 1 / 300)
    assert wakings_in(busy, 20) < 30 * 20
    assert len(busy.delays) >= 300 * 20
    assert max(busy.delays) <= 0.04
    quiet = World(monkeypatch, 1 / 20)
    wakings_in(quiet, 20)
    assert max(quiet.delays) == 0


def test_a_nap_does_not_outlast_a_timer(monkeypatch):
    world = World(monkeypatch, 1 / 300)
    with batching._BatchingSelector() as selector:
        for _ in range(1000):
            due = world.now + 0.01
            selector.select(0.01)
            assert world.now <= due


def test_the_loop_runs_timers_and_threads():
    async def work():
        for _ in range(30):
            await asyncio.sleep(0.001)
        return await asyncio.to_thread(sum, [1, 2])

    with asyncio.Runner(loop_factory=batching.batching_loop) as runner:
        assert runner.run(work()) == 3
