"""Train the body-shadowing paper's networks and path-loss lines on recordings of one site."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from peerfix.formats.recording import Recording
from peerfix.models.epochs import TRENDS, WINDOW
from peerfix.models.onnx_chain import to_onnx
from peerfix.models.path_loss import fit_line
from peerfix.models.perceptron import Perceptron
from peerfix.models.radial_basis import RadialBasis
from peerfix.models.shadowing_detectors import BLOCKED_FROM, METADATA_KEY, ShadowFacts, network_inputs
from peerfix.shared.arrays import Floats
from peerfix.shared.errors import InputError
from peerfix.training.range_training import EPOCHS, training_site
from peerfix.training.shadow_examples import Examples, collect_examples

ARCHITECTURES = _MLP, _RBF, _JOINT = "shadow-mlp", "shadow-rbf", "shadow-joint"
_UNITS = 20
_TARGET_EPOCHS = 30  # clear epochs, nearest in place, whose mean is the level to restore
_JOINT_ROWS = 5000  # that a short survey is multiplied up to, by noisy copies
_WINDOWS = slice(0, 3 * WINDOW)  # of the inputs; the rest are trends


@dataclass(frozen=True)
class TrainedShadows:
    onnx: bytes
    detected: float | None
    """The share of held-out blocked epochs that were found."""
    false_alarms: float | None
    tested_on: int


def train_shadows(
    recordings: Sequence[Recording], architecture: str = _MLP, epochs: int = EPOCHS, seed: int = 0
) -> TrainedShadows:
    site = training_site(recordings)
    by_anchor: dict[str, list[Examples]] = defaultdict(list)
    for recording in recordings:
        for examples in collect_examples(recording):
            if examples.training.any():
                by_anchor[examples.anchor].append(examples)
    usual_levels = {
        anchor: float(np.vstack([link.series.levels[link.training] for link in links]).mean())
        for anchor, links in by_anchor.items()
        if architecture == _JOINT
    }
    chains, lines, losses, on_blocked, on_clear = [], {}, [], [], []
    for anchor, links in by_anchor.items():
        inputs = np.vstack([network_inputs(link.series.windows, link.around, usual_levels) for link in links])
        columns = ((link.places, link.blocked, link.clear, link.training, link.testing) for link in links)
        places, blocked, clear, training, testing = map(np.concatenate, zip(*columns, strict=True))
        known = clear & training
        if known.sum() < _TARGET_EPOCHS:
            continue
        levels = inputs[:, _WINDOWS][:, -3:]
        distances = np.linalg.norm(places - site.places[anchor], axis=1)
        first, second, third = (fit_line(distances[known], channel) for channel in levels[known].T)
        lines[anchor] = first, second, third
        restored = clear_levels(places[known], levels[known], places[training])
        losses.append((restored - levels[training])[blocked[training]].ravel())
        if architecture == _JOINT:  # past the paper: also take out what multipath adds at each place
            rssi_1m, exponent = np.transpose(lines[anchor])
            restored = rssi_1m - 10 * exponent * np.log10(np.maximum(distances[training, None], 0.3))
        rng = np.random.default_rng(seed)
        states = np.select([blocked, clear], [1, 0], BLOCKED_FROM)  # a person near the link may count either way
        rows = _add_shadowing(inputs[training], np.column_stack([restored, states[training]]), rng)
        if architecture == _JOINT:
            rows = _vary_trends(*rows, np.array(list(usual_levels.values())), rng)
        network = (
            RadialBasis(*rows, _UNITS, seed)
            if architecture == _RBF
            else Perceptron(*rows, (_UNITS, _UNITS), "Tanh", epochs, seed)
        )
        chains.append(network.chain())
        alarms = network.predict(inputs)[:, 3] >= BLOCKED_FROM
        on_blocked += alarms[blocked & testing].tolist()
        on_clear += alarms[clear & testing].tolist()
    if not any(map(len, losses)):
        raise InputError(
            "nothing to learn from: this needs packets with channels between anchors and a device with truth, "
            "and a clearance.csv in which those links are sometimes blocked and sometimes clear"
        )
    body_loss_db = float(np.concatenate(losses).mean())
    facts = ShadowFacts(
        site=site.name, geometry=site.geometry, lines=lines, body_loss_db=body_loss_db, usual_levels=usual_levels
    )
    detected, false_alarms = (float(np.mean(alarms)) if alarms else None for alarms in (on_blocked, on_clear))
    onnx = to_onnx(chains, {METADATA_KEY: facts.as_json()}, inputs.shape[1])
    return TrainedShadows(onnx, detected, false_alarms, len(on_blocked) + len(on_clear))


def _add_shadowing(inputs: Floats, targets: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Add copies with noise, and copies of clear windows with a made-up body from some epoch on.

    A survey sees a person at a few spots only, and a network trained on that alone learns those by heart.
    """
    clear = targets[:, 3] == 0
    if clear.all():
        return inputs, targets
    made_up, count = inputs[clear], int(clear.sum())
    losses = rng.normal(rng.uniform(2, 8, (count, 1, 1)), 4, (count, 1, 3))
    since = np.arange(WINDOW)[:, None] >= rng.integers(-2 * WINDOW, WINDOW, (count, 1, 1))
    made_up[:, _WINDOWS] -= (losses * since).reshape(count, -1)
    inputs = np.vstack([inputs, inputs[clear], made_up])
    targets = np.vstack([targets, targets[clear], np.add(targets[clear], (0, 0, 0, 1))])
    return inputs + rng.normal(0, 1, inputs.shape), targets


def _vary_trends(inputs: Floats, targets: Floats, usual: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Copies as another visit might give them: with other fading, and now and then an anchor that is silent."""
    rows = np.arange(max(len(inputs), _JOINT_ROWS)) % len(inputs)
    windows, trends = np.split(inputs[rows], [_WINDOWS.stop], axis=1)
    windows = windows + rng.normal(0, 1.5, windows.shape) + np.tile(rng.normal(0, 1, (len(rows), 3)), WINDOW)
    silent = (rng.random((len(rows), len(usual))) < 0.03).repeat(TRENDS, axis=1)
    trends = np.where(silent, usual.repeat(TRENDS), trends + rng.normal(0, 2, trends.shape))
    return np.hstack([windows, trends]), targets[rows]


def clear_levels(clear_places: Floats, clear_levels: Floats, places: Floats) -> Floats:
    """What was heard with nobody in the way at, or nearest to, each place."""
    spots, spot_of, counts = np.unique(clear_places.round(2), axis=0, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(spot_of, channel) for channel in clear_levels.T])
    nearest = np.reshape(KDTree(spots).query(places, min(_TARGET_EPOCHS, len(spots)))[1], (len(places), -1))
    needed = np.cumsum(counts[nearest], axis=1) - counts[nearest] < _TARGET_EPOCHS
    return np.asarray((sums[nearest] * needed[..., None]).sum(axis=1) / (counts[nearest] * needed).sum(axis=1)[:, None])
