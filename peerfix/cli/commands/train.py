"""Train a paper's network on recordings of one site: mlp1 to mlp4 give distances between devices, for
--method paper; the shadow networks find people in links, for --method channels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import method_options, options
from peerfix.cli.output import report_skipped
from peerfix.formats.files import RANGE_MODEL, SHADOW_MODEL, writing
from peerfix.formats.recording import Recording, load_recording
from peerfix.formats.recording_folder import TRUTH_FILE, files_of, require
from peerfix.formats.truth import check_truth
from peerfix.shared.errors import InputError
from peerfix.training import shadow_training
from peerfix.training.range_training import ARCHITECTURES, EPOCHS, train_ranges


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("recordings", type=Path, nargs="+", metavar="RECORDING", help="folders with truth.csv")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    parser.add_argument(
        "--test", type=Path, nargs="+", default=[], metavar="RECORDING", help="held-out data (30%% of the device pairs)"
    )
    parser.add_argument(
        "--architecture",
        type=str.lower,
        choices=(*ARCHITECTURES, *shadow_training.ARCHITECTURES),
        default="mlp1",
        help="(mlp1: 6-3-1, tanh)",
    )
    parser.add_argument("--epochs", type=options.whole_number(1, 100_000), default=EPOCHS, help=f"({EPOCHS})")
    options.add_seed(parser)
    method_options.add_paper_settings(parser)


def run(arguments: Namespace) -> None:
    for folder in arguments.test:
        if folder.resolve() in map(Path.resolve, arguments.recordings):
            raise InputError("this is given for both training and testing", folder)
    folders = [*arguments.recordings, *arguments.test]
    train, kind = (
        (_train_ranges, RANGE_MODEL) if arguments.architecture in ARCHITECTURES else (_train_shadows, SHADOW_MODEL)
    )
    with writing(arguments.out, kind, [path for folder in folders for path in files_of(folder)]) as draft:
        onnx, result = train([_load(folder) for folder in arguments.recordings], arguments)
        draft.write_bytes(onnx)
    print(f"Trained {arguments.architecture} and wrote {arguments.out}.\n{result}")


def _train_ranges(recordings: list[Recording], arguments: Namespace) -> tuple[bytes, str]:
    trained = train_ranges(
        recordings,
        [_load(folder) for folder in arguments.test],
        settings=method_options.paper_from(arguments),
        architecture=arguments.architecture,
        epochs=arguments.epochs,
        seed=arguments.seed,
    )
    correlation = "undefined" if trained.correlation is None else f"{trained.correlation:.2f}"
    counts = f"{trained.tested_on:,} held-out examples ({trained.trained_on:,} trained on)"
    return trained.onnx, f"On {counts}: RMSE {trained.rmse:.2f} m, R {correlation}."


def _train_shadows(recordings: list[Recording], arguments: Namespace) -> tuple[bytes, str]:
    if arguments.test:
        raise InputError("the shadow networks hold out every third stretch of time; leave out --test")
    trained = shadow_training.train_shadows(recordings, arguments.architecture, arguments.epochs, arguments.seed)
    found, false = (
        "unknown" if share is None else f"{share:.0%}" for share in (trained.detected, trained.false_alarms)
    )
    return trained.onnx, f"On {trained.tested_on:,} held-out epochs: shadowing detected {found}, false alarms {false}."


def _load(folder: Path) -> Recording:
    truth_file = require(folder, TRUTH_FILE)
    recording = load_recording(folder)
    check_truth(recording.site, recording.truth, recording.log.span, truth_file)
    report_skipped(recording.log.skipped)
    return recording
