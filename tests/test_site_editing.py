"""Editing a site file's text, and passing it on without its keys."""

import random
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerfix import InputError
from peerfix.formats.site_editing import Remove, Rename, Set, edit_site, without_keys
from peerfix.formats.site_file import TEMPLATE, parse_site, read_site_text
from peerfix.formats.site_writing import format_site

KEY = "4f1c9a7be2d03865b1a4c7d9e0f23a6b"
HOUSE = f"""\
# Ask before changing.
name = "house"   # topic
bounds = [[0, 0], [12, 9]]

[floors.ground]

# --- Downstairs ---
# Over the coat hooks
[anchors.porch]
X = 1      # from the gate
y = 1.250
floor = "Ground"
# z = 2

# Do not unplug
[anchors.larder]
x = 11
y = 8
room = "Back kitchen"
identities = [
  "AA:BB:CC:DD:EE:01",  # blue
  "AA:BB:CC:DD:EE:02"  # red
]

[rooms.kitchen]
name = 'Back kitchen'
floor = "ground"
points = [
  [6, 4],  # sink
  [12, 4],  # hob
  [12, 9],
]

[floors.attic]

[anchors.skylight]
room = "Box room"
floor = "attic"
x = 5
y = 5

[devices.phone]
identities = ["irk:{KEY}"]
"""


def read(text):
    return parse_site(text, Path("site.toml"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("edit", "replacements"),
    [
        (Set(("anchors", "porch", "x"), 2.5), {"X = 1 ": "X = 2.5 "}),
        (Set(("anchors", "porch", "y"), 1.25), {}),
        (Set(("anchors", "porch", "rssi_1m"), -60), {'"Ground"\n': '"Ground"\nrssi_1m = -60\n'}),
        (Set(("away_after",), 90), {"[12, 9]]\n": "[12, 9]]\naway_after = 90\n"}),
        (Set(("name",), None), {'name = "house"   # topic\n': ""}),
        (Set(("anchors", "bay"), {"room": "kitchen"}), {"y = 5\n": 'y = 5\n\n[anchors.bay]\nroom = "kitchen"\n'}),
        (Set(("rooms", "kitchen", "points"), [(6.0, 4.0), (11, 4), (12, 9)]), {"[12, 4]": "[11, 4]"}),
        (
            Set(("rooms", "kitchen", "points"), [(6.0, 4.0), (9, 3), (12, 4), (12, 9)]),
            {"# sink\n": "# sink\n  [9, 3],\n"},
        ),
        (Set(("anchors", "larder", "identities"), ["AA:BB:CC:DD:EE:02"]), {'  "AA:BB:CC:DD:EE:01",  # blue\n': ""}),
        (
            Set(("rooms", "kitchen", "name"), 'The "galley"'),
            {"'Back kitchen'": r'"The \"galley\""', '"Back kitchen"': '"kitchen"'},
        ),
        (Remove("anchors", "porch"), {HOUSE[HOUSE.index("# Over") : HOUSE.index("\n# Do not")]: ""}),
        (Remove("anchors", "larder"), {HOUSE[HOUSE.index("# Do not") : HOUSE.index("[rooms")]: ""}),
        (Remove("devices", "phone"), {HOUSE[HOUSE.index("\n[devices") :]: ""}),
        (
            Remove("rooms", "kitchen"),
            {
                HOUSE[HOUSE.index("[rooms") : HOUSE.index("[floors.attic")]: "",
                'room = "Back kitchen"\n': "",
                "# red\n]\n": '# red\n]\nfloor = "ground"\n',
            },
        ),
        (Rename("devices", "phone", "sam"), {"devices.phone": "devices.sam"}),
        (Rename("rooms", "kitchen", "galley"), {"rooms.kitchen": "rooms.galley", '"Back kitchen"': '"galley"'}),
        (Rename("floors", "ground", "g"), {"floors.ground": "floors.g", '"Ground"': '"g"', '"ground"': '"g"'}),
    ],
)
def test_an_edit_changes_its_own_lines_and_no_others(edit, replacements, newline):
    expected = HOUSE
    for old, new in replacements.items():
        assert old in expected
        expected = expected.replace(old, new)
    assert edit_site(HOUSE.replace("\n", newline), [edit]) == expected.replace("\n", newline)


def test_a_file_keeps_its_byte_order_mark_line_breaks_and_open_last_line(tmp_path):
    path, before = tmp_path / "site.toml", ("\ufeff" + HOUSE.rstrip()).replace("\n", "\r\n").encode()
    path.write_bytes(before)
    assert edit_site(read_site_text(path), [Set(("devices", "phone", "z"), 1.0)]).encode() == before + b"\r\nz = 1.0"


def test_a_room_that_only_an_anchor_named_keeps_its_name_when_it_is_drawn():
    site = read(edit_site(TEMPLATE, [Set(("rooms", "Living-room", "points"), [(0, 0), (4, 0), (4, 4)])]))
    room = site.rooms[site.anchors["window"].room]
    assert (room.name, len(room.points), len(site.rooms)) == ("Living room", 3, 3)


def test_a_second_floor_leaves_everything_on_the_first():
    site = read(edit_site(TEMPLATE, [Set(("floors", "down"), {}), Set(("floors", "up"), {})]))
    assert {member.floor for member in (*site.anchors.values(), *site.rooms.values())} == {"down"}


def test_ids_can_be_swapped_and_an_erased_id_inherits_nothing():
    swap = [Rename("anchors", "porch", "t"), Rename("anchors", "larder", "porch"), Rename("anchors", "t", "larder")]
    assert read(edit_site(HOUSE, swap)).anchors["porch"] == read(HOUSE).anchors["larder"]
    again = edit_site(HOUSE, [Remove("anchors", "larder"), Set(("anchors", "larder"), {"room": "kitchen"})])
    assert (read(again).anchors["larder"].identities, "unplug" in again) == ((), False)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (Set(("rooms", "kitchen", "points"), [(0, 0), (1, 1)]), "^rooms.kitchen: give 3 to"),
        (Rename("anchors", "porch", "larder"), "'larder' among the anchors already"),
        (Rename("anchors", "porch", "front door"), "cannot be an id"),
        (Remove("devices", "porch"), "no 'porch' among the devices"),
        (Remove("floors", "attic"), "^anchors.skylight.floor must be one of"),
        (Set(("anchors", "porch", "colour"), "red"), "a site has no"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_cause(edit, complaint):
    with pytest.raises(InputError, match=complaint):
        edit_site(HOUSE, [edit])


def shuffled_site(rng):
    """Entries in any order and in every style of TOML. Each line of an entry holds its id."""
    top, tables = ['name = "s"', "bounds = [[0, 0], [40, 40]]", "odd = [nan, 1979-05-27 07:32:00, '''a\n[b]''']"], []
    for section in ("anchors", "devices", "rooms"):
        style, inline = rng.choice(["tables", "mixed", "under a header", "all inline"]), []
        for number in range(rng.randint(3, 5)):
            id_ = f"{section[0]}{number}_"
            values = {
                "anchors": {"x": number * 5, "y": "3.50", "identities": f'["AA:BB:CC:DD:EE:0{number}"]'},
                "devices": {"name": '"# [not] = a \\" comment"'},
                "rooms": {"points": f"[[0, 0], [{number + 1}, 0], [2, 2]]"},
            }[section]
            key, pairs = (
                rng.choice([id_, f'"{id_}"', f"'{id_}'"]),
                [f"{key} = {value}" for key, value in values.items()],
            )
            table = f"{key} = {{{', '.join(pairs)}}}"
            if style == "all inline":
                inline.append(table)
            elif style == "under a header":
                inline.append(f"# about {id_}\n{table}  # {id_}")
            elif style == "mixed" and rng.random() < 0.6:
                lines = [table] if rng.random() < 0.5 else [f"{key} . {pair}" for pair in pairs]
                top.append(f"# about {id_}\n" + "\n".join(f"{section}.{line}  # {id_}" for line in lines))
            else:
                lines = [f"# about {id_}", f"[ {section}.{key} ]", *(f"  {pair}  # {id_}" for pair in pairs)]
                tables.append("\n".join(lines + [f"# z = 1 for {id_}"] * rng.randint(0, 1)))
        if style == "all inline":
            top.append(f"{section} = {{ {', '.join(inline)} }}")
        elif inline:
            tables.append("\n".join([f"[{section}]", *inline]))
    tables.append("[[notes]]\nwho = 'me'")
    rng.shuffle(top)
    rng.shuffle(tables)
    gaps = ["\n", "\n\n", "\n\n# on its own\n\n"]
    return "".join(part + rng.choice(gaps) for part in top + tables).replace("\n", rng.choice(["\n", "\r\n"]))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.integers(0, 1 << 32))
def test_edits_of_shuffled_commented_sites_give_the_right_data_and_spare_all_other_lines(seed):
    rng = random.Random(seed)
    text = shuffled_site(rng)
    expected, edits, touched, erased = tomllib.loads(text), [], set(), set()
    for section in rng.sample(["anchors", "devices", "rooms"], rng.randint(1, 3)):
        entries = expected[section]
        for id_ in rng.sample(sorted(entries), 2):
            touched |= {id_, f"{section} = "}
            kind = rng.choice(["remove", "rename", "set", "unset", "add"])
            if kind == "remove":
                edits.append(Remove(section, id_))
                erased.add(id_)
                del entries[id_]
            elif kind == "rename":
                edits.append(Rename(section, id_, f"new-{id_}"))
                entries[f"new-{id_}"] = entries.pop(id_)
            elif kind == "set":
                edits.append(Set((section, id_, "name"), 'Zoë\'s "den"'))
                entries[id_]["name"] = 'Zoë\'s "den"'
            elif kind == "unset":
                key = {"anchors": "identities", "devices": "name", "rooms": "points"}[section]
                edits.append(Set((section, id_, key), None))
                del entries[id_][key]
            else:
                entries[f"by-{id_}"] = {"x": 30, "y": rng.random()} if section == "anchors" else {}
                edits.append(Set((section, f"by-{id_}"), entries[f"by-{id_}"]))
    edited = edit_site(text, edits)
    assert tomllib.loads(edited) | {"odd": 0} == expected | {"odd": 0}
    assert not any(id_ in edited for id_ in erased)
    remaining = iter(edited.splitlines(keepends=True))
    for line in text.splitlines(keepends=True):
        if line.strip() and not any(id_ in line for id_ in touched):
            assert line in remaining
    assert ("\r" not in text) or edited.count("\r\n") == edited.count("\n")


@pytest.mark.parametrize(
    "line",
    [
        f'identities = ["AA:BB:CC:DD:EE:09", "irk:{KEY}"]',
        f'identities = "espresense:irk:{KEY}"',
        f'Identities = ["IRK:{KEY.upper()}"]  # from the keychain',
        f'irk = "{KEY}"',
        f'name = "irk:{KEY}"',
        f"secret = {{ bytes = {list(bytes.fromhex(KEY))} }}",
        f'# identities = ["irk:{KEY}"]',
        f"z = 1  # old key {bytes.fromhex(KEY).hex(':')}",
        "# Txyae+LQOGWxpMfZ4PI6aw==",
    ],
)
def test_no_spelling_of_a_key_is_passed_on(line):
    text = f"{HOUSE.replace(KEY, KEY[::-1])}[devices.watch]\n{line}\n"
    public = without_keys(text)
    for shared in (public, format_site(read(text))):
        assert not any(part in shared.lower() for part in (KEY[:6], KEY[-6:], KEY[::-1], "4f:1c", "79, 28", "txyae"))
        assert read(shared) == read(format_site(read(text)))
    assert public.startswith(HOUSE[: HOUSE.index('identities = ["irk')])


def test_a_site_with_no_key_is_passed_on_as_it_is_and_with_a_name():
    assert without_keys(TEMPLATE, "other") == TEMPLATE
    assert read(without_keys('# Ours\n[anchors.a]\nroom = "den"\n', "flat")).name == "flat"


@pytest.mark.parametrize(
    "line",
    [
        f'identities = ["{KEY}"]',
        f'identities = ["ikr:{KEY}"]',
        f'identities = ["irk:{KEY[:-1]}"]',
        f'identities = ["irk {KEY[:15]}x{KEY[16:]}"]',
        f'identities = ["irk:{bytes.fromhex(KEY).hex(" ")}"]',
        f'identities = [{{ irk = "{KEY}" }}]',
        f"identities = [irk:{KEY}]",
        f"irk = {KEY}",
        f'z = "{KEY}"',
        f'identities = ["irk:{KEY[::-1]}"]',
        f'[devices."irk:{KEY}"]',
    ],
)
def test_no_error_prints_a_mistyped_key(line):
    with pytest.raises(InputError, match=r"line 4[45]") as raised:
        read(f"{HOUSE.replace(KEY, KEY[::-1])}[devices.watch]\n{line}\n")
    assert not any(part in str(raised.value) for part in (KEY[:6], KEY[-7:-1], KEY[::-1][:6], "4f 1c"))


@pytest.mark.parametrize("called", ["Bath", "Box room"])
@pytest.mark.parametrize("drawn", ["a", "b"])
def test_rooms_of_one_name_on_two_floors_stay_two_when_one_is_drawn(called, drawn):
    text = "[floors.down]\n[floors.up]\n" + "".join(
        f'[anchors.{name}]\nroom = "{called}"\nfloor = "{floor}"\n'
        for name, floor in zip("abc", ("down", "up", "up"), strict=True)
    )
    before = read(text)
    assert [(room.name or id_, room.floor) for id_, room in before.rooms.items()] == [(called, "down"), (called, "up")]
    room = before.anchors[drawn].room
    after = read(edit_site(text, [Set(("rooms", room, "points"), [(0, 0), (1, 0), (1, 1)])]))
    assert (after.anchors, len(after.rooms), len(after.rooms[room].points)) == (before.anchors, 2, 3)
