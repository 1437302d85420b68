"""Turn your own logs into a recording: CSV, JSON lines, .xlsx, or pcap, pcapng and btsnoop captures.
Or turn an ESPresense-companion config.yaml into a site file."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from peerfix.cli.output import print_grid, report_skipped
from peerfix.formats.captures import read_capture
from peerfix.formats.files import check_new_folder, write_secret
from peerfix.formats.import_truth import TruthLayout
from peerfix.formats.importing import LogLayout, import_logs
from peerfix.formats.site_file import load_site, parse_site
from peerfix.formats.site_writing import format_site
from peerfix.formats.tables import Form
from peerfix.formats.tracks import TRUTH_COLUMNS
from peerfix.formats.units import LENGTH, TIME
from peerfix.services.census import Census
from peerfix.shared.errors import InputError
from peerfix.shared.observations import COLUMNS, is_possible
from peerfix.shared.site import Site


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("logs", type=Path, nargs="+", metavar="LOG", help="tables, plain or gzipped, or captures")
    parser.add_argument("--site", type=Path, metavar="FILE", help="the site file")
    parser.add_argument("--out", type=Path, metavar="PATH", help="a new or empty folder; for a config.yaml, a new file")
    parser.add_argument("--list", action="store_true", help="only show the transmitters in each capture")
    parser.add_argument("--wide", action="store_true", help="there is a column of levels per transmitter")
    parser.add_argument("--device", metavar="ID", help="the receiver, if no column names it (each file's name)")
    parser.add_argument(
        "--rename", type=_pair, action="append", default=[], metavar="NAME=ID", help="give a name, or a log, an id"
    )
    parser.add_argument("--dates", choices=("day-first", "month-first"), help="how to read 01/02/2024")
    logs = parser.add_argument_group("the logs", "A COLUMN is a title, a JSON key, or a number from 1.")
    _add_form(logs, "--", COLUMNS)
    truth = parser.add_argument_group("the truth", "The logs' titles, unit of time and --device serve where they fit.")
    truth.add_argument("--truth", type=Path, metavar="FILE", help="time, device, and x and y or room")
    _add_form(truth, "--truth-", TRUTH_COLUMNS)
    truth.add_argument("--truth-of", metavar="ID", help="the device, if no column names it (the logs' only one)")
    truth.add_argument("--length-unit", choices=LENGTH.usual, help="of x and y (what their titles state, or m)")


def _add_form(group: _ArgumentGroup, prefix: str, columns: Sequence[str]) -> None:
    for name in columns:
        group.add_argument(prefix + name, metavar="COLUMN")
    group.add_argument(f"{prefix}time-unit", choices=TIME.usual, help="of numeric times (what the title states, or s)")
    group.add_argument(
        f"{prefix}where",
        type=_condition,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="read only such rows",
    )
    group.add_argument(f"{prefix}sheet", metavar="NAME", help="of a workbook that has several")


def _form(arguments: Namespace, prefix: str, columns: Sequence[str]) -> Form:
    given = {name: getattr(arguments, prefix + name) for name in (*columns, "where", "sheet")}
    titles = {name: given[name] for name in columns if given[name]}
    return Form(titles=titles, where=given["where"], sheet=given["sheet"])


def _pair(text: str) -> tuple[str, str]:
    name, _, id_ = text.rpartition("=")
    if not name or not id_:
        raise ArgumentTypeError("write it as NAME=ID")
    return name, id_


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not column or not equals:
        raise ArgumentTypeError("write it as COLUMN=VALUE")
    return column, value


def run(arguments: Namespace) -> None:
    if arguments.logs[0].suffix.lower() in (".yaml", ".yml"):
        _import_site(arguments.logs[0], arguments.out or Path("site.toml"))
        return
    site = load_site(arguments.site) if arguments.site else None
    if arguments.list:
        for path in arguments.logs:
            _list(path, site)
        return
    if not (site and arguments.out):
        raise InputError("give --site and --out to import, or --list to look into a capture")
    check_new_folder(arguments.out)
    layout = LogLayout(
        form=_form(arguments, "", COLUMNS),
        wide=arguments.wide,
        device=arguments.device,
        renames=dict(arguments.rename),
        time_unit=arguments.time_unit,
        day_first=arguments.dates and arguments.dates == "day-first",
    )
    truth = arguments.truth and TruthLayout(
        path=arguments.truth,
        form=_form(arguments, "truth_", TRUTH_COLUMNS),
        device=arguments.truth_of,
        time_unit=arguments.truth_time_unit,
        length_unit=arguments.length_unit,
    )
    recording = import_logs(arguments.logs, site, layout, truth)
    recording.save(arguments.out, arguments.site)
    log = recording.log
    report_skipped(log.skipped)
    first, last = log.span
    heard_by = ", ".join(log.receivers[:10]) + (", ..." if len(log.receivers) > 10 else "")
    print(
        f"Wrote {arguments.out}: {len(log.rows.time):,} observations over {last - first:,.1f} s, heard by {heard_by}."
    )


def _import_site(config: Path, out: Path) -> None:
    from peerfix.formats.companion import import_companion

    site = import_companion(config)
    text = format_site(site, secrets=True)
    parse_site(text, Path(f"the site made from {config}"))
    if out.exists():
        raise InputError("this exists already, and was left as it is", out)
    write_secret(out, text)  # it may hold identity resolving keys
    counts = ", ".join(f"{len(getattr(site, part))} {part}" for part in ("floors", "rooms", "anchors", "devices"))
    if patterns := len(site.espresense.track_ids + site.espresense.track_names):
        counts += f", and the devices that match {patterns} patterns or names"
    print(f"Wrote {out}: {counts}. Run `peerfix bridge` to use the nodes.")


def _list(path: Path, site: Site | None) -> None:
    census, skipped = Census(site), Counter[str]()
    first, last = math.inf, -math.inf
    with path.open("rb") as file:
        for advert in read_capture(file, path, skipped):
            first, last = min(first, advert.time), max(last, advert.time)
            if is_possible(advert.rssi):
                census.add(advert.identities, advert.rssi, advert.channel)
    seconds = max(last - first, 0)
    print_grid(census.grid(f"{path}: {len(census.tallies)} transmitters in {seconds:,.1f} s", seconds))
    report_skipped(skipped)
