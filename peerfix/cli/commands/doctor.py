"""Check this device's site file, radio, credentials and broker, and say how to mend each fault."""

from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator

from peerfix.cli import options
from peerfix.cli.radio import add_radio, listen
from peerfix.formats.site_file import load_site
from peerfix.services import diagnosis
from peerfix.services.findings import FAULT, Finding
from peerfix.shared import tasks
from peerfix.shared.errors import PeerfixError, RadioError


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    options.add_broker(parser)
    options.add_duration(parser, 5)
    add_radio(parser)


def run(arguments: Namespace) -> None:
    if faults := tasks.run(_report(arguments)):
        raise PeerfixError(f"{faults} fault(s) to mend")


async def _report(arguments: Namespace) -> int:
    faults = 0
    async for verdict, subject, detail, advice in _examine(arguments):
        print(f"{verdict:8} {subject}: {detail}" + f"\n{'':8} {advice}" * bool(advice), flush=True)
        faults += verdict == FAULT
    return faults


async def _examine(arguments: Namespace) -> AsyncIterator[Finding]:
    site, broker = load_site(arguments.site), options.broker_from(arguments)
    device = options.id_from(arguments, site)
    for finding in diagnosis.check_geometry(site):
        yield finding
    try:
        packets = await listen(arguments, arguments.duration)
    except RadioError as error:
        yield Finding(FAULT, "scanning", *str(error).rsplit(". ", 1))
    else:
        for finding in diagnosis.check_reception(site, device, packets, arguments.duration):
            yield finding
    yield await diagnosis.check_advertising(site, device, arguments.adapter)
    if arguments.credentials:
        yield diagnosis.check_secret(arguments.credentials)
    yield await diagnosis.check_broker(site, device, broker)
