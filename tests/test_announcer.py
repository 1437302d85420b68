"""What Home Assistant is told, and when. `system_tests/home_assistant` has the real one listen."""

import json
from dataclasses import replace

from support import ROOM

from peerfix import Fix
from peerfix.services.home_assistant.announcer import Announcer
from peerfix.services.home_assistant.entities import device_announcements, room_choices
from peerfix.shared.messages import NoFix, Status, encode
from peerfix.shared.site import Anchor, Device, Room, Site

MEASURED = replace(ROOM, rooms={"k": Room(((0, 0), (1, 0), (1, 1)), "Kitchen")})
UNMEASURED = Site("room", None, {"a": Anchor(room="k")}, {"p": Device(name="Sam")}, {"k": Room(name="Kitchen")})


def tell(announcer, now, message=None):
    """The states of the device that go out, and its availability if that does."""
    if message:
        kind = "status" if isinstance(message, Status) else "position"
        announcer.view.add(now, f"peerfix/room/p/{kind}", encode(message))
    passing = announcer.due(now)[1]
    states = [json.loads(payload) for topic, payload in passing if topic.endswith("/p/state")]
    return states, dict(passing).get("peerfix-ha/room/p/availability")


def test_a_new_room_is_told_at_once_and_jitter_never():
    announcer = Announcer(MEASURED)

    def told(now, x, room="k"):
        return tell(announcer, now, Fix(time=now, device="p", x=x, y=1, room=room))[0]

    assert told(0, 1) == [{"presence": "home", "room": "Kitchen", "floor": None, "x": 1, "y": 1}]
    assert [told(now, 1.1)[0]["x"] for now in (4, 14)] == [1, 1]  # again, once it has had time to subscribe
    assert [told(now, 1 + now % 2 * 0.5) for now in range(15, 60)] == [[]] * 45
    assert told(60, 3)[0]["x"] == 3
    assert told(61, 5) == []
    assert told(62, 5, None)[0]["room"] == "elsewhere"


def test_away_differs_from_unknown_and_from_peerfix_being_down():
    announcer = Announcer(UNMEASURED)
    assert tell(announcer, 0) == ([], b"offline")
    for now, (message, presence) in enumerate(
        [
            (NoFix(time=1, device="p", note="not heard yet"), None),
            (Fix(time=2, device="p", room="k"), "home"),
            (Fix(time=3, device="p", outside=True), "not_home"),
            (Fix(time=4, device="p", room="k"), "home"),
            (NoFix(time=5, device="p", note="silent", away=True), "not_home"),
        ],
        1,
    ):
        states, availability = tell(announcer, now, message)
        assert (states[0]["presence"], availability) == (presence, b"online")
    assert tell(announcer, 30) == ([], b"offline")


def test_what_an_earlier_run_announced_does_not_stay_on_show():
    announcer = Announcer(UNMEASURED)
    for topic in (*device_announcements(MEASURED, "p"), *device_announcements(MEASURED, "gone_laptop")):
        announcer.note_announcement(topic)
    retained, passing = announcer.due(0)
    assert [topic.split("/")[-2] for topic, payload in retained if not payload] == ["p_x", "p_y"]
    assert ("peerfix-ha/room/gone_laptop/availability", b"offline") in passing


def test_health_is_unknown_until_a_silent_anchor_can_be_told():
    announcer = Announcer(UNMEASURED)

    def health(now):
        announcer.view.note_connection(now, True)
        return json.loads(dict(announcer.due(now)[1])["peerfix-ha/room/health"])

    assert health(0)["health"] is None
    assert health(30)["health"] == "fault"
    assert health(200)["attributes"]["problems"][0].startswith("a: ")


def test_rooms_of_one_name_can_each_be_chosen():
    rooms = {"up": Room(name="Bath"), "down": Room(name="Bath"), "den": Room()}
    assert room_choices(replace(ROOM, rooms=rooms)) == {"Bath (down)": "down", "Bath (up)": "up", "den": "den"}
