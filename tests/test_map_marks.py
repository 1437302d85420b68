"""Saying where a device is, in a real Chromium: to a survey, and to the device's agent."""

import csv
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import map_support
from map_support import FLOORS, PHONE, SITE, after_frames, button, colour_at, pixel
from paho.mqtt import publish
from playwright.sync_api import expect
from support import PEERFIX, Process, eventually, level

from peerfix.agents.core import Core
from peerfix.agents.methods.learned import Learned
from peerfix.broker.served import FORGET, order_to_forget, site_topic
from peerfix.formats.site_file import load_site, parse_site
from peerfix.shared.messages import Mark, decode, encode
from peerfix.shared.observations import Observation

browser, start, visit, speaker = map_support.browser, map_support.start, map_support.visit, map_support.speaker


def truth():
    with Path("survey/truth.csv").open() as file:
        return [(row["device"], round(float(row["x"])), round(float(row["y"]))) for row in csv.DictReader(file)]


def is_marked(page, x, y):
    return colour_at(page, x, y)[0] < 100


def test_a_survey_keeps_exactly_the_clicks_that_were_meant(start, visit, mosquitto):
    Path("site.toml").write_text(FLOORS)
    recorder = start("record", "--out", "survey", "--survey", "me", "--map", "--broker", mosquitto.url)
    page = visit(recorder.address)
    count, hint = page.locator("#survey-count"), page.locator("#hint")
    expect(count).to_contain_text("Click where me is")
    page.mouse.click(*pixel(page, -0.4, 4))
    expect(hint).to_contain_text("outside")
    page.mouse.click(*pixel(page, 1, 1), button="right")
    page.mouse.dblclick(*pixel(page, 3, 5))
    expect(count).to_contain_text("1 mark ")
    page.mouse.click(*pixel(page, 9, 1))
    expect(count).to_contain_text("2 marks")
    page.keyboard.press("Control+z")
    expect(count).to_contain_text("1 mark ")
    button(page, "loft").click()
    page.mouse.click(*pixel(page, 7, 3))
    expect(count).to_contain_text("2 marks")
    assert truth() == [("me", 3, 5), ("me", 7, 3)]

    page.reload()
    expect(count).to_contain_text("2 marks")
    eventually(lambda: is_marked(page, 3, 5))
    assert not is_marked(page, 7, 3)

    recorder.child.send_signal(signal.SIGSTOP)
    page.mouse.click(*pixel(page, 5, 5))
    expect(page.locator("#connection")).to_contain_text("does not answer")
    page.wait_for_timeout(3000)  # so that the click is late by any measure
    recorder.child.send_signal(signal.SIGCONT)
    expect(hint).to_contain_text("Not marked")
    after_frames(page)
    recorder.child.kill()
    expect(page.locator("#connection")).to_contain_text("not running")
    page.mouse.click(*pixel(page, 6, 6))
    expect(hint).to_have_text("Not marked: peerfix is not running.")
    assert truth() == [("me", 3, 5), ("me", 7, 3)]


@contextmanager
def carried_phone(broker):
    """A real agent that keeps hearing anchor b best."""
    with Process(*PEERFIX, "agent", "--id", "phone", "--source", "lines", "--broker", broker.url) as agent:
        agent.keep_feeding(lambda: {"a": -80, "b": -62, "c": -74})
        yield


def is_learned(page, x, y):
    red, green, blue = colour_at(page, x, y)
    return green > blue + 3 > red


def test_a_thumb_tells_a_device_where_it_is_and_takes_that_back(start, visit, mosquitto):
    page = visit(start("map", "--broker", mosquitto.url).address, PHONE)
    status, believed = page.locator("#mark-status"), page.locator("#room-choices [aria-pressed=true] b")
    with carried_phone(mosquitto):
        expect(page.locator("#devices")).to_contain_text("East wing")
        button(page, "Teach").tap()
        expect(page.get_by_label("Device", exact=True)).to_have_value("phone")
        west = page.locator("#room-choices [data-id=west]")
        for target in (west, button(page, "Undo")):
            box = target.bounding_box()
            assert box["height"] >= 44
            assert box["y"] > 0.45 * PHONE["viewport"]["height"]
        west.tap()
        expect(status).to_have_text("Marked phone in west.")
        expect(believed).to_have_text("west")
        button(page, "Undo").tap()
        expect(status).to_have_text("Undone: phone in west.")
        expect(believed).to_have_text("East wing")
        expect(button(page, "Undo")).to_be_disabled()

        page.touchscreen.tap(*pixel(page, 1.5, 6.5))
        button(page, "It is really here · west").tap()
        expect(status).to_have_text(re.compile(r"Marked phone at 1\.\d, 6\.\d m"))
        expect(believed).to_have_text("west")
    west.tap()
    expect(status).to_contain_text(re.compile("Not marked.*no agent"))


def record_a_stay():
    """A phone that is marked at 2, 2 and stays there."""
    site = parse_site(SITE, Path("site.toml"))
    heard = [(now, "phone", name, level(place, (2, 2))) for now in range(400) for name, place in site.places.items()]
    Path("walk").mkdir()
    Path("walk/site.toml").write_text(SITE)
    rows = "".join(f"{now},{receiver},{name},{rssi:.0f}\n" for now, receiver, name, rssi in heard)
    Path("walk/observations.csv").write_text(f"time,receiver,transmitter,rssi\n{rows}")
    Path("walk/marks.csv").write_text("time,device,x,y\n10,phone,2,2\n")


def test_a_replay_shows_where_the_site_has_learned(start, visit):
    record_a_stay()
    page = visit(start("replay", "walk", "--map", "--speed", 1000).address)
    expect(button(page, "Play again")).to_be_visible()
    expect(page.locator("#learned-key")).to_contain_text("blank is not")
    around = [(1.3 + east * 0.35, 1.3 + north * 0.35) for east in range(5) for north in range(5)]
    shaded = eventually(lambda: sum(is_learned(page, *place) for place in around))
    assert not is_learned(page, 8.5, 6.5)
    button(page, "Learned").click()
    eventually(lambda: sum(is_learned(page, *place) for place in around) < shaded)
    button(page, "Teach").click()
    expect(page.locator("#no-marks")).to_contain_text("replay")


def test_rooms_show_what_they_have_learned_until_the_fleet_forgets(start, visit, mosquitto, speaker):
    Path("site.toml").write_text('name = "room"\nanchors.a.room = "west"\nanchors.b.room = "east"\n')
    page = visit(start("map", "--broker", mosquitto.url).address)
    west, east = (page.locator(f"#board [data-id={room}] > p") for room in ("west", "east"))
    button(page, "Learned").click()
    expect(west).to_have_text("no lesson heard yet")

    core = Core(load_site("site.toml"), "phone", Learned())
    said = {}
    for now in range(120):
        if now == 10:
            core.receive(now, "peerfix/room/phone/mark", encode(Mark(v=1, room="west")))
        said |= dict(core.tick(now, [Observation(now, "a", -55), Observation(now, "b", -85)]).publications)
    speaker.say("phone", "learned", decode("learned", said["peerfix/room/phone/learned"]))
    expect(west).to_have_text(re.compile(r"^[1-9]\d*% learned"))
    expect(east).to_have_text("0% learned")
    publish.single(site_topic("room", FORGET), order_to_forget(7), hostname="127.0.0.1", port=mosquitto.port)
    expect(west).to_have_text("no lesson heard yet")
