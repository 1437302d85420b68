"""Play a recording into one agent per device and listening anchor, and score it if it has truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import method_options, options
from peerfix.cli.mapping import add_map
from peerfix.cli.output import report_fallbacks, report_skipped
from peerfix.cli.replaying import show_replay, viewer_from
from peerfix.formats.files import CALIBRATION, check_output, refuse_overwrite
from peerfix.formats.recording import load_recording
from peerfix.formats.recording_folder import SITE_FILE, TRUTH_FILE, files_of, find, require
from peerfix.formats.site_file import load_site
from peerfix.formats.truth import check_truth
from peerfix.scenarios.replay import MEMORY
from peerfix.scenarios.replay_job import ReplayJob
from peerfix.scenarios.shards import AgentSettings
from peerfix.shared.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a folder with site.toml and observations.csv")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the fixes here: .csv, .csv.gz or .geojson")
    parser.add_argument("--smooth", action="store_true", help="give the best track with hindsight, offline")
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="save what was learned, for --calibration")
    options.add_replay_broker(parser, MEMORY)
    parser.add_argument("--speed", type=float, metavar="X", help="X times real time (flat out; with --map, 1)")
    parser.add_argument(
        "--processes", type=options.whole_number(1, 256), metavar="N", help="in memory (as many as pay)"
    )
    add_map(parser)
    changes = parser.add_argument_group("changing what is played")
    changes.add_argument("--from", dest="start", metavar="TIME", help="seconds, or a date and time in UTC")
    changes.add_argument("--to", dest="end", metavar="TIME", help="likewise")
    changes.add_argument("--site", type=Path, metavar="FILE", help="use this site file in place of the recording's")
    changes.add_argument(
        "--without", action="extend", nargs="+", default=[], metavar="ID", help="leave out these anchors or devices"
    )
    changes.add_argument(
        "--max-neighbours", type=options.whole_number(0), metavar="N", help="each device uses only its N loudest"
    )
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    folder = arguments.recording
    if arguments.out:
        refuse_overwrite(arguments.out, [*files_of(folder), arguments.site, arguments.calibration, arguments.model])
    if arguments.save_map:
        if arguments.out and arguments.out.resolve() == arguments.save_map.resolve():
            raise InputError("--out and --save-map name one file", arguments.out)
        check_output(arguments.save_map, CALIBRATION, [arguments.calibration])
    method = method_options.method_from(arguments)
    site = load_site(arguments.site) if arguments.site else None
    recording = load_recording(folder, site, start=arguments.start, end=arguments.end).without(*arguments.without)
    recording.check_site()
    method.require_site(recording.site)
    check_truth(recording.site, recording.truth, recording.log.span, find(folder, TRUTH_FILE))
    report_skipped(recording.log.skipped)
    report_fallbacks(method, recording.site, recording.agents, arguments.peers)
    # The map's editor saves to this file, so it must be the site that is shown.
    site_file = None if arguments.without else arguments.site or require(folder, SITE_FILE)
    show_replay(
        ReplayJob(
            recording=recording,
            settings=AgentSettings(method, arguments.peers, arguments.max_neighbours),
            broker=options.replay_broker_from(arguments),
            viewer=viewer_from(arguments, recording.site, site_file),
            speed=arguments.speed,
            processes=arguments.processes,
            out=arguments.out,
            save_map=arguments.save_map,
            smooth=arguments.smooth,
        )
    )
