"""Members of a secured broker, from `broker init` to a fleet that looks after its tags."""

import contextlib
import math
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from secured import (
    FOLDER,
    broker_command,
    exchange,
    file_of,
    member,
    reissue_stored_set_up,
    running_broker,
    set_up,
    start_agent,
)
from support import PEERFIX, ROOM, Process, eventually, level, need

from peerfix.broker.setup import Setup
from peerfix.broker.site_finder import following_site
from peerfix.formats.site_file import load_site, parse_site
from peerfix.formats.site_writing import format_site
from peerfix.shared.typos import typo_hint

HOME = """name = "home"
anchors.kitchen = {room = "kitchen"}
anchors.hall = {room = "hall"}
anchors.beacon = {room = "hall", identities = ["c0:ff:ee:00:00:01"]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def members():
    return list(Setup(FOLDER).read().members)[3:]


def test_many_members_are_added_at_once_or_none(caplog, capsys):
    set_up(HOME, "add laptop Hall")
    for line in ("add new laptop", "add new NEW", "add new no/id", "add", "add one two --track tag"):
        assert broker_command(line) == 2
    assert members() == ["laptop", "hall"]
    assert not file_of("new").exists()
    assert broker_command("add kitchne") == 0
    assert "did you mean kitchen?" in caplog.text
    assert broker_command("list") == 0
    assert "Anchors that are no members: kitchen." in capsys.readouterr().out
    assert broker_command("add --anchors") == 0
    assert members() == ["laptop", "hall", "kitchne", "kitchen"]


def test_commands_that_run_at_once_lose_no_change():
    set_up(HOME, "add old")
    jobs = [lambda: Setup(FOLDER).revoke("old"), *(lambda n=n: Setup(FOLDER).add([f"m{n}"]) for n in range(8))]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(), jobs))
    assert sorted(members()) == [f"m{n}" for n in range(8)]


@pytest.mark.parametrize("name", ["kitche", "kitchenn", "kitchan", "iktchen", "kitchne", "Kitchem", "itchen"])
def test_an_id_one_slip_from_an_anchors_is_pointed_out(name):
    assert typo_hint(parse_site(HOME, Path("site.toml")), name).endswith("did you mean kitchen?")


@pytest.mark.parametrize("name", ["kitchen", "KITCHEN", "kitch", "kithcne", "laptop", "h"])
def test_other_ids_are_not(name):
    assert typo_hint(parse_site(HOME, Path("site.toml")), name) == ""


@pytest.fixture
def stored_set_up(folder):
    """As version 1 wrote it, with throw-away passwords. Its port and certificates are made anew."""
    need("mosquitto")
    shutil.copytree(Path(__file__).parent / "stored/v1/set-up", ".", dirs_exist_ok=True)
    reissue_stored_set_up(8883)


async def test_a_set_up_of_version_1_serves_its_site_to_its_old_credentials(stored_set_up):
    topics = [f"peerfix/room/{id_}/position" for id_ in ("a", "pi", "keys", "cat")]
    with running_broker():
        async with following_site(member("a"), Path("absent.toml"), given=False) as feed:
            assert feed.site == load_site("site.toml")
        assert await exchange(member("pi"), member("viewer"), topics) == topics[1:3]
        assert await exchange(member("a"), member("viewer"), topics) == [topics[0], *topics[2:]]


def test_an_agent_says_which_permission_it_lacks():
    set_up(format_site(ROOM) + "[devices.keys]\n", "add pi laptop phone tv")
    Path("other.toml").write_text(format_site(ROOM).replace('"room"', '"Room"'))
    with running_broker(), contextlib.ExitStack() as stack:
        complaints = {
            start_agent(stack, "pi", "--id", "tablet"): "pi (role device) may not write peerfix/room/tablet/status",
            start_agent(stack, "laptop", "--track", "keys"): "`peerfix broker role laptop device --track keys`",
            start_agent(stack, "phone", "--site", "../other.toml"): "they are for the site named 'room'",
            start_agent(stack, "tv", "--track", "cat"): "the served site: to track 'cat', list it",
        }
        for agent, complaint in complaints.items():
            assert agent.logs(complaint)


def test_from_nothing_to_located_tags_through_edits_a_dead_host_and_a_restart(capsys):
    tags = {"keys": (3, 2), "cat": (7, 5), "bag": (2, 6), "new": (8, 2)}
    addresses = {tag: f"c0:ff:ee:00:00:0{number}" for number, tag in enumerate(tags)}
    entries = {tag: f'[devices.{tag}]\nidentities = ["{address}"]\n' for tag, address in addresses.items()}
    site_file, places = Path("site.toml"), dict(ROOM.places)
    set_up(format_site(ROOM) + entries["keys"] + entries["cat"] + entries["bag"], "add --anchors")

    def hearing(anchor):
        return lambda: {addresses[tag]: level(places[anchor], place) for tag, place in tags.items()}

    def statuses(wanted, condition):
        """The next status of each of `wanted` that meets the condition."""
        watch.skip_ahead()
        found = {}
        while found.keys() < set(wanted):
            line = watch.until(lambda line: line.get("kind") == "status" and line["device"] in set(wanted) - set(found))
            if line["message"] and condition(line["message"]):
                found[line["device"]] = line["message"]
            assert time.monotonic() < deadline
        return found

    def located(*wanted):
        watch.skip_ahead()
        for tag in wanted:

            def is_sound_fix(line, tag=tag):
                fix = line["message"] if (line.get("kind"), line.get("device")) == ("position", tag) else {}
                return fix.get("anchors", 0) >= 3 and math.dist((fix["x"], fix["y"]), tags[tag]) < 2.5

            watch.until(is_sound_fix)

    def listing_with_keys():
        """The command listens briefly, and a busy host's status can come too late for it."""
        capsys.readouterr()
        assert broker_command("list") == 0
        return re.search("hosts .*keys", printed := capsys.readouterr().out) and printed

    deadline = time.monotonic() + 400
    with contextlib.ExitStack() as stack:
        with running_broker():
            agents = {anchor: start_agent(stack, anchor, hears=hearing(anchor)) for anchor in places}
            watch = stack.enter_context(Process(*PEERFIX, "watch", "--credentials", file_of("viewer"), "--json"))
            located("keys", "cat", "bag")

            site_file.write_text(site_file.read_text() + entries["new"])
            located("new")

            places["d"] = 1, 7
            site_file.write_text(
                site_file.read_text().replace("[anchors.d]\nx = 0\ny = 8", "[anchors.d]\nx = 1\ny = 7")
            )
            geometry = load_site(site_file).geometry
            assert geometry != ROOM.geometry
            statuses([*places, *tags], lambda status: status["geometry"] == geometry)
            located(*tags)

            hosts = {tag: status["host"] for tag, status in statuses(tags, bool).items()}
            assert len(set(hosts.values())) > 1
            agents.pop(hosts["keys"]).child.kill()
            statuses(tags, lambda status: status["host"] in agents)
            located(*tags)
            listed = {line.split()[0]: line for line in eventually(listing_with_keys).splitlines()}
            assert {anchor for anchor in places if " online" in listed[anchor]} == agents.keys()
        with running_broker():
            located(*tags)
        assert all(agent.child.poll() is None for agent in agents.values())
        assert not list(Path().glob("machine-*/*"))
