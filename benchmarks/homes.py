"""The right room in homes, with the loudest anchor's room beside ours. Usage: python benchmarks/homes.py [ROOMS]"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from baselines import LoudestAnchor, anchor_rooms
from common import print_table, run

import peerfix
from peerfix.formats.marks import TimedMark
from peerfix.scenarios.evaluation import Score
from peerfix.shared.messages import Mark
from peerfix.shared.site import Anchor, Room

_SEEDS = range(1000, 1012)  # none of these homes took part in choosing a constant


def unmeasured(recording: peerfix.Recording) -> peerfix.Recording:
    """With nothing but the room of each anchor."""
    site = recording.site
    anchors = {name: Anchor(room=room) for name, room in anchor_rooms(site).items()}
    rooms = dict.fromkeys(site.rooms, Room())
    return replace(recording, site=replace(site, bounds=None, anchors=anchors, rooms=rooms, floors={}))


def second_half_after_marks(recording: peerfix.Recording, method: peerfix.Learned) -> Score:
    """The first 60 s in each room of the first half are marked."""
    ((device, truth),) = recording.truth.items()
    half, marked, marks = np.median(truth.time), Counter(), []
    for time, room in zip(truth.time.tolist(), truth.room, strict=True):
        if room and time < half and marked[room] < 60:
            marked[room] += 1
            marks.append(TimedMark(time, device, Mark(v=1, room=room)))
    score = run(replace(recording, marks=marks), method)
    return score.where(score.time > half)


def _cells(score: Score) -> list[str]:
    rooms = score.rooms
    delay = "" if rooms.median_delay is None else f"{rooms.median_delay:.0f}"
    return [f"{100 * rooms.right:.1f}", f"{rooms.changes_per_true_change:.2f}", delay]


def _print(rows: list[list[str]]) -> None:
    print_table(["Home", "Rule", "Right, %", "Changes per true change", "Median delay, s"], rows)


def real(root: Path, method: peerfix.Learned) -> None:
    rows = []
    for site in sorted(root.glob("*/site.toml")):
        recording, name = peerfix.load_recording(site.parent), site.parent.name
        if recording.site.rooms:
            scores = {
                "loudest anchor": run(recording, LoudestAnchor()),
                "peerfix": run(recording, method),
                "no learning": run(recording, replace(method, learning=False)),
                "no coordinates": run(unmeasured(recording), method),
                "second half, after marks": second_half_after_marks(recording, method),
            }
            rows += [[name, rule, *_cells(score)] for rule, score in scores.items()]
    _print(rows)


def simulated(method: peerfix.Learned) -> None:
    sizes = (5, 3), (7, 5), (9, 5), (12, 6)
    homes = [
        peerfix.simulate_home(rooms=sizes[seed % 4][0], nodes=sizes[seed % 4][1], seconds=1200, stay=40, seed=seed)
        for seed in _SEEDS
    ]
    rules = {"loudest anchor": LoudestAnchor(), "peerfix": method, "no learning": replace(method, learning=False)}
    scores = {name: [run(home, rule) for home in homes] for name, rule in rules.items()}
    _print([["simulated", name, *_cells(Score.joined(parts))] for name, parts in scores.items()])
    pairs = zip(scores["peerfix"], scores["no learning"], strict=True)
    ratios = sorted(learning.mean / plain.mean for learning, plain in pairs)
    print(f"Mean error with learning against without, home by home: {' '.join(f'{ratio:.2f}' for ratio in ratios)}\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        real(Path(sys.argv[1]), peerfix.Learned())
    simulated(peerfix.Learned())
