"""`peerfix broker init` on a real Mosquitto."""

import asyncio
import subprocess
from pathlib import Path

import msgspec
import pytest
from support import PEERFIX, ROOM, Process, free_port, need, wait_for_port

import peerfix
from peerfix import BrokerError, InputError, MqttBroker
from peerfix.broker.certificates import issue
from peerfix.broker.credentials import load_credentials
from peerfix.cli.main import main
from peerfix.formats.site_writing import format_site

FILES = Path("peerfix-broker/credentials")


@pytest.fixture
def port(tmp_path, monkeypatch):
    """Of a running, secured broker with the devices `pi`, which hosts `keys`, and `laptop`."""
    need("mosquitto")
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(format_site(ROOM))
    port = free_port()
    for line in (f"init --host 127.0.0.1 --bind 127.0.0.1 --port {port}", "add pi --track keys", "add laptop"):
        assert main(["broker", *line.split()]) == 0
    with Process(*PEERFIX, "broker") as broker:
        try:
            wait_for_port(port)
            yield port
        finally:
            broker.child.terminate()
            code, log = broker.finish()
    assert code == 0
    assert not any(load_credentials(path).password in log for path in FILES.iterdir())


def as_member(name, **changes):
    path = Path("changed.toml")
    msgspec.structs.replace(load_credentials(FILES / f"{name}.toml"), **changes).save(path)
    return MqttBroker(credentials=path)


def exchange(writer, reader, topics):
    """Which of `topics`, all published by `writer`, reach `reader`."""

    async def scenario():
        arrived = []
        async with reader.connect("reader", lambda topic, _: arrived.append(topic)) as reading:
            await reading.subscribe(["#"])
            async with writer.connect("writer", lambda *_: None) as writing:
                await writing.publish([(topic, b"x") for topic in topics])
                await asyncio.sleep(0.5)
        return arrived

    return asyncio.run(scenario())


def test_strangers_wrong_passwords_and_wrong_authorities_are_refused(port):
    viewer = as_member("viewer")
    with pytest.raises(BrokerError, match="authorized"):
        exchange(as_member("pi", password="guess"), viewer, [])
    with pytest.raises(BrokerError, match="certificate verify failed"):
        exchange(as_member("pi", ca=issue(["127.0.0.1"]).authority), viewer, [])
    with pytest.raises(InputError, match="in the clear"):
        MqttBroker(f"mqtt://127.0.0.1:{port}", FILES / "pi.toml")
    anonymous = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(port), "-t", "a", "-m", "b"]
    over_tls = subprocess.run(
        [*anonymous, "--cafile", "peerfix-broker/ca.crt"], capture_output=True, text=True, check=False
    )
    assert "not authorised" in over_tls.stderr
    assert subprocess.run(anonymous, capture_output=True, check=False).returncode != 0


def test_each_member_writes_only_its_own_topics(port):
    topics = [f"peerfix/{site}/{id_}/position" for site in ("room", "room-replay") for id_ in ("pi", "keys", "laptop")]
    viewer = as_member("viewer")
    assert exchange(as_member("pi"), viewer, topics) == topics[:2]
    assert exchange(as_member("replay"), viewer, topics) == topics[3:]
    assert exchange(viewer, viewer, topics) == []
    said = [f"peerfix/room/pi/{kind}" for kind in ("state", "heard/laptop", "heard/other", "position")]
    assert exchange(as_member("pi"), as_member("laptop"), said) == said[:2]


def test_secrets_are_private_files(port):
    paths = list(Path("peerfix-broker").rglob("*.*"))
    assert len(paths) >= 9
    assert all(path.stat().st_mode & 0o077 == 0 for path in (*paths, Path("peerfix-broker/passwords")))


def test_one_file_lets_an_agent_in_and_revoking_throws_it_off_leaving_no_position(port):
    with (
        Process(*PEERFIX, "watch", "--credentials", FILES / "viewer.toml", "--json") as watch,
        Process(*PEERFIX, "agent", "--credentials", FILES / "pi.toml", "--source", "lines") as agent,
    ):
        agent.child.stdin.write("a,-60\n")
        agent.child.stdin.flush()
        watch.until(lambda line: line["kind"] == "position" and line["message"]["kind"] == "fix")
        assert main(["broker", "revoke", "pi"]) == 0
        assert any("authorized" in line for line in agent.child.stderr)
    assert not any(topic.endswith(("position", "state")) for topic in exchange(*[as_member("viewer")] * 2, []))


def test_a_replay_runs_on_its_credentials_and_doctor_spots_the_wrong_id(port, office, capsys):
    assert peerfix.replay(office, broker=as_member("replay")) == peerfix.replay(office)
    assert main(["doctor", "--credentials", str(FILES / "pi.toml"), "--id", "laptop", "--duration", "1"]) == 1
    assert "may not publish as laptop" in capsys.readouterr().out
