"""Turn your own logs into a recording: CSV tables, or pcap, pcapng and btsnoop captures, one per receiver.
Or turn an ESPresense-companion config.yaml into a site file."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from pathlib import Path

from peerfix.cli.output import print_grid, report_skipped
from peerfix.formats.captures import read_capture
from peerfix.formats.files import write_secret
from peerfix.formats.importing import SECONDS_PER_UNIT, Layout, import_logs
from peerfix.formats.site_file import load_site, parse_site
from peerfix.formats.site_writing import format_site
from peerfix.services.census import Census
from peerfix.shared.errors import InputError
from peerfix.shared.observations import is_possible
from peerfix.shared.site import Site

_COLUMNS = ("time", "receiver", "transmitter", "rssi", "channel")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("logs", type=Path, nargs="+", metavar="LOG", help="CSV files, plain or gzipped, or captures")
    parser.add_argument("--site", type=Path, metavar="FILE", help="the site file")
    parser.add_argument("--out", type=Path, metavar="PATH", help="a new or empty folder; for a config.yaml, a new file")
    parser.add_argument("--list", action="store_true", help="only show the transmitters in each capture")
    parser.add_argument("--truth", type=Path, metavar="FILE", help="true positions: time, device, x, y")
    columns = parser.add_argument_group("titles of the columns, where they differ from these names")
    for name in _COLUMNS:
        columns.add_argument(f"--{name}", metavar="TITLE")
    parser.add_argument("--wide", action="store_true", help="there is a column of levels per transmitter")
    parser.add_argument("--device", metavar="ID", help="the receiver, if no column names it (each file's name)")
    parser.add_argument(
        "--rename", type=_pair, action="append", default=[], metavar="NAME=ID", help="give a name in the logs an id"
    )
    parser.add_argument("--time-unit", choices=SECONDS_PER_UNIT, help="of numeric times (s, unless plainly finer)")
    parser.add_argument("--dates", choices=("day-first", "month-first"), help="how to read 01/02/2024")


def _pair(text: str) -> tuple[str, str]:
    name, _, id_ = text.rpartition("=")
    if not name or not id_:
        raise ArgumentTypeError("write it as NAME=ID")
    return name, id_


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
    layout = Layout(
        **{name: title for name in _COLUMNS if (title := getattr(arguments, name))},
        wide=arguments.wide,
        device=arguments.device,
        renames=dict(arguments.rename),
        time_unit=arguments.time_unit,
        day_first=arguments.dates and arguments.dates == "day-first",
    )
    recording = import_logs(list(dict.fromkeys(arguments.logs)), site, layout, arguments.truth)
    recording.save(arguments.out, arguments.site.read_text(encoding="utf-8-sig"))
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
