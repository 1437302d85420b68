"""Learn a radio map from a survey: observations with truth, from one walk through the site."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli.output import print_grid, report_skipped
from peerfix.formats.files import refuse_overwrite
from peerfix.formats.recording import TRUTH_FILE, files_of, load_recording, require
from peerfix.formats.site_file import load_site
from peerfix.scenarios.comparison import overall
from peerfix.training.calibration import calibrate, cross_validate, find_holes

_HOLES_SHOWN = 8


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("survey", type=Path, help="a folder with observations.csv and truth.csv")
    parser.add_argument("--site", type=Path, metavar="FILE", help="the site file (the survey's own site.toml)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the calibration to write")


def run(arguments: Namespace) -> None:
    require(arguments.survey, TRUTH_FILE)
    refuse_overwrite(arguments.out, [*files_of(arguments.survey), *filter(None, [arguments.site])])
    survey = load_recording(arguments.survey, arguments.site and load_site(arguments.site))
    report_skipped(survey.log.skipped)
    radio_map = calibrate(survey)
    without, with_map = cross_validate(survey)
    radio_map.save(arguments.out)

    series = {"without the map": without.errors(), "with the map": with_map.errors()}
    print_grid(overall(series, "Cross-validated error in metres, on stretches of the survey that the map had not seen"))
    holes = find_holes(radio_map)
    west, south, east, north = survey.site.bounds
    covered = 1 - sum(hole.area for hole in holes) / ((east - west) * (north - south))
    print(f"The survey covers {covered:.0%} of the site." + " The map is not used in:" * bool(holes))
    for hole in holes[:_HOLES_SHOWN]:
        box, (x, y) = hole.box, hole.deepest
        within = f"x {box.west:.1f} to {box.east:.1f}, y {box.south:.1f} to {box.north:.1f}"
        print(f"  {hole.area:.0f} square metres within {within}; farthest from the survey at ({x:.1f}, {y:.1f})")
    if len(holes) > _HOLES_SHOWN:
        print(f"  and {len(holes) - _HOLES_SHOWN} smaller areas")
    if unheard := [anchor for anchor in survey.site.anchors if anchor not in radio_map.anchors]:
        print(f"Never heard, so not in the map: {', '.join(unheard)}")
    print(f"Wrote {arguments.out}. Pass it to `agent` or `replay` with --calibration.")
