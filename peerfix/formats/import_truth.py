"""Users' own truth, read to fit the logs that are imported with it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np

from peerfix.formats.cells import Times, scaled
from peerfix.formats.import_names import Naming
from peerfix.formats.places import PlaceColumns
from peerfix.formats.sheets import column_number
from peerfix.formats.tables import Form, Table, open_table
from peerfix.formats.tracks import Tracks, tracks_in
from peerfix.formats.truth import check_truth
from peerfix.shared.errors import InputError, locate, quote
from peerfix.shared.observations import Log
from peerfix.shared.site import Site

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TruthLayout:
    path: Path
    form: Form = field(default_factory=Form)
    device: str | None = None
    """Whose truth it is, if no column says. By default the logs' only device."""
    time_unit: str | None = None
    """By default what the title states, or else the logs' unit or seconds, whichever fits the logs' time."""
    length_unit: str | None = None


@dataclass(frozen=True)
class Logs:
    """What the truth takes over from the logs."""

    log: Log
    naming: Naming
    titles: Mapping[str, str]
    device: str | None
    time_unit: Fraction | None
    day_first: bool | None


def import_truth(layout: TruthLayout, site: Site, logs: Logs) -> Tracks:
    times = Times(logs.day_first, unit=layout.time_unit, guess=True)
    with open_table(layout.path, ["time"], _form(layout, site, logs)) as table:
        if table.has("device") and layout.device:
            raise table.fault("this table names its devices; choose rows with --truth-where, or use --rename")
        device = None if table.has("device") else _owner(layout, site, logs)
        truth = tracks_in(table, logs.naming.id_of, times, PlaceColumns(site, layout.length_unit), device)
    if not truth:
        raise InputError("there are no rows of truth", layout.path)
    if strangers := sorted(truth.keys() - logs.naming.members):
        cause = f"neither the logs nor the site has {quote(', '.join(strangers))}"
        if len(strangers) == len(truth):
            raise InputError(f"{cause}; match them with --rename", layout.path)
        _log.warning(locate(f"{cause}, so their truth is left out.", layout.path, None))
        truth = {device: track for device, track in truth.items() if device in logs.naming.members}
    if not times.stamped and not times.unit:
        unit = max((logs.time_unit, None), key=lambda unit: _fit(truth, unit, *logs.log.span))
        truth = {device: track._replace(time=scaled(track.time, unit)) for device, track in truth.items()}
    check_truth(site, truth, logs.log.span, layout.path)
    return truth


def _form(layout: TruthLayout, site: Site, logs: Logs) -> Form:
    """The logs' titles serve where the truth has them. Their numbers serve only for a truth that goes by numbers."""
    form = layout.form
    numbered = any(map(column_number, form.titles.values()))
    for own, theirs in (("time", "time"), ("device", "device"), ("device", "receiver"), ("device", "transmitter")):
        title = logs.titles.get(theirs, theirs)
        if own not in form.titles and (not column_number(title) or (numbered and own == "time")):
            trial = replace(form, titles={**form.titles, own: title})
            with suppress(InputError), open_table(layout.path, ["time"], trial) as table:
                if own == theirs or (not layout.device and _names_a_device(table, site, logs.naming)):
                    form = trial
    return form


def _names_a_device(table: Table, site: Site, naming: Naming) -> bool:
    """A log may be its own truth, and then one end of each link is an anchor, which the place is not about."""
    devices = naming.members - set(site.anchors)
    cells = (cell for block in islice(table.blocks(["device"]), 1) for cell in set(block["device"].cells))
    return any(naming.id_of(cell.strip()) in devices for cell in cells)


def _owner(layout: TruthLayout, site: Site, logs: Logs) -> str:
    if layout.device:
        return logs.naming.id_of(layout.device)
    numbers = {*np.unique(logs.log.rows.receiver).tolist(), *np.unique(logs.log.rows.transmitter).tolist()}
    devices: set[str] = {logs.log.names[number] for number in numbers} - set(site.anchors)
    if logs.device and (named := logs.naming.id_of(logs.device)) in devices:
        return named
    if len(devices) != 1:
        raise InputError("no column names the device; give one with --truth-device, or --truth-of ID", layout.path)
    return devices.pop()


def _fit(truth: Tracks, unit: Fraction | None, first: float, last: float) -> float:
    """The time that the truth and the logs share, over the time that either covers. Negative if they do not meet."""
    start = scaled(min(float(track.time[0]) for track in truth.values()), unit)
    end = scaled(max(float(track.time[-1]) for track in truth.values()), unit)
    return (min(end, last) - max(start, first)) / (max(end, last) - min(start, first) or 1)
