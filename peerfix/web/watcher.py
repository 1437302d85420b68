"""Listens to the broker for the map, and says why if it cannot."""

from peerfix.broker.errors import DeniedError, LoginError
from peerfix.broker.served import FORGET, site_topic
from peerfix.scenarios.replay_progress import ReplayProgress
from peerfix.services.fleet_view import FleetView
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError
from peerfix.shared.messages import ROOT
from peerfix.web.learned import LearnedLayer
from peerfix.web.message_log import MessageLog


class Watcher:
    """A replay is watched on its own clock, and afresh each time that it is played."""

    def __init__(self, site_name: str, replay: ReplayProgress | None) -> None:
        self._replay, self._forget_topic = replay, site_topic(site_name, FORGET)
        self.topics = [f"{ROOT}/{site_name}/#", *([] if replay else [self._forget_topic])]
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
        if topic == self._forget_topic:
            self.learned.forget(payload)
        elif payload or not self._replay:  # the goodbyes at a replay's end are no part of the recording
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
