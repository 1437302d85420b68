"""Running a replay for a command: its broker, its progress bar, its output and its map."""

import logging
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from peerfix.agents.methods.base import Method
from peerfix.cli import options
from peerfix.cli.mapping import showing_map
from peerfix.cli.output import print_scores, progress_bar
from peerfix.formats.recording import Recording
from peerfix.formats.tracks import writing_fixes
from peerfix.scenarios.replay import Pace, as_replayed, open_broker, play
from peerfix.scenarios.replay_progress import ReplayProgress
from peerfix.scenarios.shards import collect_garbage_rarely
from peerfix.shared import tasks
from peerfix.shared.messages import Fix

_log = logging.getLogger(__name__)


def run_replay(arguments: Namespace, recording: Recording, method: Method, site_file: Path | None = None) -> None:
    _allow_sockets(3 * len(recording.agents) + 100)
    collect_garbage_rarely()
    progress = ReplayProgress(recording, Pace(arguments.speed or (1 if arguments.map else None)))
    try:
        tasks.run(_run(arguments, recording, method, progress, site_file))
    except KeyboardInterrupt:
        if not (progress.ended or progress.run):
            raise


async def _run(
    arguments: Namespace, recording: Recording, method: Method, progress: ReplayProgress, site_file: Path | None
) -> None:
    async with open_broker(options.replay_broker_from(arguments)) as broker:
        played = as_replayed(recording, broker)
        async with showing_map(
            arguments, recording.site, broker, site_file=site_file, topic_site=played.site.name, replay=progress
        ):
            with ExitStack() as stack:
                write = stack.enter_context(writing_fixes(arguments.out)) if arguments.out else None
                bar = stack.enter_context(progress_bar())
                first, last = recording.log.span
                task = bar.add_task(f"{len(recording.agents)} agents", total=last - first + 1)

                def on_tick(now: float, fixes: list[Fix]) -> None:
                    progress.add(now, fixes)
                    bar.update(task, completed=now - first)
                    if write:
                        write(fixes)

                await play(
                    played,
                    method,
                    broker,
                    on_tick,
                    peers=arguments.peers,
                    pace=progress.pace,
                    processes=arguments.processes,
                )
            progress.ended = True
            kept = f", in {arguments.out}" if arguments.out else ""
            _log.info("%s fixes from %d agents%s.", f"{progress.fixes:,}", len(recording.agents), kept)
            if score := progress.score():
                print_scores({method.name: score})
            if arguments.map:
                print("The map stays up; stop with Ctrl-C.", flush=True)
            while arguments.map:
                await progress.rewind_when_asked()
                await play(played, method, broker, progress.add, peers=arguments.peers, pace=progress.pace)
                progress.ended = True


def _allow_sockets(count: int) -> None:
    """Both ends of every connection may be in this process, and the usual limit is 256 or 1024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # above the hard limit; connecting will then say so
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
