"""Run Mosquitto on a set-up, and have it follow changes of membership."""

import asyncio
import getpass
import logging
import os
import shutil
import signal
from contextlib import suppress

from peerfix.broker import setup as files
from peerfix.broker.setup import Setup
from peerfix.formats.files import write_secret
from peerfix.shared.errors import BrokerError
from peerfix.shared.messages import MAX_PAYLOAD_BYTES

_CONFIGURATION_FILE = "mosquitto.conf"
_CHECK_EVERY = 0.5  # s
_log = logging.getLogger(__name__)


def find_mosquitto() -> str | None:
    """Debian and Homebrew keep it in an sbin, which a user's path may lack."""
    folders = os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"
    return shutil.which("mosquitto", path=os.pathsep.join(folders))


def write_configuration(setup: Setup) -> None:
    """Paths are relative, so the folder can be moved; Mosquitto runs inside it."""
    setup.write_access_files()
    lines = [
        "# Written by `peerfix broker` at each start; changes here are lost.",
        f"user {getpass.getuser()}",
        "allow_anonymous false",
        f"password_file {files.PASSWORDS_FILE}",
        f"acl_file {files.ACL_FILE}",
        "persistence false",
        "set_tcp_nodelay true",
        f"max_packet_size {MAX_PAYLOAD_BYTES + 1024}",
        f"listener {setup.roll.port} {setup.roll.bind}".strip(),
        f"certfile {files.CERTIFICATE_FILE}",
        f"keyfile {files.KEY_FILE}",
    ]
    write_secret(setup.folder / _CONFIGURATION_FILE, "\n".join(lines) + "\n")


async def run_mosquitto(setup: Setup) -> None:
    """Until cancelled. On a reload Mosquitto also throws off clients whose passwords are gone."""
    program = find_mosquitto()
    if not program:
        raise BrokerError("Mosquitto is not installed; on Debian or Raspberry Pi OS run `sudo apt install mosquitto`")
    write_configuration(setup)
    members = setup.folder / files.MEMBERS_FILE
    loaded = members.read_bytes()
    process = await asyncio.create_subprocess_exec(program, "-c", _CONFIGURATION_FILE, cwd=setup.folder)
    try:
        while process.returncode is None:
            await asyncio.sleep(_CHECK_EVERY)
            if loaded != (loaded := members.read_bytes()):
                _log.info("the members have changed; reloading")
                process.send_signal(signal.SIGHUP)
        raise BrokerError(f"Mosquitto stopped with exit code {process.returncode}")
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
