"""The map on a secured broker that serves the site, in a real Chromium."""

import subprocess
from pathlib import Path

import map_support
import numpy as np
import pytest
from map_support import KEY, SITE, Editor, after_frames, button, colour_at, has_seen_the_key, label
from matplotlib.image import imsave
from playwright.sync_api import expect
from secured import file_of, running_broker
from support import PEERFIX, Process, eventually, free_port, need

import peerfix

browser, start, visit = map_support.browser, map_support.start, map_support.visit


def broker_command(*words):
    """In a process of its own, as Playwright keeps an event loop running in this one."""
    subprocess.run([*PEERFIX, "broker", *words], check=True, capture_output=True)


@pytest.fixture
def show_as(start, visit):
    """Opens the map of a member."""
    need("mosquitto")
    Path("site.toml").write_text(f'{SITE}\n[devices.phone]\nidentities = ["{KEY}"]\n')
    broker_command("init", "--host", "127.0.0.1", "--bind", "127.0.0.1", "--port", str(free_port()))
    with running_broker():
        yield lambda member: visit(start("map", "--credentials", file_of(member)).address)


def test_an_administrator_saves_and_the_fleet_and_other_maps_follow(show_as):
    broker_command("add", "laptop")
    page, watching = show_as("admin"), show_as("viewer")
    assert page.context.cookies(), "a map that can edit the fleet's site needs a token"
    editor = Editor(page)
    imsave("mine.png", np.tile([1.0, 0, 0], (8, 10, 1)))
    picture = Path("mine.png").read_bytes()
    page.get_by_label("Floor-plan image").set_input_files({"name": "plan.png", "mimeType": "", "buffer": picture})
    expect(editor.hint).to_contain_text("both ends")
    editor.pick("rooms/east")
    editor.type("Id", "annex")
    editor.type("Shown as", "Annex")
    editor.pick("devices/phone")
    editor.type("Id", "sam")
    with Process(*PEERFIX, "agent", "--credentials", file_of("laptop"), "--source", "lines") as agent:
        expect(watching.locator("#devices")).to_contain_text("no fix")
        editor.press("Save")
        expect(editor.hint).to_contain_text("Saved.")
        label(watching, "Annex")
        agent.keep_feeding(lambda: {"a": -85, "b": -50, "c": -70})
        expect(watching.locator("#devices [data-id=laptop]")).to_contain_text("Annex")
    eventually(lambda: colour_at(watching, 1, 7)[1] < 30)

    editor.type("Height", "1")
    editor.press("Save")
    eventually(lambda: peerfix.load_site("site.toml").devices["sam"].z == 1)
    assert peerfix.load_site("site.toml").devices["sam"].identities == (KEY,)
    assert Path("site.toml").read_text().startswith("# Keep me")
    assert Path("plan.png").read_bytes() == picture
    button(page, "Messages").click()
    after_frames(page)
    assert not has_seen_the_key(page)


def test_a_viewer_neither_edits_nor_marks_and_is_told_when_its_login_is_refused(show_as):
    page = show_as("viewer")
    button(page, "Edit site").click()
    expect(page.locator("#no-editing")).to_contain_text("admin")
    expect(page.locator("#editing")).to_be_hidden()
    button(page, "Teach").click()
    page.get_by_label("Device", exact=True).select_option("phone")
    button(page, "East wing").click()
    expect(page.locator("#mark-status")).to_contain_text("Not marked")
    expect(button(page, "Undo")).to_be_disabled()
    button(page, "Messages").click()
    after_frames(page)
    assert not has_seen_the_key(page)
    broker_command("revoke", "viewer")
    expect(page.locator("#connection")).to_contain_text("refused the login")
