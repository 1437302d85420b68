"""aiomqtt's client, with the ends of a connection made dependable. Only this file touches its private parts."""

import asyncio
import socket
from contextlib import suppress
from typing import Any, Self

import aiomqtt
from paho.mqtt.client import MQTTMessage

from peerfix.broker.transport import Deliver

_LINGER = 2.0  # s for the broker to hang up after a goodbye


class Client(aiomqtt.Client):
    """Good for one connection."""

    def __init__(self, deliver: Deliver, host: str, port: int, **options: Any) -> None:
        super().__init__(host, port, socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)], **options)
        self._deliver = deliver
        self._given_up = False

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:  # aiomqtt would keep the socket open, and connect when the broker answers at last
            self._given_up = True
            self._client.disconnect()
            raise

    async def __aexit__(self, *failure: Any) -> None:
        """Keep reading until the broker hangs up.

        paho closes the socket right after its goodbye. A message that arrives then resets the connection,
        upon which Mosquitto drops what it has not read yet and publishes the will.
        """
        if not (connection := self._socket()):
            await super().__aexit__(*failure)
            return
        with socket.fromfd(connection.fileno(), connection.family, connection.type) as twin:
            twin.setblocking(False)
            await super().__aexit__(*failure)
            with suppress(OSError):  # which includes the time-out
                twin.shutdown(socket.SHUT_WR)
                async with asyncio.timeout(_LINGER):
                    while await asyncio.get_running_loop().sock_recv(twin, 1 << 16):
                        pass

    def _socket(self) -> socket.socket | None:
        return connection if isinstance(connection := self._client.socket(), socket.socket) else None

    def _client_connect(self) -> None:
        """Runs in a thread, which a cancellation does not stop."""
        super()._client_connect()
        if self._given_up:
            self._client.disconnect()

    def _on_disconnect(self, *details: Any, **named: Any) -> None:
        if self._given_up or self._connected.cancelled():
            return
        if not self._connected.done():  # aiomqtt would wait for its time-out
            self._connected.set_exception(aiomqtt.MqttError("closed the connection before answering"))
        super()._on_disconnect(*details, **named)

    def _on_message(self, client: object, userdata: object, message: MQTTMessage) -> None:
        """Pass it straight on: aiomqtt's own queue either grows for ever or drops the newest."""
        # By default Mosquitto holds a small message until the last is acknowledged, which Linux delays 40 ms.
        if hasattr(socket, "TCP_QUICKACK") and (connection := self._socket()):
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self._deliver(message.topic, bytes(message.payload))
