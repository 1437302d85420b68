"""Showing a replay: its progress bar, its score and its map."""

import logging
from argparse import Namespace
from pathlib import Path

from peerfix.cli.mapping import showing_map
from peerfix.cli.output import print_scores, progress_bar
from peerfix.scenarios.replay_job import ReplayJob, Viewer
from peerfix.scenarios.replay_progress import ReplayProgress
from peerfix.shared.site import Site

_log = logging.getLogger(__name__)


def viewer_from(arguments: Namespace, site: Site, site_file: Path | None = None) -> Viewer | None:
    if not arguments.map:
        return None
    return lambda broker, name, progress: showing_map(
        arguments, site, broker, site_file=site_file, topic_site=name, replay=progress
    )


def show_replay(job: ReplayJob) -> None:
    agents, (first, last) = len(job.recording.agents), job.recording.log.span
    with progress_bar() as bar:
        task = bar.add_task(f"{agents} agents", total=last - first + 1)

        def report(progress: ReplayProgress) -> None:
            bar.stop()
            _log.info("%s fixes from %d agents%s.", f"{progress.fixes:,}", agents, f", in {job.out}" if job.out else "")
            if score := progress.score():
                print_scores({job.settings.method.name: score})
            if job.viewer:
                print("The map stays up; stop with Ctrl-C.", flush=True)

        job.run(lambda progress: bar.update(task, completed=progress.now - first), report)
