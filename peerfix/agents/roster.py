"""Tells fellow agents from bystanders, whose devices must never be published or stored."""

from collections.abc import Sequence

from peerfix.shared import messages
from peerfix.shared.adverts import AGENT_PREFIX, agent_token
from peerfix.shared.names import canonical_identity, is_id
from peerfix.shared.site import Site

_MAX_STRANGERS = 512
_FORGET_AFTER = 120.0  # s


class Roster:
    """A transmitter that the site does not list is an agent if it has announced itself to the broker.

    The question is asked by subscribing, and only about ids and agents' tokens, never about an address.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self._asked: dict[str, float] = {}  # when each filter's subject was last heard
        self._agents: dict[str, str] = {}  # ids, by filter

    @property
    def subscriptions(self) -> set[str]:
        return set(self._asked)

    def identify(self, now: float, transmitter: str | Sequence[str]) -> str | None:
        """The id behind a name, or behind the identities in one packet, if it is known to take part."""
        site = self.site
        if isinstance(transmitter, str):
            identity = canonical_identity(transmitter)
            listed = site.resolve(transmitter) or (site.recognise([identity]) if identity else None)
            plain_id = is_id(transmitter) and not identity
            question = plain_id and messages.Address(site.topic_name, transmitter, messages.STATUS).topic
        else:
            listed = site.recognise(transmitter)
            tokens = (name.removeprefix(AGENT_PREFIX) for name in transmitter if name.startswith(AGENT_PREFIX))
            token = next(tokens, None)
            question = bool(token) and messages.Address(site.topic_name, "+", messages.RADIO, token).topic
        if listed or not isinstance(question, str):
            return listed
        if question in self._asked or len(self._asked) < _MAX_STRANGERS:
            self._asked[question] = now
        return self._agents.get(question)

    def receive(self, topic: str, payload: bytes) -> None:
        if not (topic.endswith(f"/{messages.STATUS}") or f"/{messages.RADIO}/" in topic):
            return
        try:
            address = messages.parse_topic(topic)
        except messages.BadMessageError:
            return
        if address.kind == messages.RADIO and address.target == agent_token(address.site, address.device):
            topic = address._replace(device="+").topic
        if topic not in self._asked:
            return
        if payload:
            self._agents[topic] = address.device
        else:
            self._agents.pop(topic, None)

    def expire(self, now: float) -> None:
        self._asked = {question: at for question, at in self._asked.items() if now - at < _FORGET_AFTER}
        self._agents = {question: agent for question, agent in self._agents.items() if question in self._asked}
