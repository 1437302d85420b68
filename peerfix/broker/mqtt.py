"""The link to a real MQTT 3.1.1 broker."""

import asyncio
import logging
import math
import os
import random
import ssl
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiomqtt
from paho.mqtt.reasoncodes import ReasonCode

from peerfix.broker.client import Client
from peerfix.broker.credentials import Credentials, load_credentials
from peerfix.broker.transport import Deliver, Publication, Session
from peerfix.shared.errors import BrokerError, InputError

DEFAULT_URL = "mqtt://127.0.0.1:1883"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE = 15  # s
_PATIENCE = 10.0  # s
_QUIET = logging.getLogger(f"{__name__}.client")
_QUIET.disabled = True  # every failure is raised as well


class _Node(NamedTuple):
    secure: bool
    host: str
    port: int
    username: str | None
    password: str | None

    @classmethod
    def parse(cls, url: str) -> "_Node":
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            usual_port, host = _PORTS[parts.scheme], (parts.hostname or "").encode("idna").decode()
            if not host:
                raise ValueError
            login = (part and unquote(part) for part in (parts.username, parts.password))
            return cls(parts.scheme == "mqtts", host, parts.port or usual_port, *login)
        except (ValueError, KeyError):  # the URL may hold a password, so it is not repeated
            raise InputError("the broker must be given as mqtt://HOST:PORT or mqtts://HOST:PORT") from None

    def __repr__(self) -> str:
        return f"mqtt{'s' * self.secure}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class MqttBroker:
    """A broker at `mqtt://[user:password@]host[:port]`, or `mqtts://` for verified TLS.

    Several URLs with commas between them are the nodes of one cluster. Each connection takes any that answers.
    """

    def __init__(self, url: str | None = None, credentials: str | os.PathLike[str] | None = None) -> None:
        """`credentials` is a file from `peerfix broker add`. It names a broker too, which `url` overrides."""
        given = (
            load_credentials(Path(credentials))
            if credentials
            else Credentials(broker=DEFAULT_URL, username="", password="")
        )
        self.replay_site = given.replay_site
        self._nodes = [_Node.parse(part.strip()) for part in (url or given.broker).split(",")]
        if credentials:
            self._nodes = [node._replace(username=given.username, password=given.password) for node in self._nodes]
        if given.ca and not all(node.secure for node in self._nodes):
            raise InputError("these credentials are for TLS, and would cross the network in the clear; use mqtts://")
        try:
            self._tls = (
                ssl.create_default_context(cadata=given.ca or None) if any(of.secure for of in self._nodes) else None
            )
        except (ssl.SSLError, TypeError):
            raise InputError("ca is not a certificate in PEM", Path(credentials or "")) from None

    def __str__(self) -> str:
        return ",".join(map(repr, self._nodes))

    @asynccontextmanager
    async def connect(
        self, client_id: str, deliver: Deliver, will: Publication | None = None
    ) -> AsyncIterator[Session]:
        *firsts, last = random.sample(self._nodes, len(self._nodes))  # which spreads a fleet over a cluster
        for node in firsts:
            with suppress(BrokerError):
                client = await self._open(node, client_id, deliver, will)
                break
        else:
            client = await self._open(node := last, client_id, deliver, will)
        try:
            yield _MqttSession(client, repr(node))
        finally:
            with suppress(aiomqtt.MqttError):  # a failed goodbye must not hide why the block ended
                await client.__aexit__(None, None, None)

    async def _open(self, node: _Node, client_id: str, deliver: Deliver, will: Publication | None) -> Client:
        client = Client(
            deliver,
            node.host,
            node.port,
            username=node.username,
            password=node.password,
            identifier=client_id,
            will=aiomqtt.Will(*will, retain=True) if will else None,
            keepalive=_KEEPALIVE,
            tls_context=self._tls if node.secure else None,
            logger=_QUIET,
        )
        with _MqttSession(client, repr(node)).translating_errors():
            return await client.__aenter__()


class _MqttSession:
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except aiomqtt.MqttError as error:
            raise BrokerError(f"broker {self._name}: {error}") from None
        except TimeoutError:
            raise BrokerError(f"broker {self._name}: no answer") from None

    # aiomqtt's own time-outs are off in these calls: they cost a task each and can swallow a cancellation.

    async def subscribe(self, filters: Collection[str]) -> None:
        with self.translating_errors():
            async with asyncio.timeout(_PATIENCE):
                answers = await self._client.subscribe([(of, 0) for of in filters], timeout=math.inf)
        if any(isinstance(answer, ReasonCode) and answer.is_failure for answer in answers):
            raise BrokerError(f"broker {self._name}: a subscription was refused")

    async def unsubscribe(self, filters: Collection[str]) -> None:
        with self.translating_errors():
            async with asyncio.timeout(_PATIENCE):
                await self._client.unsubscribe(list(filters), timeout=math.inf)

    async def publish(self, publications: Sequence[Publication], retain: bool = False) -> None:
        with self.translating_errors():
            async with asyncio.timeout(_PATIENCE):
                for topic, payload in publications:
                    await self._client.publish(topic, payload, retain=retain, timeout=math.inf)

    async def watch(self) -> None:
        with self.translating_errors():
            await anext(self._client.messages)  # nothing is ever queued, so this ends only by raising
