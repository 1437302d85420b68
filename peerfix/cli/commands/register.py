"""Measure this device's level at 1 m from an anchor, and store it in the site file.
Hold the device 1 m from the anchor, with nothing in between."""

import statistics
from argparse import ArgumentParser, Namespace

from peerfix.cli import options
from peerfix.cli.radio import add_radio, listen
from peerfix.formats.site_editing import Set, edit_site
from peerfix.models.path_loss import trimmed_mean
from peerfix.shared import tasks
from peerfix.shared.errors import BrokerError, InputError, RadioError, quote
from peerfix.shared.site import Site

_MIN_PACKETS = 10


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    options.add_broker(parser)
    parser.add_argument("--anchor", required=True, metavar="ID", help="the anchor that is 1 m away")
    options.add_duration(parser, 30)
    add_radio(parser)


def run(arguments: Namespace) -> None:
    tasks.run(_register(arguments))


async def _register(arguments: Namespace) -> None:
    async with options.following_site(arguments, patient=False) as feed:
        site = feed.site
        device, anchor = options.id_from(arguments, site), site.resolve(arguments.anchor)
        if anchor is None or anchor not in site.anchors:
            anchors = ", ".join(list(site.anchors)[:20])
            raise InputError(f"{quote(arguments.anchor)} is no anchor; these are: {anchors}", feed.path)
        rssi_1m = await _measure(arguments, site, device, anchor)
        section = "anchors" if device in site.anchors else "devices"
        if feed.why_read_only:
            advice = (
                f"Add rssi_1m = {rssi_1m} under [{section}.{device}], or run this with --id and an admin's credentials"
            )
            raise BrokerError(f"not stored: {feed.why_read_only}. {advice}")
        await feed.edit(lambda text: edit_site(text, [Set((section, device, "rssi_1m"), rssi_1m)]))
        print(f"Stored in {feed.where}.")


async def _measure(arguments: Namespace, site: Site, device: str, anchor: str) -> float:
    print(f"Listening to {anchor} for {arguments.duration} s...", flush=True)
    packets = await listen(arguments, arguments.duration)
    levels = [rssi for identities, rssi, _ in packets if site.recognise(identities) == anchor]
    if len(levels) < _MIN_PACKETS:
        raise RadioError(
            f"heard {len(levels)} packets from {anchor}, and a registration needs {_MIN_PACKETS}; "
            "raise --duration, or check its identities with `peerfix scan`"
        )
    rssi_1m = round(trimmed_mean(levels) + (site.anchors[device].rssi_offset if device in site.anchors else 0), 1)
    print(f"{device}: rssi_1m = {rssi_1m} from {len(levels)} packets (spread {statistics.stdev(levels):.1f} dB).")
    return rssi_1m
