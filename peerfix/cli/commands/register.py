"""Measure this device's level at 1 m from an anchor, and store it in the site file.
Hold the device 1 m from the anchor, with nothing in between."""

import statistics
from argparse import ArgumentParser, Namespace
from pathlib import Path

from peerfix.cli import options
from peerfix.cli.radio import add_radio, listen
from peerfix.formats.site_editing import Set, edit_site_file
from peerfix.formats.site_file import load_site
from peerfix.models.path_loss import trimmed_mean
from peerfix.shared import tasks
from peerfix.shared.errors import InputError, RadioError, quote

_MIN_PACKETS = 10


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    parser.add_argument("--credentials", type=Path, metavar="FILE", help="only for the id in it")
    parser.add_argument("--anchor", required=True, metavar="ID", help="the anchor that is 1 m away")
    options.add_duration(parser, 30)
    add_radio(parser)


def run(arguments: Namespace) -> None:
    site = load_site(arguments.site)
    device, anchor = options.id_from(arguments, site), site.resolve(arguments.anchor)
    if anchor not in site.anchors:
        raise InputError(
            f"{quote(arguments.anchor)} is no anchor; these are: {', '.join(list(site.anchors)[:20])}", arguments.site
        )
    print(f"Listening to {anchor} for {arguments.duration} s...", flush=True)
    packets = tasks.run(listen(arguments, arguments.duration))
    levels = [rssi for identities, rssi, _ in packets if site.recognise(identities) == anchor]
    if len(levels) < _MIN_PACKETS:
        raise RadioError(
            f"heard {len(levels)} packets from {anchor}, and a registration needs {_MIN_PACKETS}; "
            "raise --duration, or check its identities with `peerfix scan`"
        )
    rssi_1m = round(trimmed_mean(levels), 1)
    section = "anchors" if device in site.anchors else "devices"
    edit_site_file(arguments.site, [Set((section, device, "rssi_1m"), rssi_1m)])
    print(f"{device}: rssi_1m = {rssi_1m} from {len(levels)} packets (spread {statistics.stdev(levels):.1f} dB).")
    print(f"Stored in {arguments.site}.")
