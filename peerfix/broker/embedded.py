"""amqtt as a broker that needs no set-up. It has no authentication, so it stays on loopback."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError as AmqttError
from amqtt.mqtt.publish import PublishPacket
from amqtt.session import Session

from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.publishing import open_keeper
from peerfix.broker.transport import Subscriptions
from peerfix.broker.watched_site import WatchedSite
from peerfix.shared.errors import BrokerError, InputError

_HOST = "127.0.0.1"
_MAX_BACKLOG_BYTES = 16 << 20  # per client; one that has stopped reading then misses messages
_log = logging.getLogger(__name__)


class _Broker(Broker):
    """amqtt 0.12 with its routing replaced; `pyproject.toml` pins it because these hooks are private.

    The original tries every filter on every message and starts a task per delivery, and it hands a
    new client the retained messages that match anyone's subscriptions.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._index: Subscriptions[str | None] = Subscriptions()

    @property
    def port(self) -> int:
        server: Any = self._servers["default"].instance
        return int(server.sockets[0].getsockname()[1])

    async def add_subscription(self, subscription: tuple[str, int], session: Session) -> int:
        granted = await super().add_subscription((subscription[0], 0), session)
        if granted == 0:
            self._index.add(session.client_id, subscription[0])
        return granted

    def _del_subscription(self, a_filter: str, session: Session) -> int:
        self._index.discard(session.client_id, a_filter)
        return super()._del_subscription(a_filter, session)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        if self._index.has(session.client_id, subscription[0]):
            await super()._publish_retained_messages_for_subscription((subscription[0], 0), session)

    async def _broadcast_message(
        self, session: Session | None, topic: str | None, data: bytes | bytearray | None, force_qos: int | None = None
    ) -> None:
        if not topic or not (clients := set(self._index.subscribers(topic))):
            return
        packet = PublishPacket.build(topic, bytes(data or b""), None, False, 0, False).to_bytes()
        # amqtt forgets a session before its subscriptions, and another client's will can fall in between.
        for subscriber, handler in (self._sessions[client] for client in clients if client in self._sessions):
            stream = getattr(handler.writer, "_writer", None)
            if not stream or stream.is_closing() or subscriber.transitions.state != "connected":
                continue
            if stream.transport.get_write_buffer_size() < _MAX_BACKLOG_BYTES:
                stream.write(packet)


@asynccontextmanager
async def embedded_broker(port: int = 0) -> AsyncIterator[str]:
    """Run a broker and yield its URL. Port 0 takes any free one."""
    for noisy in ("amqtt", "transitions"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{_HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    try:
        await broker.start()
    except AmqttError as error:
        raise BrokerError(f"cannot listen on {_HOST}:{port}: {error.__cause__ or error}") from None
    try:
        yield f"mqtt://{_HOST}:{broker.port}"
    finally:
        await broker.shutdown()


async def run_embedded(port: int, site_file: Path | None, on_ready: Callable[[str], None]) -> None:
    """Until cancelled. It serves `site_file`, or else the working folder's site.toml if there is a good one."""
    file, keeper = WatchedSite(site_file or Path("site.toml")), None
    try:
        if site_file or file.exists():
            keeper = open_keeper(file, file.load())
    except InputError as error:
        if site_file:
            raise
        _log.warning("no site is served: %s", error)
    async with embedded_broker(port) as url:
        on_ready(url)
        await (keeper.run(MqttBroker(url)) if keeper else asyncio.Event().wait())
