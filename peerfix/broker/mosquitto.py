"""Run Mosquitto on a set-up, have it follow changes of membership, and prove that it has."""

import asyncio
import ctypes
import getpass
import logging
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from secrets import token_hex

from peerfix.broker import setup as files
from peerfix.broker.addresses import Node
from peerfix.broker.credentials import Credentials
from peerfix.broker.errors import NotListeningError
from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.served import MAX_SERVED_BYTES
from peerfix.broker.setup import CHECKER, KEEPER, Setup
from peerfix.formats.files import write_secret
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.tasks import alongside

RELOAD_WAIT = 8.0  # s
_CONFIGURATION_FILE = "mosquitto.conf"
_CHECK_EVERY = 0.2  # s
_PR_SET_PDEATHSIG = 1  # from Linux's prctl.h
_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # by the address that is bound
_log = logging.getLogger(__name__)


def find_mosquitto() -> str:
    if sys.platform == "win32":
        raise InputError(
            "the secured broker cannot run on Windows, where Mosquitto cannot be told of a revocation; "
            "run it on a Pi, or on another machine with Linux or macOS"
        )
    # Debian and Homebrew keep it in an sbin, which a user's path may lack.
    folders = os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"
    if program := shutil.which("mosquitto", path=os.pathsep.join(folders)):
        return program
    raise BrokerError("Mosquitto is not installed; on Debian or Raspberry Pi OS run `sudo apt install mosquitto`")


def write_configuration(setup: Setup) -> None:
    """Paths are relative, so the folder can be moved; Mosquitto runs inside it."""
    setup.write_access_files()
    register = setup.read()
    lines = [
        "# Written by `peerfix broker` at each start; changes here are lost.",
        f"user {getpass.getuser()}",
        "allow_anonymous false",
        f"password_file {files.PASSWORDS_FILE}",
        f"acl_file {files.ACL_FILE}",
        "persistence false",
        "set_tcp_nodelay true",
        f"max_packet_size {MAX_SERVED_BYTES + 1024}",
        f"listener {register.port} {register.bind}".strip(),
        f"certfile {files.CERTIFICATE_FILE}",
        f"keyfile {files.KEY_FILE}",
    ]
    write_secret(setup.folder / _CONFIGURATION_FILE, "\n".join(lines) + "\n")


def own_broker(setup: Setup, username: str = KEEPER) -> MqttBroker:
    """The set-up's Mosquitto, from its own machine."""
    register = setup.read()
    url = str(Node(True, _LOOPBACK.get(register.bind, register.bind), register.port))
    password = register.keeper_password if username == KEEPER else register.check_password
    broker = MqttBroker(credentials=Credentials(broker=url, username=username, password=password, ca=setup.authority))
    if broker.tls:  # the certificate may not name this address, but its authority has signed no other
        broker.tls.check_hostname = False
    return broker


async def confirm_in_force(setup: Setup) -> bool:
    """Wait until Mosquitto goes by the set-up as it is now. False if none runs; `BrokerError` if one does not."""
    cause = "no answer"
    with suppress(TimeoutError):
        async with asyncio.timeout(RELOAD_WAIT):
            while True:
                await asyncio.sleep(2 * _CHECK_EVERY)  # Mosquitto logs each attempt that comes too early
                try:
                    await _log_in(own_broker(setup, CHECKER))
                    return True
                except NotListeningError:
                    return False
                except BrokerError as error:
                    cause = str(error)
    raise BrokerError(
        f"the Mosquitto on port {setup.read().port} has not read the change, and goes by the old rules ({cause}). "
        "No `peerfix broker` seems to look after it: stop that Mosquitto, then start `peerfix broker`"
    )


@asynccontextmanager
async def running_mosquitto(setup: Setup) -> AsyncIterator[None]:
    """The block begins once it takes logins, and fails if it stops."""
    program = find_mosquitto()
    write_configuration(setup)
    loaded = (setup.folder / files.MEMBERS_FILE).read_bytes()
    process = await asyncio.create_subprocess_exec(
        program, "-c", _CONFIGURATION_FILE, cwd=setup.folder, preexec_fn=_dying_with_its_parent()
    )
    try:
        async with alongside(_fail_on_exit(process, setup.read().port), "mosquitto"):
            await _await_start(setup)  # until then, the signal to reload would kill it
            async with alongside(_reload_on_change(process, setup, loaded), "members"):
                yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


def _dying_with_its_parent() -> Callable[[], object] | None:
    """After `kill -9`, a Mosquitto that lived on would never hear of a revocation. Only Linux can prevent that."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM) if sys.platform == "linux" else None


async def _log_in(broker: MqttBroker) -> None:
    async with broker.connect(f"peerfix-check-{token_hex(4)}", lambda *_: None):
        pass


async def _await_start(setup: Setup) -> None:
    while True:
        await asyncio.sleep(_CHECK_EVERY / 2)
        with suppress(BrokerError):
            return await _log_in(own_broker(setup))


async def _fail_on_exit(process: asyncio.subprocess.Process, port: int) -> None:
    code = await process.wait()
    hint = f"; if it says that the address is in use, stop what listens on port {port}" if code == 1 else ""
    raise BrokerError(f"Mosquitto stopped with exit code {code}{hint}")


async def _reload_on_change(process: asyncio.subprocess.Process, setup: Setup, loaded: bytes) -> None:
    """On a reload Mosquitto also throws off clients whose passwords are gone."""
    while True:
        if loaded != (loaded := (setup.folder / files.MEMBERS_FILE).read_bytes()):
            _log.info("the members or their permissions have changed; reloading")
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGHUP)
        await asyncio.sleep(_CHECK_EVERY)
