"""One MQTT connection: paho, driven by the event loop through its public callbacks."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from peerfix.broker.addresses import Node
from peerfix.broker.errors import DeniedError, LoginError, NotListeningError
from peerfix.broker.transport import Deliver, Publication
from peerfix.shared.errors import BrokerError
from peerfix.shared.log_limiter import LogLimiter

_KEEPALIVE = 15  # s
_PATIENCE = 10.0  # s
_LINGER = 2.0  # s for the broker to hang up after a goodbye
_READS_IN_A_ROW = 200  # then other tasks get a turn
_FILTERS_PER_PACKET = 200
_REFUSED_LOGIN = (134, 135)  # MQTT 5's codes for "bad user name or password" and "not authorized", which paho uses
_log = logging.getLogger(__name__)


class Client:
    """Good for one connection. Messages are passed straight on, so there is no queue to overflow."""

    def __init__(self, node: Node, client_id: str, deliver: Deliver, on_retained: Deliver | None) -> None:
        self._node, self._deliver, self._on_retained = node, deliver, on_retained or deliver
        self._paho = paho.Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self._loop = asyncio.get_running_loop()
        self._socket: socket.socket | None = None
        self._accepted = self._loop.create_future()
        self._ended: asyncio.Future[BrokerError] = self._loop.create_future()
        self._drained: asyncio.Future[None] | None = None
        self._answers: dict[int | None, asyncio.Future[list[ReasonCode]]] = {}  # by packet id
        self._packets_read = 0
        self._unhandled = LogLimiter(_log)

    async def open(self, tls: ssl.SSLContext | None, will: Publication | None) -> None:
        client = self._paho
        if tls:
            client.tls_set_context(tls)
        if self._node.username:
            client.username_pw_set(self._node.username, self._node.password)
        if will:
            client.will_set(*will, retain=True)
        # A cancellation does not stop the thread, so no callback is set until it has ended.
        dialling = self._loop.run_in_executor(None, client.connect, self._node.host, self._node.port, _KEEPALIVE)
        try:
            await asyncio.shield(dialling)
            self._attach()
            await self._wait(self._accepted)
        except BaseException as error:
            dialling.add_done_callback(self._abandon)
            if isinstance(error, ConnectionRefusedError):
                raise NotListeningError(self._error(str(error))) from None
            if isinstance(error, OSError):
                raise self._error(str(error)) from None
            raise

    async def close(self) -> None:
        """Say goodbye, and keep reading until the broker hangs up.

        paho closes the socket right after its goodbye. A message that arrives then resets the connection,
        upon which Mosquitto drops what it has not read yet and publishes the will.
        """
        if not (connection := self._socket):
            return
        with socket.fromfd(connection.fileno(), connection.family, connection.type) as twin:
            twin.setblocking(False)
            try:
                self._paho.disconnect()
                self._watch_writes()
                with suppress(OSError):  # which includes the time-out
                    async with asyncio.timeout(_LINGER):
                        await asyncio.wait([self._ended])
                        twin.shutdown(socket.SHUT_WR)
                        while await self._loop.sock_recv(twin, 1 << 16):
                            pass
            finally:
                self._abandon()

    async def subscribe(self, filters: Collection[str]) -> None:
        refused = []
        for batch in _batches(filters):
            _, packet_id = self._paho.subscribe([(topic_filter, 0) for topic_filter in batch])
            codes = await self._answer_to(packet_id)
            refused += [topic_filter for topic_filter, code in zip(batch, codes, strict=False) if code.is_failure]
        if refused:
            raise DeniedError(f"broker {self._node}: this login may not read {', '.join(refused[:3])}")

    async def unsubscribe(self, filters: Collection[str]) -> None:
        for batch in _batches(filters):
            _, packet_id = self._paho.unsubscribe(batch)
            await self._answer_to(packet_id)

    async def publish(self, publications: Sequence[Publication], retain: bool = False) -> None:
        """Returns when the system has taken them, so a broker that does not read holds the sender back."""
        self._set_option("TCP_CORK", 1)  # paho writes each by itself; this makes few segments of them
        try:
            for topic, payload in publications:
                if not self._ended.done():
                    self._paho.publish(topic, payload, retain=retain)
        finally:
            self._set_option("TCP_CORK", 0)
        self._watch_writes()
        await (self._wait(self._drained) if self._drained else asyncio.sleep(0))
        if self._ended.done():
            raise self._ended.result()

    async def watch(self) -> None:
        raise await asyncio.shield(self._ended)

    def _error(self, cause: str) -> BrokerError:
        return BrokerError(f"broker {self._node}: {cause}")

    def _end(self, error: BrokerError) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    async def _wait(self, future: asyncio.Future[Any]) -> Any:
        self._watch_writes()
        await asyncio.wait([future, self._ended], timeout=_PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        if future.done():
            return future.result()
        self._end(self._error("no answer"))
        raise self._ended.result()

    async def _answer_to(self, packet_id: int | None) -> list[ReasonCode]:
        self._answers[packet_id] = answer = self._loop.create_future()
        try:
            codes: list[ReasonCode] = await self._wait(answer)
            return codes
        finally:
            self._answers.pop(packet_id, None)

    def _attach(self) -> None:
        client, connection = self._paho, self._paho.socket()
        if not isinstance(connection, socket.socket):
            raise self._error("closed the connection before answering")
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_subscribe = client.on_unsubscribe = self._on_answer
        client.on_socket_close = self._detach
        self._socket = connection
        self._ticker = self._loop.call_later(1, self._keep_alive)
        self._loop.add_reader(connection, self._read)
        self._set_option("TCP_NODELAY", 1)

    def _detach(self, *_: object) -> None:
        if connection := self._socket:
            self._socket = None
            self._loop.remove_reader(connection)
            self._loop.remove_writer(connection)
            self._ticker.cancel()
        answered = self._accepted.done()
        self._end(self._error("the connection was lost" if answered else "closed the connection before answering"))

    def _abandon(self, *_: object) -> None:
        self._detach()
        if connection := self._paho.socket():
            connection.close()

    def _keep_alive(self) -> None:
        self._ticker = self._loop.call_later(1, self._keep_alive)
        self._paho.loop_misc()
        self._watch_writes()

    def _read(self) -> None:
        """paho reads one packet a call. What TLS has already decrypted does not wake the event loop again."""
        for _ in range(_READS_IN_A_ROW):
            before = self._packets_read
            if self._socket:
                self._paho.loop_read()
            if self._packets_read == before:
                break
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._read)
        # By default Mosquitto holds a small message until the last is acknowledged, which Linux delays 40 ms.
        self._set_option("TCP_QUICKACK", 1)
        self._watch_writes()

    def _set_option(self, name: str, value: int) -> None:
        """Where the system has it: these only save time."""
        if self._socket and hasattr(socket, name):
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def _watch_writes(self) -> None:
        """paho writes at once what the socket takes, and keeps the rest."""
        if self._socket and self._paho.want_write() and not self._drained:
            self._drained = self._loop.create_future()
            self._loop.add_writer(self._socket, self._write)

    def _write(self) -> None:
        self._paho.loop_write()
        if self._socket and self._drained and not self._paho.want_write():
            self._loop.remove_writer(self._socket)
            self._drained.set_result(None)
            self._drained = None

    def _on_connect(self, _client: object, _data: object, _flags: object, code: ReasonCode, _: object) -> None:
        if code.value in _REFUSED_LOGIN:
            who = f"the login of {self._node.username}" if self._node.username else "a client without --credentials"
            self._end(LoginError(f"broker {self._node}: {who} was refused ({str(code).lower()})"))
        elif code.is_failure:
            self._end(self._error(str(code).lower()))
        elif not self._accepted.done():
            self._accepted.set_result(None)

    def _on_answer(self, _client: object, _data: object, packet_id: int, codes: list[ReasonCode], _: object) -> None:
        self._packets_read += 1
        if answer := self._answers.pop(packet_id, None):
            answer.set_result(codes)

    def _on_message(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        self._packets_read += 1
        try:
            (self._on_retained if message.retain else self._deliver)(message.topic, bytes(message.payload))
        except Exception as error:  # it would leave paho halfway through a packet
            self._unhandled.warn(f"a message could not be handled: {error!r}", key=type(error).__name__)


def _batches(filters: Collection[str]) -> Iterator[list[str]]:
    ordered = list(filters)
    for start in range(0, len(ordered), _FILTERS_PER_PACKET):
        yield ordered[start : start + _FILTERS_PER_PACKET]
