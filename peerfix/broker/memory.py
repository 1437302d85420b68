"""A broker without sockets, for agents in one process. It retains nothing and loses nothing."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

from peerfix.broker.access import Access
from peerfix.broker.transport import Deliver, Publication, Session, Subscriptions


class MemoryBroker:
    replay_site, has_login = "", False

    def __init__(self) -> None:
        self._subscriptions: Subscriptions[Deliver] = Subscriptions()

    @asynccontextmanager
    async def connect(
        self, client_id: str, deliver: Deliver, will: Publication | None = None, on_retained: Deliver | None = None
    ) -> AsyncIterator[Session]:
        session = _MemorySession(self._subscriptions, deliver)
        try:
            yield session
        finally:
            await session.unsubscribe(list(session.filters))


class _MemorySession:
    def __init__(self, subscriptions: Subscriptions[Deliver], deliver: Deliver) -> None:
        self._subscriptions, self._deliver = subscriptions, deliver
        self.filters: set[str] = set()
        self.access: Access | None = None

    async def require(self, read: Collection[str] = (), write: Collection[str] = ()) -> None:
        pass

    async def settle(self) -> None:
        pass

    async def subscribe(self, filters: Collection[str]) -> None:
        self.filters.update(filters)
        for topic_filter in filters:
            self._subscriptions.add(self._deliver, topic_filter)

    async def unsubscribe(self, filters: Collection[str]) -> None:
        self.filters.difference_update(filters)
        for topic_filter in filters:
            self._subscriptions.discard(self._deliver, topic_filter)

    async def publish(self, publications: Sequence[Publication], retain: bool = False) -> None:
        for topic, payload in publications:
            for deliver in self._subscriptions.subscribers(topic):
                deliver(topic, payload)

    async def watch(self) -> None:
        await asyncio.Event().wait()
