"""What an agent's neighbours have sent: held within limits until the tick, then checked and read."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import cache, lru_cache
from typing import Any, Literal, cast

import msgspec

from peerfix.agents.links import Sample
from peerfix.agents.mismatches import Mismatches
from peerfix.shared import messages
from peerfix.shared.lessons import Lesson
from peerfix.shared.messages import Address, Mark, Reading, Readings, State
from peerfix.shared.site import Site

MAX_NOTICE_READINGS, _MAX_NOTICE_BYTES = 100, 2048  # anyone may send a notice, so they get little room
_MAX_TOPICS_WAITING = 1024
_MAX_WAITING_PER_TOPIC = 4
_MAX_LESSONS_WAITING, _LESSON_ENDING = 32, f"/{messages.LEARNED}"
_STATE_LIFETIME = 5.0  # s: bridges lost messages, yet drops a neighbour that has stopped


def _batch_decoder(readings: object) -> msgspec.msgpack.Decoder[Any]:
    """For `Observations`, of which only one device's readings are decoded and checked."""
    fields = ("v", Literal[1]), ("readings", readings), ("serial", int, 0), ("geometry", int, 0)
    return msgspec.msgpack.Decoder(msgspec.defstruct("Batch", fields, gc=False))


_BATCH, _READINGS = _batch_decoder(dict[str, msgspec.Raw]), msgspec.msgpack.Decoder(Readings)


def _decode_state(payload: bytes) -> State:
    return cast(State, messages.decode(messages.STATE, payload))


@lru_cache(64)
def _read_lesson(topic: str, payload: bytes) -> tuple[str, Lesson]:
    """Once for all the agents of a process, and once for all its repeats."""
    return messages.parse_topic(topic).device, cast(Lesson, messages.decode(messages.LEARNED, payload))


@lru_cache(4096)  # so that the agents of a process share the strings too
def _topic_of(site: str, far: str, is_state: int) -> str:
    return Address(site, far, messages.STATE if is_state else messages.OBSERVATIONS).topic


class _Route(msgspec.Struct, gc=False):
    """A topic that is followed."""

    far: str
    is_state: int
    serial: int = 0  # the newest


class Post:
    """The messages of one tick, each decoded once for all the cores of a process that get it."""

    def __init__(self) -> None:
        self.state = cache(_decode_state)
        self.batch = cache(_BATCH.decode)


class Inbox:
    def __init__(self, site: Site, device: str, network: int, peers: bool, dropped: Counter[str]) -> None:
        self._site, self._device, self._network, self._peers, self._dropped = site, device, network, peers, dropped
        self._own_batch = _batch_decoder(msgspec.defstruct("Own", [("own", Readings, ())], rename={"own": device}))
        self._waiting: dict[str, list[tuple[float, bytes]]] = {}
        self._routes: dict[str, _Route] = {}
        self._routed: tuple[Set[str], Set[str]] = frozenset(), frozenset()  # whose observations, and whose states
        self._state_times: dict[str, float] = {}
        self.states: dict[str, State] = {}
        """The latest of each neighbour that has not gone quiet."""
        self.followed: Set[str] = frozenset()
        self.subscriptions: frozenset[str] = frozenset()
        self.mismatches = Mismatches(site, network)
        self._doubted: Set[str] = frozenset()
        self._mark_topic = Address(site.topic_name, device, messages.MARK).topic
        self._standing: list[str] = []  # the filters that do not depend on who is in range
        self._lessons: dict[str, bytes] = {}  # the newest, by topic
        self._marks: list[Mark] = []

    @property
    def empty(self) -> bool:
        return not (self._waiting or self._lessons)

    def set_site(self, site: Site, listening: bool, learning: bool) -> None:
        """An inbox that is not `listening` subscribes to nothing."""
        if site.geometry != self._site.geometry:  # what the others said is in the old coordinates
            self.states, self.mismatches = {}, Mismatches(site, self._network)
        self._site = site
        self._standing = [Address(site.topic_name, "+", messages.HEARD, self._device).topic]
        self._standing += [self._mark_topic] * (self._device not in site.anchors)
        self._standing += [Address(site.topic_name, "+", messages.LEARNED).topic] * learning
        if not listening:
            self._standing, self.followed, self._doubted = [], frozenset(), frozenset()
        self._route()

    def follow(self, neighbours: Set[str]) -> None:
        """Without peers, states are only wanted of anchors whose place is in doubt."""
        doubted = self._doubted if self._peers else self.mismatches.distrusted
        if (neighbours is not self.followed and neighbours != self.followed) or doubted != self._doubted:
            self.followed, self._doubted = neighbours, doubted
            self._route()

    def _route(self) -> None:
        site, with_state = self._site.topic_name, self.followed if self._peers else self._doubted
        for is_state, wanted in enumerate((self.followed, with_state)):
            for far in self._routed[is_state] - wanted:
                del self._routes[_topic_of(site, far, is_state)]
            for far in wanted - self._routed[is_state]:
                self._routes[_topic_of(site, far, is_state)] = _Route(far, is_state)
        self._routed = self.followed, with_state
        self.subscriptions = frozenset([*self._routes, *self._standing])

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        """In a flood, the newest messages are kept, and those of followed neighbours always have room."""
        waiting, followed = self._waiting.get(topic), topic in self._routes
        if not followed and topic.endswith(_LESSON_ENDING) and topic.count("/") == 3:
            self._keep_lesson(topic, payload)
        elif len(payload) > (messages.MAX_PAYLOAD_BYTES if followed else _MAX_NOTICE_BYTES):
            self._dropped["oversized message"] += 1
        elif waiting is not None:
            if len(waiting) == _MAX_WAITING_PER_TOPIC:
                del waiting[0]
                self._dropped["message flood"] += 1
            waiting.append((now, payload))
        elif followed or len(self._waiting) < _MAX_TOPICS_WAITING or topic == self._mark_topic:
            self._waiting[topic] = [(now, payload)]
        else:
            self._dropped["message flood"] += 1

    def _keep_lesson(self, topic: str, payload: bytes) -> None:
        if len(payload) > messages.MAX_PAYLOAD_BYTES:
            self._dropped["oversized message"] += 1
        elif topic in self._lessons or len(self._lessons) < _MAX_LESSONS_WAITING:
            self._lessons[topic] = payload
        else:
            self._dropped["message flood"] += 1

    def take_lessons(self) -> Iterator[tuple[str, Lesson]]:
        """In order of sender."""
        waiting, self._lessons = self._lessons, {}
        for topic in sorted(waiting):
            try:
                yield _read_lesson(topic, waiting[topic])
            except messages.BadMessageError:
                self._dropped["malformed message"] += 1

    def take_marks(self) -> list[Mark]:
        """Those that `read` came across."""
        marks, self._marks = self._marks, []
        return marks

    def read(self, now: float, post: Post | None = None) -> list[Sample]:
        """Take in the states, and return the far ends' readings of this device, in order of sender."""
        samples: list[Sample] = []
        waiting, self._waiting = self._waiting, {}
        for topic in sorted(waiting):
            route = self._routes.get(topic)
            for arrived, payload in waiting[topic]:
                try:
                    if route is None:
                        far, readings = self._read_unrouted(topic, payload)
                    elif route.is_state:
                        self._read_state(route, arrived, post.state(payload) if post else _decode_state(payload))
                        continue
                    else:
                        far, readings = route.far, self._read_observations(route, arrived, payload, post)
                except (messages.BadMessageError, *messages.UNREADABLE):
                    self._dropped["malformed message"] += 1
                    continue
                for age, rssi, channel in readings:
                    samples.append(Sample(far, True, now - arrived + age / 1000, rssi, channel))
        if self._state_times and now - min(self._state_times.values()) > _STATE_LIFETIME:
            self._state_times = {far: at for far, at in self._state_times.items() if now - at <= _STATE_LIFETIME}
            self.states = {far: state for far, state in self.states.items() if far in self._state_times}
        self.mismatches.expire(now)
        return samples

    def _read_observations(self, route: _Route, arrived: float, payload: bytes, post: Post | None) -> Sequence[Reading]:
        readings: Sequence[Reading]
        if post:
            batch = post.batch(payload)
            readings = _READINGS.decode(own) if (own := batch.readings.get(self._device)) else ()
        else:  # skipping the others' readings is faster than listing them
            batch = self._own_batch.decode(payload)
            readings = batch.readings.own
        if not self._is_news(route, batch.serial):
            return ()
        self.mismatches.check_site(arrived, route.far, batch.geometry)
        return readings

    def _read_unrouted(self, topic: str, payload: bytes) -> tuple[str, Sequence[Reading]]:
        """A mark, or a notice."""
        if topic == self._mark_topic:
            self._marks.append(cast(Mark, messages.decode(messages.MARK, payload)))
            return "", ()
        site, far, kind, target = messages.parse_topic(topic)
        notice = messages.decode(kind, payload)
        addressed = (site, target) == (self._site.topic_name, self._device) and far != self._device
        # Whoever is followed sends these same readings among its observations.
        wanted = addressed and far not in self.followed
        return far, notice.readings if wanted and isinstance(notice, messages.Heard) else ()

    def _read_state(self, route: _Route, arrived: float, state: State) -> None:
        if not self._is_news(route, state.serial):
            return
        far = route.far
        if cause := self.mismatches.check_state(arrived, far, state):
            self._dropped["other site file" if cause == "site" else "other network"] += 1
            self.states.pop(far, None)
        elif self._peers and (state.digest or far not in self._site.anchors):  # an anchor's place is no news
            self.states[far], self._state_times[far] = state, arrived

    def _is_news(self, route: _Route, serial: int) -> bool:
        if messages.is_late(serial, route.serial):
            self._dropped["repeated or late message"] += 1
            return False
        route.serial = serial
        return True
