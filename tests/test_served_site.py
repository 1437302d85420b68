"""The site that a broker serves, as members get, follow and edit it."""

import asyncio
import getpass
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from secured import FOLDER, broker_command, file_of, member, set_up
from support import Mosquitto, free_port, need

from peerfix import BrokerError, InputError, MqttBroker
from peerfix.broker.credentials import load_credentials
from peerfix.broker.embedded import run_embedded
from peerfix.broker.errors import DeniedError, LoginError, SiteChangedError
from peerfix.broker.publishing import publish_site
from peerfix.broker.secured import run_secured
from peerfix.broker.setup import Setup
from peerfix.broker.site_finder import following_site
from peerfix.shared.tasks import alongside

KEY = "00112233445566778899aabbccddeeff"
SITE = f"""\ufeff# Our flat\r
name = "room"\r
bounds = [[0, 0], [10, 8]]\r
image = "plan.png"\r
anchors.a = {{x = 0, y = 0}}\r
anchors.b = {{x = 10, y = 0}}\r
anchors.c = {{x = 10, y = 8}}\r
[devices.phone]  # a private remark\r
identities = ["irk:{KEY}"]\r
"""
MOVED = SITE.replace("x = 10, y = 8", "x = 9, y = 7")
NOWHERE = Path("elsewhere/site.toml")
PICTURE = bytes(range(256)) * 2000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("peerfix.broker.site_finder._HEAD_START", 30)  # or a slow broker would lose to a copy
    write("site.toml", SITE)
    Path("plan.png").write_bytes(PICTURE)


@pytest.fixture
def enrolled(folder):
    set_up(SITE, "add a laptop")


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(text.encode())


def read(path):
    return Path(path).read_bytes()


@asynccontextmanager
async def serving():
    ready = asyncio.Event()
    async with asyncio.timeout(90), alongside(run_secured(Setup(FOLDER), None, ready.set), "broker"):
        await ready.wait()
        yield


def feed_of(name, path=NOWHERE, **options):
    return following_site(member(name) if isinstance(name, str) else name, path, **{"given": False, **options})


async def until(feed, condition):
    changes = feed.changes()
    while not condition(feed):
        await anext(changes)


async def all_messages(broker):
    payloads = []
    async with broker.connect("all", lambda _, payload: payloads.append(payload)) as session:
        await session.subscribe(["#"])
        while not any(b"anchors" in payload for payload in payloads):
            await session.settle()
        await session.settle()
    return b"".join(payloads)


def modes_of_cached_sites():
    return [path.stat().st_mode & 0o777 for path in Path(os.environ["XDG_STATE_HOME"]).rglob("site")]


def has_key(feed):
    return feed.site.devices["phone"].identities == (f"irk:{KEY}",)


async def test_credentials_bring_the_site_and_its_plan_and_only_anchors_get_keys(enrolled):
    async with serving(), feed_of("a") as anchor, feed_of("viewer", pictures=True) as viewer:
        assert anchor.served
        assert has_key(anchor)
        assert not has_key(viewer)
        assert viewer.site.geometry == anchor.site.geometry
        assert read(viewer.picture("plan.png")) == PICTURE
        assert viewer.picture("plan.png").suffix == ".png"
        for name in ("viewer", "laptop", "replay"):
            everything = await all_messages(member(name))
            assert KEY.encode() not in everything
            assert b"remark" not in everything
    assert modes_of_cached_sites() == [0o600, 0o600]


async def test_a_member_that_becomes_an_anchor_gets_the_keys(enrolled):
    async with serving(), feed_of("laptop") as feed:
        assert not has_key(feed)
        write("site.toml", SITE + "[anchors.laptop]\nx = 0\ny = 8\n")
        await until(feed, has_key)


async def test_a_broken_or_renaming_edit_is_refused_and_the_last_good_site_outlives_a_restart(enrolled, caplog):
    async with serving(), feed_of("a") as feed:
        write("site.toml", MOVED)
        await until(feed, lambda feed: feed.site.anchors["c"].x == 9)
        write("site.toml", SITE.replace('"room"', '"hall"'))
        await until(feed, lambda feed: feed.outdated)
        assert feed.site.anchors["c"].x == 9
        assert "the name must stay 'room'" in caplog.text
    write("site.toml", SITE.replace("x = 0", "x = "))
    async with serving(), feed_of("laptop") as feed:
        assert (feed.outdated, feed.site.anchors["c"].x) == (True, 9)
        assert "site.toml, line 5" in caplog.text
        write("site.toml", SITE)
        await until(feed, lambda feed: not feed.outdated and feed.site.anchors["c"].x == 10)


async def test_an_administrator_edits_the_brokers_own_file_and_nobody_else_can(enrolled):
    async with serving(), feed_of("admin", pictures=True) as admin, feed_of("a") as anchor:
        draft = await admin.read()
        assert (draft.text, admin.why_read_only) == (SITE, "")
        with pytest.raises(InputError, match="line 5"):
            await admin.save(draft, SITE.replace("x = 0", "x = "))
        with pytest.raises(InputError, match="name must stay"):
            await admin.save(draft, SITE.replace('"room"', '"hall"'))
        with pytest.raises(InputError, match="plain file name"):
            await admin.save(draft, SITE.replace("plan.png", "../up.png"), {"../up.png": b"x"})
        with pytest.raises(InputError, match="another 'plan"):
            await admin.save(draft, MOVED, {"plan.png": b"x"})
        assert (read("site.toml"), read("plan.png")) == (SITE.encode(), PICTURE)
        redrawn = MOVED.replace("plan.png", "new.jpg")
        await admin.save(draft, redrawn, {"new.jpg": b"new"})
        assert (read("site.toml"), read(admin.picture("new.jpg"))) == (redrawn.encode(), b"new")
        await until(anchor, lambda feed: feed.site.anchors["c"].x == 9)
        with pytest.raises(SiteChangedError):
            await admin.save(draft, SITE)
        assert "role admin" in anchor.why_read_only
        with pytest.raises(DeniedError, match="may not write peerfix-site/room/edit"):
            await anchor.edit(lambda text: text)
        write(NOWHERE, SITE)
        with pytest.raises(DeniedError):
            await publish_site(member("a"), NOWHERE, guarded=False)
        assert await publish_site(member("admin"), NOWHERE, guarded=False) is None
        assert read("site.toml") == SITE.encode()


async def test_a_member_starts_from_its_cache_and_one_without_waits_or_says_why(enrolled, caplog):
    async with serving(), feed_of("a"):
        pass
    async with feed_of("a") as feed:
        assert has_key(feed)
        assert "using the cached site" in caplog.text
        write("site.toml", MOVED)
        async with serving():
            await until(feed, lambda feed: feed.site.anchors["c"].x == 9)
    with pytest.raises(BrokerError, match="refused"):
        async with feed_of("laptop", patient=False):
            pass
    waiting = feed_of("laptop")
    entering = asyncio.create_task(_site_of(waiting))
    async with serving():
        assert (await entering).name == "room"
        Setup(FOLDER).add(["late"])
        late = member("late")
        Setup(FOLDER).revoke("late")
        with pytest.raises(LoginError):
            await _site_of(feed_of(late))


async def _site_of(following):
    async with following as feed:
        return feed.site


async def test_the_served_site_beats_an_old_copy_which_keeps_its_keys_unless_the_copy_is_named(enrolled, caplog):
    write(NOWHERE, MOVED)
    async with serving():
        await _site_of(feed_of("viewer", Path("absent.toml")))  # by now it is served
        async with feed_of("laptop") as feed:
            assert (feed.served, feed.site.anchors["c"].x, has_key(feed)) == (True, 10, True)
            assert "differs from the served site" in caplog.text
        async with feed_of("laptop", given=True) as feed:
            assert (feed.served, feed.site.anchors["c"].x) == (False, 9)
        caplog.clear()
        await _site_of(feed_of("laptop", Path("site.toml")))
        assert "differs" not in caplog.text


async def test_a_file_without_a_name_takes_the_credentials_or_else_is_warned_of(enrolled, caplog):
    write(NOWHERE, SITE.replace('name = "room"', ""))
    assert (await _site_of(feed_of("a", given=True))).name == "room"
    assert "has no name" not in caplog.text
    assert (await _site_of(feed_of(MqttBroker(f"127.0.0.1:{free_port()}")))).name == "elsewhere"
    assert "peerfix/elsewhere/" in caplog.text


async def test_a_local_file_is_followed_and_edited_in_the_same_way():
    async with asyncio.timeout(60), feed_of(MqttBroker(f"127.0.0.1:{free_port()}"), Path("site.toml")) as feed:
        draft = await feed.read()
        write("site.toml", MOVED)
        await until(feed, lambda feed: feed.site.anchors["c"].x == 9)
        with pytest.raises(SiteChangedError):
            await feed.save(draft, SITE)
        await feed.edit(lambda text: text + "[devices.cat]\r\n")
        assert "cat" in feed.site.devices
        assert read("site.toml") == f"{MOVED}[devices.cat]\r\n".encode()


async def test_the_embedded_broker_serves_no_keys_and_takes_no_edits():
    urls = asyncio.Queue()
    async with asyncio.timeout(60), alongside(run_embedded(0, None, urls.put_nowait), "broker"):
        broker = MqttBroker(await urls.get())
        assert KEY.encode() not in await all_messages(broker)
        async with feed_of(broker) as feed:
            write("site.toml", MOVED)
            await until(feed, lambda feed: feed.site.anchors["c"].x == 9)
            with pytest.raises(DeniedError, match="takes no edits"):
                await feed.read()


async def test_another_broker_is_given_the_site_but_no_keys_if_it_lets_anybody_in(mosquitto):
    with_login = MqttBroker(mosquitto.url.replace("//", "//me:pw@"))
    with pytest.raises(InputError, match="no served site"):
        await _site_of(feed_of(with_login))
    with pytest.raises(InputError, match="lets anybody in"):
        await publish_site(with_login, Path("site.toml"), guarded=True)
    await publish_site(with_login, Path("site.toml"), guarded=False)
    assert (await _site_of(feed_of(MqttBroker(mosquitto.url)))).name == "room"
    assert KEY.encode() not in await all_messages(with_login)


@pytest.fixture
def own_mosquitto(enrolled, tmp_path):
    """With passwords, and an access list written by hand."""
    broker = Mosquitto(need("mosquitto"), tmp_path)
    shutil.copy(FOLDER / "passwords", "passwords")
    write("acl", "user admin\ntopic readwrite #\nuser a\ntopic read #\n")
    settings = f"user {getpass.getuser()}\nlistener {broker.port} 127.0.0.1\npassword_file passwords\nacl_file acl\n"
    write("mosquitto.conf", settings)
    broker.start()
    yield broker
    broker.stop()


async def test_a_guarded_broker_of_ones_own_serves_keys_and_takes_edits(own_mosquitto, monkeypatch):
    admin, anchor = (
        MqttBroker(own_mosquitto.url.replace("//", f"//{name}:{load_credentials(file_of(name)).password}@"))
        for name in ("admin", "a")
    )
    monkeypatch.setattr("peerfix.broker.publishing._ECHO_WAIT", 0.5)
    with pytest.raises(BrokerError, match="did not take the site"):
        await publish_site(anchor, Path("site.toml"), guarded=False)
    monkeypatch.setattr("peerfix.broker.publishing._ECHO_WAIT", 30)
    keeper = await publish_site(admin, Path("site.toml"), guarded=True)
    async with asyncio.timeout(60), alongside(keeper.run(admin), "keeper"), feed_of(admin) as feed:
        assert has_key(feed)
        write("site.toml", MOVED)
        await until(feed, lambda feed: feed.site.anchors["c"].x == 9)
        await feed.edit(lambda text: text + "[devices.cat]\n")
        assert "cat" in feed.site.devices


def test_the_publish_command(mosquitto, capsys):
    assert broker_command(f"publish --broker {mosquitto.url}") == 0
    assert "Published site.toml" in capsys.readouterr().out
