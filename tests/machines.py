"""Folders that stand in for the machines of a fleet. Each is a home folder with its own services and Bluetooth bus."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PROGRAMS = {
    "systemctl": f'exec "{sys.executable}" "{Path(__file__).with_name("stand_in_systemctl.py")}" "$@"',
    "sudo": 'exec "$@"',
    "ssh": 'export HOME="$MACHINES/${2%.local}"; shift 2; cd; DBUS_SYSTEM_BUS_ADDRESS="unix:path=$HOME/bus" exec "$@"',
    "rsync": 'exec cp "$1" "$2" "$3" "$MACHINES/${4%.local:}"',
}


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class Machines:
    """Leaving the block kills every service."""

    def __init__(self, folder):
        self.folder = folder
        for name, script in _PROGRAMS.items():
            write_program(folder / "bin" / name, script)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid_file in self.folder.glob("*/units/*.pid"):
            with suppress(psutil.NoSuchProcess):
                service = psutil.Process(int(pid_file.read_text()))
                for process in (*service.children(), service):
                    process.kill()

    def home(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def environment(self, name):
        inherited = {key: value for key, value in os.environ.items() if key != "XDG_STATE_HOME"}
        return inherited | {
            "HOME": str(self.home(name)),
            "MACHINES": str(self.folder),
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.home(name)}/bus",
        }

    def type(self, name, line, typed=""):
        """The exit code and all output. Every unit goes to the machine's own folder."""
        line = line.replace("service --install", "service --unit-dir units --install")
        done = subprocess.run(
            ["bash", "-ec", line],
            cwd=self.home(name),
            env=self.environment(name),
            input=typed,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=600,
            check=False,
        )
        return done.returncode, done.stdout

    def service(self, name, command):
        return psutil.Process(int((self.home(name) / f"units/peerfix-{command}.pid").read_text()))
