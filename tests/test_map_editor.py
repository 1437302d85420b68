"""Editing a site in a real Chromium."""

from pathlib import Path

import map_support
import numpy as np
import pytest
from map_support import FLOORS, KEY, PHONE, SITE, Editor, button, colour_at, has_seen_the_key, label, pixel
from matplotlib.image import imsave
from playwright.sync_api import expect
from support import eventually

import peerfix
from peerfix.shared.site import Plan

browser, start, visit = map_support.browser, map_support.start, map_support.visit


@pytest.fixture
def edit(start, visit, mosquitto):
    def open_editor(text=SITE, **options):
        Path("site.toml").write_text(text)
        return Editor(visit(start("map", "--broker", mosquitto.url).address, **options))

    return open_editor


def near(values):
    return pytest.approx(np.array(values), abs=0.05)


def test_an_image_is_scaled_only_to_a_typed_length_and_the_next_keeps_that_scale(edit, start, visit, mosquitto):
    editor = edit()
    page = editor.page
    imsave("plan.png", np.ones((80, 100, 3)))
    imsave("red.jfif", np.tile([1.0, 0, 0], (160, 200, 1)), format="jpeg")
    Path("plan.xyz").write_bytes(Path("plan.png").read_bytes())
    editor.press("Set scale")
    expect(editor.hint).to_have_text("Load an image first.")
    page.get_by_label("Floor-plan image").set_input_files("plan.xyz")
    expect(editor.hint).to_contain_text("must end in one of .png")
    page.get_by_label("Floor-plan image").set_input_files("plan.png")
    expect(editor.hint).to_contain_text("both ends")

    editor.click((1, 2), (5, 2))
    length = page.get_by_label("How long")
    for refused in ("", "0"):
        length.fill(refused)
        editor.press("Scale the image")
        assert length.evaluate("input => input.validationMessage")
        expect(editor.field("East edge")).to_have_value("10")
    length.fill("8")
    page.get_by_label("Stretch").check()
    editor.press("Scale the image")
    page.get_by_label("Floor-plan image").set_input_files("red.jfif")
    expect(editor.hint).to_contain_text("the one before")

    site = editor.download()
    assert (site.plan.image, site.bounds) == ("red.jfif", site.plan.image_bounds)
    assert site.bounds == pytest.approx((0, 0, 20, 16), abs=0.1)
    assert site.places["c"] == pytest.approx((20, 16), abs=0.1)
    Path("new.toml").replace("site.toml")
    reopened = visit(start("map", "--broker", mosquitto.url).address)
    eventually(lambda: colour_at(reopened, 2, 2)[1] < 30)
    editor = Editor(reopened)
    editor.press("Remove image")
    assert editor.download().plan == Plan()


def test_names_are_kept_as_typed_and_no_id_is_taken_twice(edit):
    editor = edit()
    editor.add("anchor", "pi-1", (2, 6))
    editor.add("anchor", "PI-1", (3, 3))
    editor.press("Add device")
    expect(editor.hint).to_contain_text("PI-1 is taken")
    editor.add("room", "Küche", (1, 1), (3, 1), (3, 3), (1, 1))
    expect(editor.hint).to_have_text("Added Küche, with the id kuche.")
    editor.add("room", "厨房", (6, 1), (8, 1), (8, 3), (6, 1))
    editor.add("device", "Sam's phone")
    editor.type("Id", "a")
    editor.press("Download")
    expect(editor.hint).to_have_text("Not saved: The id a is taken.")
    editor.type("Id", "sam")
    editor.type("Identities", "not one")
    expect(editor.page.locator("#problem")).to_contain_text("devices.sam: 'not one' is no identity")
    editor.type("Identities", "AA:BB:CC:DD:EE:09")
    editor.type("Height", "1,2")

    site = editor.download()
    assert sorted(site.anchors) == ["a", "b", "c", "pi-1"]
    assert (site.rooms["kuche"].name, site.rooms["room-1"].name) == ("Küche", "厨房")
    sam = site.devices["sam"]
    assert (sam.name, sam.z, sam.identities) == ("Sam's phone", 1.2, ("aa:bb:cc:dd:ee:09",))


def test_identities_stay_with_their_owner_and_edits_by_hand_are_kept(edit):
    editor = edit(f'{SITE}\n[devices.phone]  # Sam\nidentities = ["{KEY}"]\n')
    before = peerfix.load_site("site.toml")
    editor.pick("anchors/a")
    editor.type("Id", "door")
    editor.pick("anchors/b")
    editor.type("Id", "a")
    editor.press("Eraser")
    editor.click((10, 8))
    expect(editor.hint).to_contain_text("Erased c with its 1 identity")
    editor.add("anchor", "c", (7, 7))
    editor.drag((10, 0), (8, 1))
    editor.pick("devices/phone")
    shown = editor.field("Identities").input_value()
    assert shown.startswith("fingerprint:")
    editor.type("Identities", f"{shown}\nAA:BB:CC:DD:EE:07")
    editor.type("Id", "sam")

    by_hand = Path("site.toml").read_text().replace(f'"{KEY}"', f'"{KEY}", "AA:BB:CC:DD:EE:08"')
    Path("site.toml").write_text(by_hand.replace("East wing", "Annex"))
    assert not has_seen_the_key(editor.page)
    site = editor.download()
    assert has_seen_the_key(editor.page)
    assert Path("new.toml").read_text().startswith("# Keep me")
    assert "# Sam" in Path("new.toml").read_text()
    identities = {name: anchor.identities for name, anchor in site.anchors.items()}
    assert identities == {"door": before.anchors["a"].identities, "a": before.anchors["b"].identities, "c": ()}
    assert site.places["a"] == near((8, 1))
    assert site.devices["sam"].identities == (KEY, "aa:bb:cc:dd:ee:08", "aa:bb:cc:dd:ee:07")
    assert site.rooms["east"].name == "Annex"
    editor.press("Devices")
    label(editor.page, "Annex")


def test_rooms_are_picked_moved_and_erased_one_at_a_time_with_undo(edit):
    editor = edit()
    editor.press("Eraser")
    editor.click((5, 8))
    expect(editor.hint).to_contain_text("Several rooms meet there")
    editor.click((7, 4))
    expect(editor.hint).to_contain_text("Erased East wing")
    editor.page.keyboard.press("Control+z")
    editor.press("Eraser")
    editor.page.keyboard.press("Escape")
    editor.drag((5, 8), (6, 8))
    editor.click((2, 4))
    expect(editor.field("Id")).to_have_value("west")
    editor.drag((2, 4), (1, 4))
    site = editor.download()
    assert np.array(site.rooms["west"].points) == near([(-1, 0), (4, 0), (5, 8), (-1, 8)])
    assert np.array(site.rooms["east"].points) == near([(5, 0), (10, 0), (10, 8), (6, 8)])


def test_an_unfinished_room_is_neither_dropped_nor_moved_to_another_floor(edit):
    editor = edit(FLOORS)
    editor.add("room", "den", (2, 2), (4, 2), (2, 2))
    expect(editor.hint).to_contain_text("three corners")
    for refused in ("loft", "Download", "Devices"):
        editor.press(refused)
        expect(editor.hint).to_contain_text("three corners")
    expect(button(editor.page, "ground")).to_have_attribute("aria-pressed", "true")
    editor.click((2, 5), (4, 5))
    editor.press("Finish room")
    expect(editor.hint).to_contain_text("may not cross")
    editor.page.keyboard.press("Control+z")
    editor.press("loft")
    editor.add("room", "attic", (6, 2), (8, 2), (8, 5))
    site = editor.download()
    assert {name: (room.floor, len(room.points)) for name, room in site.rooms.items()} == {
        "den": ("ground", 3),
        "attic": ("loft", 3),
    }


def test_floors_are_added_and_renamed_with_what_is_on_them(edit):
    editor = edit()
    editor.add("floor", "loft")
    editor.add("anchor", "up", (3, 3))
    editor.pick("floors/ground")
    editor.type("Id", "street")
    editor.press("Erase this")
    expect(editor.hint).to_contain_text("street still has rooms or anchors")
    editor.pick("anchors/c")
    editor.field("Floor").select_option("loft")
    site = editor.download()
    assert list(site.floors) == ["street", "loft"]
    assert {name: anchor.floor for name, anchor in site.anchors.items()} == {
        **dict.fromkeys("ab", "street"),
        **dict.fromkeys(("c", "up"), "loft"),
    }
    assert {room.floor for room in site.rooms.values()} == {"street"}


def test_a_site_with_no_coordinates_is_edited_and_then_measured(edit):
    editor = edit('name = "room"\nanchors.a.room = "Living room"\nanchors.b.room = "hall"\n')
    editor.add("room", "Bath")
    editor.add("anchor", "c")
    editor.field("Room").select_option("bath")
    editor.pick("anchors/b")
    editor.field("Room").select_option("bath")
    site = editor.download()
    assert (site.measured, sorted(site.rooms)) == (False, ["Living-room", "bath", "hall"])

    Path("new.toml").replace("site.toml")
    editor.pick("rooms/bath")
    editor.press("Draw its outline")
    editor.click((0, 0), (4, 0), (4, 4), (0, 0))
    expect(editor.page.locator("#unplaced")).to_contain_text("outline: a.")
    editor.pick("anchors/a")
    editor.press("Place on the plan")
    editor.click((8, 6))
    site = editor.download()
    assert site.measured
    assert (site.anchors["a"].room, site.places["a"]) == ("Living-room", near((8, 6)))


def test_a_broken_edit_by_hand_is_shown_and_costs_no_work(edit):
    editor = edit()
    editor.add("anchor", "pi", (3, 3))
    Path("site.toml").write_text(SITE.replace("x = 0,", "x = zero,"))
    expect(editor.page.locator("#connection")).to_contain_text("last good site")
    expect(editor.page.locator("#no-editing")).to_contain_text("line 4")
    Path("site.toml").write_text(SITE.replace("x = 0,", "x = 1,"))
    expect(editor.page.locator("#no-editing")).to_be_hidden()
    assert [editor.download().places[name][0] for name in ("a", "pi")] == near([1, 3])


def test_a_tap_that_wobbles_places_an_anchor(edit):
    editor = edit(screen=PHONE)
    editor.add("anchor", "pi")
    touch, (x, y) = editor.page.context.new_cdp_session(editor.page), pixel(editor.page, 3, 3)
    for kind, shift in (("touchStart", 0), ("touchMove", 3), ("touchMove", -3), ("touchMove", 4)):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x + shift, "y": y + shift}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert editor.download().places["pi"] == near((3, 3))


def test_a_site_that_cannot_be_right_is_opened_with_the_cause_and_repaired(edit):
    editor = edit('name = "room"\nbounds = [[0, 0], [10, 8]]\nanchors.a = {x = 2, y = 2}\nanchors.b = {x = 2, y = 2}\n')
    expect(editor.page.locator("#connection")).to_contain_text("anchors are at one place")
    editor.drag((2, 2), (8, 6))
    assert np.array(sorted(editor.download().places.values())) == near([(2, 2), (8, 6)])
    Path("new.toml").replace("site.toml")
    expect(editor.page.locator("#connection")).to_be_hidden()
