"""Train a shipped network again, from simulation alone. Needs PyTorch: the `train` extra."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from peerfix.cli.options import add_seed, whole_number
from peerfix.cli.output import progress_bar
from peerfix.formats.files import DETECTOR_MODEL, TRACKER_MODEL, writing
from peerfix.shared.errors import InputError

UPDATES = {"tracker": 11_500, "shadowing": 3000}  # as the shipped networks had


def _network(name: str) -> str:
    """`blockage` is its first name in the manual."""
    return "shadowing" if name == "blockage" else name


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("network", nargs="?", type=_network, choices=UPDATES, default="tracker", help="(tracker)")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    parser.add_argument("--updates", type=whole_number(1), metavar="N", help="(as many as the shipped network had)")
    parser.add_argument("--no-compile", action="store_true", help="slower, but needs no C++ compiler")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    if not find_spec("torch"):
        raise InputError('this needs PyTorch; in a checkout, run: pip install ".[train]"')
    from peerfix.training import export, shadowing_trainer, trainer

    updates = arguments.updates or UPDATES[arguments.network]
    kind = TRACKER_MODEL if arguments.network == "tracker" else DETECTOR_MODEL
    with writing(arguments.out, kind) as draft, progress_bar() as progress:
        task = progress.add_task("simulating", total=updates)

        def report(update: int, loss: float, *_: object) -> None:
            progress.update(task, completed=update, description=f"loss {loss:.2f}")

        settings = updates, arguments.seed, report, not arguments.no_compile
        if arguments.network == "tracker":
            onnx = export.to_onnx(trainer.train_tracker(*settings), arguments.seed, updates)
        else:
            onnx = export.detector_to_onnx(shadowing_trainer.train_detector(*settings), arguments.seed, updates)
        draft.write_bytes(onnx)
    print(f"Wrote {arguments.out}.")
