"""A live command's site: from a file or from the broker, kept up to date, and edited in the same way for both."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from peerfix.broker.errors import SiteChangedError
from peerfix.broker.served import Draft
from peerfix.broker.watched_site import POLL_EVERY, WatchedSite, picture_names, require_name
from peerfix.shared.errors import InputError
from peerfix.shared.site import Site

SERVED_SITE = Path("the served site")
_EDIT_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class SiteFeed:
    """The last good site. Its topic name never changes."""

    def __init__(self, site: Site, origin: "Origin | None" = None) -> None:
        self.site = site
        """Another object after each edit."""
        self._origin = origin
        self._changed = asyncio.Event()

    @property
    def served(self) -> bool:
        return self._origin is not None and self._origin.path is None

    @property
    def path(self) -> Path | None:
        """The file on this machine, unless the site is served."""
        return self._origin.path if self._origin else None

    @property
    def where(self) -> Path:
        """To name in messages."""
        return self.path or SERVED_SITE

    @property
    def outdated(self) -> bool:
        """Whether the site file holds a broken edit, which was refused."""
        return bool(self._origin and self._origin.outdated)

    @property
    def why_read_only(self) -> str:
        """Empty unless it is known that an edit would be refused."""
        return self._origin.why_read_only if self._origin else "this site has no file"

    async def changes(self) -> AsyncIterator[Site]:
        """Each later site. A slow reader skips to the newest."""
        seen = self.site
        while True:
            if seen is self.site:
                await self._changed.wait()
            seen = self.site
            yield seen

    def picture(self, image: str) -> Path | None:
        """A file on this machine with the floor plan that the site calls `image`."""
        path = self._origin.picture(image) if self._origin and image in picture_names(self.site) else None
        return path if path and path.is_file() else None

    async def read(self) -> Draft:
        """The site file's whole text, with its comments and keys."""
        return await self._editable().read()

    async def save(self, draft: Draft, text: str, pictures: Mapping[str, bytes] | None = None) -> None:
        """Replace the text that `draft` held, and put new floor plans beside it. Returns once that is in force.

        Raises `SiteChangedError`, `InputError` for a broken text, `DeniedError`, or `BrokerError` for no answer.
        """
        await self._editable().save(self, draft.revision, text, pictures or {})

    async def edit(self, change: Callable[[str], str]) -> None:
        """Read, change and save; again if somebody else came in between."""
        for attempts_left in reversed(range(_EDIT_ATTEMPTS)):
            draft = await self.read()
            try:
                await self.save(draft, change(draft.text))
                break
            except SiteChangedError:
                if not attempts_left:
                    raise

    def update(self, site: Site, origin: "Origin | None" = None) -> None:
        """Raises `InputError` for a site of another name."""
        require_name(site, self.site.topic_name, origin.path if origin else None)
        self.site, self._origin = site, origin or self._origin
        self._changed.set()
        self._changed = asyncio.Event()

    def _editable(self) -> "Origin":
        if not self._origin:
            raise InputError(self.why_read_only)
        return self._origin


class Origin(ABC):
    """Where a feed's site comes from, and where its edits go."""

    path: Path | None = None
    outdated = False

    @property
    @abstractmethod
    def why_read_only(self) -> str: ...

    @abstractmethod
    def picture(self, image: str) -> Path | None: ...

    @abstractmethod
    async def read(self) -> Draft: ...

    @abstractmethod
    async def save(self, feed: SiteFeed, revision: str, text: str, pictures: Mapping[str, bytes]) -> None: ...


class FileOrigin(Origin):
    def __init__(self, file: WatchedSite) -> None:
        self._file, self.path = file, file.path

    @property
    def why_read_only(self) -> str:
        return ""

    def picture(self, image: str) -> Path | None:
        return self._file.path.parent / image

    async def read(self) -> Draft:
        return self._file.read()

    async def save(self, feed: SiteFeed, revision: str, text: str, pictures: Mapping[str, bytes]) -> None:
        self._file.save(feed.site.topic_name, revision, text, pictures)
        await self._reload(feed)

    async def follow(self, feed: SiteFeed) -> None:
        """Until a served site takes the file's place."""
        while not feed.served:
            if self._file.has_changed():
                await self._reload(feed)
            await asyncio.sleep(2 * POLL_EVERY)

    async def _reload(self, feed: SiteFeed) -> None:
        try:
            site = await asyncio.to_thread(self._file.load)
            if not feed.served:
                feed.update(site, self)
                _log.info("%s has changed, and is in use", self.path)
            self.outdated = False
        except InputError as error:
            _log.warning("%s; going on with the last good site", error)
            self.outdated = True
