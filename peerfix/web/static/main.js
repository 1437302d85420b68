// Ties the page together: frames from the server, the open tab, and what is selected.

import { byId, canvas, childrenOf, hint, press } from "./dom.js";
import { Editor } from "./editor/editor.js";
import { EditorPanel } from "./editor/panel.js";
import { Fleet, placeOf } from "./fleet.js";
import { showBoard } from "./panels/board.js";
import { showDetail } from "./panels/detail.js";
import { showDeviceList } from "./panels/device-list.js";
import { showLearnedKey, showOutage, showSite } from "./panels/header.js";
import { MessageList } from "./panels/messages.js";
import { ReplayControls } from "./panels/replay.js";
import { Surveying } from "./panels/survey.js";
import { Teaching } from "./panels/teaching.js";
import { Camera } from "./plan/camera.js";
import { Gestures } from "./plan/gestures.js";
import { Painter } from "./plan/painter.js";
import { Scene } from "./scene.js";
import { Feed } from "./server.js";
import { extentOf, placedAnchors } from "./site.js";

const WATCH_EVERY = 500; // ms between two looks at whether frames still come

const scene = new Scene();
const feed = new Feed();
const camera = new Camera();
const editor = new Editor(scene, camera, showEdit);
const editorPanel = new EditorPanel(editor, showEdit);
const painter = new Painter(camera, scene, () => (isEditing() ? editor : null));
const messages = new MessageList(() => feed.hurry());
const replay = new ReplayControls(() => feed.hurry());
const teaching = new Teaching(scene, feed, select);
const surveying = new Surveying(scene, feed);
let tab = "devices";
/** Null until the user has switched that layer. @type {boolean | null} */
let wantsLearned = null;

const isEditing = () => tab === "edit" && editorPanel.ready;
const siteInView = () => (isEditing() ? editor.draft.site : scene.site);
const showsLearned = () => wantsLearned ?? (tab === "teach" || scene.frame.replay !== null);
const outage = () => feed.outage || scene.frame.outage;

/** @type {Hand} */
const selecting = {
  click(point) {
    const members = [...scene.fleet.on(scene.floor), ...placedAnchors(scene.site, scene.floor)];
    select(
      camera.nearest(
        point,
        members.map(([{ id }, place]) => [id, place]),
      ),
    );
    if (scene.selected) openTab("devices");
  },
};

/** @returns {Hand} */
function hand() {
  if (isEditing()) return editor;
  if (tab === "teach") return teaching;
  return scene.frame.survey && scene.site.measured ? surveying : selecting;
}

function show() {
  const site = siteInView();
  const hasPlan = site.measured || isEditing();
  if (!site.floors.some(({ id }) => id === scene.floor)) scene.floor = site.floors.at(0)?.id ?? null;
  scene.fleet.stale = Boolean(outage());
  document.body.dataset.view = isEditing() ? "editor" : hasPlan ? "plan" : "board";
  showOutage(outage(), scene.frame.warning);
  showSite(site, scene.floor, hasPlan ? chooseFloor : null);
  showLearnedKey(scene.learned);
  replay.show(scene.frame.replay);
  surveying.show(hand() === surveying);
  if (tab === "teach") teaching.show();
  if (tab === "devices") {
    showDeviceList(scene, select);
    showDetail(scene);
  }
  if (hasPlan) painter.repaint();
  else showBoard(scene, select);
}

function showEdit() {
  show();
  editorPanel.show();
}

/** @param {Frame} frame */
function receive(frame) {
  const [before, floorBefore] = [scene.site, scene.chosen?.fix?.floor];
  const fileChanged = scene.frame.warning !== frame.warning;
  const anotherSite = frame.site && frame.site.name !== before.name;
  if (anotherSite) [scene.selected, scene.pin] = [null, null];
  if (anotherSite || frame.replay?.run !== scene.frame.replay?.run) scene.fleet = new Fleet();
  scene.frame = frame;
  scene.site = frame.site ?? before;
  scene.learned = showsLearned() ? (frame.learned ?? scene.learned) : null;
  scene.fleet.update(scene.site, frame.reports, performance.now());
  if (scene.chosen?.fix?.floor !== floorBefore && !isEditing() && !scene.pin && !frame.survey) reveal();
  messages.show(frame.messages);
  show();
  if ((frame.site || fileChanged) && tab === "edit") editorPanel.load();
  if (!isEditing() && (anotherSite || String(scene.site.bounds) !== String(before.bounds))) fit();
}

/** @param {string | null} id */
function select(id) {
  scene.selected = id;
  reveal();
  show();
  byId("member-list").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  feed.hurry();
}

/** Brings what is selected into view, on its floor. */
function reveal() {
  const { chosen, site } = scene;
  const anchor = site.anchors.find(({ id }) => id === scene.selected);
  scene.floor = anchor?.floor ?? chosen?.fix?.floor ?? scene.floor;
  const place = anchor
    ? placedAnchors(site, scene.floor).find(([placed]) => placed === anchor)?.[1]
    : chosen && placeOf(chosen);
  if (place) camera.reveal(place);
}

/** @param {string} floor */
function chooseFloor(floor) {
  if (!editor.settle()) return;
  scene.floor = floor;
  showEdit();
}

function fit() {
  camera.fit(extentOf(siteInView(), scene.floor));
  show();
}

/** @param {string} name */
async function openTab(name) {
  if (name === tab || !editor.settle()) return;
  [tab, scene.pin] = [name, null];
  for (const button of childrenOf(byId("tabs"))) {
    press(button, button.dataset.tab === name);
    byId(`tab-${button.dataset.tab}`).hidden = button.dataset.tab !== name;
  }
  hint("");
  if (name === "teach") teaching.open();
  if (name === "edit") await editorPanel.load();
  show();
  feed.hurry();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const typing = event.target instanceof Element && event.target.matches("input:not([type=file]), textarea");
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") {
    if (isEditing()) editor.cancel();
    else if (scene.pin) scene.pin = null;
    else if (!typing) select(null);
    show();
  } else if ((event.ctrlKey || event.metaKey) && !event.shiftKey && event.key.toLowerCase() === "z" && !typing) {
    event.preventDefault();
    hand().undo?.();
  }
}

new Gestures(camera, hand, () => painter.repaint());
addEventListener("keydown", onKey);
canvas.addEventListener("pointerdown", () => canvas.focus()); // which commits a field that is being typed
for (const button of childrenOf(byId("tabs"))) button.onclick = () => openTab(button.dataset.tab ?? "");
byId("fit").onclick = fit;
byId("search").oninput = show;
byId("close-detail").onclick = () => select(null);
byId("correct").onclick = () => openTab("teach");
byId("learned").onclick = () => {
  wantsLearned = !showsLearned();
  feed.hurry();
};
document.onvisibilitychange = () => feed.hurry();
setInterval(() => outage() && show(), WATCH_EVERY);
feed.run(
  () => ({
    site: scene.frame.revision,
    selected: scene.selected,
    filter: tab === "messages" ? messages.wanted : null,
    learned: showsLearned() ? (scene.learned?.revision ?? "") : null,
  }),
  receive,
);
