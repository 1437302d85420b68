"""A replay as a command runs it: on as many processes as pay, with its fixes in a file and perhaps a viewer."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peerfix.agents.methods.learned import Learned
from peerfix.broker.transport import Broker
from peerfix.formats.fixes import writing_fixes
from peerfix.formats.recording import Recording
from peerfix.scenarios.replay import MEMORY, Pace, as_replayed, open_broker, play
from peerfix.scenarios.replay_progress import ReplayProgress
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.smoothing import play_smoothly, taught
from peerfix.shared import tasks
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Fix

# With fewer, starting and feeding a process costs more than it saves.
_AGENTS_PER_PROCESS, _ROWS_PER_PROCESS = 30, 50_000

Viewer = Callable[[Broker, str, ReplayProgress], AbstractAsyncContextManager[None]]
"""Shows the replay that runs on this broker, under this site name."""


@dataclass(frozen=True, kw_only=True)
class ReplayJob:
    recording: Recording
    settings: AgentSettings
    broker: str | Broker = MEMORY
    """In memory, a viewer sees every message too."""
    viewer: Viewer | None = None
    """With one, the job stays up after the end, to be played again."""
    speed: float | None = None
    """By default flat out, or real time if there is a viewer."""
    processes: int | None = None
    out: Path | None = None
    save_map: Path | None = None
    smooth: bool = False
    """Give the track with hindsight, in place of the fixes that the agents had at the time."""

    def run(self, on_tick: Callable[[ReplayProgress], None], on_end: Callable[[ReplayProgress], None]) -> None:
        """The callbacks, like the file, are for the first playing only."""
        if self.speed is not None and not self.speed > 0:
            raise InputError(f"the speed must be above 0, not {self.speed}")
        if self.smooth and (self.viewer or self.speed or self.broker != MEMORY):
            raise InputError("--smooth works offline: leave out --map, --speed and --broker")
        if (self.smooth or self.save_map) and not isinstance(self.settings.method, Learned):
            raise InputError("--smooth and --save-map belong to the default method")
        _allow_sockets(3 * len(self.recording.agents) + 100)
        progress = ReplayProgress(self.recording, Pace(self.speed or (1 if self.viewer else None)))
        try:
            tasks.run(self._play(progress, on_tick, on_end))
        except KeyboardInterrupt:
            if not (progress.ended or progress.run):
                raise

    async def _play(
        self,
        progress: ReplayProgress,
        on_tick: Callable[[ReplayProgress], None],
        on_end: Callable[[ReplayProgress], None],
    ) -> None:
        processes = self._process_count(divisible=self.broker == MEMORY and not self.viewer)
        async with open_broker(self.broker) as broker:
            played = as_replayed(self.recording, broker)
            async with self.viewer(broker, played.site.name, progress) if self.viewer else nullcontext():
                with ExitStack() as stack:
                    write = stack.enter_context(writing_fixes(self.out)) if self.out else None

                    def keep(now: float, fixes: list[Fix]) -> None:
                        progress.add(now, fixes)
                        on_tick(progress)
                        if write:
                            write(fixes)

                    playing = play_smoothly if self.smooth else partial(play, pace=progress.pace)
                    lessons = await playing(played, self.settings, broker, keep, processes=processes)
                    if self.save_map:
                        taught(self.settings.method, self.recording.site, lessons).save(self.save_map)
                progress.ended = True
                on_end(progress)
                while self.viewer:
                    await progress.rewind_when_asked()
                    await play(played, self.settings, broker, progress.add, pace=progress.pace)
                    progress.ended = True

    def _process_count(self, divisible: bool) -> int:
        agents, rows = len(self.recording.agents), len(self.recording.log.rows.time)
        worthwhile = min(agents // _AGENTS_PER_PROCESS, rows // _ROWS_PER_PROCESS, os.cpu_count() or 1)
        count = self.processes or (worthwhile if divisible else 1)
        if count <= 1:
            return 1
        if not divisible:
            raise InputError("several processes need --broker memory, and no --map")
        try:
            pickle.dumps(self.settings)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            if self.processes:
                raise InputError(f"several processes need a method that can be pickled: {error}") from None
            return 1
        return count


def _allow_sockets(count: int) -> None:
    """Both ends of every connection may be in this process, and the usual limit is 256 or 1024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # above the hard limit; connecting will then say so
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
