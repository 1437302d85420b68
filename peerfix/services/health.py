"""What is wrong with a fleet. It reads no position, so a device's own credentials are enough to ask."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from statistics import multimode

from peerfix.services.findings import FAULT, WARNING, Finding
from peerfix.services.fleet_view import STALE_AFTER, Condition, DeviceView, FleetView
from peerfix.services.packet_rates import check_rates
from peerfix.shared import messages
from peerfix.shared.release import __version__
from peerfix.shared.site import Point, Site

_SHORTEST_WATCH = 12.0  # s: every status has been repeated, and rates are known
_GATEWAYS = "espresense:", "theengs:", "proxy:"
_GATEWAY_SILENCE = 600.0  # s
_NEAR = 10.0  # m: an anchor this near a working beacon hears it
_Square = tuple[str | None, int, int]  # a floor, and a square of that side on it
BROKEN_EDIT = Finding(
    WARNING,
    "site",
    "its file holds a broken edit",
    "The log of `peerfix broker` names the line. The fleet runs on the last good site.",
    "broken_edit",
)


def health_topics(site: Site) -> list[str]:
    """The filters whose messages the view must be given."""
    kinds = messages.STATUS, messages.STATE, messages.OBSERVATIONS, messages.LEARNED
    return [messages.Address(site.topic_name, "+", kind).topic for kind in kinds]


def check_health(view: FleetView, site: Site, now: float) -> list[Finding]:
    """The problems, faults first. The subject of each is a member's id, or `broker`.

    An empty list means healthy only once `is_settled`. A viewer that has no site file may give a site with only a
    name, and then learns what the agents themselves tell.
    """
    if not view.connected:
        return [Finding(FAULT, "broker", "not connected, so nothing is known of the fleet", kind="disconnected")]
    findings = set(_Examination(view, site, now).findings())
    return sorted(findings, key=lambda finding: (finding.verdict != FAULT, finding))


def is_settled(view: FleetView, site: Site, now: float) -> bool:
    """Whether the view has listened for long enough to know how each member is."""
    watched = view.watched_for(now)
    if not _SHORTEST_WATCH < watched <= STALE_AFTER:
        return watched > STALE_AFTER
    agents = view.members(site.topic_name)
    beacons = {name for name, anchor in site.anchors.items() if anchor.identities}
    expected = {*site.anchors, *_tags(site), *agents}
    return all(
        view.condition(site, name, now) is not Condition.UNKNOWN and (name in agents or name in beacons)
        for name in expected
    )


def _tags(site: Site) -> list[str]:
    """A device with no identities is known by its own agent alone, and may be switched off."""
    return [name for name, device in site.devices.items() if device.identities]


def _release_order(release: str) -> tuple[int, ...]:
    """Only the leading numbers count. An agent that states no release is older than all that do."""
    return tuple(map(int, re.findall("[0-9]+", re.split("[^0-9.]", release)[0])))


def _differing(checksums: dict[str, int], right: int | None = None) -> list[str]:
    """Where nothing says which is right, the commonest is; with a tie, none is."""
    if right is None and len(commonest := multimode(checksums.values())) == 1:
        right = commonest[0]
    return [name for name, checksum in checksums.items() if checksum != right]


class _Examination:
    def __init__(self, view: FleetView, site: Site, now: float) -> None:
        self._view, self._site, self._now = view, site, now
        self._replay = view.is_replay(site.topic_name)
        self._agents = view.members(site.topic_name)
        self._conditions = {
            name: view.condition(site, name, now) for name in (*site.anchors, *site.devices, *self._agents)
        }
        self._running = {name: agent for name, agent in self._agents.items() if self._conditions[name].running}
        self._listeners = [name for name in site.anchors if name in self._running]

    def findings(self) -> Iterator[Finding]:
        for name, condition in self._conditions.items():
            if name in self._site.anchors or (not self._site.anchors and self._agents[name].role == "anchor"):
                yield from self._anchor(name, condition)
            elif not condition.running and condition is not Condition.UNKNOWN:
                yield from self._device_without_agent(name, condition)
        yield from self._outdated_agents()
        yield from self._disagreements()
        yield from check_rates(self._site, self._running)
        yield from self._changed_anchors()

    def _anchor(self, name: str, condition: Condition) -> Iterator[Finding]:
        agent, identities = self._agents.get(name), self._site.facts(name).identities
        if (agent and agent.host) or any(identity.startswith(_GATEWAYS) for identity in identities):
            yield from self._gateway(name, condition)
        else:
            yield from self._agent_or_beacon(name, condition, bool(identities))

    def _gateway(self, name: str, condition: Condition) -> Iterator[Finding]:
        """It may report only listed devices, so its silence means little while nobody is in."""
        advice = "Check that the gateway is on, and that `peerfix bridge` runs."
        if condition.running:
            if self._silence(self._agents[name]) > _GATEWAY_SILENCE and self._some_anchor_hears:
                yield Finding(WARNING, name, "this gateway hears nothing, while others do", advice, "deaf_anchor")
        elif condition is not Condition.UNKNOWN and (condition is not Condition.BEACON or self._settled):
            yield Finding(FAULT, name, "nothing comes from this gateway", advice, "dead_agent")

    def _agent_or_beacon(self, name: str, condition: Condition, has_identities: bool) -> Iterator[Finding]:
        start = "Run `peerfix doctor` on that machine, and look at `systemctl status peerfix-agent`."
        if condition.running and self._silence(self._agents[name]) > STALE_AFTER:
            advice = "Check its Bluetooth: run `peerfix doctor` there."
            yield Finding(FAULT, name, "its agent runs, but it hears nothing", advice, "deaf_anchor")
        elif condition in (Condition.OFFLINE, Condition.SILENT):
            yield Finding(FAULT, name, "its agent has died, or lost the broker", start, "dead_agent")
        elif condition is Condition.LEFT:
            advice = "Start it again, or take it off the site."
            yield Finding(FAULT, name, "its agent was stopped or revoked", advice, "dead_agent")
        elif condition is Condition.MISSING and not has_identities:
            yield Finding(FAULT, name, "no agent runs for this anchor", start, "dead_agent")
        elif condition is Condition.MISSING:
            verdict = FAULT if self._should_be_heard(name) else WARNING
            advice = "Check its battery or power, and compare its identities with `peerfix scan`."
            yield Finding(verdict, name, "nobody hears this anchor, and it has no agent", advice, "silent_beacon")
        elif condition is Condition.BEACON and not has_identities and self._settled and not self._replay:
            advice = f"{start} If it is a plain beacon, list its identities."
            yield Finding(WARNING, name, "it is heard, but has no agent on the broker", advice, "dead_agent")

    def _silence(self, anchor: DeviceView) -> float:
        """Seconds without a packet. Its own count takes in bystanders, so one with no member in range is not deaf."""
        unreported = self._now - anchor.arrivals.get(messages.OBSERVATIONS, -math.inf)
        if anchor.status and anchor.status.silence is not None:
            return min(unreported, anchor.status.silence)
        return 0.0 if self._replay else min(unreported, self._view.watched_for(self._now))

    @cached_property
    def _some_anchor_hears(self) -> bool:
        return any(self._silence(self._running[name]) <= STALE_AFTER for name in self._listeners)

    @property
    def _settled(self) -> bool:
        return self._view.watched_for(self._now) > STALE_AFTER

    def _should_be_heard(self, beacon: str) -> bool:
        """A beacon that only moving devices hear may just have nobody near it."""
        site = self._site
        transmitter = self._view.transmitters.get((site.topic_name, beacon))
        if transmitter and transmitter.fixed_listener in self._running:
            return True
        if not site.measured:
            return bool(self._listeners)
        floor, column, row = self._square(beacon)
        around = product([floor], range(column - 1, column + 2), range(row - 1, row + 2))
        places = (place for square in around for place in self._listeners_by_square.get(square, ()))
        return any(math.dist(place, site.places[beacon]) <= _NEAR for place in places)

    def _square(self, anchor: str) -> _Square:
        x, y = self._site.places[anchor]
        return self._site.anchors[anchor].floor, int(x // _NEAR), int(y // _NEAR)

    @cached_property
    def _listeners_by_square(self) -> dict[_Square, list[Point]]:
        places = defaultdict(list)
        for name in self._listeners:
            places[self._square(name)].append(self._site.places[name])
        return places

    def _device_without_agent(self, name: str, condition: Condition) -> Iterator[Finding]:
        agent = self._agents.get(name)
        heard = self._view.unheard_for((self._site.topic_name, name), self._now) <= STALE_AFTER
        if name in self._site.devices and (self._site.devices[name].identities or heard):
            if agent is None or self._now - agent.alive_at > STALE_AFTER:  # another anchor has had time to take over
                advice = "An anchor's agent hosts it: start or upgrade one. With beacons alone, give an agent --track."
                yield Finding(FAULT, name, "nobody hosts this tag, so it is not located", advice, "unhosted_tag")
        elif agent and condition is Condition.OFFLINE:
            verdict = FAULT if agent.role == "host" else WARNING  # a laptop may just have left the network
            advice = "If that machine is on, run `peerfix doctor` there."
            yield Finding(verdict, name, "its agent has died, or lost the broker", advice, "dead_agent")

    def _machine(self, name: str) -> str:
        """What is wrong with a host is said once, and not of each tag that it hosts."""
        return self._running[name].host or name

    def _outdated_agents(self) -> Iterator[Finding]:
        releases = {name: agent.status.release for name, agent in self._running.items() if agent.status}
        newest = max((__version__, *releases.values()), key=_release_order)
        for name, release in releases.items():
            if _release_order(release) < _release_order(newest) and not self._replay:
                advice = "Upgrade peerfix there, and restart its agent."
                yield Finding(WARNING, self._machine(name), "it runs an older peerfix", advice, "outdated_agent")

    def _disagreements(self) -> Iterator[Finding]:
        geometries = {self._machine(name): agent.geometry for name, agent in self._running.items() if agent.geometry}
        networks = {self._machine(name): agent.network for name, agent in self._running.items() if agent.network}
        for name in _differing(geometries, self._site.geometry if self._site.anchors else None):
            advice = "Let it take the served site, by starting it with no --site; or copy the file to it again."
            yield Finding(FAULT, name, "its site has other anchors or bounds", advice, "other_site")
        for name in _differing(networks):
            advice = "Give all agents the same peerfix, and the same --model."
            yield Finding(WARNING, name, "its network differs from that of others", advice, "other_network")

    def _changed_anchors(self) -> Iterator[Finding]:
        reported = {name for agent in self._running.values() for name in agent.changed}
        for name in reported & self._site.anchors.keys():
            advice = "If it was moved, correct its place in the site. What concerns it is being learned again."
            yield Finding(WARNING, name, "it no longer reads like itself", advice, "changed_anchor")
