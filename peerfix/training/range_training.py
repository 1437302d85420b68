"""Train the collaborative paper's network on recordings of one site."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from peerfix.agents.methods.paper import Paper
from peerfix.formats.recording import Recording, require_one_site
from peerfix.formats.tracks import Track
from peerfix.formats.truth import check_truth
from peerfix.models.onnx_chain import to_onnx
from peerfix.models.perceptron import Activation, Perceptron
from peerfix.models.range_network import INPUTS, METADATA_KEY, RangeFacts
from peerfix.scenarios.replay import replay
from peerfix.shared.arrays import Flags, Floats, Integers
from peerfix.shared.errors import InputError
from peerfix.shared.site import Site

ARCHITECTURES: dict[str, tuple[tuple[int, ...], Activation]] = {  # the paper's Table III
    "mlp1": ((3,), "Tanh"),
    "mlp2": ((3,), "Sigmoid"),
    "mlp3": ((6, 3), "Tanh"),
    "mlp4": ((12, 6), "Tanh"),
}
EPOCHS = 50
_HELD_OUT_SHARE = 0.3
_TRUTH_TOLERANCE = 1.0  # s


class Examples(NamedTuple):
    inputs: Floats
    distances: Floats
    pairs: Integers  # the same for all examples of two devices in one recording

    def where(self, rows: Flags) -> "Examples":
        return Examples._make(column[rows] for column in self)


@dataclass(frozen=True)
class TrainedRanges:
    onnx: bytes
    trained_on: int
    tested_on: int
    rmse: float
    """Metres, on the held-out examples."""
    correlation: float | None
    """None if the distances or the answers never vary."""


def training_site(recordings: Sequence[Recording]) -> Site:
    """Raises `InputError` unless the recordings share one measured site, and their truth can be right."""
    site = require_one_site(recordings)
    if not site.measured:
        raise InputError("training needs coordinates: give the site bounds, and each anchor x and y")
    for recording in recordings:
        check_truth(recording.site, recording.truth, recording.log.span)
    return site


def collect_examples(recordings: Sequence[Recording], settings: Paper) -> Examples:
    """The very inputs that agents would give the network, wherever the truth covers both ends."""
    rows: list[tuple[float, ...]] = []
    pairs: dict[tuple[int, str, str], int] = {}
    truths = [placed_truth(recording) for recording in recordings]
    for number, recording in enumerate(recordings):

        def keep(now: float, device: str, neighbours: Sequence[str], inputs: Floats, number: int = number) -> None:
            truth = truths[number]
            if (here := _place_at(truth.get(device), now)) is None:
                return
            for neighbour, row in zip(neighbours, inputs.tolist(), strict=True):
                if (there := _place_at(truth.get(neighbour), now)) is not None:
                    pair = pairs.setdefault((number, min(device, neighbour), max(device, neighbour)), len(pairs))
                    rows.append((*row, math.dist(here, there), pair))

        replay(recording, replace(settings, model=None, on_inputs=keep))
    if not rows:
        raise InputError("nothing to learn from: this needs devices that hear each other, and truth for both ends")
    table = np.array(rows)
    return Examples(table[:, : len(INPUTS)], table[:, -2], table[:, -1].astype(int))


def placed_truth(recording: Recording) -> dict[str, Track]:
    """The rows of the truth that have coordinates."""
    placed = {device: track.placed for device, track in (recording.truth or {}).items()}
    return {device: track for device, track in placed.items() if len(track.time)}


def _place_at(track: Track | None, now: float) -> Floats | None:
    if track is None:
        return None
    after = int(np.searchsorted(track.time, now))
    nearest = min({max(after - 1, 0), min(after, len(track.time) - 1)}, key=lambda row: abs(track.time[row] - now))
    return track.position[nearest] if abs(track.time[nearest] - now) < _TRUTH_TOLERANCE else None


def train_ranges(
    training: Sequence[Recording],
    testing: Sequence[Recording] = (),
    *,
    settings: Paper | None = None,
    architecture: str = "mlp1",
    epochs: int = EPOCHS,
    seed: int = 0,
) -> TrainedRanges:
    """Without `testing`, 30% of the pairs of devices are held out.

    Pairs and not single examples, because those of one pair overlap in their 60 s windows.
    """
    site = training_site([*training, *testing])
    settings = settings or Paper()
    examples = collect_examples(training, settings)
    if testing:
        held_out = collect_examples(testing, settings)
    else:
        pairs = np.random.default_rng(seed).permutation(examples.pairs.max() + 1)
        if len(pairs) < 3:
            raise InputError("too few pairs of devices to hold some out; add recordings, or name some with --test")
        held = np.isin(examples.pairs, pairs[: round(_HELD_OUT_SHARE * len(pairs))])
        examples, held_out = examples.where(~held), examples.where(held)
    network = Perceptron(examples.inputs, examples.distances[:, None], *ARCHITECTURES[architecture], epochs, seed)
    answers = network.predict(held_out.inputs)[:, 0]
    varied = np.ptp(answers) > 0 and np.ptp(held_out.distances) > 0
    facts = RangeFacts(site=site.name, geometry=site.geometry, seed=seed, epochs=epochs)
    return TrainedRanges(
        to_onnx([network.chain()], {METADATA_KEY: facts.as_json()}, len(INPUTS)),
        len(examples.distances),
        len(answers),
        float(np.sqrt(np.mean((answers - held_out.distances) ** 2))),
        float(np.corrcoef(answers, held_out.distances)[0, 1]) if varied else None,
    )
