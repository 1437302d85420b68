"""What the map shows of a fleet, in a real Chromium."""

import itertools
import re
import signal
from pathlib import Path

import map_support
import numpy as np
import pytest
from map_support import FLOORS, LANDSCAPE, PHONE, SITE, after_frames, button, colour_at, label, labels, pixel
from matplotlib.image import imsave
from playwright.sync_api import expect
from support import PEERFIX, Process, eventually, free_port

from peerfix.scenarios.simulation.house import simulate_house
from peerfix.shared.messages import NoFix, Observations, Status

browser, start, visit, speaker = map_support.browser, map_support.start, map_support.visit, map_support.speaker
MARKUP = "<img src=x onerror=alert(1)>"
WHITE = [255, 255, 255]


def row(page, member):
    return page.locator(f"#member-list [data-id='{member}']")


def is_hollow(page, x, y):
    return colour_at(page, x, y) == WHITE


def ticks_what_it_uses(detail):
    return detail.count("✓") == sum(map(int, re.search(r"(\d+) anchors?, (\d+) peer", detail).groups()))


def test_a_replay_can_be_inspected_paused_searched_and_played_again(start, visit):
    simulate_house(25).recording.save("house")
    page = visit(start("replay", "house", "--map", "--speed", 0.5).address)
    expect(page.locator("#summary")).to_have_text("10 of 10 placed")
    row(page, "printer").click()
    expect(button(page, "upstairs")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#facts")).to_contain_text(re.compile(r"within \d+\.\d m, 95% of the time.*Error"))
    button(page, "Pause").click()
    expect(button(page, "Play")).to_be_visible()
    eventually(lambda: ticks_what_it_uses(page.locator("#detail").text_content()))  # a last tick may be on its way

    button(page, "Messages").click()
    page.get_by_label("Topic filter").fill("peerfix/+/keys/position")
    expect(page.locator("#message-count")).to_contain_text("from 1 sender")
    expect(page.locator("#messages li").first).to_contain_text(re.compile('/keys/position.*"room"'))
    page.locator("#speed").select_option("30")
    after_frames(page)
    paused_at = page.locator("#clock").inner_text()
    after_frames(page)
    assert page.locator("#clock").inner_text() == paused_at

    button(page, "Play").click()
    expect(button(page, "Play again")).to_be_visible()
    after_frames(page)
    expect(page.locator("#error")).to_contain_text(re.compile(r"mean error \d\.\d\d m"))
    page.get_by_label("Topic filter").fill("radio/position")
    expect(page.locator("#messages li").first).to_contain_text("/radio/position")
    button(page, "Devices").click()
    expect(page.locator("#summary")).to_have_text("10 of 10 placed")
    expect(page.locator("#member-list")).not_to_contain_text(re.compile("stopped|offline"))

    page.locator("#speed").select_option("0.5")
    after_frames(page)
    button(page, "Play again").click()
    expect(page.locator("#clock")).to_contain_text(re.compile(r"^0:0"))
    expect(page.locator("#summary")).to_have_text("10 of 10 placed")


def test_a_live_agent_shows_why_it_has_no_fix_and_its_death_in_plain_text(start, visit, mosquitto):
    Path("site.toml").write_text(SITE.replace("East wing", MARKUP))
    page = visit(start("map", "--broker", mosquitto.url).address, PHONE)
    with Process(*PEERFIX, "agent", "--id", "constructor", "--source", "lines", "--broker", mosquitto.url) as agent:
        expect(row(page, "constructor")).to_contain_text("no fix")
        row(page, "constructor").tap()
        expect(page.locator("#facts")).to_contain_text(re.compile("No fix.*anchor"))
        agent.keep_feeding(lambda: {"a": -85, "b": -50, "c": -70})
        expect(page.locator("#facts")).to_contain_text(MARKUP)
    expect(page.locator("#facts")).to_contain_text(re.compile("agent offline.*Last seen"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_old_positions_never_look_live(start, visit, mosquitto, speaker):
    speaker.place("phone", 2, 2)
    port = free_port()
    server = start("map", "--broker", mosquitto.url, port=port)
    page = visit(server.address)

    def expect_live():
        expect(page.locator("#summary")).to_have_text("1 of 1 placed")
        expect(page.locator("#connection")).to_be_hidden()
        eventually(lambda: not is_hollow(page, 2, 2))

    def expect_stale(cause):
        expect(page.locator("#connection")).to_contain_text(cause)
        expect(page.locator("#summary")).to_contain_text("Not live")
        eventually(lambda: is_hollow(page, 2, 2))

    expect_live()
    server.child.send_signal(signal.SIGSTOP)
    expect_stale("does not answer")
    server.child.send_signal(signal.SIGCONT)
    expect_live()
    mosquitto.stop()
    expect_stale("broker cannot be reached")
    server.child.kill()
    expect_stale("not running")

    mosquitto.start()
    Path("site.toml").write_text(SITE.replace('"room"', '"barn"').replace("East wing", "Hayloft"))
    start("map", "--broker", mosquitto.url, port=port)
    expect(page.locator("#site-name")).to_have_text("barn")
    expect(page.locator("#summary")).to_contain_text("No device")
    label(page, "Hayloft")
    assert "phone" not in labels(page)


def test_away_silent_and_faulty_members_are_told_apart(start, visit, mosquitto, speaker):
    page = visit(start("map", "--broker", mosquitto.url).address)
    for device in ("gone", "dead"):
        speaker.place(device, 2, 2 + 3 * (device == "dead"), room="west")
    speaker.place("asleep", 8, 4, room="east", age=150)
    speaker.place("passing", 9, 7, outside=True)
    speaker.listen_as("a")
    speaker.listen_as("b")
    expect(page.locator("#summary")).to_have_text("4 of 4 placed")
    expect(row(page, "b")).to_contain_text("listening")
    speaker.keep_saying("gone", "position", NoFix(time=9, device="gone", note="not heard", away=True))
    speaker.hush("dead", "position")
    speaker.keep_saying("dead", "status", Status(1, False, "device", "learned"))
    speaker.keep_saying("b", "status", None)

    expect(page.locator("#summary")).to_have_text("2 of 4 placed · 1 away")
    expect(page.locator("#devices span")).to_have_text(["East wing · 3 min ago", "agent offline", "away", "outside"])
    for text in ("asleep · 3 min ago", "gone · away", "dead · agent offline"):
        label(page, text)
    assert label(page, "b · agent stopped")["colour"] != label(page, "a")["colour"]
    page.locator("#faults").click()
    expect(page.locator("#facts")).to_contain_text("its agent was stopped")


def test_an_anchor_that_dies_while_the_broker_is_away_does_not_stay_healthy(start, visit, mosquitto, speaker):
    speaker.listen_as("a")
    page = visit(start("map", "--broker", mosquitto.url).address)
    expect(row(page, "a")).to_contain_text("listening")
    eventually(lambda: is_hollow(page, 10, 0) and not is_hollow(page, 0, 0))  # nothing is known of b yet
    mosquitto.stop()
    speaker.hush("a", "status")
    expect(row(page, "a")).to_contain_text("unknown")
    mosquitto.start()
    expect(row(page, "a")).to_contain_text("agent offline", timeout=90_000)
    expect(row(page, "b")).to_contain_text("not heard")


def test_links_in_use_are_marked_and_come_first(start, visit, mosquitto, speaker):
    speaker.place("phone", 2, 2, anchors=1, anchor_ids=("c",), neighbours=("watch",))
    heard = {far: [(0, level, None)] for far, level in (("a", -50), ("c", -80), ("watch", -70))}
    speaker.keep_saying("phone", "observations", Observations(1, heard))
    speaker.keep_saying("watch", "observations", Observations(1, {"phone": [(0, -74, None)]}))
    page = visit(start("map", "--broker", mosquitto.url).address)
    row(page, "phone").click()
    rows = [r"^c✓-80 · \d\.\d$", r"^watch✓-70 · \d\.\d-74 · \d\.\d$", r"^a-50 · \d\.\d$"]
    expect(page.locator("#links tr")).to_have_text([re.compile(text) for text in rows])

    position = page.locator("#facts [data-id=Where] dd")
    position.select_text()
    speaker.place("phone", 3, 3, note="moved")
    expect(page.locator("#facts")).to_contain_text("moved")
    assert page.evaluate("getSelection().toString()") == "2.0, 2.0 m"
    button(page, "Close").click()
    expect(page.locator("#detail")).to_be_hidden()


def test_a_crowd_can_be_searched_followed_and_overheard(start, visit, mosquitto, speaker):
    Path("site.toml").write_text(FLOORS)
    for number in range(200):
        speaker.place(f"static-{number}", 0.25 + number % 20 / 2, 0.4 + number // 20 * 0.8, floor="ground")
    page = visit(start("map", "--broker", mosquitto.url).address)
    expect(page.locator("#summary")).to_have_text("200 of 200 placed")
    assert page.locator("#devices b").all_inner_texts() == [f"static-{number}" for number in range(200)]

    page.mouse.move(*pixel(page, 0, 0))
    page.mouse.wheel(0, -1200)
    row(page, "static-150").evaluate("row => row.scrollIntoView()")
    scrolled = page.locator("#member-list").evaluate("list => list.scrollTop")
    row(page, "static-151").click()
    label(page, "static-151")
    assert page.locator("#member-list").evaluate("list => list.scrollTop") == scrolled > 0
    speaker.place("static-151", 9, 1, floor="loft")
    expect(button(page, "loft")).to_have_attribute("aria-pressed", "true")
    eventually(lambda: [text for text in labels(page) if "static" in text] == ["static-151"])
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()

    page.get_by_label("Search devices").fill("IC-19")
    expect(page.locator("#devices button")).to_have_count(11)
    page.get_by_label("Search devices").fill("nobody")
    expect(page.locator("#no-match")).to_be_visible()

    speaker.say("rare", "status", Status(1, True, "device", "learned"))
    button(page, "Messages").click()
    expect(page.locator("#message-count")).to_contain_text(re.compile(r"newest 100 of 2,00[1-9].* from 201 senders"))
    button(page, "Hold").click()
    held = page.locator("#messages li").first.get_attribute("data-id")
    after_frames(page)
    assert page.locator("#messages li").first.get_attribute("data-id") == held
    page.get_by_label("Topic filter").fill("rare")
    expect(page.locator("#messages b")).to_have_text(["peerfix/room/rare/status"])
    page.get_by_label("Topic filter").fill("peerfix/+/nobody/#")
    expect(page.locator("#message-count")).to_contain_text("No recent message matches")


def test_a_site_with_no_coordinates_is_shown_as_rooms(start, visit, mosquitto, speaker):
    Path("site.toml").write_text('name = "room"\nanchors.a.room = "Küche"\nanchors.b.room = "hall"\n')
    speaker.place("phone", room="hall", room_probability=0.9)
    speaker.keep_saying("watch", "position", NoFix(time=9, device="watch", note="not heard", away=True))
    speaker.keep_saying("a", "status", Status(1, False, "anchor", "learned"))
    page = visit(start("map", "--broker", mosquitto.url).address, PHONE)
    expect(page.locator("#board article")).to_have_text(
        ["Kücheaagent offline", re.compile("^hallphoneb"), "In no roomwatchaway"]
    )
    expect(page.locator("canvas")).to_be_hidden()
    page.locator("#board [data-id=phone]").tap()
    expect(page.locator("#facts")).to_contain_text("hall · 90% sure")


def test_a_white_plan_stays_white_in_the_dark_and_labels_keep_apart(start, visit, mosquitto, speaker):
    imsave("plan.png", np.ones((8, 10, 3)))
    Path("site.toml").write_text('image = "plan.png"\n' + SITE.split("[rooms")[0])
    for number in range(8):
        speaker.place(f"huddled-{number}", 5 + number / 20, 4)
    page = visit(start("map", "--broker", mosquitto.url).address, color_scheme="dark")
    expect(page.locator("#summary")).to_have_text("8 of 8 placed")
    eventually(lambda: colour_at(page, 2, 6) == WHITE)
    after_frames(page)
    written = [label for text, label in labels(page).items() if "huddled" in text]
    assert len(written) >= 3
    assert all(max(bytes.fromhex(label["colour"][1:])) < 80 for label in written)
    for one, other in itertools.combinations(written, 2):
        assert abs(one["y"] - other["y"]) >= 12 or abs(one["x"] - other["x"]) >= (one["width"] + other["width"]) / 2


@pytest.mark.parametrize("screen", [PHONE, LANDSCAPE], ids=["portrait", "landscape"])
def test_a_phone_shows_the_clock_and_a_useful_list(start, visit, screen):
    simulate_house(20).recording.save("house")
    page = visit(start("replay", "house", "--map", "--speed", 30).address, screen)
    expect(button(page, "Play again")).to_be_visible()  # the widest that the header gets
    expect(page.locator("#summary")).to_have_text("10 of 10 placed")
    for part in ("#clock", "#error", "#devices button:nth-child(5)", "#tabs button:last-child"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    error = page.locator("#error").bounding_box()
    assert error["x"] + error["width"] <= screen["viewport"]["width"]  # else a phone would shrink the page to fit
