"""Run one device's agent. It scans and advertises over Bluetooth, unless lines of
`transmitter,rssi[,channel]` arrive on standard input or an option names another source."""

import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from peerfix.agents.core import Core
from peerfix.agents.live import Agent
from peerfix.broker.transport import Broker
from peerfix.cli import method_options, options
from peerfix.cli.output import report_skipped, report_stand_ins
from peerfix.cli.radio import add_radio, input_is_piped, radio_source
from peerfix.cli.serving import serve
from peerfix.formats.journal import Journal
from peerfix.formats.logs import read_log
from peerfix.formats.recording import OBSERVATIONS_FILE, require
from peerfix.formats.site_file import load_site
from peerfix.radio import sources
from peerfix.radio.sources import Source
from peerfix.shared.adverts import agent_token, agent_uuid
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Fix, NoFix, encode
from peerfix.shared.observations import Observation
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_id(parser)
    options.add_broker(parser)
    parser.add_argument("--source", choices=("radio", "lines", "none"), help="use this source and no other")
    add_radio(parser)
    parser.add_argument("--replay", type=Path, metavar="RECORDING", help="take observations from a recording")
    parser.add_argument("--no-advertise", dest="advertise", action="store_false", help="only listen")
    parser.add_argument("--track", action="append", default=[], metavar="ID", help="also locate this tag of the site")
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="also save what this device hears")
    parser.add_argument("--json", action="store_true", help="also print each position as a line of JSON")
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    site = load_site(arguments.site)
    device, method = options.id_from(arguments, site), method_options.method_from(arguments)
    tags = options.tags_from(arguments, site)
    cores = [Core(site, id_, method, peers=arguments.peers) for id_ in dict.fromkeys([device, *tags])]
    broker = options.broker_from(arguments)
    report_stand_ins(method, site, [device, *tags], arguments.peers)
    serve(_run(cores, broker, arguments))
    for core in cores:
        report_skipped(core.dropped)


async def _run(cores: list[Core], broker: Broker, arguments: Namespace) -> None:
    own, *tags = cores
    site, device = own.site, own.device
    on_position = _print if arguments.json else None
    record = _recorder(Journal(arguments.record, site), device) if arguments.record else None
    source, clock = _source(arguments, site, device)
    async with AsyncExitStack() as stack:
        for tag in tags:
            await stack.enter_async_context(
                alongside(Agent(tag, broker).run(sources.silence(), on_position, clock), tag.device)
            )
        if arguments.advertise and not arguments.replay and arguments.source in (None, "radio"):
            await stack.enter_async_context(alongside(_advertise(site, device, arguments.adapter), "advertiser"))
        await Agent(own, broker).run(source, on_position, clock, record)


def _source(arguments: Namespace, site: Site, device: str) -> tuple[Source, Callable[[], float] | None]:
    if arguments.replay:
        log = read_log(require(arguments.replay, OBSERVATIONS_FILE), site)
        if device not in log.receivers and device not in site.devices:
            raise InputError(
                f"{device} receives nothing here; these do: {', '.join(log.receivers[:20])}", arguments.replay
            )
        report_skipped(log.skipped)
        playback = sources.Playback(log, device)
        return playback.packets(), playback.now
    if arguments.source == "none":
        return sources.silence(), None
    if arguments.source == "lines":
        return sources.lines(sys.stdin.fileno(), site, device), None
    if arguments.source or arguments.sniffer or not input_is_piped():
        return radio_source(arguments), None
    return sources.preferring(sources.lines(sys.stdin.fileno(), site, device), radio_source(arguments)), None


async def _advertise(site: Site, device: str, adapter: str | None) -> None:
    if sys.platform != "linux":
        _log.warning("this system cannot advertise; working with the links that this device hears")
        return
    from peerfix.radio.advertiser import keep_advertising

    await keep_advertising(agent_uuid(agent_token(site.topic_name, device)), adapter)


def _recorder(journal: Journal, device: str) -> Callable[[Sequence[Observation]], None]:
    failing = False

    def record(observations: Sequence[Observation]) -> None:
        """A full disk stops the recording, not the positioning."""
        nonlocal failing
        try:
            journal.add((device, seen) for seen in observations)
            failing = failing and not observations
        except (InputError, OSError) as error:
            if not failing:
                _log.warning("cannot record: %s", error)
            failing = True

    return record


def _print(position: Fix | NoFix) -> None:
    print(encode(position).decode(), flush=True)
