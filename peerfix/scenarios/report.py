"""An evaluation as one HTML file that needs no network and no script."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping
from html import escape
from itertools import islice

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from peerfix.formats.files import Kind
from peerfix.scenarios.agreement import Agreement
from peerfix.scenarios.comparison import Grid, confusions, error_series, per_device, remarks, summaries
from peerfix.scenarios.evaluation import Score
from peerfix.shared.arrays import Floats
from peerfix.shared.site import Site

REPORT = Kind("a report", rb"<!doctype html>\r?\n[^\n]*\n<title>peerfix: ", private=True)
_MAX_POINTS = 1500  # per plot; the tables use every row
_MAX_FLOORS, _MAX_TIMELINES, _MAX_ROOM_LABELS = 8, 4, 30
_PLOT_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "peerfix",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "figure.constrained_layout.use": True,
}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff }}
body {{ max-width: 68rem; margin: 2rem auto; padding: 0 1rem }}
h1, p {{ overflow-wrap: anywhere }}
section {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .9rem; border-bottom: 1px solid #dde2e8; text-align: right; white-space: nowrap }}
th:first-child, td:first-child {{ text-align: left; padding-left: 0 }}
.plots {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)) }}
.plots {{ gap: 1.5rem; margin-top: 2rem }}
.summaries {{ display: flex; flex-wrap: wrap; column-gap: 3rem }}
img {{ width: 100% }}
</style></head><body>
<h1>{title}</h1>
{body}
</body></html>
"""


def render_report(site: Site, scores: Mapping[str, Score], blocked: Grid | None) -> str:
    with mpl.rc_context(_PLOT_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        plots = "\n".join(map(_image, _figures(site, scores)))
    body = [
        f'<div class="summaries">{"".join(map(_table, summaries(scores)))}</div>',
        *(f"<p>{escape(line)}</p>" for line in remarks(scores)),
        f'<div class="plots">{plots}</div>',
        *map(_table, confusions(scores)),
        _table(blocked) if blocked else "",
        *map(_table, per_device(scores)),
    ]
    return _PAGE.format(title=escape(f"peerfix: {site.name}"), body="\n".join(body))


def _figures(site: Site, scores: Mapping[str, Score]) -> Iterator[Figure]:
    if series := error_series(scores):
        yield _distribution(series)
        (first, baseline), *others = series.items()
        yield from (_scatter(first, baseline, label, errors) for label, errors in others)
        for label, score in scores.items():
            yield from islice(_maps(site, label, score.where(score.placed)), _MAX_FLOORS)
    for label, score in scores.items():
        for device, part in islice(score.by_device().items(), _MAX_TIMELINES):
            if rooms := part.rooms:
                yield _timeline(f"Rooms of {device}: {label}", rooms)


def _table(grid: Grid) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = "\n".join([row(grid.header, "th"), *(row(cells, "td") for cells in grid.rows)])
    return f"<section><h2>{escape(grid.title)}</h2><table>{rows}</table></section>"


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(figure.axes[0].get_title())}" src="data:image/svg+xml;base64,{source}">'


def _thinned(rows: Floats) -> Floats:
    return rows[:: len(rows) // _MAX_POINTS + 1]


def _distribution(series: Mapping[str, Floats]) -> Figure:
    figure = Figure((5.6, 4.4))
    axes = figure.add_subplot(title="Distribution of the error", xlabel="Error (m)", ylabel="Share of fixes")
    shares = np.linspace(0, 1, 401)
    curves = [axes.plot(np.quantile(errors, shares), shares)[0] for errors in series.values()]
    axes.legend(curves, list(series), loc="lower right")
    axes.set(xlim=(0, None), ylim=(0, 1.01))
    return figure


def _scatter(first: str, baseline: Floats, label: str, errors: Floats) -> Figure:
    figure = Figure((5.6, 4.4))
    title = f"Fix by fix: {np.mean(errors < baseline):.0%} improve (below the line)"
    axes = figure.add_subplot(title=title, xlabel=f"Error, {first} (m)", ylabel=f"Error, {label} (m)")
    top = 1.05 * max(baseline.max(), errors.max(), 0.1)
    axes.plot([0, top], [0, top], color="0.4", linewidth=1)
    axes.scatter(_thinned(baseline), _thinned(errors), s=9, alpha=0.4, linewidths=0)
    axes.set(xlim=(0, top), ylim=(0, top))
    return figure


def _maps(site: Site, label: str, score: Score) -> Iterator[Figure]:
    """One per floor that the truth names, or one of all."""
    if score.floors:
        for floor in dict.fromkeys(score.floors.true):
            yield _map(site, f"{label}, floor {floor}", score.where(score.labels["floor"][:, 0] == floor), floor)
    else:
        yield _map(site, label, score, None)


def _map(site: Site, label: str, score: Score, floor: str | None) -> Figure:
    figure = Figure((5.6, 4.4))
    axes = figure.add_subplot(title=f"Truth and fixes: {label}", xlabel="x (m)", ylabel="y (m)", aspect="equal")
    west, south, east, north = site.area
    axes.add_patch(Rectangle((west, south), east - west, north - south, fill=False, color="0.6"))
    for room in site.rooms.values():
        if room.points and (room.floor == floor or len(site.floors) <= 1):
            axes.add_patch(Polygon(room.points, fill=False, color="0.6", linewidth=0.7))
    truth, fixes = _thinned(score.truth), _thinned(score.positions["final"])
    colours = mpl.colormaps["tab10"](_thinned(np.unique(score.devices, return_inverse=True)[1] * 1.0).astype(int) % 10)
    strength = min(0.5, 40 / len(truth) + 0.04)
    axes.add_collection(
        LineCollection(list(np.stack([truth, fixes], 1)), colors=colours, linewidths=0.6, alpha=strength)
    )
    axes.scatter(fixes[:, 0], fixes[:, 1], c=colours, s=8, alpha=0.7, linewidths=0, label="fix")
    axes.scatter(truth[:, 0], truth[:, 1], c="black", marker="+", s=22, linewidths=0.7, label="truth")
    anchors = np.reshape(
        [place for name, place in site.places.items() if floor in (None, site.anchors[name].floor)], (-1, 2)
    )
    axes.scatter(anchors[:, 0], anchors[:, 1], c="white", edgecolors="black", marker="^", s=60, label="anchor")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _timeline(title: str, rooms: Agreement) -> Figure:
    figure = Figure((5.6, 4.4))
    axes = figure.add_subplot(title=title, xlabel="Time since the first row of the truth (min)")
    names = sorted({*rooms.true, *rooms.given})
    level = {name: number for number, name in enumerate(names)}
    rows = [
        (time, level[true], level[given]) for time, true, given in zip(rooms.time, rooms.true, rooms.given, strict=True)
    ]
    time, true, given = _thinned(np.array(rows)).T
    minutes, wrong = (time - time[0]) / 60, true != given
    axes.scatter(minutes, true, c="0.8", marker="|", s=150, linewidths=2, label="truth")
    axes.scatter(minutes[~wrong], given[~wrong], c="tab:blue", s=7, linewidths=0, label="right fix")
    axes.scatter(minutes[wrong], given[wrong], c="tab:orange", s=7, linewidths=0, label="wrong fix")
    if len(names) <= _MAX_ROOM_LABELS:
        axes.set_yticks(range(len(names)), list(map(rooms.shown, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
