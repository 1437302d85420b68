"""A real `peerfix broker` on a set-up in the working folder."""

import asyncio
from contextlib import contextmanager
from pathlib import Path

from support import PEERFIX, Process, free_port, need

from peerfix import MqttBroker
from peerfix.broker.certificates import issue
from peerfix.broker.mosquitto import own_broker
from peerfix.broker.setup import Setup
from peerfix.cli.main import main

FOLDER = Path("peerfix-broker")


def file_of(name):
    return FOLDER / "credentials" / f"{name}.toml"


def member(name):
    return MqttBroker(credentials=file_of(name))


def broker_command(line):
    return main(["broker", *line.split()])


def set_up(site_text, *lines):
    """Write site.toml, run `broker init` and then these `broker` commands. Returns the port."""
    need("mosquitto")
    Path("site.toml").write_bytes(site_text.encode())
    port = free_port()
    for line in (f"init --host 127.0.0.1 --bind 127.0.0.1 --port {port}", *lines):
        assert broker_command(line) == 0
    return port


@contextmanager
def running_broker(*flags):
    with Process(*PEERFIX, "broker", *flags) as broker:
        try:
            assert "running" in broker.line()
            yield broker
        finally:
            broker.child.terminate()
            broker.child.wait(60)


async def exchange(writer, reader, topics):
    """Which of `topics`, all published by `writer`, reach `reader` before a sentinel that is sent after them."""
    setup = Setup(FOLDER)
    sentinel, arrived = f"peerfix/{setup.read().site}/sentinel/status", asyncio.Queue()
    async with (
        reader.connect("reader", lambda topic, _: arrived.put_nowait(topic)) as reading,
        writer.connect("writer", lambda *_: None) as writing,
        own_broker(setup).connect("sentinel", lambda *_: None) as keeper,
        asyncio.timeout(30),
    ):
        await reading.subscribe(["#"])
        await writing.publish([(topic, b"x") for topic in topics])
        await writing.settle()
        await keeper.publish([(sentinel, b"x")])
        passed = []
        while (topic := await arrived.get()) != sentinel:
            passed.append(topic)
    return [topic for topic in passed if topic in topics]


def start_agent(stack, name, *flags, hears=dict):
    """In a folder with no site file. `hears` gives the level of each transmitter."""
    launcher = ["sh", "-c", 'mkdir -p "$0" && cd "$0" && exec "$@"', f"machine-{name}", *PEERFIX]
    arguments = "agent", "--credentials", file_of(name).resolve(), "--source", "lines", *flags
    agent = stack.enter_context(Process(*launcher, *arguments))
    agent.keep_feeding(hears)
    return agent


def reissue_stored_set_up(stored_port):
    """Private keys are not stored, so the set-up in this folder gets new certificates, and a free port."""
    old_authority, certificates, port = (FOLDER / "ca.crt").read_text(), issue(["127.0.0.1"]), free_port()
    for path in (FOLDER / "members.json", *(FOLDER / "credentials").iterdir()):
        text = path.read_text().replace(old_authority, certificates.authority)
        path.write_text(text.replace(f":{stored_port}", f":{port}").replace(f": {stored_port}", f": {port}"))
    for name, text in zip(("ca.crt", "broker.crt", "broker.key"), certificates, strict=True):
        (FOLDER / name).write_text(text)
