"""Saying where a device is, in a real Chromium: to a survey, and to the device's agent."""

import csv
import signal
from pathlib import Path

import map_support
from map_support import FLOORS, after_frames, button, colour_at, pixel
from playwright.sync_api import expect
from support import eventually

browser, start, visit = map_support.browser, map_support.start, map_support.visit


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
