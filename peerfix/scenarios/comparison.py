"""Tables of errors and of rooms, as text cells that a terminal and a page both show."""

from collections.abc import Mapping
from typing import NamedTuple

from peerfix.scenarios.agreement import Agreement
from peerfix.scenarios.evaluation import METRICS, Score, difference_percent, summarise
from peerfix.shared.arrays import Floats

_MAX_CONFUSION_COLUMNS, _MISTAKES_LISTED = 16, 3
NOTHING_TO_SCORE = "nothing can be scored: the truth and the site must both have coordinates, or both have rooms"


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def error_series(scores: Mapping[str, Score]) -> dict[str, Floats]:
    """Each score's errors, after those of its stand-alone phase where it has one. Empty without coordinates."""
    series = {}
    for label, score in scores.items():
        if score.measured and "standalone" in score.positions:
            prefix = f"{label} " if len(scores) > 1 else ""
            series[f"{prefix}stand-alone"] = score.errors("standalone")
            series[f"{prefix}collaborative"] = score.errors()
        elif score.measured:
            series[label] = score.errors()
    return series


def overall(series: Mapping[str, Floats], title: str = "Error in metres") -> Grid:
    """Each series after the first also shows its difference from the first."""
    first, *others = [summarise(errors) for errors in series.values()]
    rows = []
    for metric, name in METRICS.items():
        differences = [difference_percent(first[metric], other[metric]) for other in others]
        cells = [
            f"{other[metric]:.2f}" + ("" if change is None else f" ({change:+.1f}%)")
            for other, change in zip(others, differences, strict=True)
        ]
        rows.append([name, f"{first[metric]:.2f}", *cells])
    return Grid(title, ["", *series], rows)


def summaries(scores: Mapping[str, Score]) -> list[Grid]:
    """Of metres, rooms and floors: whichever can be scored."""
    series = error_series(scores)
    grids = [overall(series)] if series else []
    return grids + [_agreement_grid(level, agreements) for level, agreements in _agreements(scores).items()]


def confusions(scores: Mapping[str, Score]) -> list[Grid]:
    return [
        _confusion_grid(level, label, agreement)
        for level, agreements in _agreements(scores).items()
        for label, agreement in agreements.items()
    ]


def per_device(scores: Mapping[str, Score]) -> list[Grid]:
    split = {label: score.by_device() for label, score in scores.items()}
    devices = {device: {label: split[label][device] for label in split} for device in next(iter(split.values()))}
    grids = [_errors_per_device(devices), _agreement_per_device(devices, list(_agreements(scores)))]
    return [grid for grid in grids if grid.rows]


def blocked_links(shares: Mapping[str, Mapping[tuple[str, str], float]], most: int = 25) -> Grid | None:
    """The links that were most often blocked, from each file's shares."""
    ranked = sorted((-share, label, *link) for label, links in shares.items() for link, share in links.items())
    rows = [[device, far, label, f"{-share:.0%}"] for share, label, device, far in ranked[:most]]
    return Grid("Links most often blocked", ["Device", "Far end", "", "Share of fixes"], rows) if rows else None


def remarks(scores: Mapping[str, Score]) -> list[str]:
    lines = []
    for label, score in scores.items():
        line = f"{label}: {len(score.truth):,} {'true positions' if score.placed.all() else 'rows of truth'}"
        penalties = ["the centre of the site"] * score.measured + ["wrong"] * bool(score.rooms or score.floors)
        if not penalties:
            line += f", but {NOTHING_TO_SCORE}"
        elif missing := int(score.missing.sum()):
            line += f"; {missing:,} had no fix and count as {', and as '.join(penalties)}"
        if score.coverage is not None:
            line += f"; radius95 held {score.coverage:.0%}"
        lines.append(line + ".")
    return lines


def _agreements(scores: Mapping[str, Score]) -> dict[str, dict[str, Agreement]]:
    """By 'room' and 'floor', where those are scored, and then by the scores' labels."""
    levels = {
        "room": {label: rooms for label, score in scores.items() if (rooms := score.rooms)},
        "floor": {label: floors for label, score in scores.items() if (floors := score.floors)},
    }
    return {level: agreements for level, agreements in levels.items() if agreements}


def _figure(value: float | None, style: str, absent: str = "-") -> str:
    return absent if value is None else format(value, style)


def _agreement_grid(level: str, agreements: Mapping[str, Agreement]) -> Grid:
    names = ["Right", "Changes", "True changes", "Changes per true change", "Median delay, s"]
    columns = [
        [
            f"{agreement.right:.1%}",
            f"{agreement.changes:,}",
            f"{agreement.true_changes:,}",
            _figure(agreement.changes_per_true_change, ".2f"),
            _figure(agreement.median_delay, ".0f", "never" if agreement.true_changes else "-"),
        ]
        for agreement in agreements.values()
    ]
    return Grid(f"{level.capitalize()}s", ["", *agreements], list(map(list, zip(names, *columns, strict=True))))


def _confusion_grid(level: str, label: str, agreement: Agreement) -> Grid:
    """A column per answer, or each row's commonest mistakes where there are too many answers to show."""
    table = agreement.confusion
    answers = [*table, *sorted({given for counts in table.values() for given in counts} - set(table), reverse=True)]
    wide = len(answers) > _MAX_CONFUSION_COLUMNS
    rows = []
    for true, counts in table.items():
        if wide:
            mistakes = sorted((-count, agreement.shown(given)) for given, count in counts.items() if given != true)
            cells = [", ".join(f"{given} {-count:,}" for count, given in mistakes[:_MISTAKES_LISTED])]
        else:
            cells = [_figure(counts.get(given), ",") for given in answers]
        rows.append([agreement.shown(true), f"{counts.get(true, 0) / sum(counts.values()):.0%}", *cells])
    header = ["Mistaken for"] if wide else list(map(agreement.shown, answers))
    return Grid(f"Confusion of {level}s: {label}", [f"True {level}", "Right", *header], rows)


def _errors_per_device(devices: Mapping[str, Mapping[str, Score]]) -> Grid:
    rows = []
    for device, scores in devices.items():
        series = {label: summarise(errors) for label, errors in error_series(scores).items()}
        for number, (label, summary) in enumerate(series.items()):
            change = difference_percent(next(iter(series.values()))["mean"], summary["mean"]) if number else None
            cells = [f"{value:.2f}" for value in summary.values()]
            rows.append(["" if number else device, label, *cells, "" if change is None else f"{change:+.1f}%"])
    header = ["Device", "", "RMSE", "Mean", "Median", "75th", "90th", "Diff."]
    if all(row[0] for row in rows):  # one series: nothing to label or compare
        header, *rows = [[row[0], *row[2:-1]] for row in (header, *rows)]
    return Grid("Error per device in metres", header, rows)


def _agreement_per_device(devices: Mapping[str, Mapping[str, Score]], levels: list[str]) -> Grid:
    rows = []
    for device, scores in devices.items() if levels and len(devices) > 1 else ():
        found = _agreements(scores)
        for number, label in enumerate(scores):
            cells = [f"{found[level][label].right:.1%}" if level in found else "-" for level in levels]
            rows.append(["" if number else device, label, *cells])
    return Grid("Right per device", ["Device", "", *map(str.capitalize, levels)], rows)
