"""Serving a site file: publishing it, following its edits, and taking those of administrators."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from secrets import token_hex

import msgspec

from peerfix.broker import served
from peerfix.broker.errors import SiteChangedError
from peerfix.broker.reconnect import OnConnected, keep_connected
from peerfix.broker.served import Edit, Edited, ServedSite, digest, site_topic
from peerfix.broker.transport import Broker, Publication, Session
from peerfix.broker.watched_site import POLL_EVERY, WatchedSite, picture_names, require_name
from peerfix.formats.site_writing import format_site
from peerfix.shared.errors import InputError, locate
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside

_MAX_EDITS_WAITING = 8
_log = logging.getLogger(__name__)


class SiteKeeper:
    def __init__(
        self, file: WatchedSite, site: Site, guarded: bool, on_site: Callable[[Site], Awaitable[None]] | None = None
    ) -> None:
        """`site` is the last good one. Keys are served, and edits taken, only where an access list has them `guarded`.

        `on_site` is awaited before each good site is published.
        """
        self._file, self._site, self._guarded, self._on_site = file, site, guarded, on_site
        self._outdated = False
        self._edits: deque[Edit] = deque(maxlen=_MAX_EDITS_WAITING)
        self._due = False
        self._pictures: dict[str, str] = {}  # the digest that each topic retains

    def publish_again(self) -> None:
        """For members who may now read what they could not."""
        self._due = True

    async def run(self, broker: Broker) -> None:
        """For ever."""

        async def run_session(on_connected: OnConnected) -> None:
            async with broker.connect(f"peerfix-keeper-{token_hex(4)}", self._deliver) as session:
                await session.require(write=[self._topic(served.PUBLIC)])
                if self._guarded:
                    await session.subscribe([self._topic(served.EDIT)])
                on_connected()
                self._due, self._pictures = True, dict.fromkeys(self._pictures, "")
                async with alongside(session.watch(), "connection"):
                    await self._keep(session)

        await self._reload()
        await keep_connected(run_session)

    async def publish(self, session: Session) -> None:
        self._due = False
        await session.publish(await asyncio.to_thread(self._publications), retain=True)

    def _topic(self, *parts: str) -> str:
        return site_topic(self._site.topic_name, *parts)

    def _deliver(self, _: str, payload: bytes) -> None:
        if edit := served.decode(payload, Edit):
            self._edits.append(edit)

    async def _keep(self, session: Session) -> None:
        while True:
            answer = await self._answer(self._edits.popleft()) if self._edits else None
            if self._file.has_changed():
                await self._reload()
            if self._due:
                await self.publish(session)
            if answer:
                await session.publish([(self._topic(served.EDITED), msgspec.msgpack.encode(answer))])
            await asyncio.sleep(0 if self._edits else POLL_EVERY)

    async def _reload(self) -> None:
        self._due = True
        try:
            site = await asyncio.to_thread(self._file.load)
            require_name(site, self._site.topic_name, self._file.path)
        except InputError as error:
            _log.warning("%s; the last good site is still served", error)
            self._outdated = True
            return
        self._site, self._outdated = site, False
        if self._on_site:
            await self._on_site(site)
        _log.info("serving %s: %d anchors, %d devices", self._file.path, len(site.anchors), len(site.devices))

    async def _answer(self, edit: Edit) -> Edited:
        try:
            if edit.text is None:
                text, revision = self._file.read()
                return Edited(serial=edit.serial, outcome="done", text=text, revision=revision)
            await asyncio.to_thread(self._file.save, self._site.topic_name, edit.revision, edit.text, edit.pictures)
        except SiteChangedError as error:
            return Edited(serial=edit.serial, outcome="changed", text=str(error))
        except (InputError, OSError) as error:
            return Edited(serial=edit.serial, outcome="refused", text=str(error))
        await self._reload()
        return Edited(serial=edit.serial, outcome="done")

    def _publications(self) -> list[Publication]:
        """Pictures first and the public site last, so that whoever gets that has all the rest."""
        publications, digests = self._changed_pictures()
        public, keyed = format_site(self._site), format_site(self._site, secrets=self._guarded)

        def message(text: str) -> bytes:
            site = ServedSite(text=text, revision=digest(keyed.encode()), pictures=digests, outdated=self._outdated)
            return msgspec.msgpack.encode(site)

        publications.append((self._topic(served.KEYED), message(keyed) if keyed != public else b""))
        return [*publications, (self._topic(served.PUBLIC), message(public))]

    def _changed_pictures(self) -> tuple[list[Publication], dict[str, str]]:
        """Also returns the digests of all, by name."""
        contents = {name: content for name in picture_names(self._site) if (content := self._read_picture(name))}
        digests = {name: digest(content) for name, content in contents.items()}
        names = {self._topic(served.PICTURE, str(number)): name for number, name in enumerate(contents)}
        before, self._pictures = self._pictures, {topic: digests[name] for topic, name in names.items()}
        new = [(topic, contents[name]) for topic, name in names.items() if before.get(topic) != digests[name]]
        return [*new, *((topic, b"") for topic in before if topic not in names)], digests

    def _read_picture(self, name: str) -> bytes:
        path = self._file.path.parent / name
        try:
            if path.is_file() and path.stat().st_size <= served.MAX_SERVED_BYTES:
                return path.read_bytes()
            cause = f"it is missing, or larger than {served.MAX_SERVED_BYTES >> 20} MB"
        except OSError as error:
            cause = error.strerror or str(error)
        _log.warning(locate(f"this floor plan is not served: {cause}", path, None))
        return b""
