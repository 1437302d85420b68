"""How members look to a viewer, and the fleet's health, on a virtual clock."""

import re
from dataclasses import replace

import pytest
from rich.console import Console

from peerfix import __version__
from peerfix.cli.fleet_table import render
from peerfix.services.fleet_view import FleetView
from peerfix.services.health import check_health, is_settled
from peerfix.shared.lessons import Lesson
from peerfix.shared.messages import Fix, Mark, NoFix, Observations, Status, encode
from peerfix.shared.site import Anchor, Bounds, Device, Room, Site

HOME = Site(
    "home",
    Bounds(0, 0, 60, 8),
    {"pi-1": Anchor(0, 0), "pi-2": Anchor(8, 0), "door": Anchor(4, 6, identities=("c0:ff:ee:00:00:01",))},
    {"keys": Device(identities=("c0:ff:ee:00:00:02",), name="Ann's keys"), "laptop": Device()},
    {"den": Room(name="The den")},
)


class Fleet:
    """Sends a viewer what the agents of `HOME` would. A test breaks one part of it."""

    def __init__(self):
        self.view, self.now = FleetView(), 0
        usual = {"release": __version__, "geometry": HOME.geometry, "network": 7}
        self.statuses = {
            "pi-1": {"role": "anchor", "silence": 0, **usual},
            "pi-2": {"role": "anchor", "silence": 0, **usual},
            "keys": {"role": "device", "host": "pi-1", **usual},
        }
        self.rates = {"pi-1": {"door": 4, "pi-2": 4, "keys": 1}, "pi-2": {"door": 4, "pi-1": 4}}
        self.position = Fix(time=0, device="keys", room="den", room_probability=0.9)

    def send(self, member, kind, message):
        self.view.add(self.now, f"peerfix/home/{member}/{kind}", encode(message) if message else b"")

    def announce(self, member, **changes):
        fields = {"v": 1, "online": True, "method": "learned", **self.statuses[member], **changes}
        self.send(member, "status", Status(**fields))

    def run(self, seconds):
        for _ in range(seconds):
            for member, status in self.statuses.items():
                if self.now % (2 if "host" in status else 10) == 0:
                    self.announce(member)
                counts = {
                    far: int((self.now + 1) * rate) - int(self.now * rate)
                    for far, rate in self.rates.get(member, {}).items()
                }
                if readings := {far: [(0, -65, None)] * count for far, count in counts.items() if count}:
                    self.send(member, "observations", Observations(1, readings))
            if "keys" in self.statuses:
                self.send("keys", "position", self.position)
            self.now += 1
            self.view.expire(self.now)

    def condition(self, member):
        return self.view.condition(HOME, member, self.now)

    def problems(self, site=HOME):
        return [(found.verdict, found.subject, found.kind) for found in check_health(self.view, site, self.now)]

    def screen(self, site=HOME, height=None):
        console = Console(width=160)
        with console.capture() as captured:
            console.print(render(self.view, "broker", self.now, site, height))
        return captured.get()


@pytest.fixture
def fleet():
    return Fleet()


def test_a_sound_fleet_has_no_problem_at_any_time_and_soon_says_so(fleet):
    settled = []
    for _ in range(60):
        fleet.run(1)
        assert fleet.problems() == []
        settled.append(is_settled(fleet.view, HOME, fleet.now))
    assert settled == [False] * 12 + [True] * 48
    assert [*map(fleet.condition, ("pi-1", "door", "keys", "laptop"))] == ["anchor", "beacon", "online", "missing"]


@pytest.mark.parametrize("role", ["anchor", "device", "host"])
def test_a_retained_status_never_looks_online(fleet, role):
    fleet.announce("pi-2", role=role)
    del fleet.statuses["pi-2"]
    seen = []
    for _ in range(40):
        fleet.run(1)
        seen.append(fleet.condition("pi-2"))
    assert seen == ["unknown"] * 25 + ["offline"] * 15
    assert fleet.problems() == [("FAULT", "pi-2", "dead_agent")]


def test_an_anchor_that_hears_no_member_lives_on_its_repeated_status(fleet):
    fleet.rates["pi-2"] = {}
    fleet.run(60)
    assert (fleet.condition("pi-2"), fleet.problems()) == ("anchor", [])


def test_an_anchor_that_died_during_an_outage_is_not_revived_by_the_brokers_copy(fleet):
    fleet.run(31)
    fleet.view.note_connection(fleet.now, False)
    fleet.now += 100
    assert fleet.condition("pi-1") == "unknown"
    assert fleet.problems() == [("FAULT", "broker", "disconnected")]
    fleet.announce("pi-2")
    del fleet.statuses["pi-2"]
    fleet.run(5)
    assert (fleet.condition("pi-1"), fleet.condition("pi-2")) == ("anchor", "unknown")
    assert not is_settled(fleet.view, HOME, fleet.now)
    fleet.run(25)
    assert fleet.problems() == [("FAULT", "pi-2", "dead_agent")]


def test_an_anchor_that_stopped_never_becomes_a_beacon_and_is_taken_back_at_once(fleet):
    fleet.run(30)
    fleet.send("pi-2", "status", None)
    status = fleet.statuses.pop("pi-2")
    fleet.run(1000)
    assert (fleet.condition("pi-2"), fleet.problems()) == ("left", [("FAULT", "pi-2", "dead_agent")])
    fleet.statuses["pi-2"] = status
    fleet.announce("pi-2")
    assert (fleet.condition("pi-2"), fleet.problems()) == ("anchor", [])


def test_an_anchor_that_advertises_but_never_reached_the_broker_is_named(fleet):
    del fleet.statuses["pi-2"]
    fleet.run(20)
    assert not is_settled(fleet.view, HOME, fleet.now)
    fleet.run(10)
    assert fleet.problems() == [("warning", "pi-2", "dead_agent")]


def test_a_mark_is_no_sign_of_life(fleet):
    fleet.run(30)
    fleet.announce("keys", online=False)
    fleet.send("keys", "mark", Mark(v=1, room="den"))
    fleet.send("nobody", "mark", Mark(v=1, room="den"))
    assert fleet.condition("keys") == "offline"
    assert "nobody" not in fleet.view.members("home")


def test_away_and_outside_differ_from_peerfix_being_down(fleet):
    fleet.position = Fix(time=0, device="keys", outside=True, age=4)
    fleet.run(30)
    keys = fleet.view.members("home")["keys"]
    assert (fleet.condition("keys"), keys.fix_age(fleet.now)) == ("outside", 5)
    fleet.position = NoFix(time=0, device="keys", note="not heard", away=True)
    fleet.run(30)
    assert (fleet.condition("keys"), keys.fix(fleet.now), keys.fix_age(fleet.now)) == ("away", None, 35)
    assert fleet.problems() == []
    del fleet.statuses["keys"]
    fleet.run(15)
    assert (fleet.condition("keys"), fleet.problems()) == ("silent", [])  # another anchor may yet take over
    fleet.run(15)
    assert (fleet.condition("keys"), fleet.problems()) == ("offline", [("FAULT", "keys", "unhosted_tag")])


def test_a_flat_beacon_is_a_fault_where_an_anchor_would_hear_it(fleet):
    fleet.run(30)
    del fleet.rates["pi-1"]["door"], fleet.rates["pi-2"]["door"]
    fleet.run(30)
    far = replace(HOME.anchors["door"], x=55)
    site = replace(HOME, anchors={**HOME.anchors, "shed": far, "porch": replace(far, x=9)})
    assert [problem for problem in fleet.problems(site) if problem[2] != "other_site"] == [
        ("FAULT", "door", "silent_beacon"),
        ("FAULT", "porch", "silent_beacon"),
        ("warning", "shed", "silent_beacon"),
    ]


@pytest.mark.parametrize(
    ("status", "rates", "problem"),
    [
        ({"silence": 40}, {}, ("FAULT", "pi-2", "deaf_anchor")),
        ({"silence": None}, {}, ("FAULT", "pi-2", "deaf_anchor")),
        ({"release": ""}, None, ("warning", "pi-2", "outdated_agent")),
        ({"release": "0.0.10.dev1"}, None, ("warning", "pi-2", "outdated_agent")),
        ({"geometry": 5}, None, ("FAULT", "pi-2", "other_site")),
        ({}, {"door": 0.1, "pi-1": 0.1, "keys": 0.1}, ("warning", "pi-2", "slow_rate")),
    ],
)
def test_what_is_wrong_with_an_anchors_agent_is_named(fleet, status, rates, problem):
    fleet.statuses["pi-2"] |= status
    if rates is not None:
        fleet.rates["pi-2"] = rates
    fleet.run(40)
    assert fleet.problems() == [problem]


def test_a_host_with_another_network_is_named_once_however_many_tags_it_hosts(fleet):
    fleet.statuses["pi-1"]["network"] = fleet.statuses["keys"]["network"] = 8
    fleet.statuses["wallet"] = fleet.statuses["keys"]
    fleet.statuses["server"] = fleet.statuses["pi-2"] | {"role": "host"}
    fleet.run(30)
    assert fleet.problems() == [("warning", "pi-1", "other_network")]


@pytest.mark.parametrize(
    ("member", "rate", "slow"), [("door", 0.5, True), ("door", 1, False), ("keys", 0.1, False), ("keys", 0.02, True)]
)
def test_a_slow_transmitter_is_named_at_all_times_or_never(fleet, member, rate, slow):
    fleet.rates["pi-1"][member] = fleet.rates["pi-2"][member] = rate
    fleet.run(120)
    for _ in range(60):
        fleet.run(1)
        assert fleet.problems() == [("warning", member, "slow_rate")] * slow


def test_an_anchor_that_no_longer_reads_like_itself_is_named_while_a_running_member_says_so(fleet):
    fleet.run(30)
    fleet.send("gone", "learned", Lesson(v=1, changed=("pi-1",)))
    fleet.send("keys", "learned", Lesson(v=1, changed=("door", "unlisted")))
    assert fleet.problems() == [("warning", "door", "changed_anchor")]


def test_a_replays_status_holds_though_it_is_sent_once():
    for view, site in ((FleetView(replay=True), "home"), (FleetView(), "home-replay-0a1b2c")):
        view.add(0, f"peerfix/{site}/a/status", encode(Status(1, True, "anchor", "learned")))
        assert view.members(site)["a"].condition(1000) == "anchor"


def test_watch_shows_names_rooms_and_health_and_no_place_that_is_stale(fleet):
    fleet.statuses["server"] = fleet.statuses["pi-2"] | {"role": "host"}
    fleet.run(30)
    assert re.search(r"Ann's keys +online +The den 90% +1s +hosted by pi-1", fleet.screen())
    assert re.search(r"server +host *\n", fleet.screen())
    assert "home: no problem" in fleet.screen()
    del fleet.statuses["keys"], fleet.statuses["pi-2"]
    fleet.run(30)
    assert re.search(r"Ann's keys +offline +31s *\n", fleet.screen())
    assert "FAULT    keys: nobody hosts" in fleet.screen()
    assert "FAULT    pi-2: its agent has died" in fleet.screen(site=None)


def test_watch_shows_coordinates_and_readings_as_plain_text(fleet):
    fix = Fix(time=0, device="p", x=1.5, y=2.5, neighbours=("q", "r"), blocked=("a",), note="[red]\x1b[2Jhi")
    fleet.send("p", "position", fix)
    fleet.now += 1
    fleet.send("p", "observations", Observations(1, {"a": [(0, -60, None), (5, -61, 37)]}))
    fleet.view.add(1, "peerfix/home/p/state", b"junk")
    fleet.now += 1
    screen = fleet.screen(site=None)
    assert re.search(r"p +online +1\.5, 2\.5 +2s +2/1 1s +2 +blocked: a; \[red\]\[2Jhi; with q r", screen)
    assert "1 unreadable" in screen


def test_watch_keeps_the_health_on_a_short_screen_and_counts_what_it_leaves_out(fleet):
    fleet.statuses |= {f"tag-{number}": fleet.statuses["keys"] for number in range(50)}
    del fleet.statuses["pi-2"], fleet.rates["pi-1"]["pi-2"]
    fleet.run(30)
    screen = fleet.screen(height=24)
    assert len(screen.splitlines()) <= 24
    assert "and 42 more" in screen
    assert "pi-2: no agent runs" in screen


def test_a_gateway_may_be_quiet_while_nobody_is_in_but_not_gone(fleet):
    site = replace(HOME, anchors={"pi-1": Anchor(0, 0), "pi-2": Anchor(8, 0, identities=("espresense:hall",))})
    fleet.statuses = {
        name: {"role": "anchor", "host": "bridge", "release": __version__} for name in ("pi-1", "pi-2")
    } | {"keys": {"role": "device", "host": "bridge", "release": __version__}}
    fleet.rates = {}
    fleet.run(700)
    assert fleet.problems(site) == []
    fleet.rates = {"pi-1": {"keys": 0.2}}
    fleet.run(30)
    assert fleet.problems(site) == [("warning", "pi-2", "deaf_anchor")]
    del fleet.statuses["pi-2"]
    fleet.run(30)
    [finding] = check_health(fleet.view, site, fleet.now)
    assert (finding.verdict, finding.subject, "peerfix bridge" in finding.advice) == ("FAULT", "pi-2", True)
