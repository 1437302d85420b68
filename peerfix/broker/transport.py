"""What an agent needs of a broker, whatever carries the messages."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from paho.mqtt.matcher import MQTTMatcher

if TYPE_CHECKING:
    from peerfix.broker.access import Access

Deliver = Callable[[str, bytes], None]
Publication = tuple[str, bytes]
_TOPICS_REMEMBERED = 1 << 14
_Subscriber = TypeVar("_Subscriber")


class Session(Protocol):
    """One client's connection. Its methods raise `BrokerError` once that is lost."""

    access: "Access | None"
    """What this client may do, once `require` has been called and if the broker says."""

    async def require(self, read: Collection[str] = (), write: Collection[str] = ()) -> None:
        """Raise `DeniedError` if a filter or topic is known to be forbidden. If one is later, the session ends."""

    async def settle(self) -> None:
        """A round trip, after which Mosquitto has handed over what it retains for the subscriptions so far."""

    async def subscribe(self, filters: Collection[str]) -> None:
        """Returns when the broker has confirmed."""

    async def unsubscribe(self, filters: Collection[str]) -> None: ...

    async def publish(self, publications: Sequence[Publication], retain: bool = False) -> None: ...

    async def watch(self) -> None:
        """Wait for the connection to be lost, and raise."""


class Broker(Protocol):
    replay_site: str
    """The site name under which this client may replay, if the broker confines it to one."""

    @property
    def has_login(self) -> bool: ...

    def connect(
        self, client_id: str, deliver: Deliver, will: Publication | None = None, on_retained: Deliver | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """`deliver` gets every message, but for retained ones if there is an `on_retained`.

        The broker retains `will` if the client vanishes.
        """


class Subscriptions(Generic[_Subscriber]):
    """Finds a topic's subscribers in time that does not grow with the number of filters."""

    def __init__(self) -> None:
        self._by_filter: dict[str, dict[_Subscriber, None]] = {}
        self._wildcards = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._matching = lru_cache(_TOPICS_REMEMBERED)(self._match)  # paho's matcher is slow, and topics recur

    def add(self, subscriber: _Subscriber, topic_filter: str) -> None:
        if topic_filter not in self._by_filter:
            self._by_filter[topic_filter] = {}
            if _has_wildcard(topic_filter):
                self._wildcards[topic_filter] = self._by_filter[topic_filter]
                self._matching.cache_clear()
        self._by_filter[topic_filter][subscriber] = None

    def discard(self, subscriber: _Subscriber, topic_filter: str) -> None:
        if self.has(subscriber, topic_filter):
            del self._by_filter[topic_filter][subscriber]
            if not self._by_filter[topic_filter]:
                del self._by_filter[topic_filter]
                if _has_wildcard(topic_filter):
                    del self._wildcards[topic_filter]  # type: ignore[no-untyped-call]
                    self._matching.cache_clear()

    @property
    def filters(self) -> Collection[str]:
        return self._by_filter.keys()

    def has(self, subscriber: _Subscriber, topic_filter: str) -> bool:
        return subscriber in self._by_filter.get(topic_filter, ())

    def subscribers(self, topic: str) -> list[_Subscriber]:
        """One with several matching filters is listed for each."""
        found = list(self._by_filter.get(topic, ()))
        for subscribers in self._matching(topic):
            found += subscribers
        return found

    def _match(self, topic: str) -> tuple[dict[_Subscriber, None], ...]:
        return tuple(self._wildcards.iter_match(topic))  # type: ignore[no-untyped-call]


def _has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter
