"""Separate processes on real brokers."""

import asyncio
import math
import signal
from contextlib import AsyncExitStack, ExitStack

import pytest
from support import PEERFIX, ROOM, Process, free_port, hear_anchors

import peerfix
from peerfix.broker.embedded import embedded_broker
from peerfix.formats.site_writing import format_site
from peerfix.scenarios.simulation.office import PHONES

HERE = (3, 2)
LINES = "".join(f"{seen.transmitter},{seen.rssi:.2f}\n" for seen in hear_anchors(0, HERE))


@pytest.fixture
def start_agent(tmp_path):
    site = tmp_path / "site.toml"
    site.write_text(format_site(ROOM))
    with ExitStack() as stack:

        def start(name, url, text=LINES):
            flags = (
                "--site",
                site,
                "--id",
                name,
                *(["--broker", url] if url else []),
                "--method",
                "paper",
                "--json",
                "--source",
                "lines",
            )
            agent = stack.enter_context(Process(*PEERFIX, "agent", *flags))
            agent.child.stdin.write(text)
            agent.child.stdin.flush()
            return agent

        yield start


@pytest.mark.parametrize("method", ["paper", "learned"])
def test_five_agents_collaborate_on_mosquitto_and_positions_are_plain_json(mosquitto, tmp_path, method):
    peerfix.simulate_office(1).save(tmp_path / "office")
    flags = "--site", tmp_path / "office/site.toml", "--replay", tmp_path / "office", "--broker", mosquitto.url
    with ExitStack() as stack:
        viewer = stack.enter_context(
            Process("mosquitto_sub", "-h", "127.0.0.1", "-p", mosquitto.port, "-t", "peerfix/+/+/position")
        )
        agents = [
            stack.enter_context(Process(*PEERFIX, "agent", "--id", id_, "--method", method, *flags)) for id_ in PHONES
        ]
        for phone in PHONES:
            fix = viewer.until(lambda fix, phone=phone: fix["device"] == phone and len(fix.get("neighbours", ())) == 4)
            assert 0 <= fix["x"] <= 16.7
            assert fix["time"] < 120
            assert (fix["collaborative"] is not None) == (method == "paper")
        for agent, stop in zip(agents, [signal.SIGINT, signal.SIGTERM] * 3, strict=False):
            agent.child.send_signal(stop)
        for agent in agents:
            code, errors = agent.finish()
            assert code == 0
            assert "Traceback" not in errors
    assert mosquitto.retained() == b""


async def test_a_busy_broker_still_gets_the_last_messages_and_the_goodbye(mosquitto):
    async with peerfix.MqttBroker(mosquitto.url).connect("me", lambda *_: None, will=("gone", b"will")) as session:
        await session.publish([("one", b"1"), ("two", b"2"), ("kept", b"3")], retain=True)
        await session.subscribe(["#"])  # so that it has something to say to a client that is leaving
        mosquitto.freeze(0.3)
        await session.publish([("one", b""), ("two", b"")], retain=True)
    assert mosquitto.retained() == b"3\n"


async def test_more_than_the_socket_holds_arrives_whole_and_a_failing_reader_misses_nothing_else(mosquitto):
    arrived, large = asyncio.Queue(), bytes(range(256)) * 40_000

    def deliver(topic, payload):
        assert topic != "bad"
        arrived.put_nowait(payload)

    async with peerfix.MqttBroker(mosquitto.url).connect("me", deliver) as session, asyncio.timeout(60):
        await session.subscribe([f"unused/{number}" for number in range(500)] + ["bad", "good"])
        mosquitto.freeze(0.3)
        await session.publish([("good", large), ("bad", b"x"), ("good", b"last")])
        assert [await arrived.get(), await arrived.get()] == [large, b"last"]


async def test_a_broker_that_hangs_up_before_answering_is_named_as_such():
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as proxy:
        url = f"mqtt://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        with pytest.raises(peerfix.BrokerError, match="closed the connection"):
            async with peerfix.MqttBroker(url).connect("me", lambda *_: None):
                pass


async def test_a_connection_that_is_given_up_is_not_left_open():
    greeted, closed = asyncio.Event(), asyncio.Event()

    async def never_answer(reader, writer):
        await reader.read(1)
        greeted.set()
        await reader.read()
        writer.close()
        closed.set()

    async with await asyncio.start_server(never_answer, "127.0.0.1", 0) as server:
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        connecting = asyncio.create_task(peerfix.MqttBroker(url).connect("me", lambda *_: None).__aenter__())
        await greeted.wait()
        connecting.cancel()
        await asyncio.wait_for(closed.wait(), 10)


def test_an_agent_outlives_its_broker_and_leaves_a_will(mosquitto, start_agent):
    agent = start_agent("me", mosquitto.url)
    with Process(*PEERFIX, "watch", "--broker", mosquitto.url, "--json") as watch:
        watch.until(lambda line: line["kind"] == "position")
        mosquitto.stop()
        stopped = agent.until(lambda fix: fix["kind"] == "fix")["time"]
        later = agent.until(lambda fix: fix["time"] > stopped + 5)
        assert math.dist((later["x"], later["y"]), HERE) < 0.05
        mosquitto.start()
        watch.until(lambda line: line["kind"] == "position" and line["message"]["time"] > later["time"])
        agent.child.kill()
        watch.until(lambda line: line["kind"] == "status" and line["message"]["online"] is False)


def test_unlisted_agents_are_published_and_bystanders_are_not(start_agent):
    with Process(*PEERFIX, "broker", "--port", 0) as broker:
        url = broker.line().split()[-1]
        with Process(*PEERFIX, "watch", "--broker", url, "--json") as watch:
            start_agent("friend", url)
            me = start_agent("me", url)
            heard = set()
            while "friend" not in heard:
                line = watch.until(lambda line: line["device"] == "me")
                heard |= set(line["message"]["readings"] if line["kind"] == "observations" else ())
                me.child.stdin.write("stranger,-40\nfriend,-50\n")
                me.child.stdin.flush()
                assert "stranger" not in line["topic"]
            assert "stranger" not in heard
        broker.child.terminate()
        assert broker.finish() == (0, "")


def test_an_agent_without_a_broker_skips_bad_lines_and_ends_with_its_input(start_agent, monkeypatch):
    monkeypatch.setenv("PEERFIX_BROKER", f"mqtt://me:secret@127.0.0.1:{free_port()}")
    agent = start_agent("me", None, f"what?\n{LINES}")
    agent.child.stdin.close()
    assert agent.until(lambda fix: fix["kind"] == "fix")["note"] == "stand-alone"
    code, errors = agent.finish()
    assert code == 0
    assert "standard input, line 1" in errors
    assert "secret" not in errors


async def test_the_embedded_broker_hands_retained_messages_to_their_subscribers_only():
    asked, other = asyncio.Queue(), asyncio.Queue()
    async with embedded_broker() as url, asyncio.timeout(30):
        broker = peerfix.MqttBroker(url)
        async with broker.connect("one", lambda topic, _: asked.put_nowait(topic)) as one:
            await one.subscribe(["secret/#"])
            await one.publish([("secret/place", b"here")], retain=True)
            assert await asked.get() == "secret/place"
            async with broker.connect(
                "two", lambda *_: None, on_retained=lambda topic, _: other.put_nowait(topic)
            ) as two:
                await one.publish([("sentinel", b"x")], retain=True)
                await one.settle()
                await two.subscribe(["sentinel"])
                assert await other.get() == "sentinel"
                await two.subscribe(["secret/place"])
                assert await other.get() == "secret/place"


async def test_the_embedded_broker_stops_quietly_under_clients_that_await_each_others_wills():
    unhandled = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
    async with AsyncExitStack() as clients, embedded_broker() as url:
        for name in "abcd":
            connection = peerfix.MqttBroker(url).connect(name, lambda *_: None, will=(f"gone/{name}", b"1"))
            await (await clients.enter_async_context(connection)).subscribe(["gone/#"])
    assert unhandled == []
