"""The recorder: timing a backlog, and following a live site."""

import asyncio
import itertools
import signal
import subprocess
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from secured import file_of, member, running_broker, set_up
from support import PEERFIX, ROOM, Process, eventually

from peerfix import MqttBroker, load_recording
from peerfix.broker.memory import MemoryBroker
from peerfix.broker.site_feed import SiteFeed
from peerfix.formats.journal import Journal
from peerfix.formats.site_writing import format_site
from peerfix.services.arrivals import Arrival, Arrivals
from peerfix.services.recorder import SiteRecorder
from peerfix.shared.messages import Address, Mark, Marked, Observations, Status, encode
from peerfix.shared.patterns import DevicePatterns
from peerfix.shared.site import Device, Plan
from peerfix.shared.tasks import alongside


def timed(sent, stall, frozen, serial=lambda second: 500 + int(second)):
    """When the recorder takes messages to have been sent. Either it is frozen during `stall`, or the network is."""
    began, ended = stall
    events = [(ended + 0.001 * number if began <= at < ended else at, at) for number, at in enumerate(sent)]
    events += [(at, None) for at in np.arange(0.1, 40, 0.5) if not (frozen and began <= at < ended)]
    arrivals, taken = Arrivals(0), []
    for now, at in sorted(events, key=lambda event: event[0]):
        if at is None:
            taken += arrivals.take(now)
        else:
            arrivals.add(Arrival("pi", Observations(1, {}, serial(at)), now))
    return [arrival.sent for arrival in taken]


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize(
    "seconds",
    [range(30), range(15), [*range(13), *range(17, 30)]],
    ids=["steady", "stops meanwhile", "hears nothing for a while"],
)
def test_a_backlog_is_spread_over_the_time_in_which_it_was_sent(seconds, frozen):
    sent = [second + 0.3 for second in seconds]
    assert timed(sent, (10, 20), frozen) == pytest.approx(sent, abs=0.05)


def test_a_lone_message_a_newcomer_and_messages_without_serials_are_timed_too():
    assert timed([2.3, 12.3, 25.3], (10, 20), True) == pytest.approx([2.3, 12.3, 25.3], abs=0.05)
    sent = [second + 0.3 for second in range(14, 30)]
    assert timed(sent, (10, 20), True) == pytest.approx(sent, abs=1)
    assert timed(sent, (20, 25), True, lambda _: 0) == pytest.approx(sent, abs=0.05)


def test_a_sender_that_pauses_restarts_or_hurries_is_timed_by_arrival():
    for sent, serial in (
        ([1, 2, 12, 13], itertools.count(7).__next__),
        ([1, 2, 3, 4], iter([90_000, 90_001, 17, 18]).__next__),
        (np.arange(1, 12, 0.1), itertools.count(7).__next__),
    ):
        assert timed(sent, (0, 0), False, lambda _, serial=serial: serial()) == pytest.approx(sent)


def said(device, kind, message):
    return Address("room", device, kind).topic, encode(message)


def heard(serial, transmitter="a", receiver="me"):
    return said(receiver, "observations", Observations(1, {transmitter: [(0, -60, None)]}, serial))


@asynccontextmanager
async def recording(folder, feed):
    """Yields a function that publishes, and returns once the recorder has written what came after."""
    broker, journal, serials = MemoryBroker(), Journal(folder, feed.site), itertools.count(1)

    async def publish(*publications):
        await session.publish(publications)
        rows = journal.rows
        async with asyncio.timeout(30):
            while journal.rows == rows:
                await session.publish([heard(next(serials))])
                await asyncio.sleep(0.3)

    async with alongside(SiteRecorder(feed, journal).run(broker), "recorder"), broker.connect("me", print) as session:
        await publish()
        yield publish


async def test_the_marks_that_agents_took_are_kept_and_an_undone_one_goes(tmp_path):
    def exchange(device, serial, refusal="", **place):
        return said(device, "mark", Mark(v=1, serial=serial, **place)), said(
            device, "marked", Marked(1, serial, refusal)
        )

    async with recording(tmp_path, SiteFeed(replace(ROOM, devices={"you": Device()}))) as publish:
        await publish(
            *exchange("me", 1, room="den"),
            *exchange("me", 2, "no such room", room="moon"),
            exchange("me", 3, room="unanswered")[0],
            *exchange("me", 4, x=1, y=2),
            *exchange("you", 4, x=3, y=4),
            *exchange("me", 5, undo=True),
        )
    marks = [(device, mark.room, mark.x) for _, device, mark in load_recording(tmp_path).marks]
    assert marks == [("me", "den", None), ("you", None, 3)]


async def test_a_tag_that_is_added_or_tracked_by_pattern_is_in_the_recording(tmp_path):
    feed = SiteFeed(site := replace(ROOM, espresense=DevicePatterns(("phone:*",))))
    async with recording(tmp_path, feed) as publish:
        feed.update(replace(site, devices={"keys": Device()}))
        status = said("phone", "status", Status(1, True, "device", "learned", host="bridge"))
        await publish(status, heard(1, "keys", "a"), heard(1, "phone", "b"), heard(1, "stranger", "c"))
    assert set(load_recording(tmp_path).observations.transmitter) == {"a", "keys", "phone"}


async def test_a_frozen_recorder_keeps_each_reading_at_its_own_second(tmp_path, mosquitto):
    (site := tmp_path / "site.toml").write_text(format_site(ROOM))
    table, sent = tmp_path / "rec/observations.csv", {}
    with Process(*PEERFIX, "record", "--site", site, "--out", table.parent, "--broker", mosquitto.url) as recorder:
        async with MqttBroker(mosquitto.url).connect("me", print) as session:
            began, frozen_at = time.monotonic(), None
            for tick in range(1, 100):
                await asyncio.sleep(began + tick - time.monotonic())
                if frozen_at is None and table.exists() and table.read_text().count("\n") > 1:
                    frozen_at = tick
                    recorder.child.send_signal(signal.SIGSTOP)
                sent[-tick] = time.time()
                await session.publish([said("me", "observations", Observations(1, {"a": [(0, -tick, None)]}, tick))])
                if frozen_at and tick == frozen_at + 6:
                    break
        recorder.child.send_signal(signal.SIGCONT)
        eventually(lambda: f",{-tick}," in table.read_text())
        recorder.child.terminate()
        assert recorder.finish()[0] == 0
    observations = load_recording(table.parent).observations
    assert observations.time == pytest.approx([sent[level] for level in observations.rssi], abs=2.5, rel=0)


def test_recording_nothing_is_a_failure_that_names_the_topic(tmp_path, mosquitto):
    Path(tmp_path, "site.toml").write_text(format_site(ROOM))
    command = [*PEERFIX, "record", "--out", "rec", "--duration", "1", "--broker", mosquitto.url]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "peerfix/room/+/observations" in done.stderr) == (1, True)
    assert (done.stdout, (tmp_path / "rec").exists()) == ("", False)


def test_record_follows_the_served_site_and_names_a_missing_permission(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.png").write_bytes(b"plan")
    set_up(text := format_site(replace(ROOM, plan=Plan("plan.png"))), "add a phone")

    async def hear_watch():
        async with member("a").connect("a", print) as session:
            await session.publish([heard(0, "watch", "a")])
            await asyncio.sleep(0.5)

    with running_broker():
        with Process(*PEERFIX, "record", "--out", "denied", "--credentials", file_of("phone")) as denied:
            code, errors = denied.finish()
        assert (code, "may not read peerfix/room/+/" in errors) == (1, True)
        assert not Path("denied").exists()
        with Process(*PEERFIX, "record", "--out", "rec", "--credentials", file_of("viewer")) as recorder:
            eventually(Path("rec/observations.csv").exists)
            Path("site.toml").write_text(f'{text}[devices.watch]\nidentities = ["irk:{"4f" * 16}"]\n')
            eventually(lambda: "watch" in Path("rec/site.toml").read_text())
            eventually(lambda: asyncio.run(hear_watch()) or "watch" in Path("rec/observations.csv").read_text())
            recorder.child.terminate()
            assert recorder.finish()[0] == 0
    assert load_recording("rec").agents == ["a", "watch"]
    assert (Path("rec/plan.png").read_bytes(), "4f4f" in Path("rec/site.toml").read_text()) == (b"plan", False)
