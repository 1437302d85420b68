"""Moved to `transport.py`."""

from peerfix.broker.transport import Broker, Deliver, Publication, Subscriptions

__all__ = ["Broker", "Deliver", "Publication", "Subscriptions"]
