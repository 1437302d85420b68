"""As much of systemctl as `peerfix service` uses. It runs the units in `~/units`, and nothing of the real machine's."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil

UNITS = Path.home() / "units"


def process_of(name):
    try:
        process = psutil.Process(int((UNITS / f"{name}.pid").read_text()))
        return None if process.status() == psutil.STATUS_ZOMBIE else process
    except (FileNotFoundError, psutil.NoSuchProcess):
        return None


def start(name):
    """As systemd does: from the unit that was last loaded, and with none of the caller's settings."""
    lines = (UNITS / f"{name}.loaded").read_text().replace("%%", "%").splitlines()
    unit = [line.split("=", 1) for line in lines if "=" in line]
    assignments = [value for key, value in unit if key == "Environment"]
    assignments += [Path(value).read_text() for key, value in unit if key == "EnvironmentFile"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PEERFIX_", "XDG_"))}
    environment |= dict(word.split("=", 1) for word in shlex.split(" ".join(assignments)))
    with (UNITS / f"{name}.log").open("a") as log:
        child = subprocess.Popen(
            shlex.split(dict(unit)["ExecStart"].replace("$$", "$")),
            cwd=dict(unit)["WorkingDirectory"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (UNITS / f"{name}.pid").write_text(str(child.pid))


def main(verb, name=None):
    if verb == "daemon-reload":
        for unit in UNITS.glob("*.service"):
            unit.with_suffix(".loaded").write_text(unit.read_text())
    elif verb == "enable":
        (UNITS / f"{name}.enabled").write_text((UNITS / f"{name}.service").read_text())
    elif verb == "is-active":
        sys.exit(0 if process_of(name) else 3)
    else:
        assert verb in ("restart", "stop")
        if process := process_of(name):
            process.send_signal(signal.SIGTERM)
            psutil.wait_procs([process], timeout=5)
        if verb == "restart":
            start(name)


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--quiet"))
