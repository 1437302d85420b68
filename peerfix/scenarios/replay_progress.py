"""How far a replay has come and how well it is doing."""

import asyncio
import math
import time

import numpy as np

from peerfix.formats.recording import Recording
from peerfix.formats.tracks import TrackCollector
from peerfix.formats.truth import MAX_FIX_AGE
from peerfix.scenarios.evaluation import Score, score
from peerfix.scenarios.replay import Pace
from peerfix.shared.messages import Fix

_SCORING_SHARE = 0.05  # of the time, at most


class ReplayProgress:
    def __init__(self, recording: Recording, pace: Pace) -> None:
        self._recording, self.pace = recording, pace
        self.run = 0
        """How often it has been played again."""
        self._asked_again = asyncio.Event()
        self._begin()

    def _begin(self) -> None:
        self._collector = TrackCollector()
        self.now = self._recording.log.span[0]
        self.fixes = 0
        self.ended = False
        self._error: float | None = None
        self._score_again_at = -math.inf

    def play_again(self) -> None:
        if self.ended:
            self._asked_again.set()

    async def rewind_when_asked(self) -> None:
        await self._asked_again.wait()
        self._asked_again.clear()
        self.run, self.pace.paused = self.run + 1, False
        self._begin()

    def add(self, now: float, fixes: list[Fix]) -> None:
        self.now, self.fixes = now, self.fixes + len(fixes)
        if self._recording.truth:
            self._collector.add(fixes)

    def score(self, until: float = math.inf) -> Score | None:
        """None if there is no truth up to then."""
        truth = {
            device: track.where(track.time <= until)
            for device, track in (self._recording.truth or {}).items()
            if track.time[0] <= until
        }
        return score(self._recording.site, truth, self._collector.tracks()) if truth else None

    def describe(self) -> dict[str, object]:
        """For the map."""
        if (started := time.monotonic()) >= self._score_again_at:
            so_far = self.score(self.now)
            self._error = so_far.mean if so_far and so_far.measured else None
            self._score_again_at = started + (time.monotonic() - started) / _SCORING_SHARE
        truth = {}
        for device, track in (self._recording.truth or {}).items():
            if np.abs(track.time - self.now).min() <= MAX_FIX_AGE and np.isfinite(place := track.at(self.now)).all():
                truth[device] = place.tolist()
        first, last = self._recording.log.span
        pace = {"paused": self.pace.paused, "speed": self.pace.speed, "ended": self.ended}
        return {
            "run": self.run,
            "time": min(self.now, last) - first,
            "duration": last - first,
            "truth": truth,
            "error": self._error,
            **pace,
        }
