"""What to tell Home Assistant, and when. There is no I/O: messages go in, and publications come out.

States are never retained, since where people are must not outlive their devices on the broker. They are sent again
when Home Assistant restarts, and when it has had time to take in an announcement.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from peerfix.broker.transport import Publication
from peerfix.services.findings import worst
from peerfix.services.fleet_view import Condition, FleetView
from peerfix.services.health import check_health, is_settled
from peerfix.services.home_assistant import entities
from peerfix.services.home_assistant.entities import AVAILABILITY, MARKED, MAX_STATE_LENGTH, STATE, Topics
from peerfix.shared.site import Site

ELSEWHERE, AWAY = "elsewhere", "away"
_MOVE, _MOVE_EVERY = 1.0, 10.0  # a new position takes this many metres, and this many seconds
_REMINDERS = 3.0, 10.0, 120.0  # s between repeats after an announcement; the last goes on
_HEALTH_EVERY = 2.0  # s
_CHOICE_SHOWN = 5.0  # s, after which the same room can be chosen again
_MAX_PROBLEMS = 40  # Home Assistant stores no more than 16 kB of attributes


class _State(NamedTuple):
    """None shows as unknown."""

    presence: str | None = None
    room: str | None = None
    floor: str | None = None
    x: float | None = None
    y: float | None = None


@dataclass
class _Reminders:
    due: float = -math.inf
    sent: int = 0

    def ring(self, now: float) -> bool:
        """The same state again adds nothing to Home Assistant's history."""
        if now < self.due:
            return False
        self.due, self.sent = now + _REMINDERS[min(self.sent, len(_REMINDERS) - 1)], self.sent + 1
        return True


@dataclass
class _Told:
    reminders: _Reminders
    announced: bool = False
    state: _State | None = None
    """None while no agent runs for the device."""
    at: float = -math.inf


class Announcer:
    def __init__(self, site: Site) -> None:
        self.site, self.view, self.topics = site, FleetView(), Topics(site.topic_name)
        self._announcements: dict[str, set[str]] = defaultdict(set)  # the topics on the broker, by device
        self._marks: list[tuple[float, Publication]] = []  # each with the time from which it is due
        self._told: dict[str, _Told] = {}
        self._health, self._health_at = b"", -math.inf
        self._health_reminders: _Reminders | None = None

    def start_over(self) -> None:
        """Announce everything again, as for a Home Assistant that has just started."""
        self._told, self._health_reminders = {}, None

    def set_site(self, site: Site) -> None:
        self.site = site
        self.start_over()

    def note_announcement(self, topic: str) -> None:
        """One from an earlier run. Its device must not go on showing that run's last state."""
        if device := entities.announced_device(topic):
            self._announcements[device].add(topic)
            self._told.pop(device, None)

    def note_mark(self, now: float, device: str, choice: str | None, result: str) -> None:
        topic = self.topics.of_device(device, MARKED)
        self._marks = [(at, publication) for at, publication in self._marks if publication[0] != topic]
        for at, room in ((now, choice), (now + _CHOICE_SHOWN, None)):
            self._marks.append((at, (topic, json.dumps({"room": room, "result": result[:MAX_STATE_LENGTH]}).encode())))

    def due(self, now: float) -> tuple[list[Publication], list[Publication]]:
        """What to publish now: retained, and not."""
        retained: list[Publication] = []
        if self._health_reminders is None:
            retained += entities.site_announcements(self.site).items()
            self._health_reminders, self._health_at = _Reminders(), -math.inf
        passing = list(self._tell_health(now, self._health_reminders))
        for device in self._devices():
            state, told = self._state(now, device), self._told.setdefault(device, _Told(_Reminders()))
            if not told.announced and (state or device in self.site.devices):
                retained += self._announce(device)
                told.announced, told.reminders = True, _Reminders()
            if news := _is_news(state, told.state, now - told.at):
                told.state, told.at = state, now
            if told.reminders.ring(now) or news:
                passing += self._tell_state(device, told.state)
        passing += (publication for at, publication in self._marks if at <= now)
        self._marks = [(at, publication) for at, publication in self._marks if at > now]
        return retained, passing

    def _devices(self) -> list[str]:
        agents = self.view.members(self.site.topic_name)
        speaking = (name for name, agent in agents.items() if agent.role == "device" and agent.position)
        return list(dict.fromkeys((*self.site.devices, *speaking, *self._announcements)))

    def _state(self, now: float, device: str) -> _State | None:
        site, condition = self.site, self.view.condition(self.site, device, now)
        if device in site.anchors or condition not in (Condition.ONLINE, Condition.OUTSIDE, Condition.AWAY):
            return None
        if condition is not Condition.ONLINE:
            return _State("not_home", AWAY)
        if (fix := self.view.devices[site.topic_name, device].fix(now)) is None:
            return _State()
        x, y = (None if value is None else round(value, 1) for value in (fix.x, fix.y))
        return _State("home", entities.room_name(site, fix.room) if fix.room else ELSEWHERE, fix.floor, x, y)

    def _announce(self, device: str) -> Iterator[Publication]:
        current = entities.device_announcements(self.site, device)
        yield from ((topic, b"") for topic in sorted(self._announcements[device] - current.keys()))
        yield from current.items()
        self._announcements[device] = set(current)

    def _tell_state(self, device: str, state: _State | None) -> Iterator[Publication]:
        if state:
            yield self.topics.of_device(device, STATE), json.dumps(state._asdict()).encode()
        yield self.topics.of_device(device, AVAILABILITY), b"online" if state else b"offline"

    def _tell_health(self, now: float, reminders: _Reminders) -> Iterator[Publication]:
        if now - self._health_at < _HEALTH_EVERY:
            return
        self.view.expire(now)
        findings = check_health(self.view, self.site, now)
        health = worst(findings).lower() if findings or is_settled(self.view, self.site, now) else None
        problems = [f"{finding.subject}: {finding.detail}" for finding in findings[:_MAX_PROBLEMS]]
        before, self._health_at = self._health, now
        self._health = json.dumps({"health": health, "attributes": {"problems": problems}}).encode()
        if reminders.ring(now) or self._health != before:
            yield self.topics.health, self._health


def _is_news(state: _State | None, told: _State | None, seconds: float) -> bool:
    if not (state and told) or state.x is None or state.y is None or told.x is None or told.y is None:
        return state != told
    moved = math.hypot(state.x - told.x, state.y - told.y) >= _MOVE and seconds >= _MOVE_EVERY
    return moved or state._replace(x=told.x, y=told.y) != told
