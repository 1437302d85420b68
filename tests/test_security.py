"""`peerfix broker init` on a real Mosquitto."""

import asyncio
import subprocess
import sys

import msgspec
import psutil
import pytest
from secured import FOLDER, broker_command, exchange, file_of, member, running_broker, set_up
from support import PEERFIX, ROOM, Process, eventually, free_port, need, wait_for_port

import peerfix
from peerfix import BrokerError, InputError, MqttBroker
from peerfix.broker.addresses import holds_password
from peerfix.broker.certificates import issue
from peerfix.broker.credentials import load_credentials
from peerfix.broker.errors import DeniedError, LoginError, NotListeningError
from peerfix.broker.mosquitto import find_mosquitto
from peerfix.broker.reconnect import follow_topics
from peerfix.cli.main import main
from peerfix.formats.site_writing import format_site

SITE = format_site(ROOM) + "[devices.keys]\n[devices.cat]\n[devices.laptop]\n"
MEMBERS = "add pi --track keys", "add laptop a", "add home --role homeassistant", "add bridge --role bridge"


@pytest.fixture
def port(tmp_path, monkeypatch):
    """Of a set-up with the anchor `a`, and the devices `laptop` and `pi`, which hosts `keys`."""
    monkeypatch.chdir(tmp_path)
    return set_up(SITE, *MEMBERS)


@pytest.fixture
def broker(port):
    with running_broker() as process:
        yield process
    code, log = process.finish()
    assert code == 0
    assert not any(load_credentials(path).password in log for path in (FOLDER / "credentials").iterdir())


def altered(name, **changes):
    return MqttBroker(credentials=msgspec.structs.replace(load_credentials(file_of(name)), **changes))


async def log_in(broker):
    async with broker.connect("me", lambda *_: None):
        pass


async def test_strangers_wrong_passwords_and_wrong_authorities_are_refused(port, broker):
    with pytest.raises(LoginError, match=r"login of pi was refused \(not authorized"):
        await log_in(altered("pi", password="guess"))
    with pytest.raises(LoginError, match="without --credentials"):
        await log_in(altered("pi", username="", password=""))
    with pytest.raises(NotListeningError):
        await log_in(altered("pi", broker=f"mqtts://127.0.0.1:{free_port()}"))
    with pytest.raises(BrokerError, match="certificate verify failed"):
        await log_in(altered("pi", ca=issue(["127.0.0.1"]).authority))
    with pytest.raises(InputError, match="in the clear"):
        MqttBroker(f"mqtt://127.0.0.1:{port}", file_of("pi"))
    with pytest.raises(BrokerError):
        await log_in(MqttBroker(f"mqtt://127.0.0.1:{port}"))


async def test_each_member_writes_only_its_own_topics_and_an_anchor_those_of_tags(broker):
    ids = "pi", "keys", "cat", "laptop", "a", "b"
    topics = [f"peerfix/{site}/{id_}/position" for site in ("room", "room-replay") for id_ in ids]

    async def written_by(name):
        passed = await exchange(member(name), member("viewer"), topics)
        return [topic.removeprefix("peerfix/").removesuffix("/position").removeprefix("room/") for topic in passed]

    assert await written_by("pi") == ["pi", "keys"]
    assert await written_by("laptop") == ["laptop"]
    assert await written_by("a") == ["keys", "cat", "a"]
    assert await written_by("bridge") == list(ids)
    assert await written_by("replay") == [f"room-replay/{id_}" for id_ in ids]
    assert await written_by("viewer") == await written_by("admin") == await written_by("home") == []
    said = [f"peerfix/room/pi/{kind}" for kind in ("state", "learned", "heard/laptop", "heard/other", "position")]
    assert await exchange(member("pi"), member("laptop"), said) == said[:3]


async def test_marks_come_from_administrators_home_assistant_and_the_device_itself(broker):
    marks = [f"peerfix/room/{id_}/mark" for id_ in ("laptop", "cat")]
    for name in ("admin", "home"):
        assert await exchange(member(name), member("a"), marks) == marks
        assert await exchange(member("a"), member(name), [f"{marks[1]}ed"]) == [f"{marks[1]}ed"]
    assert await exchange(member("admin"), member("laptop"), marks) == marks[:1]
    assert await exchange(member("laptop"), member("admin"), marks) == marks[:1]
    for name in ("viewer", "pi", "bridge"):
        assert await exchange(member(name), member("admin"), marks) == []


async def test_only_an_administrator_asks_for_edits_and_looks_and_reads_the_answers(broker):
    topics = [f"peerfix-site/room/{kind}" for kind in ("edit", "look/a", "seen/a", "edited", "picture/0")]
    assert await exchange(member("admin"), member("admin"), topics) == topics[:2]
    assert await exchange(member("a"), member("admin"), topics) == topics[2:3]
    for name in ("viewer", "laptop", "home"):
        assert await exchange(member(name), member("admin"), topics) == []
        assert await exchange(member("admin"), member(name), topics) == []
        assert await exchange(member("a"), member(name), topics) == []


def test_secrets_are_private_files(broker):
    paths = list(FOLDER.rglob("*"))
    assert len(paths) >= 15
    assert [path for path in (FOLDER, *paths) if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize(
    ("name", "wanted", "complaint"),
    [
        ("replay", "peerfix/room/+/observations", r"replay \(role replay\) may not read peerfix/room/\+/observations"),
        ("laptop", "peerfix/room/#", "use a viewer's"),
        ("laptop", "peerfix/Room/+/state", "for the site named 'room'"),
    ],
)
async def test_a_reader_is_told_which_permission_it_lacks(broker, name, wanted, complaint):
    with pytest.raises(DeniedError, match=complaint):
        await asyncio.wait_for(follow_topics(member(name), [wanted], lambda *_: None), 30)


async def test_a_role_changes_under_a_running_reader_with_the_same_file(broker):
    troubles = asyncio.Queue()
    reading = follow_topics(member("viewer"), ["peerfix/room/#"], lambda *_: None, on_trouble=troubles.put_nowait)
    reader = asyncio.create_task(reading)
    async with asyncio.timeout(60):
        assert await troubles.get() is None
        for role, expected in (("replay", DeniedError), ("admin", type(None))):
            change = await asyncio.create_subprocess_exec(*PEERFIX, "broker", "role", "viewer", role)
            assert await change.wait() == 0
            while not isinstance(await troubles.get(), expected):
                pass
    reader.cancel()


def test_one_file_lets_an_agent_in_and_revoking_throws_it_off_leaving_nothing_online(broker):
    with (
        Process(*PEERFIX, "watch", "--credentials", file_of("viewer"), "--json") as watch,
        Process(*PEERFIX, "agent", "--credentials", file_of("pi"), "--source", "lines") as agent,
    ):
        agent.keep_feeding(lambda: {"a": -60})
        watch.until(lambda line: line["kind"] == "position" and line["message"]["kind"] == "fix")
        assert broker_command("revoke pi") == 0
        assert agent.logs("login of pi was refused")
        for kind in ("status", "radio"):
            watch.until(lambda line, kind=kind: line["kind"] == kind and line["message"] is None)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it lives on, and a revocation fails loudly")
def test_mosquitto_does_not_outlive_a_killed_broker(port, capsys):
    with running_broker() as broker:
        (mosquitto,) = psutil.Process(broker.child.pid).children()
        broker.child.kill()
        try:
            eventually(lambda: not mosquitto.is_running() or mosquitto.status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            pass
        except AssertionError:
            mosquitto.kill()
            raise
    assert broker_command("revoke pi") == 0
    assert "No broker runs" in capsys.readouterr().out


def test_a_revocation_that_a_stray_mosquitto_ignores_fails_loudly(port, capsys, monkeypatch):
    monkeypatch.setattr("peerfix.broker.mosquitto.RELOAD_WAIT", 1.5)
    stray = subprocess.Popen([need("mosquitto"), "-c", "mosquitto.conf"], cwd=FOLDER, stderr=subprocess.DEVNULL)
    try:
        wait_for_port(port)
        capsys.readouterr()
        assert broker_command("revoke pi") == 1
    finally:
        stray.kill()
        stray.wait()
    printed = capsys.readouterr()
    assert "Revoked" not in printed.out
    assert "pi STILL has its old permissions" in printed.err


def test_windows_is_told_that_the_secured_broker_needs_another_system(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(InputError, match="cannot run on Windows"):
        find_mosquitto()


def test_a_replay_runs_on_its_credentials_and_doctor_spots_the_wrong_id(broker, office, capsys):
    assert peerfix.replay(office, broker=member("replay")) == peerfix.replay(office)
    assert main(["doctor", "--credentials", str(file_of("pi")), "--id", "laptop", "--duration", "1"]) == 1
    assert any("may not" in line and "laptop" in line for line in capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    ("addresses", "holds"),
    [
        *((text, True) for text in ("me:pw@host", "mqtts://me:pw@host", "MQTT://me:p/w@host", "me:p,w@host", ":pw@h")),
        *((text, True) for text in ("one:1883,me:pw@two", "mqtt://one, mqtt://me:pw@two", "mqtt://me@a:pw@host")),
        *((text, False) for text in ("host:1883", "mqtt://me@host:1883", "mqtt://a:1,mqtt://me@b:2", "[::1]:1883")),
    ],
)
def test_a_password_is_found_in_any_spelling_of_an_address(addresses, holds):
    assert holds_password(addresses) == holds


def test_a_password_without_a_username_is_refused(tmp_path):
    (tmp_path / "me.toml").write_text('broker = "host"\nusername = ""\npassword = "pw"\n')
    with pytest.raises(InputError, match="username is empty"):
        MqttBroker(credentials=tmp_path / "me.toml")


def test_a_password_with_a_bare_slash_is_not_taken_for_a_host():
    with pytest.raises(InputError) as refusal:
        MqttBroker("mqtt://me:1234/secret@host")
    assert "1234" not in str(refusal.value)
