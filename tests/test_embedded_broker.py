"""The private parts of amqtt that the embedded broker leans on. It has no public way to replace its routing."""

import inspect

import pytest
from amqtt.adapters import StreamWriterAdapter
from amqtt.broker import Broker

from peerfix.broker import embedded

OVERRIDDEN = (
    "add_subscription",
    "_del_subscription",
    "_publish_retained_messages_for_subscription",
    "_broadcast_message",
)


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_amqtt_still_has_and_calls_what_is_overridden(name):
    theirs, ours = (inspect.signature(getattr(kind, name)) for kind in (Broker, embedded._Broker))
    assert list(ours.parameters) == list(theirs.parameters)
    assert f"self.{name}(" in inspect.getsource(Broker)


def test_amqtt_still_keeps_what_is_read():
    assert "self._writer = writer" in inspect.getsource(StreamWriterAdapter.__init__)
    for attribute in ("_sessions", "_servers"):
        assert f"self.{attribute}" in inspect.getsource(Broker.__init__)
