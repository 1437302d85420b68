"""Listens to the broker for the map, and says why if it cannot."""

from peerfix.broker.errors import DeniedError, LoginError
from peerfix.scenarios.replay_progress import ReplayProgress
from peerfix.services.fleet_view import FleetView
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError
from peerfix.web.learned import LearnedLayer
from peerfix.web.message_log import MessageLog


class Watcher:
    """A replay is watched on its own clock, and afresh each time that it is played."""

    def __init__(self, replay: ReplayProgress | None) -> None:
        self._replay = replay
        self.outage = "The broker has not answered yet."
        """Empty while messages come."""
        self._begin()

    def _begin(self) -> None:
        self._run = self._replay.run if self._replay else 0
        self.view = FleetView(replay=self._replay is not None)
        self.log, self.learned = MessageLog(), LearnedLayer()

    @property
    def now(self) -> float:
        return self._replay.now if self._replay else elapsed()

    def receive(self, topic: str, payload: bytes) -> None:
        if self._replay and self._replay.run != self._run:
            self._begin()
        if payload or not self._replay:  # a replay's agents say goodbye at its end, which is no part of the recording
            self.view.add(self.now, topic, payload)
            self.log.add(topic, payload)
            self.learned.receive(topic, payload)

    def note_trouble(self, error: BrokerError | None) -> None:
        """None means connected."""
        match error:
            case None:
                self.outage = ""
            case LoginError():
                self.outage = f"The broker refused the login: check the credentials file ({error})."
            case DeniedError():
                self.outage = f"These credentials may not watch the site ({error})."
            case _:
                self.outage = f"The broker cannot be reached ({error})."
        self.view.note_connection(self.now, error is None)
