"""Save a live site from MQTT as a recording, until stopped. For a survey, type `X Y` and Enter whenever the
surveyor arrives at, turns at or leaves a known place; an empty line marks the same place again.
With --map, click the plan instead."""

import asyncio
import logging
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path

from peerfix.broker.link import Broker
from peerfix.cli import options
from peerfix.cli.mapping import add_map, showing_map
from peerfix.cli.output import report_skipped
from peerfix.cli.serving import serve
from peerfix.formats.journal import Journal
from peerfix.formats.site_file import load_site
from peerfix.radio.sources import text_lines
from peerfix.services.recorder import SiteRecorder
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="new, or a recording to add to")
    parser.add_argument("--survey", metavar="ID", help="the device whose true positions you will mark")
    options.add_duration(parser, None)
    add_map(parser)


def run(arguments: Namespace) -> None:
    site, broker = load_site(arguments.site), options.broker_from(arguments)
    surveyor = options.checked_id(site, arguments.survey) if arguments.survey else None
    journal = Journal(arguments.out, site)
    recorder = SiteRecorder(site, journal)
    _log.info("Recording %s into %s. Stop with Ctrl-C.", site.topic_name, arguments.out)
    serve(_record(arguments, site, broker, recorder, journal, surveyor))
    report_skipped(recorder.dropped)
    print(f"Saved {journal.rows:,} observations and {journal.marks} true positions in {arguments.out}.")


async def _record(
    arguments: Namespace, site: Site, broker: Broker, recorder: SiteRecorder, journal: Journal, surveyor: str | None
) -> None:
    mark = partial(journal.mark, surveyor) if surveyor else None
    with suppress(TimeoutError):
        async with (
            showing_map(arguments, site, broker, site_file=arguments.site, surveyor=surveyor, mark=mark),
            alongside(_take_marks(journal, site, surveyor), "marks"),
            asyncio.timeout(arguments.duration),
        ):
            await recorder.run(broker)


async def _take_marks(journal: Journal, site: Site, surveyor: str | None) -> None:
    if not surveyor:
        return
    last = ""
    async for line in text_lines(sys.stdin.fileno()):
        line = line.strip() or last
        parts = re.split(r"\s*;\s*|,?\s+", line) if re.search(r"[;\s]", line) else line.split(",")
        try:
            x, y = (float(part.replace(",", ".")) for part in parts)
        except ValueError:
            _log.warning("Not marked: type two numbers, as in: 3.5 2")
            continue
        if not site.bounds.contains(x, y):
            _log.warning("Not marked: that is outside the site's bounds.")
            continue
        journal.mark(surveyor, x, y)
        last = line
        print(f"Marked {surveyor} at {x:g}, {y:g}.", flush=True)
