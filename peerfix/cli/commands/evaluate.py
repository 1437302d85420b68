"""Score files of fixes against a recording's truth. Differences are from the first column."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli.output import print_grid, print_scores
from peerfix.formats.files import writing
from peerfix.formats.fixes import read_blocked
from peerfix.formats.recording_folder import SITE_FILE, TRUTH_FILE, files_of, require
from peerfix.formats.site_file import load_site
from peerfix.formats.tracks import Tracks, read_tracks
from peerfix.formats.truth import check_fixes, check_truth
from peerfix.scenarios.comparison import NOTHING_TO_SCORE, blocked_links, per_device
from peerfix.scenarios.evaluation import METRICS, Score, difference_percent, score
from peerfix.shared.errors import InputError
from peerfix.shared.site import Site


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a folder with site.toml and truth.csv")
    parser.add_argument("fixes", type=Path, nargs="+", help="CSV files with time, device, and x and y or room")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page with plots")


def run(arguments: Namespace) -> None:
    site = load_site(require(arguments.recording, SITE_FILE), check=False)
    truth_file = require(arguments.recording, TRUTH_FILE)
    truth = read_tracks(truth_file, site)
    if not truth:
        raise InputError("there are no rows to score against", truth_file)
    check_truth(site, truth, None, truth_file)
    paths: list[Path] = arguments.fixes
    files = {Path(path.name.removesuffix(".gz")).stem: path for path in paths}
    if len(files) < len(paths):
        files = {str(path): path for path in paths}
    scores = {label: _score(site, truth, truth_file, path) for label, path in files.items()}
    if arguments.report:
        from peerfix.scenarios.report import REPORT, render_report  # Matplotlib is slow to load

        blocked = blocked_links({label: read_blocked(path) for label, path in files.items()})
        with writing(arguments.report, REPORT, [*paths, *files_of(arguments.recording)]) as draft:
            draft.write_text(render_report(site, scores, blocked), encoding="utf-8")
    if arguments.json:
        print(json.dumps({"site": site.name, "results": _results(scores)}, indent=2))
    else:
        for grid in per_device(scores):
            print_grid(grid)
        print_scores(scores)


def _score(site: Site, truth: Tracks, truth_file: Path, path: Path) -> Score:
    fixes = read_tracks(path, site)
    check_fixes(truth, fixes, path)
    result = score(site, truth, fixes)
    if not (result.measured or result.rooms or result.floors):
        raise InputError(NOTHING_TO_SCORE, truth_file)
    return result


def _results(scores: dict[str, Score]) -> list[dict[str, object]]:
    first = next(iter(scores.values())).summary()
    results = []
    for label, result in scores.items():
        summary = result.summary()
        against_first = {metric: difference_percent(first[metric], summary[metric]) for metric in METRICS}
        devices = {device: part.summary() for device, part in result.by_device().items()}
        results.append({"name": label, **summary, "difference_from_first_percent": against_first, "devices": devices})
    return results
