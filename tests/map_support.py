"""A real Chromium on the map, and a way to see what it paints."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
from playwright.sync_api import expect, sync_playwright
from support import NAMED_SITE, PEERFIX, Process, eventually, need

import peerfix
from peerfix.shared import messages
from peerfix.shared.messages import Fix, Status

expect.set_options(timeout=30_000)
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
LANDSCAPE = PHONE | {"viewport": {"width": 740, "height": 340}}
KEY = "irk:" + "0123456789abcdef" * 2
SITE = f"""# Keep me
{NAMED_SITE}
[rooms.west]
points = [[0, 0], [5, 0], [5, 8], [0, 8]]

[rooms.east]
name = "East wing"
points = [[5, 0], [10, 0], [10, 8], [5, 8]]
"""
FLOORS = """name = "room"
bounds = [[0, 0], [10, 8]]
[floors.ground]
[floors.loft]
[anchors]
a = {x = 0, y = 0, floor = "ground"}
b = {x = 10, y = 0, floor = "ground"}
c = {x = 10, y = 8, floor = "loft"}
"""

_RECORDERS = """
const pen = CanvasRenderingContext2D.prototype, {clearRect, fillText} = pen;
window.labels = [];
pen.clearRect = function (...area) { window.labels = []; clearRect.apply(this, area); };
pen.fillText = function (text, x, y) {
  window.labels.push({text, x, y, width: this.measureText(text).width, colour: this.fillStyle});
  fillText.call(this, text, x, y);
};
const {fetch} = window;
window.sawKey = false;
window.fetch = async (path, options) => {
  const response = await fetch(path, options), text = await response.clone().text();
  window.sawKey ||= text.includes("KEY");
  return response;
};
""".replace("KEY", KEY[4:])


@pytest.fixture(scope="module")
def browser():
    """For one module only, as Playwright's event loop would get in the way of async tests."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a command that shows the map. The process that it returns has the map's `address`."""
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(SITE)

    def run(*words, port=0):
        process = stack.enter_context(Process(*PEERFIX, *words, "--map-port", port))
        while "The map is at" not in (line := process.line()):
            pass
        process.address = line.split()[-1]
        return process

    with ExitStack() as stack:
        yield run


@pytest.fixture
def visit(browser):
    """Opens an address. A script error, an alert or a request to another machine fails the test."""
    faults = []

    def on_dialog(dialog):
        if dialog.type not in ("beforeunload", "confirm"):
            faults.append(dialog.message)
        dialog.accept()

    def open_page(address, screen=DESKTOP, **options):
        page = stack.enter_context(browser.new_context(**screen, reduced_motion="reduce", **options)).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda line: line.type != "error" or "Failed to load" in line.text or faults.append(line.text)
        )
        page.on("dialog", on_dialog)
        page.on(
            "request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:|data:", sent.url) or faults.append(sent)
        )
        page.add_init_script(_RECORDERS)
        page.goto(address)
        expect(page.locator("#site-name")).not_to_be_empty()
        return page

    with ExitStack() as stack:
        yield open_page
    assert not faults


class Speaker:
    """Repeats messages to a real broker, as agents would."""

    def __init__(self, port):
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        self._repeated, self._done = {}, threading.Event()
        self._thread = threading.Thread(target=self._repeat)
        self._thread.start()

    def say(self, device, kind, message):
        payload = b"" if message is None else messages.encode(message)
        self._client.publish(f"peerfix/room/{device}/{kind}", payload)

    def keep_saying(self, device, kind, message):
        self._repeated[device, kind] = message

    def place(self, device, x=None, y=None, **facts):
        self.keep_saying(device, "position", Fix(time=hash((x, y)) % 1000, device=device, x=x, y=y, **facts))

    def listen_as(self, anchor):
        self.keep_saying(anchor, "status", Status(1, True, "anchor", "learned", release=peerfix.__version__, silence=0))

    def hush(self, device, kind):
        del self._repeated[device, kind]

    def close(self):
        self._done.set()
        self._thread.join()
        self._client.loop_stop()

    def _repeat(self):
        while not self._done.wait(0.5):
            for (device, kind), message in self._repeated.copy().items():
                self.say(device, kind, message)


@pytest.fixture
def speaker(mosquitto):
    speaker = Speaker(mosquitto.port)
    yield speaker
    speaker.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def pixel(page, x, y, fitted=(0, 0, 10, 8)):
    """Of a place, while the plan is fitted to these bounds."""
    box, (west, south, east, north) = page.locator("canvas").bounding_box(), fitted
    margin = 0.16 * min(box["width"], box["height"])
    scale = min((box["width"] - margin) / (east - west), (box["height"] - margin) / (north - south))
    return (
        box["x"] + box["width"] / 2 + (x - (west + east) / 2) * scale,
        box["y"] + box["height"] / 2 - (y - (south + north) / 2) * scale,
    )


def colour_at(page, x, y):
    """Red, green and blue of the canvas at a place."""
    box, (left, top) = page.locator("canvas").bounding_box(), pixel(page, x, y)
    read = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data].slice(0, 3)"
    return page.locator("canvas").evaluate(read, [left - box["x"], top - box["y"]])


def labels(page):
    """What is written on the canvas, by text."""
    return {label["text"]: label for label in page.evaluate("window.labels")}


def label(page, text):
    return eventually(lambda: labels(page).get(text), 60)


def has_seen_the_key(page):
    return page.evaluate("window.sawKey")


def after_frames(page, count=2):
    """Wait until the page has asked for frames that it had not asked for yet, and shown all but the last."""
    for _ in range(count + 1):
        page.wait_for_event("request", lambda sent: sent.url.endswith("/frame"))


class Editor:
    def __init__(self, page):
        self.page, self.hint = page, page.locator("#hint")
        button(page, "Edit site").click()
        expect(page.locator("#editing")).to_be_visible()

    def press(self, name):
        button(self.page, name).click()

    def click(self, *places):
        for place in places:
            self.page.mouse.click(*pixel(self.page, *place))

    def drag(self, start, end):
        self.page.mouse.move(*pixel(self.page, *start))
        self.page.mouse.down()
        self.page.mouse.move(*pixel(self.page, *end), steps=3)
        self.page.mouse.up()

    def add(self, kind, name, *places):
        self.page.get_by_label("Name", exact=True).fill(name)
        self.press(f"Add {kind}")
        self.click(*places)

    def pick(self, key):
        self.page.get_by_label("What to change").select_option(key)

    def field(self, name):
        return self.page.locator(f"#fields :is([data-id='{name}'], [data-id^='{name},']) label > *")

    def type(self, name, text):
        self.field(name).fill(text)
        self.field(name).blur()

    def download(self):
        with self.page.expect_download() as download:
            self.press("Download")
        download.value.save_as("new.toml")
        return peerfix.load_site("new.toml")
