"""Learn a radio map from a recording of the site. True positions, room labels and marks all teach it; with none
of those, it learns as it would from use."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli.output import print_scores, report_skipped
from peerfix.formats.files import CALIBRATION, check_output
from peerfix.formats.recording import load_recording
from peerfix.formats.recording_folder import TRUTH_FILE, files_of, find
from peerfix.formats.site_file import load_site
from peerfix.formats.truth import check_truth
from peerfix.services.coverage import Coverage
from peerfix.shared.site import Site
from peerfix.training.calibration import calibrate, cross_validate, harms

_HOLES_SHOWN = 8
_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("survey", type=Path, help="a folder with observations.csv, and perhaps truth.csv or marks.csv")
    parser.add_argument("--site", type=Path, metavar="FILE", help="the site file (the survey's own site.toml)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the calibration to write")


def run(arguments: Namespace) -> None:
    check_output(arguments.out, CALIBRATION, [*files_of(arguments.survey), arguments.site])
    survey = load_recording(arguments.survey, arguments.site and load_site(arguments.site))
    check_truth(survey.site, survey.truth, survey.log.span, find(arguments.survey, TRUTH_FILE))
    report_skipped(survey.log.skipped)
    calibration = calibrate(survey)
    calibration.save(arguments.out)
    if scores := cross_validate(survey):
        print("Cross-validated on stretches of the survey that the map had not seen:")
        print_scores(dict(zip(("without the map", "with the map"), scores, strict=True)))
    else:
        print("With little or no truth, the map could not be checked.")
    _print_coverage(survey.site, Coverage(calibration.lessons))
    if scores and (worse := harms(*scores)):  # only advice, as a short survey's verdict is itself uncertain
        print(f"Wrote {arguments.out}.", flush=True)
        _log.warning(
            "This map did worse than none: %s. Before you use it, survey for longer, and mark every stop and turn.",
            ", and ".join(worse),
        )
    else:
        print(f"Wrote {arguments.out}. Pass it to `agent` or `replay` with --calibration.")


def _print_coverage(site: Site, coverage: Coverage) -> None:
    if unvisited := [room for room, share in coverage.rooms(site).items() if not share]:
        print(f"Not visited: {', '.join(unvisited)}")
    if unheard := coverage.unheard(site):
        print(f"Never heard, so not in the map: {', '.join(unheard)}")
    if not site.measured:
        return
    holes, (west, south, east, north) = coverage.holes(site), site.area
    covered = 1 - sum(hole.area for hole in holes) / ((east - west) * (north - south) * max(len(site.floors), 1))
    print(f"The survey covers {covered:.0%} of the site." + " The map knows little of:" * bool(holes))
    for hole in holes[:_HOLES_SHOWN]:
        box, (x, y), floor = hole.box, hole.deepest, f" on {hole.floor}" if hole.floor else ""
        within = f"x {box.west:.1f} to {box.east:.1f}, y {box.south:.1f} to {box.north:.1f}{floor}"
        print(f"  {hole.area:.0f} square metres within {within}; farthest from the survey at ({x:.1f}, {y:.1f})")
    if len(holes) > _HOLES_SHOWN:
        print(f"  and {len(holes) - _HOLES_SHOWN} smaller areas")
