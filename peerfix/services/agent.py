"""What `peerfix agent` runs: a source of packets, an advert, a recording, and the tags that it hosts."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from peerfix.agents.crew import MakeCore, OnPosition
from peerfix.agents.host import Host
from peerfix.agents.live import OnObservations, run_with_source
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.formats.journal import Journal
from peerfix.formats.recording_folder import read_observations
from peerfix.radio import sources
from peerfix.radio.bluetooth import on_air
from peerfix.radio.sources import Source
from peerfix.shared.adverts import agent_token, agent_uuid
from peerfix.shared.errors import InputError
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.observations import Observation, describe_skipped
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    device: str
    tracks: Sequence[str] = ()
    share_tags: bool = True
    source: str | None = None
    """`radio`, `lines` or `none`. By default the radio, until a line arrives on piped standard input."""
    adapter: str | None = None
    sniffer: Path | None = None
    replay: Path | None = None
    advertise: bool = True
    record: Path | None = None


class AgentService:
    def __init__(self, feed: SiteFeed, broker: Broker, settings: AgentOptions, make_core: MakeCore) -> None:
        self._feed, self._broker, self._settings = feed, broker, settings
        self.host = Host(
            feed, broker, settings.device, make_core, share_tags=settings.share_tags, remember=not settings.replay
        )
        self._has_source = bool(settings.replay) or settings.source != "none"
        if settings.record and not self._has_source:
            raise InputError("with --source none there is nothing to record; `peerfix record` saves what others hear")
        if self._has_source or not settings.tracks or feed.site.resolve(settings.device):  # else it only hosts
            self.host.add(settings.device)
        self._track(feed.site)

    async def run(self, on_position: OnPosition | None) -> None:
        """Until cancelled, or until its lines, stream or recording end."""
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(alongside(self._follow_edits(), "tracks"))
            if not self._has_source:
                await self.host.run(on_position)
                return
            record = self._recorder(self._settings.record) if self._settings.record else None
            source, clock = await self._open_source(stack)
            await run_with_source(self.host, self._broker, source, on_position, clock, record)

    def _track(self, site: Site) -> None:
        for tag in self._settings.tracks:
            if tag in site.devices:
                self.host.add(tag)
            else:
                _log.warning("%s is no longer a device of the site, so it is not tracked", tag)
                self.host.remove(tag)

    async def _follow_edits(self) -> None:
        async for site in self._feed.changes():
            try:
                self._track(site)
            except InputError as error:
                _log.warning("%s", error)

    async def _open_source(self, stack: AsyncExitStack) -> tuple[Source, Callable[[], float] | None]:
        """And the clock that stamps the fixes, if it is not the usual one."""
        settings, site, device = self._settings, self._feed.site, self._settings.device
        if settings.replay:
            playback = _playback(settings.replay, site, device)
            return playback.packets(), playback.now
        if settings.source == "lines":
            return sources.lines(sys.stdin.fileno(), site, device), None
        uuid = agent_uuid(agent_token(site.topic_name, device)) if settings.advertise else None
        scanned = await stack.enter_async_context(on_air(settings.adapter, uuid))
        if settings.sniffer:
            return sources.sniffed(settings.sniffer), None
        if settings.source or not sources.input_is_piped():
            return scanned, None
        return sources.preferring(sources.lines(sys.stdin.fileno(), site, device), scanned), None

    def _recorder(self, folder: Path) -> OnObservations:
        feed, recorded = self._feed, self._feed.site
        journal, faults = Journal(folder, recorded, feed.picture), LogLimiter(_log, most=1)

        def record(observations: Sequence[Observation]) -> None:
            """A full disk stops the recording, not the positioning."""
            nonlocal recorded
            try:
                if feed.site is not recorded:
                    journal.set_site(feed.site)
                    recorded = feed.site
                journal.add((self._settings.device, seen) for seen in observations)
            except (InputError, OSError) as error:
                faults.warn(f"cannot record: {error}")
            else:
                if observations:
                    faults.reset("recording again")

        return record


def _playback(recording: Path, site: Site, device: str) -> sources.Playback:
    log, _ = read_observations(recording, site)
    if device not in log.receivers and device not in site.devices:
        raise InputError(f"{device} receives nothing here; these do: {', '.join(log.receivers[:20])}", recording)
    if log.skipped:
        _log.warning("Skipped: %s.", describe_skipped(log.skipped))
    return sources.Playback(log, device)
