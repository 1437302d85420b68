"""Play a recording into one agent per device and listening anchor, and score it if it has truth."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import method_options, options
from peerfix.cli.mapping import add_map
from peerfix.cli.output import report_skipped, report_stand_ins
from peerfix.cli.replaying import run_replay
from peerfix.formats.files import refuse_overwrite
from peerfix.formats.recording import SITE_FILE, files_of, load_recording, require
from peerfix.scenarios.replay import MEMORY
from peerfix.shared.errors import InputError

_AGENTS_PER_PROCESS, _ROWS_PER_PROCESS = (
    30,
    50_000,
)  # with fewer, starting and feeding a process costs more than it saves


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a folder with site.toml and observations.csv")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the fixes here, as CSV")
    options.add_replay_broker(parser)
    parser.add_argument("--speed", type=float, metavar="X", help="X times real time (flat out; with --map, 1)")
    parser.add_argument(
        "--processes", type=options.whole_number(1, 256), metavar="N", help="with --broker memory (as many as pay)"
    )
    add_map(parser)
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    if arguments.speed is not None and not arguments.speed > 0:
        raise InputError(f"the speed must be above 0, not {arguments.speed}")
    if arguments.out:
        refuse_overwrite(arguments.out, files_of(arguments.recording))
    method = method_options.method_from(arguments)
    recording = load_recording(arguments.recording)
    report_skipped(recording.log.skipped)
    report_stand_ins(method, recording.site, recording.agents, arguments.peers)
    divisible = arguments.broker == MEMORY and not arguments.map
    if (arguments.processes or 1) > 1 and not divisible:
        raise InputError("several processes need --broker memory, and no --map")
    if arguments.processes is None:
        worthwhile = min(
            len(recording.agents) // _AGENTS_PER_PROCESS, len(recording.log.rows.time) // _ROWS_PER_PROCESS
        )
        arguments.processes = min(os.cpu_count() or 1, worthwhile) if divisible else 1
    run_replay(arguments, recording, method, require(arguments.recording, SITE_FILE))
