"""Where the site has learned, for the page's layer."""

import math
import secrets
from contextlib import suppress

from peerfix.broker.served import read_order_to_forget
from peerfix.services.coverage import Coverage
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.lessons import Lesson
from peerfix.shared.site import Site

_WORK_OUT_EVERY = 2.0  # s at most, as it takes longer than all the rest of a frame


class LearnedLayer:
    def __init__(self) -> None:
        self._coverage = Coverage()
        self._order_to_forget = 0
        self._heard = False
        self._described: dict[str, object] = {}
        self._basis: tuple[Site, int] | None = None
        self._described_at = -math.inf

    def receive(self, topic: str, payload: bytes) -> None:
        if topic.endswith(f"/{messages.LEARNED}"):
            with suppress(messages.BadMessageError):
                address, lesson = messages.read(topic, payload)
                if isinstance(lesson, Lesson):
                    self._coverage.add(address.device, lesson)
                    self._heard = True

    def forget(self, order: bytes) -> None:
        """The broker repeats the last order at each connection."""
        if (serial := read_order_to_forget(order)) and serial != self._order_to_forget:
            self._order_to_forget, self._heard = serial, False
            self._coverage.clear()

    def describe(self, site: Site, known_revision: str) -> dict[str, object] | None:
        """None if the page has it already."""
        coverage = self._coverage
        if elapsed() - self._described_at >= _WORK_OUT_EVERY and self._basis != (site, coverage.revision):
            self._basis, self._described_at = (site, coverage.revision), elapsed()
            self._described = {
                "revision": secrets.token_hex(4),  # not a count, which a restart would repeat
                "cells": coverage.cells(site),
                "rooms": list(coverage.rooms(site).items()),
                "heard": self._heard,
            }
        return None if known_revision == self._described["revision"] else self._described
