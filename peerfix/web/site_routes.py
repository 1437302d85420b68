"""The routes by which the page gets the site's images, and edits the site."""

import asyncio
import mimetypes
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import web

from peerfix.broker.site_feed import SiteFeed
from peerfix.formats.site_editing import edit_site
from peerfix.formats.site_file import parse_site
from peerfix.formats.site_writing import format_site
from peerfix.shared.errors import InputError
from peerfix.shared.keys import hide_keys
from peerfix.shared.site import PICTURE_SUFFIXES, Site
from peerfix.web.changes import Change, edits_for
from peerfix.web.descriptions import describe_for_editing
from peerfix.web.guard import is_loopback
from peerfix.web.requests import json_response, read_json

_LARGEST_CHANGE = 24 << 20  # bytes, with its images in base64


class SiteRoutes:
    def __init__(self, feed: SiteFeed, *, guarded: bool) -> None:
        """Any user of this machine can open a map that is not `guarded` by a token."""
        self._feed, self._guarded = feed, guarded

    @property
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/image", self._image),
            web.get("/draft", self._draft),
            web.post("/draft/check", self._check),
            web.post("/draft/file", self._download),
            web.post("/draft/publish", self._publish),
        ]

    def source_of(self, image: str) -> str:
        """The address changes with the file, so that an open page fetches it again."""
        path = self._feed.picture(image)
        return "/image?" + urlencode({"name": image, "version": path.stat().st_mtime_ns if path else 0})

    async def _image(self, request: web.Request) -> web.FileResponse:
        name = request.query.get("name", "")
        if not (path := self._feed.picture(name)):
            raise web.HTTPNotFound
        # Browsers tell the kinds of bitmap apart by themselves, and not every system knows their endings.
        kind = mimetypes.guess_type(name)[0] or "image/jpeg"
        return web.FileResponse(path, headers={"Content-Type": kind})

    async def _draft(self, _: web.Request) -> web.Response:
        site = describe_for_editing(await asyncio.to_thread(self._parse, await self._text()), self.source_of)
        return json_response({"site": site, "served": self._feed.served, "images": PICTURE_SUFFIXES})

    async def _check(self, request: web.Request) -> web.Response:
        await self._edited(await self._text(), await read_json(request, Change, _LARGEST_CHANGE))
        return web.Response()

    async def _download(self, request: web.Request) -> web.Response:
        text = await self._edited(await self._text(), await read_json(request, Change, _LARGEST_CHANGE))
        if hide_keys(text) != text and not is_loopback(request.remote):
            raise InputError("this site file holds secret keys, so it is only downloaded on the map's own machine")
        return web.Response(text=text)

    async def _publish(self, request: web.Request) -> web.Response:
        if not self._feed.served:
            raise InputError("only a served site is saved from the map; download the file instead")
        self._require_permission()
        change, draft = await read_json(request, Change, _LARGEST_CHANGE), await self._feed.read()
        await self._feed.save(draft, await self._edited(draft.text, change), change.pictures)
        return web.Response()

    async def _text(self) -> str:
        """Of the whole file as it is now, so that no edit is made to an old text, or to one that lacks its keys."""
        feed = self._feed
        self._require_permission()
        return (await feed.read()).text if feed.served or feed.path else format_site(feed.site)

    def _require_permission(self) -> None:
        if self._feed.served and (self._feed.why_read_only or not self._guarded):
            cause = self._feed.why_read_only or "it was not yet served when this map started; start the map again"
            raise InputError(f"the site cannot be edited here: {cause}")

    def _parse(self, text: str) -> Site:
        return parse_site(text, self._feed.path or Path(self._feed.site.name, "site.toml"), check=False)

    async def _edited(self, text: str, change: Change) -> str:
        def edit() -> str:
            return edit_site(text, edits_for(change, self._parse(text), text, downloaded=not self._feed.served))

        return await asyncio.to_thread(edit)
