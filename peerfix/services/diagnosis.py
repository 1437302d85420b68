"""What `peerfix doctor` checks: one machine's set-up, and the fleet. Each fault comes with the way to mend it."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Literal

from peerfix.broker.asking import comes_back
from peerfix.broker.errors import DeniedError, LoginError, NotListeningError
from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.site_feed import SiteFeed
from peerfix.services.findings import FAULT, OK, WARNING, Finding
from peerfix.services.fleet_view import FleetView
from peerfix.services.geometry_checks import check_geometry
from peerfix.services.health import BROKEN_EDIT, check_health, health_topics, is_settled
from peerfix.services.radio_checks import check_radio
from peerfix.services.watching import FollowingSite
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside, stop

_ECHO_WAIT = 5.0  # s
_LOOK_EVERY = 0.5  # s
_BROKER_ADVICE = {
    "mismatch": "The certificate is for other names. Use one that `peerfix broker init --host` was given.",
    "certificate": "This is not the broker that wrote the credentials file. Bring a new file from it.",
    "": "Check the host name and the network; a secured broker needs --credentials.",
}


@dataclass(frozen=True, kw_only=True)
class Doctor:
    broker: MqttBroker
    following_site: FollowingSite
    credentials: Path | None = None
    device: str | None = None
    """By default the credentials' member, if that is one that runs an agent."""
    only: Literal["device", "fleet"] | None = None
    radio: bool = True
    adapter: str | None = None
    sniffer: Path | None = None
    seconds: float = 5.0

    async def findings(self) -> AsyncGenerator[Finding, None]:
        async with AsyncExitStack() as stack:
            try:
                feed = await stack.enter_async_context(self.following_site())
            except BrokerError as error:
                yield _broker_fault(error)
                return
            device = await self._device_to_check(feed.site)
            fleet = None
            if self.only != "device":  # it listens meanwhile
                fleet = asyncio.create_task(check_fleet(feed, self.broker, patient=device is None))
                stack.push_async_callback(stop, fleet)
            for finding in self._check_files(feed):
                yield finding
            if device:
                if self.radio:
                    async for finding in check_radio(feed.site, device, self.adapter, self.sniffer, self.seconds):
                        yield finding
                yield (connection := await check_broker(feed.site, device, self.broker))
                if connection.verdict == FAULT:
                    return
            for finding in await fleet if fleet else ():
                yield _said_to(device, finding)

    def _check_files(self, feed: SiteFeed) -> list[Finding]:
        found = Finding(OK, "site", f"{feed.site.topic_name}, from {feed.path or 'the broker'}")
        secret = [check_secret(self.credentials)] if self.credentials else []
        return [BROKEN_EDIT if feed.outdated else found, *check_geometry(feed.site), *secret]

    async def _device_to_check(self, site: Site) -> str | None:
        if self.only == "fleet":
            return None
        name = self.device or (self.credentials and await _agent_of(self.broker))
        if not name and self.only:
            raise InputError("say which device this is, with --id or its own credentials")
        try:
            return site.id_of(name) if name else None
        except ValueError as error:
            raise InputError(str(error)) from None


async def _agent_of(broker: MqttBroker) -> str | None:
    """Where the broker does not tell the role, only the names that `peerfix broker init` gives are no agent's."""
    try:
        async with broker.connect(_client_id(), lambda *_: None) as session:
            await session.require()
            access = session.access
    except BrokerError:
        access = None
    runs_agent = access.role == "device" if access else broker.username not in ("admin", "viewer", "replay")
    return broker.username if runs_agent else None


def _said_to(device: str | None, finding: Finding) -> Finding:
    if (finding.subject, finding.kind) == (device, "dead_agent"):
        return finding._replace(advice="That is this machine. `peerfix service --install agent ...` starts it.")
    return finding


def _client_id() -> str:
    return f"peerfix-doctor-{token_hex(4)}"


def check_secret(path: Path) -> Finding:
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        return Finding(FAULT, "credentials", f"others can read {path}", f"Run `chmod 600 {path}`.", "exposed")
    return Finding(OK, "credentials", f"{path} is private")


async def check_broker(site: Site, device: str, broker: MqttBroker) -> Finding:
    """Sends this device a notice from itself, which a running agent ignores. Not every broker tells what it denies."""
    topic = messages.Address(site.topic_name, device, messages.HEARD, device).topic
    notice = messages.encode(messages.Heard(messages.VERSION, []))
    advice = "use the credentials that were made for this id, and the broker's own site name."
    try:
        if await comes_back(broker, _client_id(), topic, notice, _ECHO_WAIT):
            return Finding(OK, "broker", f"{broker} takes and delivers this device's messages")
    except DeniedError as error:
        advice = str(error)
    except BrokerError as error:
        return _broker_fault(error)
    detail = f"connected, but may not publish as {device} in {site.topic_name}"
    return Finding(FAULT, "broker", detail, advice[0].upper() + advice[1:], "denied")


def _broker_fault(error: BrokerError) -> Finding:
    if isinstance(error, DeniedError):
        return Finding(FAULT, "broker", str(error), kind="denied")
    if isinstance(error, LoginError):
        advice = "The credentials are revoked, mistyped or missing. Bring a new file from `peerfix broker add ID`."
        return Finding(FAULT, "broker", str(error), advice, "login")
    if isinstance(error, NotListeningError):
        advice = "Nothing listens there. Start `peerfix broker` on that machine, and check its firewall."
        return Finding(FAULT, "broker", str(error), advice, "disconnected")
    advice = next(advice for sign, advice in _BROKER_ADVICE.items() if sign in str(error).lower())
    return Finding(FAULT, "broker", str(error), advice, "disconnected")


async def check_fleet(feed: SiteFeed, broker: MqttBroker, patient: bool = True) -> list[Finding]:
    """Listens until each member's health is known, which takes 12 to 25 s.

    A `patient` check does so even on a broker that holds no agent's status. Otherwise the fleet is taken to be new.
    """
    view, topics = FleetView(), health_topics(feed.site)
    try:
        async with broker.connect(_client_id(), lambda *message: view.add(elapsed(), *message)) as session:
            await session.require(read=topics)
            await session.subscribe(topics)
            await session.settle()
            view.note_connection(elapsed(), True)
            async with alongside(session.watch(), "connection"):
                while not is_settled(view, feed.site, elapsed()):
                    await asyncio.sleep(_LOOK_EVERY)
                    if not (patient or view.devices):
                        return [Finding(WARNING, "fleet", "no agent is on the broker yet", kind="no_agents")]
    except BrokerError as error:
        return [_broker_fault(error)]
    now = elapsed()
    running = sum(device.condition(now).running for device in view.devices.values())
    if not running:
        summary = Finding(FAULT, "fleet", "no agent runs", "Start the agents; check the site's name.", "no_agents")
        return [summary, *check_health(view, feed.site, now)]
    return check_health(view, feed.site, now) or [Finding(OK, "fleet", f"{running} agents run, and none has a problem")]
