"""What runs inside the virtual machine: the daemons, two unchanged agents, and a watcher at their broker."""

import json
import math
import os
import queue
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from controller import Air, Beacon
from paho.mqtt.client import CallbackAPIVersion, Client

WORK = Path(os.environ["GUEST_WORK"])  # only set in the guest: this mounts things and starts daemons
WORLD = json.loads((WORK / "world.json").read_text())
AGENTS = {"pi": "hci0", "laptop": "hci1"}
PATIENCE = 120  # s of the guest's own time
_DEBIAN = WORK / "debian"
_ADDRESSES = {"pi": "00:AD:00:00:00:01", "laptop": "00:AD:00:00:00:02"}
_BUS = "unix:path=/run/dbus/system_bus_socket"
_BEACON_INTERVAL = 0.3  # s
_NEAR = 3.0  # m; the middle of the room is 4.7 m from either device


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.2)


class Guest:
    def __init__(self):
        self._children, self._messages = [], queue.Queue()
        beacons = [
            Beacon(name, bytes([number, 0, 0, 0, 0xBE, 0]), bytes.fromhex(data), _BEACON_INTERVAL)
            for number, (name, data) in enumerate(WORLD["beacons"].items())
        ]
        self._air, self.controllers = Air(beacons, WORLD["levels"]), {}
        self._agents = {}
        Path("/run/dbus").mkdir(exist_ok=True)
        for folder in ("dev", "proc", "run", "sys"):
            subprocess.run(["mount", "--bind", f"/{folder}", _DEBIAN / folder], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "state", _DEBIAN / "var/lib/bluetooth"], check=True)
        self._start("dbus", "dbus-daemon", "--session", "--nofork", f"--address={_BUS}")
        self._start("mosquitto", "mosquitto")
        eventually(lambda: "running" in self.log("mosquitto") and Path("/run/dbus/system_bus_socket").exists(), "both")
        self._watcher = Client(CallbackAPIVersion.VERSION2)
        self._watcher.on_message = lambda _, __, message: self._messages.put(message)
        self._watcher.connect("127.0.0.1")
        self._watcher.subscribe([("peerfix/room/+/position", 0), ("peerfix/room/+/observations", 0)])
        self._watcher.loop_start()

    def close(self):
        self._watcher.disconnect()
        for child in self._children:
            child.kill()
        for name in ("bluetoothd", *AGENTS, "doctor"):
            print(f"\n--- {name}\n{self.log(name)}")

    def log(self, name):
        path = Path(f"/run/{name}.log")
        return path.read_text() if path.exists() else ""

    def _start(self, name, *command, stdin=subprocess.DEVNULL):
        with Path(f"/run/{name}.log").open("a") as log:
            self._children.append(subprocess.Popen(command, stdin=stdin, stdout=log, stderr=log))
        return self._children[-1]

    def start_bluetoothd(self):
        self.bluetoothd = self._start("bluetoothd", "chroot", _DEBIAN, "/usr/libexec/bluetooth/bluetoothd", "-n")

    def bluetoothctl(self, name, *lines):
        """A session of BlueZ's own client, which goes on until it is killed."""
        Path("/run/bluetoothctl.log").unlink(missing_ok=True)
        child = self._start("bluetoothctl", "chroot", _DEBIAN, "bluetoothctl", stdin=subprocess.PIPE)
        eventually(lambda: "Agent registered" in self.log("bluetoothctl"), "bluetoothctl to be ready")
        child.stdin.write("\n".join([f"select {_ADDRESSES[name]}", *lines, ""]).encode())
        child.stdin.flush()
        return child

    def start_agent(self, name):
        self._agents[name] = self._start(name, *self._peerfix("agent", name))

    def stop_agent(self, name):
        """It must leave the adapter idle."""
        self._agents[name].terminate()
        assert self._agents[name].wait(PATIENCE) == 0
        controller = self.controllers[name]
        eventually(lambda: not (controller.scanning or controller.advertising), "the adapter to fall idle")

    def doctor(self, name):
        self._start("doctor", *self._peerfix("doctor", name), "--only", "device").wait(PATIENCE)
        return self.log("doctor")

    def _peerfix(self, command, name):
        options = "--site", WORK / "site.toml", "--id", name, "--adapter", AGENTS[name], "--broker", "mqtt://127.0.0.1"
        return sys.executable, "-m", "peerfix", command, *options

    def plug_in(self, name):
        self.controllers[name] = self._air.plug_in(name, bytes.fromhex(_ADDRESSES[name].replace(":", ""))[::-1])
        assert self.controllers[name].adapter == AGENTS[name]

    def mark_as_broadcom(self, name):
        """The driver of a Pi's chip sets this quirk, and the kernel then defeats the duplicate filter itself."""
        quirk = Path("/sys/kernel/debug/bluetooth", AGENTS[name], "quirk_strict_duplicate_filter")

        def taken():
            with suppress(OSError):  # until the kernel has set the adapter up and put it down again
                return quirk.write_text("Y")

        eventually(taken, "the quirk to be taken")

    def unplug(self, name):
        self._air.unplug(self.controllers.pop(name))
        eventually(lambda: not Path("/sys/class/bluetooth", AGENTS[name]).exists(), "the adapter to go")

    def block(self, name, blocked):
        (switch,) = Path("/sys/class/bluetooth", AGENTS[name]).glob("rfkill*/soft")
        switch.write_text(str(int(blocked)))

    def until_they_locate_each_other(self):
        """From now on, each agent must hear the other in 3 of 6 ticks running, then be placed well with its help.

        A duplicate filter left to itself would let one packet through in 10 s.
        """
        while not self._messages.empty():
            self._messages.get()
        heard, errors = {name: [] for name in AGENTS}, dict.fromkeys(AGENTS, math.inf)
        deadline = time.monotonic() + PATIENCE
        while max(errors.values()) > _NEAR:
            assert time.monotonic() < deadline, f"errors in m: {errors}; heard the other: {heard}"
            message = self._messages.get(timeout=PATIENCE)
            _, _, name, kind = message.topic.split("/")
            (other,) = set(AGENTS) - {name}
            if kind == "observations":
                heard[name].append(other in msgspec.msgpack.decode(message.payload)["readings"])
            elif sum(heard[name][-6:]) >= 3 and other in (fix := json.loads(message.payload)).get("neighbours", ()):
                errors[name] = min(errors[name], math.dist((fix["x"], fix["y"]), WORLD["truth"][name]))
        print(f"errors in m: {errors}")
