"""Real processes for the tests to talk to, and a noise-free room."""

import contextlib
import getpass
import io
import itertools
import json
import math
import os
import queue
import random
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

import dpkt
import paho.mqtt.client as mqtt
import pytest

from peerfix.formats.frames import advertising_crc
from peerfix.shared.observations import Observation
from peerfix.shared.site import Anchor, Bounds, Site

CORNERS = {"a": Anchor(0, 0), "b": Anchor(10, 0), "c": Anchor(10, 8), "d": Anchor(0, 8)}
ROOM = Site("room", Bounds(0, 0, 10, 8), CORNERS)
PEERFIX = [sys.executable, "-m", "peerfix"]

ADDRESS = "c0:ff:ee:00:00:01"
IBEACON = bytes.fromhex("0201061aff4c000215") + bytes(range(16)) + bytes.fromhex("00010102c5")
EDDYSTONE = bytes.fromhex("0303aafe1716aafe00e7") + bytes(range(16)) + bytes(2)
NAMED_SITE = f"""name = "room"
bounds = [[0, 0], [10, 8]]
anchors.a = {{x = 0, y = 0, identities = ["ibeacon:000102030405060708090a0b0c0d0e0f:1:258"]}}
anchors.b = {{x = 10, y = 0, identities = ["eddystone:00010203040506070809:0a0b0c0d0e0f"]}}
anchors.c = {{x = 10, y = 8, identities = ["{ADDRESS}"]}}
"""


def sniffed(frequency, rssi, data, address=ADDRESS):
    """A frame as Ubertooth writes it."""
    pdu = bytes([0x42, 6 + len(data)]) + bytes.fromhex(address.replace(":", ""))[::-1] + data
    return struct.pack("<Bb6xH", frequency, rssi, 3) + bytes.fromhex("d6be898e") + pdu + advertising_crc(pdu)


def pcap(link_type, frames, module=dpkt.pcap):
    file = io.BytesIO()
    writer = module.Writer(file, linktype=link_type)
    for second, frame in enumerate(frames):
        writer.writepkt(frame, second)
    return file.getvalue()


def level(here, there, rssi_1m=-59.0):
    return rssi_1m - 21 * math.log10(max(math.dist(here, there), 0.1))


def hear_anchors(now, place, site=ROOM):
    return [Observation(now, name, level(place, (a.x, a.y))) for name, a in site.anchors.items()]


def need(name):
    """The path of a program. Without it the test is skipped, except in CI."""
    program = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        assert not os.environ.get("CI"), f"CI must have {name}"
        pytest.skip(f"{name} is not installed")
    return program


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


_PORTS = itertools.cycle(random.sample(range(20_000, 32_768), 5000))


def free_port():
    """Port 0 would not do: the kernel can give the same port twice, or to an outgoing connection meanwhile."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def wait_for_port(port):
    deadline = time.monotonic() + 30
    while True:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return
        except OSError:
            assert time.monotonic() < deadline, f"nothing listens on port {port}"
            time.sleep(0.05)


class Mosquitto:
    def __init__(self, program, folder, access_list=None):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        configuration = folder / "mosquitto.conf"
        settings = f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        if access_list:
            (folder / "acl").write_text(access_list)
            settings += f"user {getpass.getuser()}\nacl_file {folder / 'acl'}\n"  # as root it would become another
        configuration.write_text(settings)
        self._command = [program, "-c", configuration]

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for_port(self.port)

    def freeze(self, seconds):
        self._process.send_signal(signal.SIGSTOP)
        threading.Timer(seconds, self._process.send_signal, [signal.SIGCONT]).start()

    def retained(self):
        """The payloads that a new subscriber is handed, a line each."""
        payloads, client = queue.Queue(), mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: payloads.put(message.payload if message.retain else b"")
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.publish("sentinel", b"x")
        client.loop_start()
        try:
            return b"".join(payload + b"\n" for payload in iter(lambda: payloads.get(timeout=60), b""))
        finally:
            client.disconnect()
            client.loop_stop()

    def stop(self):
        self._process.kill()
        self._process.wait()


class Process:
    """A child whose lines of output can be awaited. Leaving the block kills it."""

    def __init__(self, *command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.child = subprocess.Popen([str(part) for part in command], text=True, **pipes)
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=lambda: [*map(self._lines.put, self.child.stdout)], daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()

    def line(self, timeout=60):
        return self._lines.get(timeout=timeout)

    def until(self, wanted):
        """The first line of JSON that `wanted` accepts."""
        deadline = time.monotonic() + 60
        while not wanted(found := json.loads(self.line(max(deadline - time.monotonic(), 0)))):
            assert time.monotonic() < deadline
        return found

    def logs(self, text):
        """Whether this comes on standard error. A child that has not said it in a minute is killed."""
        watchdog = threading.Timer(60, self.child.kill)
        watchdog.start()
        try:
            return any(text in line for line in self.child.stderr)
        finally:
            watchdog.cancel()

    def keep_feeding(self, levels):
        """Type the lines of an agent's source, until the child ends. `levels()` gives each transmitter's."""

        def feed():
            with contextlib.suppress(OSError, ValueError):
                while self.child.poll() is None:
                    self.child.stdin.write("".join(f"{far},{rssi:.0f}\n" for far, rssi in levels().items()))
                    self.child.stdin.flush()
                    time.sleep(0.25)

        threading.Thread(target=feed, daemon=True).start()

    def skip_ahead(self):
        """Forget what has been printed so far."""
        while not self._lines.empty():
            self._lines.get()

    def rest(self):
        """All that is left of the output, once the child has ended."""
        self._reader.join(10)
        return "".join(self._lines.queue)

    def finish(self):
        """The exit code and standard error."""
        return self.child.wait(60), self.child.stderr.read()
