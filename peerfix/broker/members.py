"""Who is on a secured broker, and what each role may read and write."""

from functools import cached_property
from typing import Literal

import msgspec

from peerfix.broker import served
from peerfix.broker.access import Access, access_topic
from peerfix.broker.served import site_topic
from peerfix.shared.messages import (
    GATEWAY_TOPICS,
    HA_DISCOVERY,
    HA_STATES,
    HEARD,
    LEARNED,
    MARK,
    MARKED,
    OBSERVATIONS,
    POSITION,
    PROXIES,
    RADIO,
    ROOT,
    SITE_ROOT,
    STATE,
    STATUS,
)

Role = Literal["device", "admin", "viewer", "replay", "homeassistant", "gateway", "bridge"]
AGENT_ROLES = ("device", "bridge")
_FOR_NEIGHBOURS = (STATE, OBSERVATIONS, STATUS, f"{RADIO}/+", LEARNED)
_FROM_AGENTS = (*_FOR_NEIGHBOURS, f"{HEARD}/+", POSITION, MARKED)
_GATEWAY_ROOTS = sorted({f"{topic.partition('/')[0]}/#" for topic in GATEWAY_TOPICS})
_Rules = tuple[list[str], list[str]]
"""Filters to read, and to write."""


class Member(msgspec.Struct):
    role: Role
    password_hash: str
    tracks: list[str] = []


class Register(msgspec.Struct, dict=True):
    """A set-up's `members.json`. What has a default was not in version 1."""

    version: int
    site: str
    host: str
    port: int
    bind: str
    members: dict[str, Member]
    site_file: str = ""
    """Relative to the set-up's folder."""
    anchors: list[str] = []
    devices: list[str] = []
    """These two as in the site that was served last."""
    keeper_password: str = ""
    """With which `peerfix broker` logs in to its own Mosquitto."""
    check_password: str = ""
    """New at each change, so a login with it proves that Mosquitto has read the change."""

    @property
    def replay_site(self) -> str:
        return f"{self.site[:56]}-replay"

    def owners(self) -> dict[str, str]:
        """By an id in lower case, the member that has that name or speaks for it."""
        return {id_.lower(): name for name, member in self.members.items() for id_ in (name, *member.tracks)}

    def access(self, name: str) -> Access:
        member = self.members[name]
        read, write = self._agent_rules(name, member) if member.role in AGENT_ROLES else self._rules(member.role)
        if member.role != "gateway":
            read += [site_topic(self.site, kind) for kind in (served.PUBLIC, f"{served.PICTURE}/+", served.FORGET)]
        return Access(member=name, role=member.role, site=self.site, read=[*read, access_topic(name)], write=write)

    def keeper_rules(self) -> _Rules:
        statuses = [self._topic("+", STATUS), self._topic("+", RADIO, "+")]
        return [f"{SITE_ROOT}/#", *statuses], [f"{SITE_ROOT}/#", *statuses]

    @cached_property
    def _tags(self) -> list[str]:
        """The listed devices that anchors may host. One that is a member runs its own agent."""
        members = {name.lower() for name in self.members}
        return [device for device in self.devices if device.lower() not in members]

    def _topic(self, *parts: str) -> str:
        return "/".join((ROOT, self.site, *parts))

    def _rules(self, role: Role) -> _Rules:
        site = self.site
        if role == "admin":
            asks = [site_topic(site, served.EDIT), site_topic(site, served.LOOK, "+"), self._topic("+", MARK)]
            asks.append(site_topic(site, served.FORGET))
            return [f"{ROOT}/#", site_topic(site, "#"), *_GATEWAY_ROOTS, f"{PROXIES}/#"], asks
        if role == "viewer":
            return [f"{ROOT}/#"], []
        if role == "replay":
            return [f"{ROOT}/{self.replay_site}/#"], [f"{ROOT}/{self.replay_site}/#"]
        if role == "gateway":
            return [*_GATEWAY_ROOTS], [*_GATEWAY_ROOTS]
        own = [f"{root}/#" for root in (HA_DISCOVERY, HA_STATES, PROXIES)]  # also for Home Assistant itself
        return [self._topic("#"), *own], [*own, self._topic("+", MARK)]

    def _agent_rules(self, name: str, member: Member) -> _Rules:
        """Mosquitto tries a member's rules in turn, so the busiest come first."""
        ids = [name, *member.tracks]
        anchors = [id_ for id_ in ids if id_ in self.anchors]
        speaks_for_all = member.role == "bridge" and not member.tracks
        read = [self._topic("+", kind) for kind in _FOR_NEIGHBOURS]
        write = [self._topic(id_, "#") for id_ in ids]
        if speaks_for_all:
            write += [self._topic("+", kind) for kind in _FROM_AGENTS]
        elif anchors:
            write += [self._topic(tag, "#") for tag in self._tags if tag not in ids]
        for id_ in ["+"] if anchors or speaks_for_all else ids:
            read += [self._topic("+", HEARD, id_), self._topic(id_, MARK), self._topic(id_, MARKED)]
        if anchors or member.role == "bridge":  # which hear phones, and so must resolve their addresses
            read.append(site_topic(self.site, served.KEYED))
        for anchor in ["+"] if speaks_for_all else anchors:
            read.append(site_topic(self.site, served.LOOK, anchor))
            write.append(site_topic(self.site, served.SEEN, anchor))
        if member.role == "bridge":
            read += [*_GATEWAY_ROOTS, f"{PROXIES}/#"]
            write.append(f"{PROXIES}/#")
        return read, write
