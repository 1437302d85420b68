"""An agent without I/O: observations and messages in, a fix and messages out.

Theory of operation. The caller ticks the core once a second with its own clock. In between, it hands
over whatever arrives on the topics in `subscriptions`; that is used at the next tick, in order of
sender, so the order of arrival never changes a fix.

A link is evidence for both ends. The core follows the `observations` of its best links, to get their
readings of itself, and their `state`. It cannot know of a link that only the far end hears, so
whoever hears a device that shows no sign of hearing it back sends a `heard` notice now and then.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from peerfix.agents.inbox import MAX_NOTICE_READINGS, Inbox
from peerfix.agents.links import Links, Sample
from peerfix.agents.methods.base import Estimate, Estimator, Evidence, Method
from peerfix.agents.stages.shadowing import stage_for
from peerfix.agents.whereabouts import Rooms, decide_floor
from peerfix.models.tracker_layout import LINK_TIMEOUT
from peerfix.shared import messages
from peerfix.shared.errors import InputError
from peerfix.shared.messages import VERSION, Address, Fix, NoFix, Reading
from peerfix.shared.names import is_id, not_an_id
from peerfix.shared.observations import CHANNELS, IMPOSSIBLE, Observation, is_possible
from peerfix.shared.site import Site

TICK = 1.0  # s
_NOTICE_INTERVAL = 10.0  # s
_REMINDER_TICKS = 5  # between two repeats of why there is no fix


class Output(NamedTuple):
    position: Fix | NoFix | None
    """None for an anchor, which knows where it is."""
    publications: list[tuple[str, bytes]]
    """Topics and payloads."""


class Core:
    def __init__(self, site: Site, device: str, method: Method, *, peers: bool = True) -> None:
        """With `peers` off, only links to anchors are used."""
        if not is_id(device):
            raise InputError(not_an_id(device))
        self.site, self.device, self.method = site, device, method
        self.address = Address(site.topic_name, device, messages.STATUS)
        self.dropped: Counter[str] = Counter()
        """Observations and messages that were not used, by reason."""
        self.serial = 0
        """The number of the latest tick."""
        self._peers = peers
        self._is_anchor = device in site.anchors
        self._estimator = method.estimator(site, device) if peers or not self._is_anchor else None
        self._shadowing = stage_for(method.shadowing) if method.shadowing and self._estimator else None
        self._floor = site.anchors[device].floor if self._is_anchor else next(iter(site.floors), None)
        self._rooms = Rooms(site, self._floor)
        self._links = Links(site.anchors)
        self._inbox = Inbox(site, device, self.dropped)
        self._kinds = (messages.OBSERVATIONS, messages.STATE) if peers else (messages.OBSERVATIONS,)
        self._notified: dict[str, float] = {}
        self._position: Fix | NoFix | None = None
        if self._estimator:
            self._inbox.follow(frozenset(), self._kinds)

    @property
    def subscriptions(self) -> frozenset[str]:
        """The topic filters wanted until the next tick."""
        return self._inbox.subscriptions

    @property
    def idle(self) -> bool:
        """Whether ticks would do nothing until something new is heard."""
        return self._inbox.empty and not (self._links.names or isinstance(self._position, Fix))

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        """Keep a message for the next tick. Nothing in it can raise."""
        self._inbox.receive(now, topic, payload)

    def tick(self, now: float, observations: Sequence[Observation], stamp: float | None = None) -> Output:
        """`observations` are the new ones, timed on the clock of `now`. Fixes carry `stamp`, or `now`."""
        self.serial += 1
        batch = self._batch(now, observations)
        samples = self._update_links(now, batch)
        said = []
        if batch:
            said.append(self._say(messages.OBSERVATIONS, messages.Observations(VERSION, batch, self.serial)))
            for far in self._to_notify(now, batch):
                said.append(self._say(messages.HEARD, messages.Heard(VERSION, batch[far][-MAX_NOTICE_READINGS:]), far))
        if self._estimator:
            estimate = self._estimate(self._estimator, now, samples)
            if isinstance(estimate, Estimate) and self._peers:
                state = replace(estimate.state, floor=self._floor, geometry=self.site.geometry, serial=self.serial)
                said.append(self._say(messages.STATE, state))
            if not self._is_anchor:
                before, self._position = self._position, self._describe(estimate, now if stamp is None else stamp)
                changed = before is None or before.note != self._position.note
                if isinstance(self._position, Fix) or changed or self.serial % _REMINDER_TICKS == 0:
                    said.append(self._say(messages.POSITION, self._position))
        return Output(self._position, said)

    def _say(self, kind: str, message: messages.Message, target: str | None = None) -> tuple[str, bytes]:
        return Address(self.address.site, self.device, kind, target).topic, messages.encode(message)

    def _update_links(self, now: float, batch: dict[str, list[Reading]]) -> list[Sample]:
        """Returns this tick's samples, from both ends."""
        links, inbox = self._links, self._inbox
        samples = [
            Sample(far, False, age / 1000, rssi, channel)
            for far, readings in batch.items()
            for age, rssi, channel in readings
        ]
        samples += inbox.read(now)
        if not (self._peers or self._is_anchor):
            samples = [sample for sample in samples if sample.far in self.site.anchors]
        if self._shadowing:
            samples = self._shadowing.correct(now, samples, inbox.followed)
        links.update(now, samples)
        if self._estimator and (chosen := {links.names[row] for row in links.chosen.tolist()}) != inbox.followed:
            inbox.follow(chosen, self._kinds)
        return samples

    def _estimate(self, estimator: Estimator, now: float, samples: list[Sample]) -> Estimate | str:
        site, links, states = self.site, self._links, self._inbox.states
        if len(site.floors) < 2:
            return estimator.update(Evidence(now, samples, links, links.chosen, states))
        floor = self._floor if self._is_anchor else decide_floor(site, links, states, self._floor) or self._floor
        if floor != self._floor:  # what was learned on the last floor says nothing of this one
            self._floor, self._rooms = floor, Rooms(site, floor)
            estimator = self._estimator = self.method.estimator(site, self.device) or estimator
        elsewhere = {
            far for far in links.names if (of := site.anchors.get(far) or states.get(far)) and of.floor != floor
        }
        rows = links.chosen[[links.names[row] not in elsewhere for row in links.chosen.tolist()]]
        states = {far: state for far, state in states.items() if far not in elsewhere}
        return estimator.update(Evidence(now, [of for of in samples if of.far not in elsewhere], links, rows, states))

    def _batch(self, now: float, observations: Sequence[Observation]) -> dict[str, list[Reading]]:
        """The usable observations by transmitter, in an order that does not depend on the order given."""
        if (excess := len(observations) - messages.MAX_READINGS) > 0:
            self.dropped["too many readings"] += excess
        batch: dict[str, list[Reading]] = {}
        ordered = sorted(observations, key=lambda seen: (seen.time, seen.transmitter, seen.rssi, seen.channel or 0))
        for time, transmitter, rssi, channel in ordered[-messages.MAX_READINGS :]:
            if not is_possible(rssi):
                self.dropped[IMPOSSIBLE] += 1
            elif not 0 <= now - time < LINK_TIMEOUT:
                self.dropped["stale or future reading"] += 1
            elif transmitter not in batch and (transmitter == self.device or not is_id(transmitter)):
                self.dropped["invalid transmitter"] += 1
            else:
                reading = round((now - time) * 1000), float(rssi), channel if channel in CHANNELS else None
                batch.setdefault(transmitter, []).append(reading)  # type: ignore[arg-type]
        return batch

    def _to_notify(self, now: float, batch: dict[str, list[Reading]]) -> list[str]:
        """Those just heard that seem not to hear this device. Anchors matter to all; devices, to the nearest."""
        if batch.keys() <= self.site.anchors.keys():
            return []
        links = self._links
        self._notified = {far: at for far, at in self._notified.items() if now - at < _NOTICE_INTERVAL}
        rows = np.arange(len(links.names)) if self._is_anchor else links.chosen
        unaware = rows[(links.silences[rows, 1] > LINK_TIMEOUT / 2) & ~links.to_anchor[rows]]
        due = [far for row in unaware.tolist() if (far := links.names[row]) in batch and far not in self._notified]
        self._notified.update(dict.fromkeys(due, now))
        return due

    def _describe(self, estimate: Estimate | str, stamp: float) -> Fix | NoFix:
        strangers = self._inbox.strangers
        ignored = [f"ignoring {min(strangers)}, whose anchors or bounds differ"] if strangers else []
        if isinstance(estimate, str):
            return NoFix(time=stamp, device=self.device, note="; ".join([estimate, *ignored]))
        state = estimate.state
        notes = estimate.notes if estimate.neighbours else ("stand-alone", *estimate.notes)
        return Fix(
            time=stamp,
            device=self.device,
            x=state.position[0],
            y=state.position[1],
            floor=self._floor,
            room=self._rooms.update(state.position) if self.site.rooms else None,
            radius95=state.radius95,
            standalone=state.standalone,
            collaborative=estimate.collaborative,
            anchors=estimate.anchors,
            neighbours=estimate.neighbours,
            blocked=self._shadowing.blocked if self._shadowing else (),
            note="; ".join([*notes, *ignored]),
        )
