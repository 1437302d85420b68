"""An agent, with a connection of its own, for each id that the bridge speaks for."""

import asyncio
from collections.abc import Callable

from peerfix.agents.core import Core
from peerfix.agents.live import Agent
from peerfix.broker.transport import Broker
from peerfix.radio.sources import Packet, Source
from peerfix.shared.messages import MAX_READINGS


class GatewayAgents:
    def __init__(self, broker: Broker, make_core: Callable[[str], Core], group: asyncio.TaskGroup) -> None:
        self._broker, self._make_core, self._group = broker, make_core, group
        self._agents: dict[str, tuple[asyncio.Task[None], asyncio.Queue[Packet]]] = {}

    def add(self, member: str) -> None:
        packets: asyncio.Queue[Packet] = asyncio.Queue(MAX_READINGS)
        running = Agent(self._make_core(member), self._broker).run(_drain(packets))
        self._agents[member] = self._group.create_task(running, name=member), packets

    def remove(self, member: str) -> None:
        self._agents.pop(member)[0].cancel()

    def hear(self, anchor: str, transmitter: str, rssi: float) -> None:
        if not (packets := self._agents[anchor][1]).full():
            packets.put_nowait(Packet(transmitter, rssi))


async def _drain(packets: asyncio.Queue[Packet]) -> Source:
    while True:
        yield await packets.get()
