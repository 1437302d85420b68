"""Typing a page of the manual into one of the `Machines`.

`python3 -m venv` and `pip` are stand-ins that put this checkout's command in place. With REAL_INSTALL set they are the
real ones, which takes minutes and a package index. `nano` saves what is typed, and `apt` does nothing.
"""

import os
import re
import sys
from pathlib import Path

from machines import write_program

ROOT = Path(__file__).parents[1]
_PROGRAMS = {"nano": 'cat > "$1"', "apt": ":"}
_INSTALLERS = {
    "python3": 'mkdir -p "$3/bin"; echo "PATH=\'$(realpath "$3")/bin\':\\$PATH" > "$3/bin/activate"',
    "pip": 'test -f "$2/pyproject.toml" && cp "$MACHINES/bin/installed" "${PATH%%:*}/peerfix"',
    "installed": f'exec "{sys.executable}" -P -m peerfix "$@"',
}


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(text):
    return "".join(blocks(text, "sh")).splitlines()


class Terminal:
    """Each line gets a new shell, so the lines that changed the shell itself are repeated before it."""

    def __init__(self, machines, name, folder="."):
        self._machines, self._name, self._state = machines, name, [f'cd "{folder}"']
        real = os.environ.get("REAL_INSTALL")
        if real:
            self._state.append("unset PYTHONPATH")
        for program, script in (_PROGRAMS if real else _PROGRAMS | _INSTALLERS).items():
            write_program(machines.folder / "bin" / program, script)

    def attempt(self, line, typed=""):
        """The exit code and all output."""
        code, printed = self._machines.type(self._name, "\n".join([*self._state, line]), typed)
        print(f"$ {line}\n{printed}")
        if re.search(r"^\. |^export |\bcd ", line):
            self._state.append(line)
        return code, printed

    def type(self, line, typed=""):
        """All output of a line that must succeed."""
        code, printed = self.attempt(line, typed)
        assert code == 0, line
        return printed

    def command_for(self, line):
        """For a `Process`, if the line does not end."""
        variables = self._machines.environment(self._name)
        settings = [f"{name}={variables[name]}" for name in ("HOME", "PATH", "DBUS_SYSTEM_BUS_ADDRESS")]
        return "env", *settings, "bash", "-ec", "\n".join(["cd", *self._state, f"exec {line}"])


def await_row(screen, pattern):
    """In the tables that `watch` prints from now on."""
    screen.skip_ahead()
    assert any(re.search(pattern, screen.line()) for _ in range(1000)), pattern
