"""`peerfix broker` on a set-up: Mosquitto, the served site, and what members are told of themselves."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex

import msgspec

from peerfix.broker.access import access_topic
from peerfix.broker.members import AGENT_ROLES, Register
from peerfix.broker.mosquitto import confirm_in_force, own_broker, running_mosquitto
from peerfix.broker.reconnect import OnConnected, keep_connected
from peerfix.broker.served import FORGET, read_order_to_forget, site_topic
from peerfix.broker.setup import FORGET_FILE, Setup
from peerfix.broker.site_keeper import SiteKeeper
from peerfix.broker.transport import Publication
from peerfix.broker.watched_site import POLL_EVERY
from peerfix.formats.files import write_secret
from peerfix.shared.adverts import agent_token
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.messages import RADIO, STATUS, Address
from peerfix.shared.site import Site
from peerfix.shared.tasks import task_group

_log = logging.getLogger(__name__)


async def run_secured(setup: Setup, site_file: Path | None, on_ready: Callable[[], None]) -> None:
    """Until cancelled. A `site_file` takes the place of the one that the set-up remembers."""
    keeper = _keeper(setup, site_file)
    async with running_mosquitto(setup), task_group() as group:
        group.create_task(_tell_members(setup, keeper), name="members")
        group.create_task(_keep_order_to_forget(setup), name="order to forget")
        if keeper:
            group.create_task(keeper.run(own_broker(setup)), name="site")
        on_ready()


def _keeper(setup: Setup, given: Path | None) -> SiteKeeper | None:
    file = setup.site_file(given)
    try:
        site = file.load()
        setup.adopt_site(site, file.path)
    except InputError as error:
        if given:
            raise
        if not (last := setup.last_good_site()):
            _log.warning("no site is served, so members need their own copies (%s); name it with --site", error)
            return None
        site = last

    async def on_site(edited: Site) -> None:
        """Permissions first, so that a new anchor or a new tag's host is not turned away."""
        before = setup.read().check_password
        try:
            await asyncio.to_thread(setup.adopt_site, edited, file.path)
            if setup.read().check_password != before:
                await confirm_in_force(setup)
        except (BrokerError, InputError, OSError) as error:
            _log.warning("the permissions do not follow the site: %s", error)

    return SiteKeeper(file, site, guarded=True, on_site=on_site)


async def _tell_members(setup: Setup, keeper: SiteKeeper | None) -> None:
    """Publish each member's access list, and empty what is retained of those who have been shut out."""
    broker, told = own_broker(setup), setup.read()

    async def run_session(on_connected: OnConnected) -> None:
        nonlocal told
        async with broker.connect(f"peerfix-members-{token_hex(4)}", lambda *_: None) as session:
            on_connected()
            await session.publish(_access_lists(told), retain=True)
            while True:
                await asyncio.sleep(POLL_EVERY)
                if (register := setup.read()) != told:
                    await confirm_in_force(setup)
                    await session.publish([*_remains(told, register), *_access_lists(register)], retain=True)
                    if keeper and register.members != told.members:
                        keeper.publish_again()
                    told = register

    await keep_connected(run_session)


async def _keep_order_to_forget(setup: Setup) -> None:
    """Over Mosquitto's restarts, or an agent that missed it would teach the others what they have forgotten."""
    broker, topic, path = own_broker(setup), site_topic(setup.read().site, FORGET), setup.folder / FORGET_FILE

    def deliver(_: str, payload: bytes) -> None:
        if read_order_to_forget(payload) and not (path.exists() and path.read_bytes() == payload):
            write_secret(path, payload)

    async def run_session(on_connected: OnConnected) -> None:
        async with broker.connect(f"peerfix-orders-{token_hex(4)}", deliver) as session:
            await session.subscribe([topic])
            await session.settle()  # a newer order may be there already
            await session.publish([(topic, path.read_bytes())] if path.exists() else [], retain=True)
            on_connected()
            await session.watch()

    await keep_connected(run_session)


def _access_lists(register: Register) -> list[Publication]:
    return [(access_topic(name), msgspec.json.encode(register.access(name))) for name in register.members]


def _remains(before: Register, after: Register) -> list[Publication]:
    """Mosquitto refuses even the last will of a member that may no longer write."""

    def speakers(register: Register) -> set[tuple[str, str]]:
        agents = ((name, member) for name, member in register.members.items() if member.role in AGENT_ROLES)
        return {(id_, member.password_hash) for name, member in agents for id_ in (name, *member.tracks)}

    topics = [access_topic(name) for name in before.members if name not in after.members]
    for id_, _ in sorted(speakers(before) - speakers(after)):
        topics.append(Address(before.site, id_, STATUS).topic)
        topics.append(Address(before.site, id_, RADIO, agent_token(before.site, id_)).topic)
    return [(topic, b"") for topic in topics]
