"""A host on a real Mosquitto, in this process."""

import asyncio
import time
from dataclasses import replace
from functools import partial

import msgspec
import pytest
from support import ROOM, Mosquitto, need

from peerfix import Core, MqttBroker, Paper
from peerfix.agents.host import Host
from peerfix.agents.roster import Roster
from peerfix.broker.site_feed import SiteFeed
from peerfix.shared import messages
from peerfix.shared.site import Device
from peerfix.shared.tasks import alongside


def host_of(url, *devices, make_core=None):
    host = Host(SiteFeed(ROOM), MqttBroker(url), "me", make_core or partial(Core, method=Paper()))
    for device in devices:
        host.add(device)
    return host


async def logged(caplog, text):
    async with asyncio.timeout(60):
        while text not in caplog.text:  # noqa: ASYNC110 (a log gives no event)
            await asyncio.sleep(0.1)


async def test_an_agent_notices_that_a_hand_written_access_list_drops_its_messages(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("peerfix.agents.speaker._ECHO_WAIT", 2)
    broker = Mosquitto(need("mosquitto"), tmp_path, access_list="topic read #\ntopic write peerfix/room/me/#\n")
    broker.start()
    try:
        async with alongside(host_of(broker.url, "me", "keys").run(), "host"):
            await logged(caplog, "may not write or read peerfix/room/keys/status")
    finally:
        broker.stop()
    assert "room/me/status" not in caplog.text


async def test_only_a_hosts_own_status_is_retained_and_a_retained_mark_is_not_taken(mosquitto):
    class Listening(Core):
        @property
        def subscriptions(self):
            return frozenset(["peerfix/room/keys/mark"])

        def receive(self, now, topic, payload):
            marks.put_nowait(payload)

    marks, statuses, retained = asyncio.Queue(), asyncio.Queue(), {}
    host = host_of(mosquitto.url, "me", "keys", make_core=partial(Listening, method=Paper()))
    other = MqttBroker(mosquitto.url).connect("other", lambda *m: statuses.put_nowait(m), None, retained.__setitem__)
    async with asyncio.timeout(60), other as session:
        await session.publish([("peerfix/room/keys/mark", b"old")], retain=True)
        await session.subscribe(["peerfix/room/keys/status"])
        async with alongside(host.run(), "host"):
            assert messages.read(*await statuses.get())[1].host == "me"
            await session.publish([("peerfix/room/keys/mark", b"new")])
            assert await marks.get() == b"new"
            await session.subscribe(["peerfix/room/+/status", "peerfix/room/+/radio/+"])
            await session.settle()
    # A will can correct one topic only, so nothing else may claim to be online.
    assert [topic for topic, payload in retained.items() if b"online" in payload] == ["peerfix/room/me/status"]
    assert len(retained) == 2


async def test_a_host_that_cannot_keep_up_says_so(mosquitto, caplog, monkeypatch):
    monkeypatch.setattr("peerfix.agents.host.TICK", 0.01)
    monkeypatch.setattr("peerfix.agents.host._SLOW_TICK", 0.15)
    running = host_of(mosquitto.url, "me").run(lambda _: time.sleep(0.1))
    async with alongside(running, "host"):
        await logged(caplog, "need more time than this machine has")


@pytest.mark.parametrize("transmitter", ["keys\n", "\nkeys", "keys\r", ""])
def test_a_message_that_names_no_id_is_refused(transmitter):
    payload = msgspec.msgpack.encode({"v": 1, "readings": {transmitter: [[0, -60.0, None]]}})
    with pytest.raises(messages.BadMessageError):
        messages.decode(messages.OBSERVATIONS, payload)


@pytest.mark.parametrize("heard", ["70:81:94:0D:FB:AA", ("70:81:94:0d:fb:aa",)], ids=["in a line", "on the air"])
def test_a_phones_rotating_address_is_known_by_its_key(heard):
    roster = Roster(replace(ROOM, devices={"phone": Device(identities=("irk:ec0234a357c8ad05341010a60a397d9b",))}))
    assert roster.identify(0, heard) == "phone"
    assert roster.identify(0, "70:81:94:0d:fb:ab") is None
    assert not roster.subscriptions
