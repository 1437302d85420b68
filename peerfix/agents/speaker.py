"""One id that a host speaks for, or stands by for: its core, its claim, its status and its log."""

import logging
import secrets
from collections import Counter, deque

import msgspec

from peerfix.agents.claim import HostedClaim, OwnClaim
from peerfix.agents.core import Core, Output
from peerfix.broker.access import Access
from peerfix.broker.transport import Publication
from peerfix.shared import messages
from peerfix.shared.log_limiter import LogLimiter
from peerfix.shared.messages import MAX_READINGS, Address, Fix, NoFix, Status
from peerfix.shared.observations import UNKNOWN_TRANSMITTER, Observation, describe_skipped

_WARM_UP = 3.5  # s in which a hosted core finds its anchors
_ECHO_WAIT, _ASK_AGAIN = 8.0, 2.0  # s
_REPORT_EVERY = 60.0  # s
_log = logging.getLogger(__name__)


class Speaker:
    def __init__(self, site_name: str, device: str, claim: OwnClaim | HostedClaim) -> None:
        self.device, self.claim = device, claim
        self.address = Address(site_name, device, messages.STATUS)
        self.core: Core | None = None
        self.observations: deque[Observation] = deque(maxlen=MAX_READINGS)
        self.last_packet: float | None = None
        """When its source last gave one, or began. None with no source."""
        self.denial = ""
        """The permission that it lacks, if the broker has told."""
        self.crashed = False
        """The last word on its topic was the will of its own agent."""
        self.introduced: set[str] = set()
        self.log_level = logging.INFO
        """Of what is no fault."""
        self._started = 0.0
        self._access: Access | None = None
        self._announced: Status | None = None
        self._unanswered: tuple[float, float] | None = None  # the first and the latest status that did not come back
        self._condition, self._mismatches, self._reported = LogLimiter(_log), LogLimiter(_log), (0.0, Counter[str]())

    def start(self, now: float, core: Core) -> None:
        core.serial = secrets.randbits(30)  # so that neighbours can tell a restart from a late message
        self.core, self._started, self._reported, self.introduced = core, now, (now, Counter()), set()

    def speaks(self, now: float) -> bool:
        return self.claim.may_speak(now) and not self.denial

    def is_warming_up(self, now: float) -> bool:
        return self.core is not None and isinstance(self.claim, HostedClaim) and now - self._started < _WARM_UP

    def hear(self, observation: Observation) -> None:
        if self.core:
            if len(self.observations) == MAX_READINGS:
                self.core.dropped["too many readings"] += 1
            self.observations.append(observation)

    def check(self, access: Access | None) -> None:
        if access is not self._access:
            anyone = self.address._replace(device="+")
            needs = (anyone._replace(kind=kind).topic for kind in (messages.OBSERVATIONS, messages.STATE))
            self._access, self.denial = access, access.denial(needs, [self.address.topic]) if access else ""

    def forget_announcements(self) -> None:
        self._announced = self._unanswered = None

    def receive_status(self, now: float, status: Status | None) -> None:
        if status and status.online:
            self._unanswered = None
        self.crashed = bool(status and not status.online and not status.host)
        self.claim.receive(now, status)

    def should_announce(self, now: float, status: Status) -> bool:
        lasting = msgspec.structs.replace(status, rank=0, silence=None)
        overdue = self._unanswered is not None and now - self._unanswered[1] >= _ASK_AGAIN
        if self.denial or not self.claim.should_announce(now, overdue or lasting != self._announced):
            return False
        self._announced, self._unanswered = lasting, (self._unanswered[0] if self._unanswered else now, now)
        return True

    def pass_on(self, now: float, output: Output | None) -> tuple[Fix | NoFix | None, list[Publication]]:
        """After its core's tick, if it has a core: the position, and what may be published."""
        position, said = output or (None, [])
        self.observations.clear()
        if isinstance(position, NoFix) and self.is_warming_up(now):  # a change of host must not look like a loss
            return None, [(topic, payload) for topic, payload in said if not topic.endswith(f"/{messages.POSITION}")]
        self._log_changes(now, position)
        return position, said if self.speaks(now) else []

    def _log_changes(self, now: float, position: Fix | NoFix | None) -> None:
        """Never a position: logs are kept, and read by others."""
        if obstacle := self._obstacle(now):
            self._condition.state(f"{self.device}: {obstacle}", logging.WARNING)
        elif position:
            kind = "fix" if isinstance(position, Fix) else "no fix"
            self._condition.state(f"{self.device}: {kind}: {position.note or 'with neighbours'}", self.log_level)
        elif self.core:
            self._condition.state(f"{self.device}: listening as an anchor", self.log_level)
        if not self.core:
            return
        if not position and self.core.mismatch_note:  # else it is in the note
            self._mismatches.warn(f"{self.device}: {self.core.mismatch_note}")
        else:
            self._mismatches.reset(f"{self.device}: all in range have the same site and network again")
        if now - self._reported[0] >= _REPORT_EVERY:
            news = self.core.dropped - self._reported[1]
            if isinstance(position, Fix):  # bystanders are only worth a line where they explain a silence
                del news[UNKNOWN_TRANSMITTER]
            if news:
                _log.log(self.log_level, "%s: dropped in the last minute: %s", self.device, describe_skipped(news))
            self._reported = now, self.core.dropped.copy()

    def _obstacle(self, now: float) -> str:
        claim = self.claim
        if self.denial:
            return "" if isinstance(claim, HostedClaim) and claim.shared else f"publishes nothing: {self.denial}"
        if isinstance(claim, OwnClaim) and not claim.may_speak(now):
            return "another agent has this id, so this one publishes nothing; give each its own --id"
        if self._unanswered and self._unanswered[1] - self._unanswered[0] >= _ECHO_WAIT:
            return (
                f"the broker does not pass its status on, so this login may not write or read {self.address.topic}; "
                "check the id, the site's name and the broker's access list"
            )
        return ""
