"""What use and hindsight gain. Usage: python benchmarks/learning.py [RECORDINGS] [--plot FILE]"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from baselines import Centroid, LoudestAnchor
from common import print_table, run
from matplotlib.figure import Figure

import peerfix
from peerfix import Learned, Recording
from peerfix.broker.memory import MemoryBroker
from peerfix.formats.calibration_file import Calibration
from peerfix.scenarios.evaluation import Score
from peerfix.scenarios.replay import replay_with
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.smoothing import play_smoothly
from peerfix.shared import tasks
from peerfix.shared.observations import Rows

_BUILDINGS, _DAYS = range(2000, 2004), 7  # none of these homes took part in choosing a constant
_DAY = 1200  # s: stays are cut short, so that a day has some thirty of them
_SHARES = 0, 0.125, 0.25, 0.5, 0.75, 1
_HOME = {"rooms": 12, "nodes": 6, "stay": 20}


def smoothed(recording: Recording) -> Score:
    fixes = []
    tasks.run(play_smoothly(recording, AgentSettings(Learned()), MemoryBroker(), lambda _, new: fixes.extend(new)))
    return peerfix.evaluate(recording, fixes)


def after_history(recording: Recording, history: Recording) -> Score:
    """The history's observations, without their truth, end ten minutes before the recording starts."""
    numbers = np.array([recording.log.names.index(name) for name in history.log.names])
    time, receiver, transmitter, *rest = history.log.rows
    earlier = time - time[-1] + recording.log.span[0] - 600, numbers[receiver], numbers[transmitter], *rest
    rows = Rows._make(map(np.concatenate, zip(earlier, recording.log.rows, strict=True)))
    return run(recording.with_rows(rows), Learned())


def real(root: Path) -> dict[str, list[float]]:
    """Returns the error after each share of the history, by recording."""
    rows, curves = [], {}
    for folder in (root / "tetam-walks", root / "cnr-worn-tag", root.parent / "rooms/groningen-home"):
        recording, used = peerfix.load_recording(folder), ""
        if (folder / "survey").is_dir():
            history = peerfix.load_recording(folder / "survey", recording.site)
            parts = (history.log.rows.where(slice(int(share * len(history.log.rows.time)))) for share in _SHARES[1:])
            curves[folder.name] = [run(recording, Learned()).mean]
            curves[folder.name] += [after_history(recording, history.with_rows(part)).mean for part in parts]
            used = curves[folder.name][-1]
        plain = run(recording, Centroid(), peers=False).mean, run(recording, Learned()).mean
        rows.append([folder.name, *plain, used, smoothed(recording).mean])
    print_table(["Mean error, m", "centroid", "from blank", "after use", "--smooth"], rows)
    return curves


def simulated() -> dict[str, list[list[float]]]:
    """Returns the percentage of wrong rooms, by rule, building and day."""
    wrong, metres, newcomer = defaultdict(list), defaultdict(list), defaultdict(list)
    for building in _BUILDINGS:
        week = peerfix.simulate_home(people=3, seconds=_DAYS * _DAY, seed=building, **_HOME)
        learned = replay_with(week, AgentSettings(Learned()))
        told = peerfix.calibrate(peerfix.simulate_home(seconds=3000, seed=1, building_seed=building, **_HOME))
        scores = {
            "loudest anchor": run(week, LoudestAnchor()),
            "no learning": run(week, Learned(learning=False)),
            "learning from use": peerfix.evaluate(week, learned.fixes),
            "full survey": run(week, Learned(told, learning=False)),
        }
        for name, score in scores.items():
            days = [score.where((score.time - 1) // _DAY == day) for day in range(_DAYS)]
            wrong[name].append([100 * (1 - day.rooms.right) for day in days])
            metres[name].append([day.mean for day in days])
        visit = peerfix.simulate_home(people=3, seconds=600, seed=2, building_seed=building, **_HOME)
        for name, given in (("blank", None), ("taught", Calibration("", learned.lessons))):
            for phone in visit.site.devices:
                score = run(visit.without(*(visit.site.devices.keys() - {phone})), Learned(given))
                newcomer[name].append((100 * (1 - score.rooms.right), score.mean))
    del metres["loudest anchor"]
    header = [f"day {day + 1}" for day in range(_DAYS)]
    for title, series in (("Wrong room, %", wrong), ("Mean error, m", metres)):
        print_table([title, *header], [[name, *np.mean(days, axis=0).tolist()] for name, days in series.items()])
    rows = [[name, *np.mean(figures, axis=0).tolist()] for name, figures in newcomer.items()]
    print_table(["A new phone's first ten minutes", "Wrong room, %", "Mean error, m"], rows)
    return wrong


def _draw(curves: dict[str, list[float]], wrong: dict[str, list[list[float]]]) -> Figure:
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, errors in curves.items():
        left.plot(100 * np.array(_SHARES), errors, "o-", label=name)
    left.set(title="Real recordings", xlabel="Unlabelled history played first (%)", ylabel="Mean error (m)")
    for (name, days), colour in zip(wrong.items(), ("0.5", "C3", "C0", "C2"), strict=True):
        right.plot(range(1, _DAYS + 1), np.mean(days, axis=0), "o-", color=colour, label=name)
    right.set(title="Simulated homes", xlabel="Day", ylabel="Wrong room (% of the time)")
    for axes in (left, right):
        axes.set(ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower left", frameon=False, ncols=2)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="?", help="a folder of real recordings, with `rooms` beside it")
    parser.add_argument("--plot", type=Path, help="also draw how the error changes with use")
    arguments = parser.parse_args()
    figures = real(arguments.recordings) if arguments.recordings else {}, simulated()
    if arguments.plot:
        _draw(*figures).savefig(arguments.plot, dpi=110)
