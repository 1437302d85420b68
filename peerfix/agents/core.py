"""An agent without I/O: observations and messages in, a fix and messages out.

Theory of operation. The caller ticks the core once a second with its own clock. In between, it hands
over whatever arrives on the topics in `subscriptions`; that is used at the next tick, in order of
sender, so the order of arrival never changes a fix.

A link is evidence for both ends. The core follows the `observations` of its best links, to get their
readings of itself, and their `state`. It cannot know of a link that only the far end hears, so
whoever hears a device that shows no sign of hearing it back sends a `heard` notice now and then.
"""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from peerfix.agents.inbox import MAX_NOTICE_READINGS, Inbox, Post
from peerfix.agents.links import Links, Sample
from peerfix.agents.methods.base import (
    Briefing,
    Estimate,
    Estimator,
    Evidence,
    LockstepEstimator,
    Method,
    NoEstimate,
    to_millimetres,
)
from peerfix.agents.mismatches import Cause
from peerfix.agents.presence import Presence
from peerfix.agents.whereabouts import Rooms, decide_floor
from peerfix.models.tracker_layout import LINK_TIMEOUT, MAX_LINKS
from peerfix.shared import messages
from peerfix.shared.errors import InputError, quote
from peerfix.shared.lessons import Lessons
from peerfix.shared.lockstep import Routine, run_alone
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import VERSION, Address, Fix, NoFix, Reading, State
from peerfix.shared.names import is_id, not_an_id
from peerfix.shared.observations import CHANNELS, IMPOSSIBLE, Observation, is_possible
from peerfix.shared.site import Point, Site

TICK = 1.0  # s
_NOTICE_INTERVAL = 10.0  # s
_REMINDER_TICKS = 5  # between two repeats of what does not change: why there is no fix, where an anchor stands
_log = logging.getLogger(__name__)


class Output(NamedTuple):
    position: Fix | NoFix | None
    """None for an anchor, which knows where it is."""
    publications: list[tuple[str, bytes]]
    """Topics and payloads."""


class Core:
    def __init__(
        self, site: Site, device: str, method: Method, *, peers: bool = True, max_neighbours: int | None = None
    ) -> None:
        """With `peers` off, only links to anchors are used. `max_neighbours` keeps a device to its loudest few."""
        if not is_id(device):
            raise InputError(not_an_id(device))
        if max_neighbours is not None and max_neighbours < 0:
            raise InputError(f"max_neighbours must be 0 or more, not {max_neighbours}")
        self.site, self.device, self.method = site, device, method
        self.address = Address(site.topic_name, device, messages.STATUS)
        self.dropped: Counter[str] = Counter()
        """Observations and messages that were not used, by reason."""
        self.serial = 0
        """The number of the latest tick."""
        self._peers, self._max_neighbours = peers, max_neighbours
        self._stages = method.stages()
        self._links = Links()
        self._inbox = Inbox(site, device, method.checksum, peers, self.dropped)
        self._notified: dict[str, float] = {}
        self._position: Fix | NoFix | None = None
        self._estimator: Estimator | None = None
        self._floor: str | None = None
        self._is_anchor = device in site.anchors
        self._rooms = Rooms(site, None)
        self._presence, self._faults = Presence(), LogLimiter(_log)
        self.set_site(site)

    @property
    def subscriptions(self) -> frozenset[str]:
        """The topic filters wanted until the next tick."""
        return self._inbox.subscriptions

    @property
    def idle(self) -> bool:
        """Whether ticks would do nothing until something new is heard."""
        return self._inbox.empty and not (self._links.names or isinstance(self._position, Fix))

    @property
    def mismatches(self) -> Mapping[str, Cause]:
        """The members in range that have another site file or another network."""
        return self._inbox.mismatches.causes

    @property
    def mismatch_note(self) -> str:
        """The same in words, as in a fix's note; empty if there are none."""
        return "; ".join(self._inbox.mismatches.notes())

    def set_site(self, site: Site) -> None:
        """Carry on in a changed site, with the same links and whatever the estimator can keep.

        Raises `InputError`, and changes nothing, if the site has another name or does not suit the method.
        """
        if site.topic_name != self.address.site:
            raise InputError(f"the site is now called {quote(site.name)}; restart the agent to join it")
        self.method.require_site(site)
        is_anchor = self.device in site.anchors
        floor = self._floor if self._floor in site.floors else next(iter(site.floors), None)
        floor = site.anchors[self.device].floor if is_anchor else floor
        estimator = self._estimator
        if is_anchor and not (self._peers and self.method.runs_on_anchors):
            estimator = None
        elif not (estimator and self._may_carry_on(site, is_anchor, floor) and estimator.adopt(site)):
            estimator = self.method.estimator(site, self.device)
        if (site.rooms, floor) != (self.site.rooms, self._floor):
            self._rooms = Rooms(site, floor)
        self.site, self._is_anchor, self._floor, self._estimator = site, is_anchor, floor, estimator
        self._offsets = {name: anchor.rssi_offset for name, anchor in site.anchors.items() if anchor.rssi_offset}
        self._position = None if is_anchor else self._position
        self._links.set_anchors(site.anchors)
        self._inbox.set_site(site, listening=estimator is not None, learning=self._trades_lessons)

    def _may_carry_on(self, site: Site, is_anchor: bool, floor: str | None) -> bool:
        if is_anchor or self._is_anchor:
            return (is_anchor, floor, site.measured) == (self._is_anchor, self._floor, self.site.measured)
        return floor == self._floor or self.method.finds_floor

    @property
    def _trades_lessons(self) -> bool:
        return self._peers and self._estimator is not None and self._estimator.learns

    def lessons(self) -> Lessons:
        """What it has learned of the site and been taught, by teacher. `restore` takes it back after a restart."""
        return self._estimator.lessons() if self._estimator else {}

    def restore(self, lessons: Lessons) -> None:
        """Go on from these lessons in place of what it knows. None at all makes it forget."""
        if self._estimator:
            self._estimator.restore(lessons)

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        """Keep a message for the next tick. Nothing in it can raise."""
        self._inbox.receive(now, topic, payload)

    def tick(self, now: float, observations: Sequence[Observation], stamp: float | None = None) -> Output:
        """`observations` are the new ones, timed on the clock of `now`. Fixes carry `stamp`, or `now`."""
        return run_alone(self.ticking(now, observations, stamp))

    def ticking(
        self, now: float, observations: Sequence[Observation], stamp: float | None = None, post: Post | None = None
    ) -> Routine[Output]:
        """The same tick, for `run_together`. Cores that share a `post` decode each message once between them."""
        self.serial += 1
        own = self._own_samples(now, observations) if observations else []
        samples = self._corrected(now, own + self._inbox.read(now, post))
        self._links.update(now, samples)
        estimator, estimate = self._estimator, None
        said = self._teach_and_be_told(estimator, now) if estimator and not self._is_anchor else []
        if estimator:
            if len(self._links.names) > MAX_LINKS:  # the choice among them goes by the sums
                yield from self._links.summing()
            estimator, evidence = self._gather(estimator, now, samples)
            if isinstance(estimator, LockstepEstimator):
                estimate = self._checked((yield from estimator.updating(evidence)))
            else:
                estimate = self._checked(estimator.update(evidence))
        said += self._share_readings(now, own) if own else []
        if state := self._state(estimate):
            said.append(self._say(messages.STATE, state))
        if estimate is not None and not self._is_anchor:
            before, position = self._position, self._describe(estimate, now, now if stamp is None else stamp)
            same = isinstance(before, NoFix) and isinstance(position, NoFix) and _same_reason(before, position)
            if not same or self.serial % _REMINDER_TICKS == 0:
                said.append(self._say(messages.POSITION, position))
            self._position = position
        return Output(self._position, said)

    def _own_samples(self, now: float, observations: Sequence[Observation]) -> list[Sample]:
        """The usable observations, in an order that does not depend on the order given."""
        if (excess := len(observations) - messages.MAX_READINGS) > 0:
            self.dropped["too many readings"] += excess
        samples, device = [], self.device
        for time, transmitter, rssi, channel in _in_order(observations)[-messages.MAX_READINGS :]:
            if not is_possible(rssi):
                self.dropped[IMPOSSIBLE] += 1
            elif not 0 <= now - time < LINK_TIMEOUT:
                self.dropped["stale or future reading"] += 1
            elif transmitter == device or not is_id(transmitter):
                self.dropped["invalid transmitter"] += 1
            else:
                age = round((now - time) * 1000) / 1000  # as the far end will get it
                samples.append(Sample(transmitter, False, age, float(rssi), channel if channel in CHANNELS else None))
        return samples

    def _corrected(self, now: float, samples: list[Sample]) -> list[Sample]:
        """After the offset of the anchor that measured each, and the method's stages."""
        if not (self._peers or self._is_anchor):
            samples = [sample for sample in samples if sample.far in self.site.anchors]
        if offsets := self._offsets:
            samples = [
                sample.raised(offsets[receiver])
                if (receiver := sample.far if sample.by_far_end else self.device) in offsets
                else sample
                for sample in samples
            ]
        for stage in self._stages if self._estimator else ():
            samples = stage.correct(now, samples, self._inbox.followed)
        return samples

    def _teach_and_be_told(self, estimator: Estimator, now: float) -> list[tuple[str, bytes]]:
        said = []
        for sender, lesson in self._inbox.take_lessons():
            try:
                estimator.hear_lesson(now, sender, lesson)
            except ValueError:
                self.dropped["malformed message"] += 1
        for mark in self._inbox.take_marks():
            refusal = ""
            try:
                if not (mark.undo or isinstance(self._position, Fix) or self._links.names):
                    raise InputError(f"no anchor hears {self.device} now")
                estimator.mark(now, mark)
            except InputError as error:
                refusal = str(error)
            said.append(self._say(messages.MARKED, messages.Marked(VERSION, mark.serial, refusal)))
        if (own := estimator.give_lesson(now)) and self._peers:
            said.append(self._say(messages.LEARNED, own))
        return said

    def _gather(self, estimator: Estimator, now: float, samples: list[Sample]) -> tuple[Estimator, Evidence]:
        """Choose the floor and the links to work with. Returns the estimator for that floor, and what to tell it."""
        site, links, inbox = self.site, self._links, self._inbox
        states, distrusted = inbox.states, inbox.mismatches.distrusted
        barred = distrusted
        if len(site.floors) > 1:
            if not (self._is_anchor or (self.method.finds_floor and self._has_a_floor)):
                floor = decide_floor(site, links, states, self._floor, distrusted)
                # What was learned on the last floor says nothing of this one.
                if self._move_to_floor(floor) and not self.method.finds_floor:
                    estimator = self._estimator = self.method.estimator(site, self.device)
            floor, anchors = self._floor, site.anchors
            elsewhere = [
                far for far in links.names if (end := anchors.get(far) or states.get(far)) and end.floor != floor
            ]
            barred = distrusted.union(elsewhere)
        followed, can_use = links.followed, estimator.can_use  # an unfollowed one's state is going stale
        states = {far: state for far, state in states.items() if far in followed and can_use(state)}
        links.choose(states, barred, None if self._is_anchor else self._max_neighbours)
        inbox.follow(links.followed)
        if unwanted := distrusted if self.method.finds_floor else barred:
            samples = [sample for sample in samples if sample.far not in unwanted]
        in_use = states and {far: states[far] for row in links.chosen if (far := links.names[row]) in states}
        if not self._is_anchor:
            self._presence.update(now, bool(samples), self._anchor_age(samples, in_use))
        away = self._is_away(now)
        return estimator, Evidence(now, site, samples, in_use, links, links.chosen, distrusted, self._floor, away)

    @property
    def _has_a_floor(self) -> bool:
        """Whether a method that finds the floor has named one, and has anchors to go by."""
        return isinstance(self._position, Fix) and any(self._links.to_anchor)

    def _anchor_age(self, samples: Sequence[Sample], states: Mapping[str, State]) -> float:
        for sample in samples:
            if sample.far in self.site.anchors:
                return 0.0
        return min(
            (states[sample.far].anchor_age + TICK for sample in samples if sample.far in states), default=math.inf
        )

    def _is_away(self, now: float) -> bool:
        away_after = self.site.facts(self.device).away_after or self.site.away_after
        return not self._is_anchor and self._presence.is_away(now, away_after)

    def _move_to_floor(self, floor: str | None) -> bool:
        if floor is None or floor == self._floor:
            return False
        self._floor, self._rooms = floor, Rooms(self.site, floor)
        return True

    def _checked(self, estimate: Estimate | NoEstimate) -> Estimate | NoEstimate:
        """Whatever the method, no fix lies outside the site or holds what the wire would refuse."""
        if isinstance(estimate, NoEstimate):
            return estimate
        site, (position, radius95, standalone, collaborative, floor, room) = self.site, estimate[:6]
        total = radius95 or 0
        for point in (position, standalone, collaborative):
            total += 0 if point is None else point[0] + point[1]
        if not math.isfinite(total):
            return self._refused("the method's estimate is not a finite number")
        if (radius95 or 0) < 0 or not 0 <= (estimate.room_probability or 0) <= 1:
            return self._refused("the method's radius95 or room_probability is out of range")
        if (room is not None and room not in site.rooms) or (floor is not None and floor not in site.floors):
            return self._refused("the method names a room or a floor that the site lacks")
        if not self._is_anchor:
            self._move_to_floor((floor and str(floor)) or (site.rooms[room].floor if room else None))
        rounded = self._rounded(position)
        position, standalone = rounded, rounded if standalone is position else self._rounded(standalone)
        radius95 = None if radius95 is None or position is None else round(float(radius95), 2)
        return Estimate(position, radius95, standalone, self._rounded(collaborative), *estimate[4:])

    def _rounded(self, point: Point | None) -> Point | None:
        return to_millimetres(self.site, point) if point is not None and self.site.measured else None

    def _refused(self, reason: str) -> NoEstimate:
        self._faults.warn(f"{self.device}: {reason}")
        return NoEstimate(reason)

    def _state(self, estimate: Estimate | NoEstimate | None) -> State | None:
        """For the neighbours. An anchor with nothing else to say repeats its place, for those whose site differs."""
        site, network = self.site, 0
        if isinstance(estimate, Estimate) and estimate.position and self._estimator and self._peers:
            position, briefing, network = estimate.position, self._estimator.briefing(), self.method.checksum
        elif self._is_anchor and self.device in site.places and self.serial % _REMINDER_TICKS == 0:
            position, briefing, estimate = site.places[self.device], Briefing(), Estimate()
        else:
            return None
        facts = site.facts(self.device)
        return State(
            VERSION,
            position,
            standalone=estimate.standalone,
            floor=self._floor,
            z=facts.z,
            rssi_1m=facts.rssi_1m,
            radius95=estimate.radius95,
            anchor_age=briefing.anchor_age,
            network=network,
            digest=briefing.digest,
            geometry=site.geometry,
            serial=self.serial,
        )

    def _describe(self, estimate: Estimate | NoEstimate, now: float, stamp: float) -> Fix | NoFix:
        mismatches = self._inbox.mismatches.notes()
        if isinstance(estimate, NoEstimate):
            away = self._is_away(now)
            reason = f"away: {estimate.reason}" if away else estimate.reason
            return NoFix(time=stamp, device=self.device, note="; ".join([reason, *mismatches]), away=away)
        notes = estimate.notes if len(estimate.neighbours) else ("stand-alone", *estimate.notes)
        x, y = estimate.position or (None, None)
        room, probability = estimate.room, estimate.room_probability
        if estimate.position and self.site.rooms and not (room or estimate.outside or self.method.finds_floor):
            room = self._rooms.update(estimate.position)
        return Fix(
            time=stamp,
            device=self.device,
            x=x,
            y=y,
            floor=self._floor,
            room=room and str(room),
            room_probability=None if probability is None else round(float(probability), 3),
            age=round(self._presence.age(now), 1),
            outside=bool(estimate.outside),
            radius95=estimate.radius95,
            standalone=estimate.standalone,
            collaborative=estimate.collaborative,
            anchors=len(estimate.anchors),
            anchor_ids=tuple(sorted(map(str, estimate.anchors))),
            neighbours=tuple(sorted(map(str, estimate.neighbours))),
            blocked=tuple(sorted({far for stage in self._stages for far in stage.blocked})) if self._stages else (),
            note="; ".join([*notes, *mismatches]),
        )

    def _share_readings(self, now: float, own: list[Sample]) -> list[tuple[str, bytes]]:
        """As they were measured: each user of a reading corrects it for itself."""
        readings: dict[str, list[Reading]] = {}
        for sample in own:
            reading = round(sample.age * 1000), sample.rssi, sample.channel
            readings.setdefault(sample.far, []).append(reading)  # type: ignore[arg-type]
        batch = messages.Observations(VERSION, readings, self.serial, self.site.geometry)
        said = [self._say(messages.OBSERVATIONS, batch)]
        for far in self._to_notify(now, readings):
            said.append(self._say(messages.HEARD, messages.Heard(VERSION, readings[far][-MAX_NOTICE_READINGS:]), far))
        return said

    def _to_notify(self, now: float, heard: Mapping[str, object]) -> list[str]:
        """Those just heard that seem not to hear this device. Anchors matter to all; devices, to the nearest."""
        if heard.keys() <= self.site.anchors.keys():
            return []
        links = self._links
        self._notified = {far: at for far, at in self._notified.items() if now - at < _NOTICE_INTERVAL}
        unaware = links.unheard_by(heard, LINK_TIMEOUT / 2)
        due = [far for far in unaware if far not in self._notified and (self._is_anchor or far in links.followed)]
        self._notified.update(dict.fromkeys(due, now))
        return due

    def _say(self, kind: str, message: messages.Message, target: str | None = None) -> tuple[str, bytes]:
        return Address(self.address.site, self.device, kind, target).topic, messages.encode(message)


def _in_order(observations: Sequence[Observation]) -> list[Observation]:
    try:
        return sorted(observations)
    except TypeError:  # two differ only in that one has no channel
        return sorted(observations, key=lambda seen: (*seen[:3], seen.channel or 0))


def _same_reason(before: NoFix, now: NoFix) -> bool:
    return (before.note, before.away) == (now.note, now.away)
