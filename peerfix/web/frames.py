"""What the page asks for twice a second: the fleet, and whatever else it is looking at."""

from dataclasses import replace
from hashlib import sha256
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from peerfix.broker.site_feed import SiteFeed
from peerfix.formats.site_checks import doubts
from peerfix.shared.clock import elapsed
from peerfix.shared.site import Site
from peerfix.web.descriptions import SourceOf, describe_for_viewing
from peerfix.web.hooks import Hooks
from peerfix.web.mark_routes import MarkRoutes
from peerfix.web.reports import report_links, report_members
from peerfix.web.requests import json_response, read_json
from peerfix.web.watcher import Watcher

_OUTDATED = "The site file has a broken edit, so this is the last good site. Edit site gives the cause."


class View(Struct):
    """What one page is looking at, and what it has already."""

    site: str = ""
    """The revision that it has."""
    selected: str | None = None
    filter: str | None = None
    """None if it wants no messages."""
    learned: str | None = None
    """The revision that it has; None if that layer is off."""


class _Pace(Struct):
    paused: bool | None = None
    speed: Annotated[float, Meta(gt=0, le=1000)] | None = None
    again: bool = False


class _ShownSite:
    """Worked out once for each edit."""

    def __init__(self, site: Site, topic_site: str | None, source_of: SourceOf) -> None:
        self.site = site
        self.on_broker = replace(site, name=topic_site) if topic_site else site
        self.description = describe_for_viewing(site, source_of)
        self.revision = sha256(msgspec.json.encode(self.description)).hexdigest()[:16]
        self.doubt = next((f"Agents refuse this site: {cause}." for _, cause in doubts(site)), "")


class Frames:
    def __init__(self, feed: SiteFeed, hooks: Hooks, watcher: Watcher, marks: MarkRoutes, source_of: SourceOf) -> None:
        self._feed, self._hooks, self._watcher, self._marks, self._source_of = feed, hooks, watcher, marks, source_of
        self._shown = _ShownSite(feed.site, hooks.topic_site, source_of)

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/frame", self._frame), web.post("/pace", self._pace)]

    async def _frame(self, request: web.Request) -> web.Response:
        wanted = await read_json(request, View)
        if self._shown.site is not self._feed.site:
            self._shown = _ShownSite(self._feed.site, self._hooks.topic_site, self._source_of)
        shown, watcher, now = self._shown, self._watcher, self._watcher.now
        watcher.view.expire(now)
        frame = {
            "stamp": elapsed(),
            "revision": shown.revision,
            "site": None if wanted.site == shown.revision else shown.description,
            "outage": watcher.outage,
            "warning": _OUTDATED if self._feed.outdated else shown.doubt,
            "reports": report_members(watcher.view, shown.on_broker, now),
            "selected": wanted.selected,
            "links": report_links(watcher.view, shown.on_broker, wanted.selected, now) if wanted.selected else [],
            "messages": None if wanted.filter is None else watcher.log.search(wanted.filter),
            "learned": None if wanted.learned is None else watcher.learned.describe(shown.site, wanted.learned),
            "replay": self._hooks.replay and self._hooks.replay.describe(),
            "survey": self._marks.describe_survey(),
            "no_marks": self._marks.why_no_marks,
        }
        return json_response(frame)

    async def _pace(self, request: web.Request) -> web.Response:
        asked = await read_json(request, _Pace)
        if not (replay := self._hooks.replay):
            raise web.HTTPNotFound(text="No replay is running.")
        replay.pace.paused = replay.pace.paused if asked.paused is None else asked.paused
        replay.pace.speed = asked.speed or replay.pace.speed
        if asked.again:
            replay.play_again()
        return web.Response()
