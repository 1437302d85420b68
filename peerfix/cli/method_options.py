"""Options that choose a method and its settings."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from peerfix.shared.errors import InputError

if TYPE_CHECKING:
    from peerfix.agents.methods.base import Method
    from peerfix.agents.methods.paper import Paper

_PAPER_SETTINGS = {
    "window": ("S", "seconds of readings to average (60)"),
    "trim": ("PERCENT", "share of readings cut from each end (25)"),
    "threshold": ("DBM", "leave out weaker anchors while three remain (-83)"),
    "exponent": ("N", "path-loss exponent (2.1)"),
    "weight_power": ("P", "weight a range d by 1/d^P (2)"),
    "rssi_1m": ("DBM", "level at 1 m of a device that the site does not register (-59)"),
}


def add_paper_settings(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("settings of the paper's method")
    for name, (metavar, summary) in _PAPER_SETTINGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=float, metavar=metavar, help=summary)


def add_method(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method", choices=("learned", "paper", "channels"), default="learned", help="the estimator (learned)"
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="use links to anchors only")
    parser.add_argument("--shadowing", action="store_true", help="find people in links, and correct for them")
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="a radio map from `peerfix calibrate`")
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="a network from `peerfix train`, or from `retrain` for the default method",
    )
    add_paper_settings(parser)


def paper_from(arguments: Namespace, model: Path | None = None) -> "Paper":
    from peerfix.agents.methods.paper import Paper  # SciPy is slow to load, and the default method needs none
    from peerfix.models.range_network import RangeNetwork

    settings = {name: value for name in _PAPER_SETTINGS if (value := getattr(arguments, name)) is not None}
    return Paper(model=RangeNetwork(model) if model else None, **settings)


def method_from(arguments: Namespace) -> "Method":
    from peerfix.agents.methods.learned import Learned
    from peerfix.formats.calibration_file import load_calibration
    from peerfix.models.blockage import ShadowNetworks
    from peerfix.models.blockage_network import BlockageNetwork
    from peerfix.models.tracker import SHIPPED_MODEL, TrackerNetwork

    for name, owner in (("calibration", "learned"), *((setting, "paper") for setting in _PAPER_SETTINGS)):
        if getattr(arguments, name) is not None and arguments.method != owner:
            raise InputError(f"--{name.replace('_', '-')} belongs to another method; use --method {owner}")
    detector = BlockageNetwork() if arguments.shadowing else None
    if arguments.method == "paper":
        return replace(paper_from(arguments, arguments.model), shadowing=detector)
    if arguments.method == "channels":
        from peerfix.agents.methods.channels import Channels

        return Channels(model=ShadowNetworks(arguments.model) if arguments.model else None, detector=detector)
    calibration = load_calibration(arguments.calibration) if arguments.calibration else None
    return Learned(
        network=TrackerNetwork(arguments.model or SHIPPED_MODEL), calibration=calibration, shadowing=detector
    )
