"""The body-shadowing paper's tables beside ours. Usage: python benchmarks/shadowing.py [RECORDINGS]"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from common import model_from, print_table, run

import peerfix
from peerfix.agents.methods.channels import TEXTBOOK_EXPONENT
from peerfix.formats.clearances import labels_at
from peerfix.formats.recording import Recording
from peerfix.models.epochs import EpochMemory
from peerfix.models.lateration import laterate
from peerfix.models.path_loss import distance_at
from peerfix.models.shadowing_detectors import BLOCKED_FROM, ConstantLoss, ShadowNetworks, ThresholdDetector
from peerfix.models.shadowing_network import ShadowingNetwork
from peerfix.scenarios.evaluation import Score
from peerfix.scenarios.simulation.plans import Floor
from peerfix.scenarios.simulation.radio import Air, Node, Scene
from peerfix.scenarios.simulation.recorder import record, site_of
from peerfix.scenarios.simulation.routes import Gait, Route, draw_walk
from peerfix.scenarios.simulation.shadow_room import EMPTY_ROOM, TRANSMITTERS, simulate_shadow_room
from peerfix.shared.arrays import Flags, Floats
from peerfix.shared.site import Bounds
from peerfix.training.link_ticks import link_scores
from peerfix.training.shadow_examples import Examples, collect_examples, link_epochs
from peerfix.training.shadow_training import ARCHITECTURES, clear_levels, train_shadows

ROOMS = range(5)  # seeds
UNBOUNDED = Bounds(-97, -94.5, 103, 105.5)  # the paper's errors exceed its room, so it did not clamp
TEXTBOOK, SECOND_VISIT = ", n = 2.5", ", second visit"
ROUTE_LEAD = 1.3  # s by which the route in utah-passer-by runs ahead of its dips in level
Levels = tuple[str, Floats, Floats, Floats]  # a method, its levels, the path-loss lines, the truth
BANDS = (0, 0.25, 0.5, 1, 2, 4, 12)  # m
WITH_STAGE = peerfix.Learned(shadowing=ShadowingNetwork())
PUBLISHED_DETECTION = {"MLP": "89%, 6%", "RBF": "87%, 8%"}
PUBLISHED_SPREADS = {
    "classic": ("2, 1.2, 4.6", "4.2, 6.5, 4.4", "4.6, 2.5, 8.8", "4.6, 2.5, 8.8"),
    "MLP": ("1, 0.7, 2.3", "1.7, 2, 1.7", "0.8, 0.8, 0.9", "0.8, 0.9, 0.9"),
    "RBF": ("1.3, 1, 2.5", "2, 2, 2", "1.8, 2, 2.4", "1.8, 2, 2.1"),
    "classic, n = 2.5": ("3, 2, 5", "4.3, 7, 6.8", "5.5, 4, 9", "8, 3.2, 11"),
    "MLP, n = 2.5": ("1, 0.8, 2.3", "2.3, 2, 2.5", "2.3, 1.2, 2.5", "0.9, 1.1, 1.3"),
    "RBF, n = 2.5": ("1.4, 1, 2.3", "2.1, 2, 2.2", "1.9, 2, 2.3", "2.1, 2.1, 2.1"),
}
PUBLISHED_PERCENTILES = {
    (1, "classic"): "4.8, 5.3",
    (1, "MLP"): "1.6, 1.7",
    (1, "RBF"): "2.4, 3.5",
    (1, "classic, n = 2.5"): "6.7, 7.3",
    (1, "MLP, n = 2.5"): "2.2, 2.3",
    (1, "RBF, n = 2.5"): "3.2, 4.0",
    (2, "classic"): "7.4, 6.0",
    (2, "MLP"): "2.7, 2.8",
    (2, "RBF"): "4.0, 4.0",
}


def flags_by_label(room: Recording) -> list[Floats]:
    """Through a whole agent with the default method."""
    fixes = peerfix.replay(room, WITH_STAGE)
    flags = np.array(["tx4" in fix.blocked for fix in fixes], float)
    times = np.array([fix.time for fix in fixes])
    return [flags[label] for label in labels_at(room.clearances, ("receiver", "tx4"), times)]


def ideal(link: Examples) -> Floats:
    """What the paper's networks aim at, with no fault of detection."""
    known = link.clear & link.training
    return clear_levels(link.places[known], link.series.levels[known], link.places)


def levels_in_room(case: int, seed: int, alarms: dict[str, list[list[Floats]]]) -> Iterator[Levels]:
    """Each method's levels at the held-out epochs. Adds its scores for blocked and clear epochs to `alarms`."""
    room = simulate_shadow_room(case, seed)
    mlp, rbf, joint = (model_from(ShadowNetworks, train_shadows([room], kind).onnx) for kind in ARCHITECTURES)
    detectors = {"classic": ConstantLoss(mlp.facts.body_loss_db), "MLP": mlp, "RBF": rbf, "joint": joint}
    detectors |= {"threshold": ThresholdDetector(), "uncorrected": ConstantLoss(0), "ideal": None}
    for visit, recording in (("", room), (SECOND_VISIT, simulate_shadow_room(case, seed, visit=1))):
        links = list(collect_examples(recording))
        test = links[-1]  # only this link is blocked in case 1, so the others would only thin the false alarms
        tested = np.arange(len(test.times)) % 5 == 0 if visit else test.testing
        latest = [np.searchsorted(link.times, test.times[tested], side="right") - 1 for link in links]
        for name in ("classic", "MLP", "joint") if visit else detectors:
            detector = detectors[name]
            verdicts = [
                detector.judge(link.anchor, link.series, link.around) if detector else ideal(link) for link in links
            ]
            if case == 1 and name in ("MLP", "RBF", "joint", "threshold"):
                alarms[name + visit].append([verdicts[-1][label & tested, 3] for label in (test.blocked, test.clear)])
            levels = np.stack([verdict[rows, :3] for verdict, rows in zip(verdicts, latest, strict=True)], 1)
            yield name + visit, levels, np.array(list(mlp.facts.lines.values())), test.places[tested]
    if case == 1:
        alarms["shipped, per fix"].append(flags_by_label(room))
        alarms["shipped, per fix, no channels"].append(flags_by_label(room.without_channels()))


def paper_room() -> None:
    alarms, spreads, errors = defaultdict(list), defaultdict(list), defaultdict(list)
    anchors = np.array(TRANSMITTERS)
    for case, seed in product((1, 2), ROOMS):
        for name, levels, lines, truth in levels_in_room(case, seed, alarms):
            for label, exponent in ((name, lines[..., 1]), (name + TEXTBOOK, TEXTBOOK_EXPONENT)):
                if label == name or (case, label) in PUBLISHED_PERCENTILES:
                    ranges = distance_at(levels, lines[..., 0], exponent)
                    spreads[case, label].append(ranges - np.linalg.norm(truth[:, None] - anchors, axis=-1)[..., None])
                    fixes = [laterate(anchors.repeat(3, axis=0), row.ravel(), UNBOUNDED, 0) for row in ranges]
                    errors[case, label].append(np.abs(fixes - truth))

    rows = []
    for name, rooms in alarms.items():
        found, false = (np.mean(np.concatenate(scores) >= BLOCKED_FROM) for scores in zip(*rooms, strict=True))
        rows.append([name, PUBLISHED_DETECTION.get(name, ""), f"{found:.1%}, {false:.1%}"])
    print_table(["Table 1: detected, false alarms", "Paper", "Simulated"], rows)

    rows = []
    for label, published in PUBLISHED_SPREADS.items():
        ours = [
            ", ".join(f"{value:.1f}" for value in row) for row in np.nanstd(np.concatenate(spreads[1, label]), axis=0)
        ]
        rows.append([label, *(f"{theirs} / {mine}" for theirs, mine in zip(published, ours, strict=True))])
    print_table(["Table 2: σ of range error in m on 37, 38, 39; paper / simulated", "TX1", "TX2", "TX3", "TX4"], rows)  # noqa: RUF001

    percentiles = {key: np.percentile(np.concatenate(parts), 90, axis=0) for key, parts in errors.items()}
    rows = []
    for (case, label), (x, y) in percentiles.items():
        change = (x, y) / percentiles[case, "classic" + "".join(label.partition(",")[1:])] - 1
        against = "" if "classic" in label else f"{change[0]:+.0%}, {change[1]:+.0%}"
        rows.append(
            [f"Case {case}, {label}", PUBLISHED_PERCENTILES.get((case, label), ""), f"{x:.1f}, {y:.1f}", against]
        )
    print_table(["90th-percentile error in m; east, north", "Paper", "Simulated", "Against classic"], rows)


def threshold_scores(recording: Recording, lag: float) -> Iterator[tuple[Floats, Flags, Flags]]:
    for link, epochs in link_epochs(recording).items():
        scores = ThresholdDetector().judge("", EpochMemory().extend(epochs), {})[:, 3]
        yield scores, *labels_at(recording.clearances, link, np.array([epoch.time for epoch in epochs]) - lag)


def shipped_scores(recording: Recording, lag: float) -> Iterator[tuple[Floats, Flags, Flags]]:
    for link, scores in link_scores(recording.log, ShadowingNetwork()).items():
        yield scores, *labels_at(recording.clearances, link, np.arange(len(scores)) + 1 - lag)


def changes_by_clearance(recording: Recording) -> list[str]:
    """The mean and the standard deviation of levels about their medians, in each of the `BANDS`."""
    changes, metres = [], []
    for link, epochs in link_epochs(recording).items():
        levels = np.array([epoch.levels for epoch in epochs])
        changes.append(levels - np.nanmedian(levels, axis=0))
        metres.append(np.interp([epoch.time for epoch in epochs], *recording.clearances[link].T, left=np.nan))
    changes, metres = np.vstack(changes), np.concatenate(metres)
    bands = [changes[(metres >= low) & (metres < high)] for low, high in pairwise(BANDS)]
    return [f"{np.nanmean(band):.1f} ± {np.nanstd(band):.1f}" for band in bands]


def simulator_against(measured: Recording) -> None:
    """The measured nodes and a walker as slow as theirs, in a simulated room with as weak a direct path."""
    rng, floor = np.random.default_rng(0), Floor(np.array([8.0, 8.0]))
    places = [(anchor.x, anchor.y) for anchor in measured.site.anchors.values()]
    places += [track.at(np.zeros(1))[0] for track in measured.truth.values()]
    nodes = [Node(Route.standing(np.array(place), 0), height=1, rate=5, catch=1) for place in places]
    air = Air(rssi_1m=-45, rician_k=0.6, rician_spread_db=4, stirred_share=0.002, obstructed_share=0, noise_db=0.4)
    scene = Scene(floor, air, nodes, 4, people=[draw_walk(rng, floor, np.ones(2), Gait(0.16, 0.1), 1200)])
    simulated = record(scene, site_of(scene, "replica", [f"n{number}" for number in range(len(nodes))]), 1200, rng)
    header = ["Change of level in dB, by clearance in m", *(f"{low} to {high}" for low, high in pairwise(BANDS))]
    print_table(
        header, [[recording.site.name, *changes_by_clearance(recording)] for recording in (measured, simulated)]
    )


def real_detection(recording: Recording) -> None:
    rows = []
    for name, scores_of, data, lag in (
        ("threshold", threshold_scores, recording, 0),
        ("shipped", shipped_scores, recording, 0),
        ("shipped, no channels", shipped_scores, recording.without_channels(), 0),
        (f"shipped, route delayed by {ROUTE_LEAD} s", shipped_scores, recording, ROUTE_LEAD),
    ):
        scores, *labels = map(np.concatenate, zip(*scores_of(data, lag), strict=True))
        blocked, clear = (scores[label] for label in labels)
        as_shipped = f"{np.mean(blocked >= BLOCKED_FROM):.0%}, {np.mean(clear >= BLOCKED_FROM):.0%}"
        rows.append([name, f"{np.mean(blocked > np.quantile(clear, 0.94)):.1%}", as_shipped])
    print_table([f"{recording.site.name} (real)", "Detected at 6% false alarms", "At its own threshold"], rows)


def someone_lingers(seed: int) -> Recording:
    """A fixed device in the paper's room. After half a minute someone stands in one of its links for two."""
    rng = np.random.default_rng(seed)
    place = rng.uniform((1, 2), (5, 9))
    spot = place + rng.uniform(0.15, 0.5) * (TRANSMITTERS[seed % 4] - place)
    person = Route(np.array([25.0, 30]), np.array([(-2, -2), spot]), np.zeros(2))
    nodes = [Node(Route.standing(np.array(at), 0), rate=10, catch=0) for at in TRANSMITTERS]
    nodes.append(Node(Route.standing(place, 0), rate=0))
    scene = Scene(Floor(np.array([6.0, 11.0])), EMPTY_ROOM, nodes, 4, people=[person])
    return record(scene, site_of(scene, "lingering", ["tx1", "tx2", "tx3", "tx4", "receiver"]), 150, rng)


def effect_on_positions(recordings: dict[str, list[Recording]]) -> None:
    rows = []
    for name, group in recordings.items():
        methods = peerfix.Learned(), WITH_STAGE
        off, on = (Score.joined(run(recording, method) for recording in group).mean for method in methods)
        rows.append([name, off, on, f"{on / off - 1:+.1%}"])
    print_table(["Mean error of the default method, m", "Stage off", "Stage on", "Change"], rows)


def main() -> None:
    paper_room()
    sites = sorted(Path(sys.argv[1]).glob("*/site.toml")) if sys.argv[1:] else []
    real = {site.parent.name: [peerfix.load_recording(site.parent)] for site in sites}
    for (recording,) in real.values():
        if recording.clearances:
            simulator_against(recording)
            real_detection(recording)
    simulated = {
        "Simulated room, someone lingers in a link": [someone_lingers(seed) for seed in range(40)],
        "Simulated room, case 1": [simulate_shadow_room(1, seed) for seed in ROOMS],
        "Simulated hall, 10 passers-by": [
            peerfix.simulate_site(static=6, walkers=2, people=10, seed=seed) for seed in ROOMS
        ],
    }
    effect_on_positions(simulated | real)


if __name__ == "__main__":
    main()
