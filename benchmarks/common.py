"""What the benchmarks share."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import peerfix
from peerfix.agents.methods.base import Method
from peerfix.formats.recording import Recording
from peerfix.scenarios.evaluation import Score
from peerfix.scenarios.simulation.office import TESTING, TRAINING
from peerfix.training.range_training import train_ranges

Model = TypeVar("Model")
BUILDINGS = range(10)  # seeds: one office is only fifteen places


def run(recording: Recording, method: Method, peers: bool = True) -> Score:
    return peerfix.evaluate(recording, peerfix.replay(recording, method, peers=peers))


def model_from(load: Callable[[Path], Model], onnx: bytes) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(onnx)
        return load(path)


def trained(settings: peerfix.Paper, training: Sequence[Recording], testing: Sequence[Recording]) -> peerfix.Paper:
    return replace(
        settings, model=model_from(peerfix.RangeNetwork, train_ranges(training, testing, settings=settings).onnx)
    )


def office_tests(building: int) -> list[Recording]:
    return [peerfix.simulate_office(number, seed=building) for number in TESTING]


def paper_in_offices() -> Score:
    """The paper's method, registered, with a network trained in each building."""
    scores = []
    for building in BUILDINGS:
        tests = office_tests(building)
        training = [peerfix.simulate_office(number, seed=building) for number in TRAINING]
        method = trained(peerfix.Paper(), training, tests[:1])
        scores += [run(recording, method) for recording in tests]
    return Score.joined(scores)


def has_peer_links(recording: Recording) -> bool:
    names, rows = recording.log.names, recording.log.rows
    pairs = set(zip(rows.receiver.tolist(), rows.transmitter.tolist(), strict=True))
    return any(all(names[end] not in recording.site.anchors for end in pair) for pair in pairs)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
    print(flush=True)
