"""Changing who is on a secured broker, and seeing who is there."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from peerfix.broker.errors import NotListeningError
from peerfix.broker.members import AGENT_ROLES, Member, Role
from peerfix.broker.mosquitto import own_broker, write_configuration
from peerfix.broker.setup import Setup
from peerfix.formats.site_file import load_site
from peerfix.shared import messages
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Status
from peerfix.shared.site import Site
from peerfix.shared.typos import typo_hint

_STANDING_ROLES: tuple[Role, ...] = ("admin", "viewer", "replay")
_HOSTED_STATUS_WAIT = 2.5  # s: those are repeated, not retained
_log = logging.getLogger(__name__)


class Presence(NamedTuple):
    name: str
    member: Member
    condition: str
    """Empty if it cannot be told: only agents announce themselves."""
    hosts: list[str]


def initialise(folder: Path, site_file: Path, hosts: Sequence[str], port: int, bind: str) -> Setup:
    """With a member for each of the standing roles, under that role's name."""
    site, machine = load_site(site_file), socket.gethostname().split(".")[0]
    names = [*hosts, f"{machine}.local", machine, "localhost", "127.0.0.1"]
    setup = Setup.create(folder, site.topic_name, names, port, bind)
    setup.adopt_site(site, site_file)
    for role in _STANDING_ROLES:
        setup.add([f"{role}-of-site" if site.resolve(role) else role], role)
    write_configuration(setup)
    return setup


def current_site(setup: Setup) -> Site | None:
    """The set-up's site file as it is now; else, with a warning, the last good one."""
    try:
        return setup.site_file().load()
    except InputError as error:
        if last := setup.last_good_site():
            _log.warning("%s; the last good site is served in its place", error)
        return last


def unenrolled_anchors(setup: Setup, site: Site | None) -> list[str]:
    """But for those with identities, which are beacons or gateways and run no agent."""
    if not site:
        raise InputError("this set-up knows no site file; name it once with `peerfix broker --site FILE`", setup.folder)
    owners = setup.read().owners()
    return [name for name, anchor in site.anchors.items() if name.lower() not in owners and not anchor.identities]


def as_in_site(site: Site | None, ids: Sequence[str]) -> list[str]:
    """Spelled as the site spells them, as their agents will. Likely typos are pointed out."""
    if not site:
        return list(ids)
    for id_ in ids:
        if hint := typo_hint(site, id_):
            _log.warning(hint)
    return [site.resolve(id_) or id_ for id_ in ids]


async def presences(setup: Setup) -> tuple[list[Presence], bool]:
    """Each member, and whether the broker runs."""
    register = setup.read()
    statuses: dict[str, Status] = {}

    def deliver(topic: str, payload: bytes) -> None:
        with suppress(messages.BadMessageError):
            address, status = messages.read(topic, payload)
            if isinstance(status, Status):
                statuses[address.device] = status

    running = False
    with suppress(NotListeningError):
        async with own_broker(setup).connect(f"peerfix-list-{token_hex(4)}", deliver) as session:
            await session.subscribe([messages.Address(register.site, "+", messages.STATUS).topic])
            await session.settle()
            await asyncio.sleep(_HOSTED_STATUS_WAIT if register.devices and statuses else 0)
            running = True
    hosted: dict[str | None, list[str]] = {}
    for device, status in sorted(statuses.items()):
        hosted.setdefault(status.host, []).append(device)

    def condition(name: str, member: Member) -> str:
        if not running or member.role not in AGENT_ROLES:
            return ""
        return (
            "online" if any(id_ in statuses and statuses[id_].online for id_ in (name, *member.tracks)) else "offline"
        )

    members = register.members.items()
    return [Presence(name, member, condition(name, member), hosted.get(name, [])) for name, member in members], running
