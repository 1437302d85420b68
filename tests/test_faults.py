"""A small fleet of real processes, and what happens to fleets."""

import contextlib
import itertools
import json
import math
import re
import signal
import socket
import sys
import threading
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec
import psutil
import pytest
from support import PEERFIX, ROOM, Process, eventually, free_port, level, need

import peerfix
from peerfix import InputError, Observation
from peerfix.cli.main import main
from peerfix.formats.journal import Journal
from peerfix.formats.site_writing import format_site
from peerfix.shared.site import Anchor

PLACES = {"p": (3, 2), "q": (7, 3), "r": (5, 6)}


class Fleet(contextlib.ExitStack):
    """Starts agents, and feeds each what it would hear."""

    def __init__(self, url):
        super().__init__()
        self._url = url
        Path("site.toml").write_text(format_site(ROOM))

    def start(self, name, *flags, launcher=PEERFIX, url=None):
        agent = self.enter_context(
            Process(
                *launcher, "agent", "--id", name, "--source", "lines", "--json", "--broker", url or self._url, *flags
            )
        )
        places = {far: there for far, there in (ROOM.places | PLACES).items() if far != name}
        agent.keep_feeding(lambda: {far: level(PLACES[name], there) for far, there in places.items()})
        return agent


@pytest.fixture
def fleet(mosquitto, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Fleet(mosquitto.url) as fleet:
        yield fleet


def with_neighbours(agent, *names):
    """The next sound fix of `p` that used exactly these neighbours."""
    agent.skip_ahead()
    return agent.until(
        lambda fix: fix.get("neighbours") == list(names) and math.dist((fix["x"], fix["y"]), PLACES["p"]) < 2.5
    )


def stop(agent):
    agent.child.terminate()
    code, errors = agent.finish()
    assert code == 0
    return errors


def test_fixes_go_on_without_the_broker_and_collaboration_returns(fleet, mosquitto):
    p, _ = fleet.start("p"), fleet.start("q")
    with_neighbours(p, "q")
    mosquitto.stop()
    assert with_neighbours(p)["note"] == "stand-alone"
    mosquitto.start()
    p.skip_ahead()
    assert any(json.loads(p.line())["neighbours"] for _ in range(15))  # a fix a second


def test_a_fleet_on_a_nats_cluster_recovers_from_the_loss_of_a_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ports = [(free_port(), free_port()) for _ in range(3)]
    routes = ", ".join(f"nats://127.0.0.1:{route}" for _, route in ports)
    urls = [f"mqtt://127.0.0.1:{port}" for port, _ in ports]
    with Fleet(",".join(urls)) as fleet:
        nodes = []
        for number, (port, route) in enumerate(ports):
            Path(f"{number}.conf").write_text(
                f"server_name: n{number}\nlisten: 127.0.0.1:{free_port()}\nlog_file: n{number}.log\n"
                f"jetstream {{ store_dir: store{number} }}\nmqtt {{ listen: 127.0.0.1:{port} }}\n"
                f"cluster {{ name: peerfix, listen: 127.0.0.1:{route}, routes: [{routes}] }}\n"
            )
            nodes.append(fleet.enter_context(Process(need("nats-server"), "-c", f"{number}.conf")))
        p, *_ = map(fleet.start, "pqr")
        with_neighbours(p, "q", "r")
        mine = {link.raddr.port for link in psutil.Process(p.child.pid).net_connections("tcp") if link.raddr}
        (lost,) = (node for node, (port, _) in zip(nodes, ports, strict=True) if port in mine)
        lost.child.kill()
        p.skip_ahead()
        for _ in range(7):  # until the states from before have expired
            p.line()
        with_neighbours(p, "q", "r")


def test_a_frozen_neighbour_is_dropped_and_taken_back_and_a_killed_one_is_dropped(fleet):
    p, q, r = map(fleet.start, "pqr")
    with_neighbours(p, "q", "r")
    q.child.send_signal(signal.SIGSTOP)
    r.child.kill()
    with_neighbours(p)
    q.child.send_signal(signal.SIGCONT)
    with_neighbours(p, "q")


@contextlib.contextmanager
def unreliable(port, copies):
    """A way to the broker. Of each message coming back it passes on `copies(packet)`, or holds it back for None."""
    server = socket.create_server(("127.0.0.1", 0))

    def relay():
        with contextlib.suppress(OSError, IndexError), server.accept()[0] as client:
            broker = socket.create_connection(("127.0.0.1", port))
            threading.Thread(target=forward, args=(client, broker), daemon=True).start()
            stream, held = broker.makefile("rb"), b""
            while True:
                packet = stream.read(2)
                while packet[-1] & 0x80:
                    packet += stream.read(1)
                packet += stream.read(sum((byte & 0x7F) << 7 * place for place, byte in enumerate(packet[1:])))
                count = copies(packet) if packet[0] >> 4 == 3 else 1  # only PUBLISH
                if count is None:
                    held += packet
                elif count:
                    client.sendall(packet * count + held)
                    held = b""

    def forward(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    threading.Thread(target=relay, daemon=True).start()
    with server:
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}"


def test_lost_repeated_and_reordered_messages_leave_collaboration_standing(fleet, mosquitto):
    fates = defaultdict(lambda: itertools.cycle([0, 2, None, 2, 0, None, 1, 0, None, 2]))  # by topic

    with unreliable(mosquitto.port, lambda packet: next(fates[re.search(rb"room/./\w{5}", packet)[0]])) as url:
        p, *_ = fleet.start("p", url=url), fleet.start("q"), fleet.start("r")
        with_neighbours(p, "q", "r")
        fixes = [json.loads(p.line()) for _ in range(8)]
        assert sum(bool(fix["neighbours"]) for fix in fixes) >= 7
        assert max(math.dist((fix["x"], fix["y"]), PLACES["p"]) for fix in fixes) < 2.5
        assert "repeated or late message" in stop(p)


def test_agents_that_missed_each_others_announcement_meet_later(fleet, mosquitto):
    def without_first_status_of(device):
        statuses = itertools.count()
        return unreliable(mosquitto.port, lambda packet: b"/%b/status" % device not in packet or next(statuses) > 0)

    with without_first_status_of(b"q") as for_p, without_first_status_of(b"p") as for_q:
        p, _ = fleet.start("p", url=for_p), fleet.start("q", url=for_q)
        with_neighbours(p, "q")


def test_clocks_that_are_hours_apart_or_jump_change_nothing(fleet):
    def with_clock(offset):
        patch = f"import time, runpy; real = time.time; time.time = lambda: real() + {offset}"
        return sys.executable, "-c", f"{patch}; runpy.run_module('peerfix', run_name='__main__')"

    p = fleet.start("p", launcher=with_clock("(-1) ** int(real()) * 36_000"))
    fleet.start("q", launcher=with_clock("-86_400"))
    with_neighbours(p, "q")
    fixes = [json.loads(p.line()) for _ in range(4)]
    assert [fix["neighbours"] for fix in fixes] == [["q"]] * 4
    assert max(fix["time"] for fix in fixes) - min(fix["time"] for fix in fixes) > 70_000


def test_a_second_agent_with_the_same_id_keeps_quiet_until_the_first_has_gone(fleet, mosquitto):
    watch = fleet.enter_context(Process(*PEERFIX, "watch", "--broker", mosquitto.url, "--json"))

    def speakers(count):
        """The default method states a radius, and the paper's does not."""
        watch.skip_ahead()
        fixes = [watch.until(lambda line: line["kind"] == "position")["message"] for _ in range(count)]
        return {"first" if fix.get("radius95") else "second" for fix in fixes}

    first = fleet.start("p")
    speakers(5)
    second = fleet.start("p", "--method", "paper")
    assert second.logs("another agent has this id")
    assert speakers(9) == {"first"}
    first.child.kill()
    eventually(lambda: speakers(1) == {"second"})


def test_an_agent_that_is_killed_and_restarted_at_once_is_taken_back(fleet):
    p, q = fleet.start("p"), fleet.start("q")
    for _ in range(18):  # so that serials which began again would long pass for late ones
        with_neighbours(p, "q")
    q.child.kill()
    q = fleet.start("q")
    q.until(lambda fix: fix.get("neighbours") == ["p"])
    for _ in range(7):  # until the states from before have expired
        q.line()
    p.skip_ahead()
    assert any(json.loads(p.line()).get("neighbours") == ["q"] for _ in range(4))
    assert "another agent has this id" not in stop(q)


def test_a_neighbour_with_another_site_file_is_ignored_and_named(fleet):
    Path("other.toml").write_text(format_site(replace(ROOM, anchors={**ROOM.anchors, "a": Anchor(1, 1)})))
    p, *_ = fleet.start("p"), fleet.start("q", "--site", "other.toml"), fleet.start("r")
    fix = p.until(lambda fix: "ignoring q" in fix["note"] and fix.get("neighbours"))
    assert fix["neighbours"] == ["r"]


async def test_bad_and_flooding_messages_are_counted_and_memory_stays_bounded(fleet, mosquitto):
    p, _ = fleet.start("p"), fleet.start("q")
    with_neighbours(p, "q")
    before = psutil.Process(p.child.pid).memory_info().rss
    nan, future = ({"v": v, "readings": [[0, level, None]]} for v, level in ((1, math.nan), (2, -50)))

    async with peerfix.MqttBroker(mosquitto.url).connect("pest", lambda *_: None) as session:
        for payload in (b"\xc1", bytes(200_000), msgspec.msgpack.encode(nan), msgspec.msgpack.encode(future)):
            await session.publish([("peerfix/room/pest/heard/p", payload), ("peerfix/room/no id/heard/p", payload)])
        await session.publish([(f"peerfix/room/pest{n}/heard/p", bytes(2000)) for n in range(10_000)])
        await session.publish(
            [("peerfix/room/r/state", bytes(100_000)), ("peerfix/room/a/state", bytes(100_000))] * 2000
        )
    with_neighbours(p, "q")
    assert psutil.Process(p.child.pid).memory_info().rss < before + (40 << 20)  # over 200 MB came its way
    errors = stop(p)
    assert all(reason in errors for reason in ("malformed message", "oversized message", "message flood"))


def test_a_killed_recorder_leaves_a_survey_that_replays(fleet, mosquitto):
    p, _ = fleet.start("p"), fleet.start("q")
    recorder = fleet.enter_context(
        Process(*PEERFIX, "record", "--out", "rec", "--survey", "p", "--broker", mosquitto.url)
    )
    with_neighbours(p, "q")
    table = Path("rec/observations.csv")

    def await_more_rows():
        before = table.read_text()
        eventually(lambda: all(f",{pair}," in table.read_text().removeprefix(before) for pair in ("p,q", "q,p")))

    eventually(table.exists)
    for typed in ("nonsense\n99 1\n3,0 2,0\n", "\n"):
        await_more_rows()
        recorder.child.stdin.write(typed)
        recorder.child.stdin.flush()
        assert recorder.line() == "Marked p at 3, 2.\n"
    marked = time.time()
    await_more_rows()
    recorder.child.kill()
    recording = peerfix.load_recording("rec")
    assert recording.log.receivers == ["p", "q"]
    assert recording.log.span[1] > marked - 3
    score = peerfix.evaluate(recording, peerfix.replay(recording))
    assert len(score.truth) == 2
    assert score.errors()[-1] < 2.5


def test_a_full_disk_leaves_a_whole_recording_that_can_be_added_to(tmp_path):
    resource = pytest.importorskip("resource")
    journal, row = Journal(tmp_path / "rec", ROOM), ("p", Observation(0, "a", -60))
    journal.add([row] * 10)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # writes fall short, as on a full disk
    try:
        with pytest.raises(InputError, match="whole up to here"):
            journal.add([row] * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(list(peerfix.load_recording(tmp_path / "rec").log)) == 10
    with (tmp_path / "rec/observations.csv").open("a") as file:
        file.write("17,p,a,-6")  # as a power cut leaves it
    Journal(tmp_path / "rec", ROOM).add([row])
    assert [seen.rssi for _, seen in peerfix.load_recording(tmp_path / "rec").log] == [-60] * 11


def test_settings_come_from_a_file_then_the_environment_then_the_command_line(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr("peerfix.cli.commands.agent.run", seen.append)
    file = tmp_path / "agent.toml"
    file.write_text(
        'site = "here.toml"\nid = "file"\nadapter = "hci1"\nNo-Peers = true\ntrack = ["a", "b"]\nwindow = 5\n'
    )
    monkeypatch.setenv("PEERFIX_ID", "environment")
    monkeypatch.setenv("PEERFIX_ADAPTER", "hci2")
    assert main(["agent", "--config", str(file), "--adapter", "hci3"]) == 0
    expected = {
        "site": tmp_path / "here.toml",
        "id": "environment",
        "adapter": "hci3",
        "peers": False,
        "track": ["a", "b"],
    }
    assert expected.items() <= vars(seen[0]).items()
    file.write_text('id = "x"\nbrokr = "y"\n')
    assert main(["agent", "--config", str(file)]) == 2


def test_the_systemd_unit_keeps_arguments_as_they_are(capsys):
    assert main(["service", "agent", "--config", '100% "$HOME".toml']) == 0
    assert '"agent" "--config" "100%% \\"$$HOME\\".toml"\n' in capsys.readouterr().out
