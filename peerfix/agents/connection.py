"""An agent's MQTT client: its announcement, its goodbye, and subscriptions that follow its cores."""

from collections.abc import AsyncIterator, Set
from contextlib import asynccontextmanager, suppress
from secrets import token_hex

import msgspec

from peerfix.agents.core import Core
from peerfix.broker.transport import Broker, Deliver, Publication, Session
from peerfix.shared.adverts import agent_token
from peerfix.shared.errors import BrokerError
from peerfix.shared.messages import RADIO, VERSION, Address, Radio, Status, encode
from peerfix.shared.release import __version__
from peerfix.shared.site import Site


class Connection:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.filters: Set[str] = frozenset()

    async def follow(self, filters: Set[str]) -> None:
        """A filter that the broker refuses raises `DeniedError` once, and is not asked for again."""
        before, self.filters = self.filters, filters
        if gone := before - filters:
            await self.session.unsubscribe(sorted(gone))
        if new := filters - before:
            await self.session.subscribe(sorted(new))


def status_of(site: Site, core: Core | None) -> Status:
    """With no core, of a host that is not located itself."""
    if not core:
        return Status(VERSION, True, "host", "", release=__version__, geometry=site.geometry)
    return Status(
        VERSION,
        True,
        "anchor" if core.device in core.site.anchors else "device",
        core.method.name,
        release=__version__,
        geometry=core.site.geometry,
        network=core.method.checksum,
    )


def announcement(address: Address, status: Status) -> list[Publication]:
    """To be retained. `address` is that of the status."""
    radio = address._replace(kind=RADIO, target=agent_token(address.site, address.device))
    return [(address.topic, encode(status)), (radio.topic, encode(Radio(VERSION)))]


def goodbye(address: Address, status: Status) -> list[Publication]:
    return [(topic, b"") for topic, _ in announcement(address, status)]


@asynccontextmanager
async def open_connection(
    broker: Broker, address: Address, status: Status, deliver: Deliver, on_retained: Deliver | None = None
) -> AsyncIterator[Connection]:
    """If the client vanishes, the broker retains `status` as offline."""
    # Unique, or a broker would have two agents with one id throw each other off for ever.
    client_id = f"peerfix/{address.site}/{address.device}/{token_hex(3)}"
    will = address.topic, encode(msgspec.structs.replace(status, online=False, hosting=False, silence=None))
    async with broker.connect(client_id, deliver, will, on_retained) as session:
        yield Connection(session)


@asynccontextmanager
async def connect(core: Core, broker: Broker, deliver: Deliver) -> AsyncIterator[Connection]:
    """For a core that has its id to itself, as in a replay. It is announced once."""
    status = status_of(core.site, core)
    async with open_connection(broker, core.address, status, deliver) as connection:
        try:
            await connection.session.publish(announcement(core.address, status), retain=True)
            yield connection
        finally:
            with suppress(BrokerError):
                await connection.session.publish(goodbye(core.address, status), retain=True)
