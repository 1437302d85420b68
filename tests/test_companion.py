"""Importing an ESPresense-companion configuration."""

from pathlib import Path

import pytest

import peerfix
from peerfix.cli.main import main
from peerfix.shared.names import canonical_identity, is_secret, without_key

IRK = "ec0234a357c8ad05341010a60a397d9b"
CONFIG = f"""mqtt:
  password: hunter2
floors:
  - name: First Floor
    bounds: [[0, 0, 0], [10, 8, 2.5]]
    rooms:
      - name: Living Room
        points: [[0, 0], [6, 0], [6, 8], [0, 8], [0, 0]]
      - name: "No"
        points: [[6, 0], [10, 0], [10, 8], [6, 8]]
  - id: attic
    bounds: [[0, 0, 3], [10, 8, 5]]
    rooms:
      - name: Living Room
        points: [[0, 0], [6, 0], [6, 8]]
nodes:
  - {{name: Living Room, point: [0, 0, 1], floors: [first_floor]}}
  - {{name: Door, id: front.door, point: [10, 0, 1]}}
  - {{name: Shelf, point: [5, 8, 1], floors: [first_floor, attic]}}
  - {{name: Top, point: [5, 4, 4], floors: [first_floor, attic]}}
  - {{name: Spare, enabled: false, point: [1, 1, 1]}}
devices:
  - {{id: "iBeacon:e2c56db5-dffb-48d2-b060-d0f5a71096e0-1-2", name: Keys}}
  - {{id: "irk:{IRK}", name: Phone}}
  - {{id: "tile:*"}}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text(CONFIG)
    assert main(["import", "config.yaml", "--out", "site.toml"]) == 0
    return peerfix.load_site("site.toml")


def test_a_companion_configuration_becomes_a_site(home):
    assert list(home.floors) == ["first_floor", "attic"]
    assert {name: (room.name, len(room.points)) for name, room in home.rooms.items()} == {
        "living_room": ("Living Room", 4),
        "no": ("No", 4),
        "attic_living_room": ("Living Room", 3),
    }
    assert {name: (anchor.floor, anchor.z) for name, anchor in home.anchors.items()} == {
        "living_room": ("first_floor", 1),
        "front-door": ("first_floor", 1),
        "shelf": ("first_floor", 1),
        "top": ("attic", 1),
    }
    assert (home.recognise(["70:81:94:0d:fb:aa"]), list(home.devices)) == ("phone", ["keys", "phone"])
    assert "hunter2" not in Path("site.toml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[first_floor]", "[cellar]", "line 17: a floor of"),
        ("[10, 0, 1]", "[10, zero]", "line 18: a point"),
        ("hunter2", "[hunter2", "line 3: not valid YAML"),
    ],
)
def test_a_bad_configuration_names_its_line_and_no_password(home, capsys, old, new, complaint):
    Path("config.yaml").write_text(CONFIG.replace(old, new))
    assert main(["import", "config.yaml", "--out", "other.toml"]) == 2
    errors = capsys.readouterr().err
    assert complaint in errors
    assert "hunter2" not in errors


GROUND = """floors:
  - id: ground
    bounds: [[0, 0, 0], [9, 6, 2.5]]
    rooms:
      - {name: Hall, points: [[0, 0], [4, 0], [4, 6], [0, 6]]}
"""
NODES = """nodes:
  - {name: one, point: [1, 1, 1]}
  - {name: two, point: [8, 1, 1]}
"""


@pytest.fixture
def imported(tmp_path):
    def run_import(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding=encoding)
        assert main(["import", str(tmp_path / "config.yaml"), "--out", str(tmp_path / "site.toml")]) == 0
        return peerfix.load_site(tmp_path / "site.toml")

    return run_import


def test_a_floor_that_is_only_a_name_is_left_out_with_a_warning(imported, caplog):
    site = imported(
        GROUND + "  - id: cellar\n" + NODES + "  - {name: three, point: [4, 5, 1], floors: [ground, cellar]}"
    )
    assert (list(site.floors), len(site.anchors)) == (["ground"], 3)
    assert "line 6: leaving out the floor 'cellar'" in caplog.text


def test_a_floor_with_no_bounds_stays_for_its_rooms_or_nodes(imported):
    floors = "  - {id: shed}\n  - {id: loft, rooms: [{name: Store, points: [[0, 0], [3, 0], [3, 8]]}]}\n"
    site = imported(GROUND + floors + NODES + "  - {name: three, point: [4, 5, 4], floors: [shed]}")
    assert (site.anchors["three"].floor, site.anchors["three"].z, site.rooms["store"].floor) == ("shed", None, "loft")
    assert site.anchors["one"].floor == "ground"


@pytest.mark.parametrize("rooms", ["[]", "[{name: Yard, points: [[9, 0], [14, 0], [14, 6], [9, 6]]}]"])
def test_a_box_around_the_house_is_no_floor(imported, rooms):
    outside = f"  - {{id: outside, bounds: [[-20, -20, -8], [30, 30, 12]], rooms: {rooms}}}\n"
    nodes = "  - {name: low, point: [4, 5, -0.3], floors: [ground, outside]}\n"
    nodes += "  - {name: gate, point: [14, 3, 2], floors: [outside]}\n"
    site = imported(GROUND + outside + NODES + nodes)
    assert {member.floor for member in (*site.anchors.values(), *site.rooms.values())} == {"ground"}
    assert (site.anchors["low"].z, site.bounds, "yard" in site.rooms) == (-0.3, (0, 0, 14, 6), rooms != "[]")


def test_storeys_that_were_given_equal_bounds_stay_apart(imported):
    upstairs = "  - {id: up, bounds: [[0, 0, 0], [9, 6, 2.5]]}\n"
    site = imported(GROUND + upstairs + NODES + "  - {name: three, point: [4, 5, 1], floors: [up]}")
    assert site.anchors["three"].floor == "up"


def test_the_bounds_grow_to_hold_a_room(imported, caplog):
    site = imported(GROUND + "      - {name: Porch, points: [[0, 7], [4, 7], [4, 10]]}\n" + NODES)
    assert site.bounds == (0, 0, 9, 10)
    assert "line 6: the room 'porch' reaches past" in caplog.text


def test_no_room_is_lost_to_others_of_its_name(imported):
    names = ["Hall", "hall", "Hall", "Ground Hall", "HALL!"]
    rooms = "".join(f"      - {{name: {name}, points: [[5, {y}], [9, {y}], [9, 6]]}}\n" for y, name in enumerate(names))
    assert [room.name for room in imported(GROUND + rooms + NODES).rooms.values()] == ["Hall", *names]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_node_is_known_by_the_slug_under_which_it_publishes(imported, encoding):
    nodes = "  - {name: Gäste-WC, point: [4, 5, 1]}\n  - {name: TvRoom, point: [2, 5, 1]}\n"
    site = imported(GROUND + NODES + nodes, encoding)
    assert [site.resolve(f"espresense:{slug}") for slug in ("g_ste_wc", "tvroom")] == ["gaste_wc", "tv_room"]


def test_patterns_names_and_exclusions_are_kept_without_any_key(imported, tmp_path):
    devices = f"""devices:
  - id: "watch:*"
  - name: "Sam's phone"
  - {{id: "watch:old", name: Old}}
  - {{id: "tile:1", name: Bag}}
  - {{id: "TILE:1", name: Bag again}}
exclude_devices:
  - id: "watch:old"
  - id: "irk:{IRK}"
  - name: "Guest*"
"""
    site = imported(GROUND + NODES + devices)
    assert {name: device.name for name, device in site.devices.items()} == {"bag": "Bag"}
    assert site.espresense.tracks("Watch:new", "")
    assert site.espresense.tracks("apple:1", "sam's phone")
    for device, name in (("watch:old", ""), ("watch:2", "Guest 2"), (f"irk:{IRK}", "Sam's phone"), ("apple:1", "Bag")):
        assert not site.espresense.tracks(device, name)
    assert IRK not in (tmp_path / "site.toml").read_text()


@pytest.mark.parametrize("spelling", [f"irk:{IRK}", f"espresense:irk:{IRK}", f"ESPresense:IRK:{IRK.upper()}"])
def test_a_key_is_a_secret_in_any_spelling(spelling):
    assert canonical_identity(spelling) == f"irk:{IRK}"
    assert is_secret(spelling)
    assert is_secret(spelling[:-1])
    assert without_key(spelling) == without_key(f"irk:{IRK}")
    assert not is_secret(without_key(spelling))
    assert not is_secret("espresense:dirk:phone")
