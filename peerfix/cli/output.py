"""Printing: results go to standard output, progress and remarks to standard error."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from peerfix.agents.methods.base import Method
from peerfix.scenarios.comparison import Grid, confusions, remarks, summaries
from peerfix.scenarios.evaluation import Score
from peerfix.shared.observations import describe_skipped
from peerfix.shared.site import Site

_log = logging.getLogger(__name__)


def console() -> Console:
    """Never reads names as markup, and never cuts a table that goes to a file."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400)


def progress_bar() -> Progress:
    errors = Console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False)


def print_grid(grid: Grid) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(grid.header):
        table.add_column(title, justify="right" if number and title else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*row)
    console().print(grid.title, table)


def print_scores(scores: Mapping[str, Score]) -> None:
    for grid in (*confusions(scores), *summaries(scores)):
        print_grid(grid)
    print(*remarks(scores), sep="\n")


def report_skipped(skipped: Counter[str]) -> None:
    if skipped:
        _log.warning("Skipped: %s.", describe_skipped(skipped))


def report_fallbacks(method: Method, site: Site, devices: Iterable[str], peers: bool) -> None:
    """Say what the papers' methods lack here, and what takes its place."""
    for remark in method.fallbacks(site, [device for device in devices if device not in site.anchors], peers):
        _log.warning(remark)
