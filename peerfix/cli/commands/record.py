"""Save a live site from MQTT as a recording, until stopped. For a survey, type `X Y` and Enter whenever the
surveyor arrives at, turns at or leaves a known place; an empty line marks the same place again, `undo` takes the
last one back, and a floor's id changes floor. With --map, click the plan instead."""

import asyncio
import logging
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, suppress
from pathlib import Path

from peerfix.broker.site_feed import SiteFeed
from peerfix.cli import options
from peerfix.cli.mapping import add_map, showing_map
from peerfix.cli.output import report_skipped
from peerfix.cli.serving import serve
from peerfix.formats.journal import Journal
from peerfix.radio.sources import text_lines
from peerfix.services.recorder import SiteRecorder
from peerfix.services.survey import TypedSurvey
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.tasks import alongside

_log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="new, or a recording to add to")
    parser.add_argument(
        "--keep-days", type=options.whole_number(1, 36_500), metavar="N", help="delete what is older (keep all)"
    )
    parser.add_argument("--survey", metavar="ID", help="the device whose true positions you will mark")
    options.add_duration(parser, None)
    add_map(parser)


def run(arguments: Namespace) -> None:
    serve(_record(arguments))


async def _record(arguments: Namespace) -> None:
    broker = options.broker_from(arguments)
    async with options.following_site(arguments, pictures=True) as feed:
        surveyor = options.checked_id(feed.site, arguments.survey) if arguments.survey else None
        if surveyor and not feed.site.measured:
            raise InputError(
                "a survey needs a site with coordinates; to name rooms, run `peerfix mark` while recording"
            )
        journal = Journal(arguments.out, feed.site, feed.picture, arguments.keep_days)
        recorder, surveyed = SiteRecorder(feed, journal), len(journal.truth_of(surveyor)) if surveyor else 0
        _log.info("Recording %s into %s. Stop with Ctrl-C.", feed.site.topic_name, arguments.out)
        try:
            with suppress(TimeoutError, asyncio.CancelledError):
                async with (
                    showing_map(arguments, feed, broker, surveyor=surveyor, journal=journal),
                    alongside(_take_places(feed, journal, surveyor), "survey") if surveyor else nullcontext(),
                    asyncio.timeout(arguments.duration),
                ):
                    await recorder.run(broker)
        finally:
            discarded = journal.discard_if_empty()
    report_skipped(recorder.dropped)
    places = max(len(journal.truth_of(surveyor)) - surveyed, 0) if surveyor else 0
    if not discarded:
        counts = f"{journal.rows:,} observations, {recorder.marks} marks and {places} true positions"
        print(f"Saved {counts} in {arguments.out}.")
    if not journal.rows:
        raise BrokerError(recorder.why_silent)


async def _take_places(feed: SiteFeed, journal: Journal, surveyor: str) -> None:
    survey = TypedSurvey(journal, surveyor)
    async for line in text_lines(sys.stdin.fileno()):
        try:
            print(survey.take(line, feed.site), flush=True)
        except ValueError as error:
            _log.warning("Not marked: %s.", error)
