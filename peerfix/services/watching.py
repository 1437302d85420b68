"""Keeping a view of the fleet, and its site if there is one, up to date."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from peerfix.broker.reconnect import follow_topics
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.services.fleet_view import FleetView
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import PeerfixError
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

FollowingSite = Callable[[], AbstractAsyncContextManager[SiteFeed]]
_CHECK_EVERY, _ASK_FOR_SITE_EVERY = 0.25, 10.0  # s


class Watch:
    def __init__(self, broker: Broker, site_name: str | None = None) -> None:
        """With no `site_name`, of all sites on the broker."""
        self.view = FleetView()
        self.topics = [f"{messages.ROOT}/{site_name or '+'}/#"]
        self._broker, self._site_name = broker, site_name
        self._feed: SiteFeed | None = None

    @property
    def site(self) -> Site | None:
        wanted = self._feed and self._site_name in (None, self._feed.site.topic_name)
        return self._feed.site if self._feed and wanted else None

    @property
    def outdated(self) -> bool:
        """Whether an edit of `site` was refused."""
        return bool(self._feed and self.site and self._feed.outdated)

    async def follow(self, following_site: FollowingSite, *, site_required: bool) -> None:
        """For ever. The messages are shown at once, and need no site."""
        connected = asyncio.Event()
        listening = follow_topics(self._broker, self.topics, lambda *news: self.view.add(elapsed(), *news), connected)
        async with alongside(listening, "broker"), alongside(self._find_site(following_site, site_required), "site"):
            while True:
                self.view.note_connection(elapsed(), connected.is_set())
                await asyncio.sleep(_CHECK_EVERY)

    async def _find_site(self, following_site: FollowingSite, required: bool) -> None:
        while True:
            try:
                async with following_site() as self._feed:
                    await asyncio.Event().wait()
            except PeerfixError:
                if required:
                    raise
            await asyncio.sleep(_ASK_FOR_SITE_EVERY)
