"""Every accuracy figure of the default method, with centroid and lateration run beside it."""

import argparse
import csv
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

import homes
from baselines import Centroid, registered
from common import BUILDINGS, has_peer_links, office_tests, paper_in_offices, print_table, run

import peerfix
from peerfix.models.tracker import SHIPPED_MODEL, TrackerNetwork
from peerfix.scenarios.evaluation import Score

IN_METRES = "groningen-home", "cetc-three-floors"  # the other homes have no true coordinates


def measure(folder: Path, method: peerfix.Learned) -> dict[str, float]:
    recording = peerfix.load_recording(folder)
    ours = run(recording, method)
    figures = {
        "centroid": run(recording, Centroid(), peers=False).mean,
        "lateration": run(registered(recording), peerfix.Paper(), peers=False).mean,
        "peerfix": ours.mean,
        "no learning": run(recording, replace(method, learning=False)).mean,
        "radius95 holds": ours.coverage,
    }
    anchors = list(recording.site.anchors)
    for label, kept in (("with 2 anchors", anchors[:: (len(anchors) + 1) // 2]), ("with 1", anchors[:1])):
        figures[label] = run(recording.without(*(name for name in anchors if name not in kept)), method).coverage
    if has_peer_links(recording):
        figures["no peers"] = run(recording, method, peers=False).mean
    if (folder / "survey").is_dir():
        radio_map = peerfix.calibrate(peerfix.load_recording(folder / "survey", recording.site))
        figures["calibrated"] = run(recording, replace(method, calibration=radio_map)).mean
    return figures


def real(root: Path, method: peerfix.Learned) -> None:
    sites = [*root.glob("*/site.toml"), *(root.parent / "rooms" / name / "site.toml" for name in IN_METRES)]
    sites = [site for site in sites if site.exists()]
    results = {site.parent.name: measure(site.parent, method) for site in sorted(sites)}
    if (root / "baselines.csv").exists():
        with (root / "baselines.csv").open() as file:
            for row in csv.DictReader(file):
                results.get(row["recording"], {}).update(default=float(row["default"]), best=float(row["best"]))
    columns = ["centroid", "lateration", "default", "best", "peerfix", "no learning", "no peers", "calibrated"]
    rows = [[name, *(figures.get(column, "") for column in columns)] for name, figures in results.items()]
    print_table(["Mean error, m", *columns], rows)

    rows = []
    baselines = ["best", "default", "centroid", "lateration", "no peers", "no learning"]
    for ours, theirs in [*(("peerfix", baseline) for baseline in baselines), ("calibrated", "best")]:
        if ratios := [
            errors[ours] / errors[theirs] for errors in results.values() if ours in errors and theirs in errors
        ]:
            rows.append([f"{ours} / {theirs}", geometric_mean(ratios), max(ratios)])
    print_table(["Ratio", "Geometric mean", "Worst"], rows)
    columns = ["radius95 holds", "with 2 anchors", "with 1"]
    rows = [[name, *(figures[column] for column in columns)] for name, figures in results.items()]
    rows.append(["Mean", *(fmean(figures[column] for figures in results.values()) for column in columns)])
    print_table(["Share of the time", *columns], rows)


def simulated(method: peerfix.Learned) -> None:
    offices = [recording for building in BUILDINGS for recording in office_tests(building)]
    ours, paper = Score.joined(run(recording, method) for recording in offices).mean, paper_in_offices().mean
    halls = [peerfix.simulate_site(static=0, walkers=20, anchors=4, seed=seed) for seed in range(5)]
    together, alone = (Score.joined(run(hall, method, peers) for hall in halls).mean for peers in (True, False))
    rows = [
        ["Office, against the paper's method, registered and trained", ours, paper, ours / paper],
        ["Twenty walkers and four anchors, against no peers", together, alone, together / alone],
    ]
    print_table(["Simulated, mean error in m", "peerfix", "Other", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="?", help="a folder of real recordings, with `rooms` beside it")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="a network from `peerfix retrain`")
    arguments = parser.parse_args()
    method = peerfix.Learned(network=TrackerNetwork(arguments.model))
    if arguments.recordings:
        real(arguments.recordings, method)
        homes.real(arguments.recordings.parent / "rooms", method)
    simulated(method)
    homes.simulated(method)


if __name__ == "__main__":
    main()
