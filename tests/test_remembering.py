"""What live agents keep of the site: over a crash and a change of host, and not after `peerfix forget`."""

import asyncio
import contextlib
from pathlib import Path

import pytest
from secured import file_of, running_broker, set_up, start_agent
from support import PEERFIX, ROOM, Process, eventually, free_port, hear_anchors

from peerfix import Core, Learned, load_calibration
from peerfix.agents.lesson_file import LessonFile, lessons_folder
from peerfix.agents.memory import Memory
from peerfix.broker.served import order_to_forget
from peerfix.cli.main import main
from peerfix.formats.calibration_file import Calibration
from peerfix.formats.site_writing import format_site
from peerfix.shared import messages
from peerfix.shared.tasks import alongside

HERE, FORGET = (3, 2), "peerfix-site/room/forget"
METHOD = Learned()


def marked(core, start=0, each_tick=lambda now, said: None, seconds=25):
    for now in range(start + 1, start + seconds):
        if now == start + 3:
            core.receive(now, f"peerfix/room/{core.device}/mark", b'{"v": 1, "x": 3, "y": 2}')
        each_tick(now, core.tick(now, hear_anchors(now, HERE)).publications)
    return core


@pytest.fixture(scope="module")
def lesson():
    return marked(Core(ROOM, "keys", METHOD)).lessons()["keys"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learned" / "me.map"


def started(file=None, device="keys", method=METHOD, **options):
    memory = Memory("room", file and LessonFile(file))
    return memory, memory.seed(0, Core(ROOM, device, method, **options))


def said_by(device, lesson):
    return f"peerfix/room/{device}/learned", messages.encode(lesson)


async def stop_saving(memory):
    async with alongside(memory.keep_saving(), "memory"):
        await asyncio.sleep(0)


def test_a_tag_keeps_its_lesson_when_it_moves_to_a_host_that_stood_by_or_has_just_come():
    old, core = started()
    assert old.after_tick(30, [marked(core)], []) == []
    (farewell,) = old.after_tick(31, [], [])
    standing_by, _ = started(device="a")
    assert "peerfix/room/+/learned" in standing_by.subscriptions(stands_by=True)
    standing_by.receive(31, *farewell)
    newcomer, blank = started()
    newcomer.receive(2, *farewell)
    for successor in (standing_by.seed(32, Core(ROOM, "keys", METHOD)), blank):
        assert len(successor.lessons()["keys"].told) == len(core.lessons()["keys"].told) > 0


async def test_the_file_is_bounded_private_and_written_only_when_it_changes(path, lesson):
    memory, core = started(path)
    marked(core)
    for number in range(40):
        memory.receive(30, *said_by(f"other{number}", lesson))
    await stop_saving(memory)
    assert load_calibration(path).lessons.keys() == {"keys", *(f"other{number}" for number in range(16, 40))}
    assert [entry.stat().st_mode & 0o777 for entry in (path.parent, path)] == [0o700, 0o600]
    written = path.stat().st_ino
    await stop_saving(started(path, device="a")[0])
    assert path.stat().st_ino == written
    assert started(path, peers=False)[1].lessons().keys() == {"keys"}


async def test_without_learning_nothing_is_read_or_written(path):
    path.parent.mkdir()
    path.write_bytes(b"damaged")
    memory, core = started(path, method=Learned(learning=False))
    marked(core, each_tick=lambda now, said: memory.after_tick(now, [core], said))
    await stop_saving(memory)
    assert memory.subscriptions(stands_by=True) == set()
    assert path.read_bytes() == b"damaged"


async def test_a_damaged_file_is_set_aside_and_an_unwritable_one_only_warned_of(path, caplog):
    path.parent.mkdir()
    path.write_bytes(b"damaged")
    memory, core = started(path)
    assert path.with_suffix(".map.damaged").read_bytes() == b"damaged"
    assert "set aside" in caplog.text
    marked(core)
    path.mkdir()
    await stop_saving(memory)
    assert "cannot be saved" in caplog.text


async def test_forgetting_also_drops_the_lessons_that_are_waiting_or_on_their_way(path, lesson):
    path.parent.mkdir()
    Calibration("room", {"keys": lesson}, forgotten=1).save(path)
    memory, core = started(path)
    memory.receive(0, FORGET, order_to_forget(1))
    unsent = core.tick(1, []).publications
    assert any(topic.endswith("/learned") for topic, _ in memory.still_valid(1, unsent))
    core.receive(1.2, *said_by("waiting", lesson))
    memory.receive(1.5, FORGET, order_to_forget(2))
    assert not any(topic.endswith("/learned") for topic, _ in memory.still_valid(1, unsent))
    assert not memory.receive(1.6, *said_by("late", lesson))
    memory.after_tick(2, [core], core.tick(2, []).publications)
    assert core.lessons() == {}
    await stop_saving(memory)
    assert (load_calibration(path).lessons, load_calibration(path).forgotten) == ({}, 2)


def test_a_host_with_no_file_takes_an_earlier_order_as_obeyed(lesson):
    memory, _ = started(device="a")
    memory.receive(1, *said_by("keys", lesson))
    memory.receive(1, FORGET, order_to_forget(7))
    assert "keys" in memory.seed(2, Core(ROOM, "keys", METHOD)).lessons()


def test_with_no_broker_this_machine_forgets_even_under_a_running_agent(tmp_path, monkeypatch, lesson, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("peerfix.broker.mqtt.DEFAULT_URL", f"mqtt://127.0.0.1:{free_port()}")
    Path("site.toml").write_text(format_site(ROOM))
    Calibration("room", {"keys": lesson}).save(path := lessons_folder("room") / "keys.map")
    memory, core = started(path)
    assert main(["forget"]) == 0
    assert "only this machine has forgotten (1 file" in capsys.readouterr().out
    memory.after_tick(1, [core], [])
    assert core.lessons() == {}
    assert main(["forget", "--broker", f"127.0.0.1:{free_port()}"]) == 1


def test_a_mark_survives_a_kill_and_an_agent_that_was_off_forgets_on_its_return(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    set_up(format_site(ROOM), "add laptop")
    path, levels = lessons_folder("room") / "laptop.map", {seen[1]: seen[2] for seen in hear_anchors(0, HERE)}

    def as_member(name, *words):
        """From another machine, whose files are its own."""
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
            return main([*words, "--credentials", str(file_of(name))])

    def is_fix(line):
        return line["kind"] == "position" and line["message"]["kind"] == "fix"

    def watching():
        watch = stack.enter_context(Process(*PEERFIX, "watch", "--credentials", file_of("viewer"), "--json"))
        watch.until(lambda line: line["kind"] == "status")
        return watch

    with contextlib.ExitStack() as stack:
        with running_broker():
            agent = start_agent(stack, "laptop", hears=levels.copy)
            watch = watching()
            watch.until(is_fix)
            assert as_member("admin", "mark", "laptop", "3", "2") == 0
            eventually(lambda: path.exists() and load_calibration(path).lessons["laptop"].told)
            agent.child.kill()
            watch.until(lambda line: line["kind"] == "status" and not line["message"]["online"])
            agent = start_agent(stack, "laptop", hears=dict)  # deaf, so whatever it teaches is from before
            assert watch.until(lambda line: line["kind"] == "learned")["message"]["told"]
            agent.child.kill()
            assert as_member("viewer", "forget") == 1
            assert "nothing was forgotten" in capsys.readouterr().err
            assert as_member("admin", "forget") == 0
            assert load_calibration(path).lessons
        with running_broker():
            start_agent(stack, "laptop", hears=levels.copy)
            watch = watching()
            eventually(lambda: not load_calibration(path).lessons)
            for _ in range(3):
                assert watch.until(lambda line: is_fix(line) or line["kind"] == "learned")["kind"] == "position"
