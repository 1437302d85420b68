"""The collaborative paper's Table IV beside ours. Usage: python benchmarks/paper.py [RECORDINGS]"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

from baselines import implied_rssi_1m
from common import has_peer_links, paper_in_offices, print_table, run, trained

import peerfix
from peerfix.formats.recording import Recording
from peerfix.scenarios.evaluation import METRICS, Score, difference_percent, summarise

PUBLISHED = (5.76, 5.36, 5.54, 7.08, 8.08), (5.22, 4.55, 4.84, 6.68, 8.08)


def across_devices(recording: Recording) -> Score:
    """Each half of the devices is scored with a registration and a network from the other half's truth."""
    devices = list(recording.truth)
    halves = [replace(recording, truth={name: recording.truth[name] for name in devices[start::2]}) for start in (0, 1)]
    scores = []
    for training, testing in (halves, halves[::-1]):
        settings = peerfix.Paper(rssi_1m=median(implied_rssi_1m(training, training.truth).values()))
        scores.append(run(testing, trained(settings, [training], [testing])))
    return Score.joined(scores)


def main() -> None:
    scores = {"Simulated office": paper_in_offices()}
    for site in sorted(Path(sys.argv[1]).glob("*/site.toml")) if sys.argv[1:] else ():
        if has_peer_links(recording := peerfix.load_recording(site.parent)):
            scores[site.parent.name] = across_devices(recording)
    figures = {"The paper's own office": PUBLISHED}
    for name, score in scores.items():
        figures[name] = summarise(score.errors("standalone")).values(), summarise(score.errors()).values()
    rows = [
        [name, *(f"{a:.2f} → {b:.2f} ({difference_percent(a, b):+.0f}%)" for a, b in zip(*pair, strict=True))]
        for name, pair in figures.items()
    ]
    print_table(["Stand-alone → collaborative, m", *METRICS.values()], rows)


if __name__ == "__main__":
    main()
