"""The served site as a member gets it: followed on the broker, cached on disk, and edited by asking its keeper."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from peerfix.broker import served
from peerfix.broker.access import Access
from peerfix.broker.asking import NoAnswerError, ask
from peerfix.broker.errors import DeniedError, SiteChangedError
from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.reconnect import OnConnected, keep_connected
from peerfix.broker.served import Draft, Edit, Edited, ServedSite, digest, site_topic
from peerfix.broker.site_feed import Origin, SiteFeed
from peerfix.broker.transport import Broker, Session
from peerfix.formats.files import PRIVATE_FOLDER, write_secret
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.log_limiter import LogLimiter

_ANSWER_WAIT = 15.0  # s
_MAX_SITES = 16
_log = logging.getLogger(__name__)


class ServedOrigin(Origin):
    def __init__(self, broker: MqttBroker, local_name: str, pictures: bool) -> None:
        """`local_name` picks the site where neither the credentials nor the broker name one."""
        self._broker, self._local_name, self._wants_pictures = broker, local_name, pictures
        key = digest(f"{broker} {broker.username} {broker.site_name}".encode())
        self._cache = user_state_path("peerfix") / "sites" / key
        self._cache_faults = LogLimiter(_log)
        self._session: Session | None = None
        self._offers: dict[str, ServedSite] = {}  # by the site's name
        self._in_use: ServedSite | None = None
        self.news = asyncio.Event()
        """Set when `offer` or `trouble` may have changed, or the broker has been asked."""
        self.asked = False
        self.trouble: BrokerError | None = None

    @property
    def name(self) -> str:
        """Of the site that this member belongs to, as far as is known."""
        only = next(iter(self._offers)) if len(self._offers) == 1 else ""
        return self.granted_name or self._local_name or only

    @property
    def granted_name(self) -> str:
        return self._access.site if self._access else self._broker.site_name

    @property
    def offer(self) -> ServedSite | None:
        return self._offers.get(self.name)

    @property
    def names_on_offer(self) -> list[str]:
        return sorted(self._offers)

    @property
    def why_read_only(self) -> str:
        if not self._broker.has_login:
            return "a broker without passwords takes no edits; edit the site file on its machine"
        return self._access.denial(write=[site_topic(self.name, served.EDIT)]) if self._access else ""

    def cached(self) -> ServedSite | None:
        try:
            return served.decode((self._cache / "site").read_bytes(), ServedSite)
        except OSError:
            return None

    def adopt(self, offer: ServedSite) -> None:
        """The feed now holds this site."""
        self._in_use, self.outdated = offer, offer.outdated
        self._store("site", msgspec.msgpack.encode(offer))
        if not self._wants_pictures or offer is not self.offer:
            return
        with suppress(OSError):
            for path in self._cache.glob("picture-*"):
                if path.stem.removeprefix("picture-") not in offer.pictures.values():
                    path.unlink()

    def picture(self, image: str) -> Path | None:
        """With the picture's own suffix, by which its type is told."""
        wanted = self._in_use.pictures.get(image, "") if self._in_use else ""
        if not wanted.isalnum():
            return None
        stored = self._cache / f"picture-{wanted}"
        typed = stored.with_suffix(Path(image).suffix.lower())
        with suppress(OSError):
            stored.replace(typed)
        return typed

    async def read(self) -> Draft:
        answer = await self._ask(Edit())
        return Draft(answer.text, answer.revision)

    async def save(self, feed: SiteFeed, revision: str, text: str, pictures: Mapping[str, bytes]) -> None:
        await self._ask(Edit(text=text, revision=revision, pictures=dict(pictures)))
        with suppress(BrokerError, TimeoutError):  # it is saved, whatever becomes of this
            async with asyncio.timeout(_ANSWER_WAIT):
                if self._session:
                    await self._session.settle()
                while self.offer not in (self._in_use, None):
                    await anext(feed.changes())

    async def follow(self) -> None:
        """For ever. The command's other connection logs what is wrong with the broker."""
        await keep_connected(self._run_session, self._note, quiet=True)

    @property
    def _access(self) -> Access | None:
        return self._session.access if self._session else None

    def _note(self, trouble: BrokerError | None) -> None:
        self.trouble, self.asked = trouble, True
        self.news.set()

    async def _run_session(self, on_connected: OnConnected) -> None:
        async with self._broker.connect(f"peerfix-site-{secrets.token_hex(4)}", self._deliver) as session:
            await session.require()
            self._session, name = session, session.access.site if session.access else self._broker.site_name or "+"
            kinds = [f"{served.PICTURE}/+"] * self._wants_pictures + [served.KEYED] * self._broker.has_login
            with suppress(DeniedError):  # the public site will do
                await session.subscribe([site_topic(name, kind) for kind in kinds])
            await session.require(read=[site_topic(name, served.PUBLIC)] if name != "+" else [])
            await session.subscribe([site_topic(name, served.PUBLIC)])
            await session.settle()
            on_connected()
            await session.watch()

    def _deliver(self, topic: str, payload: bytes) -> None:
        _, name, kind, *_ = topic.split("/")
        if kind == served.PICTURE:
            if 0 < len(payload) <= served.MAX_SERVED_BYTES and name == (self.name or name):
                self._store(f"picture-{digest(payload)}", payload)
        elif (offer := served.decode(payload, ServedSite)) and (name == self.name or len(self._offers) < _MAX_SITES):
            held = self._offers.get(name)
            if kind == served.PUBLIC and held and held.revision == offer.revision:  # which may have come with keys
                offer = msgspec.structs.replace(offer, text=held.text)
            self._offers[name] = offer
            self.news.set()

    def _store(self, name: str, content: bytes) -> None:
        path = self._cache / name
        try:
            self._cache.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            if not (path.exists() and path.read_bytes() == content):
                write_secret(path, content)
        except (OSError, InputError) as error:
            self._cache_faults.warn(f"cannot cache the site, so the next start needs the broker: {error}", key="cache")

    async def _ask(self, edit: Edit) -> Edited:
        if reason := self.why_read_only:
            raise DeniedError(reason)
        return await ask_keeper(self._broker, self.name, edit)


async def ask_keeper(broker: Broker, site_name: str, edit: Edit) -> Edited:
    """Gives the edit its serial. Raises all but success."""

    def question(serial: int) -> bytes:
        payload = msgspec.msgpack.encode(msgspec.structs.replace(edit, serial=serial))
        if len(payload) > served.MAX_SERVED_BYTES:
            raise InputError(f"an edit may hold at most {served.MAX_SERVED_BYTES >> 20} MB, floor plans included")
        return payload

    topics = site_topic(site_name, served.EDIT), site_topic(site_name, served.EDITED)
    try:
        answer = await ask(broker, topics, question, lambda payload: served.decode(payload, Edited), _ANSWER_WAIT)
    except NoAnswerError:
        raise BrokerError(
            "nobody answers for the site file; that takes `peerfix broker`, or `peerfix broker publish --follow "
            "--guarded` on another broker. Edit the file where it lies, or name it with --site"
        ) from None
    if answer.outcome == "done":
        return answer
    raise SiteChangedError(answer.text) if answer.outcome == "changed" else InputError(answer.text)
