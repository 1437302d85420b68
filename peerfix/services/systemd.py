"""Running a peerfix command at every boot: its unit, and installing that."""

import asyncio
import getpass
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

import platformdirs

from peerfix.broker.addresses import holds_password
from peerfix.broker.transport import Broker
from peerfix.formats.files import write_secret
from peerfix.services.fleet_view import FleetView
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.site import Site

UNIT_FOLDER = Path("/etc/systemd/system")
_START_SECONDS = 3.0  # a wrong option ends a service sooner than this
_AGENT_SECONDS = 90  # for the slowest Pi to load and connect

# Exit code 2 is peerfix's for a wrong file or setting. 200, 203 and 217 are systemd's for a folder, a program and a
# user that are gone. Starting again mends none of them.
_UNIT = """\
[Unit]
Description=peerfix {command}
After=bluetooth.service network.target
StartLimitIntervalSec=0
{conditions}
[Service]
Type=exec
User={user}
WorkingDirectory={folder}
{environment}ExecStart={line}
Restart=always
RestartSec=2
RestartPreventExitStatus=2 200 203 217
UMask=0077
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Service:
    words: Sequence[str]
    """What follows `peerfix` on the command line."""
    variables: Mapping[str, str] = field(repr=False)
    folder: Path = field(default_factory=Path.cwd)

    def __post_init__(self) -> None:
        if not all(text.isprintable() for text in (*self.words, *self.variables.values(), str(self.folder))):
            raise InputError("a unit cannot hold line breaks or control characters")

    @property
    def name(self) -> str:
        return f"peerfix-{self.words[0]}"

    @property
    def secrets_file(self) -> Path | None:
        """Every user can read a unit, so variables with a password go here. Another command line has another file."""
        if not self._secrets:
            return None
        checksum = zlib.crc32(repr((list(self.words), str(self.folder))).encode())
        return platformdirs.user_state_path("peerfix") / "services" / f"{self.words[0]}-{checksum:08x}.env"

    def save_secrets(self) -> None:
        if path := self.secrets_file:
            write_secret(path, "".join(f"{name}={_quoted(value)}\n" for name, value in self._secrets.items()))

    def unit(self) -> str:
        """systemd reads % as special everywhere, and $ in a command's arguments, even in quotes."""
        secrets = self.secrets_file
        environment = [
            f"Environment={_quoted(f'{name}={value}')}\n"
            for name, value in self.variables.items()
            if name not in self._secrets
        ]
        arguments = [word.replace("$", "$$") for word in ("-m", "peerfix", *self.words)]
        return _UNIT.format(
            command=self.words[0],
            conditions=f"AssertPathExists={secrets}\n" if secrets else "",
            user=getpass.getuser(),
            folder=self.folder,
            environment="".join(environment) + (f"EnvironmentFile={secrets}\n" if secrets else ""),
            line=" ".join(map(_quoted, [sys.executable, *arguments])),
        ).replace("%", "%%")

    @property
    def _secrets(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if "BROKER" in name and holds_password(value)}


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))


def require_systemd() -> None:
    if not shutil.which("systemctl"):
        raise InputError("this machine has no systemd; start the command as its system starts services")


def install(service: Service, folder: Path = UNIT_FOLDER) -> Path:
    """Write the unit, enable it and start it afresh. Returns its path. sudo may ask for a password."""
    path = folder / f"{service.name}.service"
    service.save_secrets()
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, path.name)
        draft.write_text(service.unit(), encoding="utf-8")
        if path.exists() and path.read_bytes() != draft.read_bytes():  # it may have been edited
            _as_root("cp", "-p", str(path), f"{path}.bak")
        _as_root("install", "-D", "-m", "644", str(draft), str(path))
    _as_root("systemctl", "daemon-reload")
    _as_root("systemctl", "enable", "--quiet", service.name)
    _as_root("systemctl", "restart", service.name)
    time.sleep(_START_SECONDS)
    _require_active(service)
    return path


async def await_agent(service: Service, broker: Broker, site: Site, device: str) -> None:
    """Returns once the service's agent is at work on the broker."""
    view = FleetView()
    topics = [
        messages.Address(site.topic_name, device, kind).topic for kind in (messages.STATUS, messages.OBSERVATIONS)
    ]
    async with broker.connect(f"peerfix-service-{token_hex(4)}", lambda *news: view.add(elapsed(), *news)) as session:
        await session.subscribe(topics)
        for _ in range(_AGENT_SECONDS):
            await asyncio.sleep(1)
            agent = view.members(site.topic_name).get(device)
            if agent and agent.condition(elapsed()).running and not agent.host:
                return
            await asyncio.to_thread(_require_active, service)
    raise PeerfixError(f"{service.name} runs, but is not on the broker; `journalctl -u {service.name}` says why")


def _require_active(service: Service) -> None:
    if subprocess.run(["systemctl", "is-active", "--quiet", service.name], check=False).returncode:
        raise PeerfixError(f"{service.name} was installed, but has stopped; `journalctl -u {service.name}` says why")


def _as_root(*command: str) -> None:
    if os.geteuid() != 0:
        command = "sudo", *command
    if code := subprocess.run(command, check=False).returncode:
        raise PeerfixError(f"`{' '.join(command)}` failed with exit code {code}")
