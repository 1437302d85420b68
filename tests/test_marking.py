"""What `peerfix mark` makes of its words, and what it says when nobody answers."""

from dataclasses import replace

import pytest

from peerfix.cli.main import main
from peerfix.services.marking import Spot, find_device, read_spot
from peerfix.shared.errors import InputError
from peerfix.shared.site import Anchor, Bounds, Device, Plan, Room, Site

HOUSE = Site(
    "house",
    Bounds(-5, 0, 10, 8),
    {"pi": Anchor(0, 0, floor="down")},
    {"ann": Device(name="Ann's phone"), "tag-1": Device(name="Keys"), "tag-2": Device(name="Keys")},
    {
        "living": Room(name="Living room", floor="down"),
        "bath-1": Room(name="Bathroom", floor="down"),
        "bath-2": Room(name="Bathroom", floor="up"),
    },
    {"down": Plan(), "up": Plan()},
)


@pytest.mark.parametrize(
    ("words", "floor", "spot"),
    [
        (["living", "ROOM"], None, Spot("living")),
        (["bathroom"], "Up", Spot("bath-2")),
        (["-3.5", "2"], "up", Spot(place=(-3.5, 2), floor="up")),
        (["3,5", "2"], "down", Spot(place=(3.5, 2), floor="down")),
    ],
)
def test_a_room_or_a_place_is_read_as_people_type_it(words, floor, spot):
    assert read_spot(HOUSE, words, floor) == spot


@pytest.mark.parametrize(
    ("words", "floor", "cause"),
    [
        (["attic"], None, "neither X Y nor a room; these are: living, bath-1, bath-2"),
        (["living"], "up", "these are: bath-2"),
        (["bathroom"], None, "several rooms"),
        (["nan", "2"], "up", "neither X Y"),
        (["350", "200"], "up", "outside the site: -5, 0 to 10, 8"),
        (["3", "2"], None, "--floor: down, up"),
        (["3", "2"], "roof", "no floor of this site"),
    ],
)
def test_a_spot_that_cannot_be_is_refused_with_the_choices(words, floor, cause):
    with pytest.raises(InputError, match=cause):
        read_spot(HOUSE, words, floor)


def test_a_site_with_no_coordinates_takes_only_rooms():
    with pytest.raises(InputError, match="needs coordinates"):
        read_spot(replace(HOUSE, bounds=None), ["3", "2"], "up")


def test_a_device_goes_by_its_id_or_its_name_and_need_not_be_listed():
    assert [find_device(HOUSE, text) for text in ("ANN", "ann's phone", "laptop")] == ["ann", "ann", "laptop"]
    for text, cause in (("keys", "tag-1, tag-2"), ("pi", "is an anchor"), ("a/#", "not one device")):
        with pytest.raises(InputError, match=cause):
            find_device(HOUSE, text)


def test_a_mark_that_nobody_answers_fails(mosquitto, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("peerfix.services.marking.ANSWER_WAIT", 0.2)
    (tmp_path / "site.toml").write_text('name = "home"\nanchors.pi.room = "den"\n')
    common = "--site", str(tmp_path / "site.toml"), "--broker", mosquitto.url
    assert main(["mark", "phone", "den", *common]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "cannot mark phone: no answer" in printed.err) == ("", True)
    assert main(["mark", "phone", "den", "--undo", *common]) == main(["mark", "phone", *common]) == 2
