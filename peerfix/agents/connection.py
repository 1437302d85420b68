"""An agent's one MQTT client: its announcement, and subscriptions that follow its core's wishes."""

from collections.abc import AsyncIterator, Set
from contextlib import asynccontextmanager, suppress
from secrets import token_hex

from peerfix.agents.core import Core
from peerfix.broker.transport import Broker, Deliver, Publication, Session
from peerfix.shared.adverts import agent_token
from peerfix.shared.errors import BrokerError
from peerfix.shared.messages import RADIO, VERSION, Status, encode


class Connection:
    def __init__(self, core: Core, session: Session) -> None:
        self._core, self.session = core, session
        self.link = session
        self.filters: Set[str] = frozenset()

    async def announce(self, rank: int = 0) -> None:
        _, payload = _status(self._core, True, rank)
        await self.session.publish([(topic, payload) for topic in _retained_topics(self._core)], retain=True)

    async def follow(self, filters: Set[str]) -> None:
        if gone := self.filters - filters:
            await self.session.unsubscribe(sorted(gone))
        if new := filters - self.filters:
            await self.session.subscribe(sorted(new))
        self.filters = filters


def _status(core: Core, online: bool, rank: int = 0) -> Publication:
    status = Status(VERSION, online, "anchor" if core.device in core.site.anchors else "device", core.method.name, rank)
    return core.address.topic, encode(status)


def _retained_topics(core: Core) -> list[str]:
    site, device, *_ = address = core.address
    return [address.topic, address._replace(kind=RADIO, target=agent_token(site, device)).topic]


@asynccontextmanager
async def connect(core: Core, broker: Broker, deliver: Deliver, rank: int = 0) -> AsyncIterator[Connection]:
    """Announce the agent. Leaving clears its status; vanishing leaves it as offline."""
    # Unique, or a broker would have two agents with one id throw each other off for ever.
    client_id = f"peerfix/{core.address.site}/{core.device}/{token_hex(3)}"
    async with broker.connect(client_id, deliver, will=_status(core, False)) as session:
        connection = Connection(core, session)
        try:
            await connection.announce(rank)
            yield connection
        finally:
            with suppress(BrokerError):
                await session.publish([(topic, b"") for topic in _retained_topics(core)], retain=True)
