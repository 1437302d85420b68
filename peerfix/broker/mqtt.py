"""A real MQTT 3.1.1 broker, as its clients reach it."""

import os
import random
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from peerfix.broker.access import Access, access_topic
from peerfix.broker.addresses import Node
from peerfix.broker.client import Client
from peerfix.broker.credentials import Credentials, load_credentials
from peerfix.broker.errors import DeniedError, LoginError
from peerfix.broker.transport import Deliver, Publication, Session
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.names import is_id

DEFAULT_URL = "mqtt://127.0.0.1:1883"


class MqttBroker:
    """A broker at `mqtt://[user:password@]host[:port]`, or `mqtts://` for verified TLS.

    Several URLs with commas between them are the nodes of one cluster. Each connection takes any that answers.
    """

    def __init__(self, url: str | None = None, credentials: str | os.PathLike[str] | Credentials | None = None) -> None:
        """`credentials` is a file from `peerfix broker add`. It names a broker too, which `url` overrides."""
        path = None
        if isinstance(credentials, Credentials):
            given = credentials
        elif credentials:
            given = load_credentials(path := Path(credentials))
        else:
            given = Credentials(broker=DEFAULT_URL, username="", password="")
        self.replay_site, self.site_name = given.replay_site, given.site
        self._nodes = [Node.parse(part.strip()) for part in (url or given.broker).split(",")]
        if credentials:
            self._nodes = [node._replace(username=given.username, password=given.password) for node in self._nodes]
        self.username = self._nodes[0].username or ""
        if given.ca and not all(node.secure for node in self._nodes):
            raise InputError("these credentials are for TLS, and would cross the network in the clear; use mqtts://")
        try:
            secure = any(node.secure for node in self._nodes)
            self.tls = ssl.create_default_context(cadata=given.ca or None) if secure else None
        except (ssl.SSLError, TypeError):
            raise InputError("ca is not a certificate in PEM", path) from None

    def __str__(self) -> str:
        return ",".join(map(repr, self._nodes))

    @property
    def has_login(self) -> bool:
        return bool(self.username)

    @asynccontextmanager
    async def connect(
        self, client_id: str, deliver: Deliver, will: Publication | None = None, on_retained: Deliver | None = None
    ) -> AsyncIterator[Session]:
        failures = []
        for node in random.sample(self._nodes, len(self._nodes)):  # which spreads a fleet over a cluster
            session = _MqttSession(node, client_id, deliver, on_retained)
            try:
                await session.open(self.tls if node.secure else None, will)
                break
            except BrokerError as error:
                failures.append(error)
        else:
            raise max(failures, key=lambda error: isinstance(error, LoginError))
        try:
            yield session
        finally:
            await session.close()

    async def admits_strangers(self) -> bool:
        """Whether any node lets a client in without a login. Raises `BrokerError` if that cannot be told."""
        for node in self._nodes:
            stranger = Client(node._replace(username=None, password=None), "", lambda *_: None, None)
            with suppress(LoginError):
                await stranger.open(self.tls if node.secure else None, None)
                await stranger.close()
                return True
        return False


class _MqttSession(Client):
    """A client that knows its own access list, where the broker tells it."""

    def __init__(self, node: Node, client_id: str, deliver: Deliver, on_retained: Deliver | None) -> None:
        super().__init__(node, client_id, self._sifting(deliver), self._sifting(on_retained or deliver))
        self.access: Access | None = None
        self._access_topic = access_topic(node.username) if node.username and is_id(node.username) else ""
        self._asked = False
        self._reads: list[str] = []
        self._writes: list[str] = []

    async def require(self, read: Collection[str] = (), write: Collection[str] = ()) -> None:
        if self._access_topic and not self._asked:
            self._asked = True
            with suppress(DeniedError):  # another kind of broker
                await self.subscribe([self._access_topic])
                await self.settle()
        if denial := self.access and self.access.denial(read, write):
            raise DeniedError(denial)
        self._reads += read
        self._writes += write

    async def settle(self) -> None:
        await self.unsubscribe([access_topic("-")])  # which nobody has subscribed to

    def _sifting(self, deliver: Deliver) -> Deliver:
        def sift(topic: str, payload: bytes) -> None:
            if topic != self._access_topic:
                deliver(topic, payload)
            elif payload:
                self.access = msgspec.json.decode(payload, type=Access)
                if denial := self.access.denial(self._reads, self._writes):
                    self._end(DeniedError(denial))

        return sift
