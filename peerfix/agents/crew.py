"""The cores of one host, and which of them may speak. No I/O: `host.py` gives it a clock and a connection."""

import logging
from collections.abc import Callable
from contextlib import suppress

import msgspec

from peerfix.agents.claim import HostedClaim, OwnClaim
from peerfix.agents.connection import status_of
from peerfix.agents.core import TICK, Core
from peerfix.agents.inbox import MAX_NOTICE_READINGS
from peerfix.agents.sharing import HostingCheck, Sharing, weight
from peerfix.agents.speaker import Speaker
from peerfix.agents.switchboard import Switchboard, is_from
from peerfix.agents.together import in_groups, tick_together
from peerfix.broker.access import Access
from peerfix.broker.transport import Publication
from peerfix.shared import messages
from peerfix.shared.errors import InputError
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import HEARD, OBSERVATIONS, STATUS, VERSION, Address, Fix, NoFix, Status
from peerfix.shared.observations import Observation
from peerfix.shared.site import Site

MakeCore = Callable[[Site, str], Core]
OnPosition = Callable[[Fix | NoFix], None]
_MAX_SILENCE = 1e6  # s: all that a status can hold
_STALL = 3.5  # s between two ticks
_MAX_LOGGED = 20  # ids whose every change of condition is worth a line
_log = logging.getLogger(__name__)


class Crew:
    def __init__(self, now: float, site: Site, name: str, make_core: MakeCore, share_tags: bool) -> None:
        self.site, self._make_core, self._share_tags = site, make_core, share_tags
        self.own = Speaker(site.topic_name, name, OwnClaim(now))
        self.access: Access | None = None
        self._speakers = {name: self.own}
        self._speaking: set[str] = set()
        self._newcomers: dict[str, Speaker] = {}
        self._farewells: list[Publication] = []
        self._connected_at: float | None = None
        self._ticked_at = now
        self._switchboard, self._sharing, self._check = Switchboard(), Sharing(name), HostingCheck()
        self._faults, self._unhosted = LogLimiter(_log), LogLimiter(_log)

    @property
    def cores(self) -> list[Core]:
        return [speaker.core for speaker in self._speakers.values() if speaker.core]

    def add(self, now: float, device: str) -> None:
        speaker = self._speakers.get(device)
        if speaker is self.own and not self.own.core:
            self.own.start(now, self._make_core(self.site, device))
        elif not speaker or _is_shared(speaker):
            core, claim = self._make_core(self.site, device), HostedClaim(now)
            claim.step_in(now, informed=True)
            self._speakers[device] = Speaker(self.site.topic_name, device, claim)
            self._speakers[device].start(now, core)

    def remove(self, device: str) -> None:
        if device != self.own.device and (speaker := self._speakers.pop(device, None)) and device in self._speaking:
            self._farewells.append((speaker.address.topic, b""))

    def hear(self, receiver: str, observation: Observation) -> None:
        if speaker := self._speakers.get(receiver):
            speaker.last_packet = observation.time
            speaker.hear(observation)
            if observation.transmitter in self.site.devices:
                self._check.heard.add(observation.transmitter)

    def hear_bystander(self, now: float, receiver: str) -> None:
        if speaker := self._speakers.get(receiver):
            speaker.last_packet = now

    def set_site(self, now: float, site: Site) -> None:
        if site is self.site:
            return
        self.site = site
        self._check.restart(now)
        self._faults.reset()
        for core in self.cores:
            try:
                core.set_site(site)
            except InputError as error:
                self._faults.warn(f"{core.device}: going on with the site as it was: {error}", key=str(error))

    def connected(self, now: float, access: Access | None) -> None:
        self._connected_at, self.access = now, access
        self.own.check(access)
        self._sharing.extend_offers(now)
        self._check.restart(now)

    def disconnected(self, now: float) -> list[Publication]:
        """Returns what tells the others that the hosted ids are free."""
        self._connected_at = None
        for speaker in self._speakers.values():
            speaker.forget_announcements()
        return [(speaker.address.topic, b"") for speaker in self._hosted if speaker.speaks(now)]

    def subscriptions(self, now: float) -> set[str]:
        site = self.site
        self._switchboard.update(self.cores)
        filters = self._switchboard.remote_filters(self._speaking)
        filters.update(speaker.address.topic for speaker in self._speakers.values())
        filters |= self._sharing.subscriptions(site) if self.is_sharing(now) else self._check.subscriptions(site)
        if self._newcomers:
            remote = (anchor for anchor in site.anchors if anchor not in self._speaking)
            filters.update(Address(site.topic_name, anchor, OBSERVATIONS).topic for anchor in remote)
        return filters

    def receive(self, now: float, topic: str, payload: bytes) -> None:
        _, _, sender, kind, *_ = topic.split("/")
        if kind == STATUS:
            self._receive_status(now, sender, payload)
        elif not is_from(topic, self._speaking):  # else it has gone straight across
            self._pass_on(now, topic, payload)

    def tick(self, now: float, stamp: float, on_position: OnPosition | None) -> list[Publication]:
        """Returns what is to be published."""
        stalled, self._ticked_at = now - self._ticked_at > _STALL, now
        if stalled:  # the others only seem silent
            self._sharing.extend_offers(now)
        self._take_share(now)
        for speaker in self._speakers.values():
            self._settle(now, speaker, informed=self._connected_at is not None and not stalled)
        self._speaking = {device for device, speaker in self._speakers.items() if speaker.speaks(now)}
        self._newcomers = {speaker.device: speaker for speaker in self._hosted if speaker.is_warming_up(now)}
        said = []
        heard = [(speaker.core, speaker.observations) for speaker in self._speakers.values() if speaker.core]
        outputs = dict(tick_together(in_groups(heard), now, stamp))
        for speaker in list(self._speakers.values()):
            position, publications = speaker.pass_on(now, outputs.get(speaker.core) if speaker.core else None)
            said += publications
            if position and on_position:
                on_position(position)
        self._switchboard.update(self.cores)
        for topic, payload in said:
            self._pass_on(now, topic, payload)
        self._check_hosting(now)
        return [(topic, payload) for topic, payload in said if not self._is_local_notice(topic)]

    def status(self, now: float, speaker: Speaker) -> Status:
        silence = None if speaker.last_packet is None else min(round(now - speaker.last_packet, 1), _MAX_SILENCE)
        return msgspec.structs.replace(
            status_of(self.site, speaker.core),
            rank=speaker.claim.rank(now),
            host=None if speaker is self.own else self.own.device,
            hosting=speaker is self.own and self.is_sharing(now),
            silence=silence and max(silence, 0.0),
        )

    def hosted_statuses(self, now: float) -> list[Publication]:
        """Those that are due. They are not retained, since a connection has only one will to correct them with."""
        due, self._farewells = self._farewells, []
        for speaker in self._hosted:
            if speaker.core and speaker.should_announce(now, status := self.status(now, speaker)):
                due.append((speaker.address.topic, messages.encode(status)))
        return due

    @property
    def _hosted(self) -> list[Speaker]:
        return [speaker for speaker in self._speakers.values() if speaker is not self.own]

    def is_sharing(self, now: float) -> bool:
        return self._share_tags and self.own.device in self.site.anchors and self.own.speaks(now)

    def _is_local_notice(self, topic: str) -> bool:
        path, _, target = topic.rpartition("/")
        return target in self._speaking and path.endswith(f"/{HEARD}") and path.count("/") == 3

    def _receive_status(self, now: float, sender: str, payload: bytes) -> None:
        status = None
        with suppress(messages.BadMessageError):
            decoded = messages.decode(STATUS, payload)
            status = decoded if isinstance(decoded, Status) else None
        if speaker := self._speakers.get(sender):
            speaker.receive_status(now, status)
        self._sharing.receive(now, sender, status)
        self._check.receive(sender, status)
        if sender in self.site.anchors and not (status and status.online):
            for claim in (speaker.claim for speaker in self._hosted):
                if isinstance(claim, HostedClaim) and claim.rival and claim.rival.host == sender:
                    claim.rival_is_gone(now)

    def _pass_on(self, now: float, topic: str, payload: bytes) -> None:
        self._switchboard.deliver(now, topic, payload)
        if self._newcomers and topic.endswith(f"/{OBSERVATIONS}"):
            self._introduce(now, topic, payload)

    def _introduce(self, now: float, topic: str, payload: bytes) -> None:
        """An anchor tells a tag only every 10 s that it hears it. A core that has just taken over cannot wait."""
        with suppress(messages.BadMessageError):
            address, batch = messages.read(topic, payload)
            if not isinstance(batch, messages.Observations) or address.device in self._newcomers:
                return
            for tag, readings in batch.readings.items():
                if (speaker := self._newcomers.get(tag)) and speaker.core and address.device not in speaker.introduced:
                    speaker.introduced.add(address.device)
                    notice = messages.encode(messages.Heard(VERSION, readings[-MAX_NOTICE_READINGS:]))
                    speaker.core.receive(now, address._replace(kind=HEARD, target=tag).topic, notice)

    def _take_share(self, now: float) -> None:
        """Become a candidate for the tags that fall to this anchor. It keeps one until a better host speaks."""
        site, sharing = self.site, self.is_sharing(now)
        informed = self._connected_at is not None and now - self._connected_at >= TICK
        places = self._sharing.places(now, site) if sharing and informed else {}
        for speaker in filter(_is_shared, self._hosted):
            outclassed = informed and speaker.device not in places and not speaker.core
            if outclassed or not sharing or speaker.device not in site.devices:
                self.remove(speaker.device)
        for tag, place in places.items():
            if tag not in self._speakers:
                self._speakers[tag] = Speaker(site.topic_name, tag, HostedClaim(now, weight(tag, self.own.device)))
            if isinstance(claim := self._speakers[tag].claim, HostedClaim) and claim.shared:
                claim.place = place

    def _settle(self, now: float, speaker: Speaker, informed: bool) -> None:
        """A hosted id has a core for as long as it is this host's turn."""
        speaker.check(self.access)
        crowded = len(self._speakers) > _MAX_LOGGED and speaker is not self.own
        speaker.log_level = logging.DEBUG if crowded else logging.INFO
        claim, device = speaker.claim, speaker.device
        if not isinstance(claim, HostedClaim):
            return
        # Without identities only its own agent can make a device heard, and hosting would hide that it has died.
        if claim.shared and (speaker.denial or (speaker.crashed and not self.site.facts(device).identities)):
            claim.speaking = False
        else:
            claim.step_in(now, informed)
        if speaker.core and not claim.speaking:
            speaker.core = None
            _log.log(speaker.log_level, "%s: left to %s", device, (claim.rival and claim.rival.host) or "its own agent")
        elif claim.speaking and not speaker.core:
            try:
                speaker.start(now, self._make_core(self.site, device))
                _log.log(speaker.log_level, "%s: hosted here", device)
            except InputError as error:
                self._faults.warn(f"{device} cannot be hosted: {error}", key=str(error))

    def _check_hosting(self, now: float) -> None:
        if self._connected_at is None or not self.own.speaks(now):
            return
        if sharing := self.is_sharing(now):
            suspects = (speaker.device for speaker in self._hosted if _is_shared(speaker) and speaker.denial)
        else:
            suspects = (tag for tag in self.site.devices if tag not in self._speakers)
        if tags := self._check.tick(now, self.site, suspects):
            named = ", ".join(tags[:10]) + f" and {len(tags) - 10} more" * (len(tags) > 10)
            remedy = f"run an agent on an anchor, or give this one --track {tags[0]}"
            if sharing:
                remedy = f"a member of the broker needs its own agent; for a tag, run `peerfix broker revoke {tags[0]}`"
            self._unhosted.warn(f"nobody hosts {named}, so there will be no position; {remedy}")
        elif tags is not None:
            self._unhosted.reset("every listed tag has a host now")


def _is_shared(speaker: Speaker) -> bool:
    return isinstance(speaker.claim, HostedClaim) and speaker.claim.shared
