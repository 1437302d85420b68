"""Takes messages to the cores of one host. Those between its own cores never leave the process."""

from collections.abc import Container, Iterable, Set

from peerfix.agents.core import Core
from peerfix.broker.transport import Subscriptions
from peerfix.shared.messages import MARK


class Switchboard:
    def __init__(self) -> None:
        self._subscriptions: Subscriptions[Core] = Subscriptions()
        self._filters: dict[Core, Set[str]] = {}

    def update(self, cores: Iterable[Core]) -> None:
        """Follow these cores' subscriptions, and no others'."""
        before, self._filters = self._filters, {core: core.subscriptions for core in cores}
        for core in before.keys() | self._filters.keys():
            old, new = before.get(core, frozenset()), self._filters.get(core, frozenset())
            if old is not new:
                for topic_filter in old - new:
                    self._subscriptions.discard(core, topic_filter)
                for topic_filter in new - old:
                    self._subscriptions.add(core, topic_filter)

    def deliver(self, now: float, topic: str, payload: bytes) -> None:
        for core in dict.fromkeys(self._subscriptions.subscribers(topic)):
            core.receive(now, topic, payload)

    def remote_filters(self, local: Container[str]) -> set[str]:
        """What has to come through the broker, if the ids in `local` speak here."""
        return {topic_filter for topic_filter in self._subscriptions.filters if not is_from(topic_filter, local)}


def is_from(topic: str, ids: Container[str]) -> bool:
    """A mark is on the topic of the device that it is about, not of its sender."""
    _, _, device, kind, *_ = topic.split("/")
    return device in ids and kind != MARK
