"""Options that choose a method and its settings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peerfix.agents.methods.registry import DEFAULT_METHOD, METHODS, make_method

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
        "--method", default=DEFAULT_METHOD, help=f"{', '.join(METHODS)}, or your own as module:Name ({DEFAULT_METHOD})"
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="use links to anchors only")
    parser.add_argument("--no-learning", dest="learning", action="store_false", help="neither learn nor be taught")
    parser.add_argument("--shadowing", action="store_true", help="find people in links, and correct for them")
    parser.add_argument(
        "--calibration", type=Path, metavar="FILE", help="a radio map from `calibrate` or `replay --save-map`"
    )
    parser.add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="a network from `peerfix train`, or from `retrain` for the default method",
    )
    add_paper_settings(parser)


def paper_from(arguments: Namespace) -> "Paper":
    from peerfix.agents.methods.paper import Paper  # SciPy is slow to load, and the default method needs none

    return Paper(**_paper_settings(arguments))


def method_from(arguments: Namespace) -> "Method":
    from peerfix.formats.calibration_file import load_calibration
    from peerfix.models.shadowing_network import ShadowingNetwork

    settings = _paper_settings(arguments)
    if arguments.calibration:
        settings["calibration"] = load_calibration(arguments.calibration)
    if not arguments.learning and arguments.method == DEFAULT_METHOD:  # the others learn nothing anyway
        settings["learning"] = False
    if arguments.shadowing:
        settings["shadowing"] = ShadowingNetwork()
    return make_method(arguments.method, settings, arguments.model)


def _paper_settings(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name in _PAPER_SETTINGS if (value := getattr(arguments, name)) is not None}
