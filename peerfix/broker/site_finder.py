"""Which site a live command uses: the file that it is given, the served one, the cached one, or a copy that is here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from peerfix.broker.errors import DeniedError, LoginError
from peerfix.broker.mqtt import DEFAULT_URL, MqttBroker
from peerfix.broker.served import ServedSite
from peerfix.broker.site_client import ServedOrigin
from peerfix.broker.site_feed import SERVED_SITE, FileOrigin, SiteFeed
from peerfix.broker.watched_site import WatchedSite
from peerfix.formats.site_file import parse_site
from peerfix.shared.errors import InputError, locate
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import ROOT
from peerfix.shared.names import without_key
from peerfix.shared.site import Device, Site
from peerfix.shared.tasks import alongside

_HEAD_START = 2.0  # s that the broker gets, before a command starts on the cache or a copy
_LATE_SITE = 3.0  # s: a broker that has just started has not been given the site yet
_Member = TypeVar("_Member", bound=Device)
_log = logging.getLogger(__name__)


@asynccontextmanager
async def following_site(
    broker: MqttBroker, path: Path, *, given: bool, pictures: bool = False, patient: bool = True, check: bool = True
) -> AsyncIterator[SiteFeed]:
    """The file at `path` is used if it was `given`, or if it exists and there is no login.

    A `patient` member that has no site at all waits for a broker that cannot be reached.
    """
    file = WatchedSite(path, broker.site_name, check=check)
    async with AsyncExitStack() as stack:
        local = FileOrigin(file)
        if given or (not broker.has_login and file.exists()):
            feed = SiteFeed(file.load(), local)
        else:
            finder = _Finder(broker, file, local, pictures)
            await stack.enter_async_context(alongside(finder.origin.follow(), "served site"))
            feed = await finder.first(patient)
            await stack.enter_async_context(alongside(finder.follow(feed), "site"))
        if not feed.site.named:
            cause = f"this has no name, so its folder's stands in, and the topics are {ROOT}/{feed.site.topic_name}/..."
            _log.warning(locate(f'{cause}; add name = "..." to meet members in other folders', path, None))
        await stack.enter_async_context(alongside(local.follow(feed), "site file"))
        yield feed


class _Finder:
    def __init__(self, broker: MqttBroker, file: WatchedSite, local: FileOrigin, pictures: bool) -> None:
        self._broker, self._path, self._local = broker, file.path, local
        self._copy: Site | None = None
        self._copy_fault: InputError | None = None
        try:
            self._copy = file.load() if file.exists() else None
        except InputError as error:  # which matters only if nothing is served
            self._copy_fault = error
        self.origin = ServedOrigin(broker, self._copy.topic_name if self._copy else "", pictures)
        self._taken: ServedSite | None = None
        self._faults = LogLimiter(_log)

    async def first(self, patient: bool) -> SiteFeed:
        origin, cached = self.origin, self.origin.cached()
        has_fallback = bool(cached or self._copy)
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START if has_fallback else None):
                while not origin.asked:
                    await self._news()
        if not has_fallback:
            await self._await_offer(patient)
        if offer := origin.offer or cached:
            site = await self._parse(offer)
            self._take(offer, site)
            if offer is cached:
                _log.warning("using the cached site: %s", origin.trouble or f"{self._broker} has not served one yet")
            return SiteFeed(site, origin)
        if self._copy:
            if origin.granted_name and not self._copy.named:
                self._copy = replace(self._copy, name=origin.granted_name, named=True)
            return SiteFeed(self._copy, self._local)
        raise self._no_site()

    async def follow(self, feed: SiteFeed) -> None:
        while True:
            if (offer := self.origin.offer) and offer != self._taken:
                try:
                    site = await self._parse(offer)
                    changed = site != feed.site
                    feed.update(site, self.origin)
                except InputError as error:
                    self._faults.warn(f"{error}; going on with the last good site")
                else:
                    self._take(offer, site)
                    self._faults.reset()
                    if changed:
                        _log.info("the served site has changed, and is in use")
            await self._news()

    async def _news(self) -> None:
        await self.origin.news.wait()
        self.origin.news.clear()

    async def _await_offer(self, patient: bool) -> None:
        origin = self.origin
        while not origin.offer:
            if not origin.trouble:
                try:
                    await asyncio.wait_for(self._news(), _LATE_SITE)
                except TimeoutError:
                    if not (patient and origin.granted_name) or self._copy_fault:
                        return
                    self._faults.warn(f"{self._broker} serves no site; waiting for `peerfix broker --site FILE` there")
            elif self._copy_fault or (str(self._broker) == DEFAULT_URL and not self._broker.has_login):
                return
            elif isinstance(origin.trouble, LoginError | DeniedError) or not patient:
                raise origin.trouble
            else:
                self._faults.warn(f"{origin.trouble}; waiting for it to serve the site")
                await self._news()

    def _no_site(self) -> InputError:
        if self._copy_fault:
            return self._copy_fault
        if len(names := self.origin.names_on_offer) > 1:
            return InputError(
                f"{self._broker} serves several sites ({', '.join(names)}); give one's file with --site, "
                'or put site = "NAME" in the credentials'
            )
        elsewhere = self.origin.trouble or f"{self._broker} serves none"
        return InputError(f"No such file here, and no served site ({elsewhere}); name one with --site", self._path)

    async def _parse(self, offer: ServedSite) -> Site:
        site = await asyncio.to_thread(parse_site, offer.text, SERVED_SITE)
        return _with_keys(site, self._copy) if self._copy else site

    def _take(self, offer: ServedSite, site: Site) -> None:
        if not self._taken and self._copy and replace(self._copy, name=site.name) != site:
            _log.warning("%s is not used, and differs from the served site; to use it, give --site", self._path)
        self._taken = offer
        self.origin.adopt(offer)


def _with_keys(site: Site, copy: Site) -> Site:
    """A member that is served only the fingerprints of keys keeps the keys of its own copy."""
    held = (identity for member in (*copy.anchors.values(), *copy.devices.values()) for identity in member.identities)
    keys = {without_key(identity): identity for identity in held}

    def restored(members: Mapping[str, _Member]) -> dict[str, _Member]:
        return {
            name: replace(member, identities=tuple(keys.get(identity, identity) for identity in member.identities))
            for name, member in members.items()
        }

    return replace(site, anchors=restored(site.anchors), devices=restored(site.devices))
