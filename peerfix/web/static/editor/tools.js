// What clicks on the plan do, while a tool is in hand.

/** @import { Editor } from "./editor.js" */
import { byId, dialogById, inputById } from "../dom.js";
import { corners, distance, distanceToWall, toCentimetres } from "../geometry.js";
import { outlinedRooms, paperOf, pictureOf, placedAnchors, roomAt } from "../site.js";
import { Mistake } from "./draft.js";
import { shifted } from "./dragging.js";
import { addAnchor, addRoom, checkOutline, place } from "./members.js";
import { scaleImage } from "./pictures.js";

const ON_A_WALL = 6; // pixels

/**
 * @typedef {object} Tool
 * @property {string} name Of its button.
 * @property {string} hint
 * @property {Point[]} clicks So far.
 * @property {(point: Point) => void} click
 * @property {() => void} [finish] Makes something of the clicks.
 * @property {(from: Point) => (to: Point) => void} [grab]
 */

/** @param {Editor} editor @param {Anchor} [anchor] One that exists. @returns {Tool} */
export function anchorTool(editor, anchor) {
  return {
    name: "anchor",
    hint: "Click where the anchor is.",
    clicks: [],
    click(point) {
      const { draft, floor } = editor;
      const placed = anchor ?? editor.add((site, typed) => addAnchor(site, typed, floor));
      if (anchor) draft.remember();
      place(draft.site, placed, floor, toCentimetres(point));
      editor.dropTool();
    },
  };
}

/** @param {Editor} editor @param {Room} [room] One that exists. @returns {Tool} */
export function roomTool(editor, room) {
  const { draft, camera, floor } = editor;
  /** @type {Point[]} */
  const clicks = [];
  /** @param {Point} point @param {Point[]} candidates */
  const snapped = (point, candidates) =>
    camera.nearest(
      point,
      candidates.map((corner) => [corner, corner]),
    );

  function finish() {
    checkOutline(clicks);
    const drawn = room ?? editor.add((site, typed) => addRoom(site, typed, floor));
    if (room) draft.remember();
    drawn.points = clicks;
    draft.site.bounds = paperOf(draft.site);
    editor.dropTool();
  }

  /** Corners snap together, so that neighbouring rooms share their walls. @param {Point} point */
  function click(point) {
    if (snapped(point, clicks.slice(0, 1))) return finish();
    const others = outlinedRooms(draft.site, floor).flatMap(({ points }) => points);
    const corner = snapped(point, [...corners(paperOf(draft.site)), ...others]) ?? toCentimetres(point);
    if (clicks.every((earlier) => distance(earlier, corner) > 0)) clicks.push([...corner]);
  }

  return { name: "room", hint: "Click each corner, then the first one again.", clicks, click, finish };
}

/** @param {Editor} editor @returns {Tool} */
export function eraseTool(editor) {
  return {
    name: "erase",
    hint: "Click an anchor, or inside a room.",
    clicks: [],
    click(point) {
      const member = memberAt(editor, point);
      if (member) editor.erase(member);
    },
  };
}

/** @param {Editor} editor @param {Point} point */
export function memberAt({ draft: { site }, camera, floor }, point) {
  const anchor = camera.nearest(point, placedAnchors(site, floor));
  if (anchor) return anchor;
  const reach = ON_A_WALL / camera.scale;
  const touched = outlinedRooms(site, floor).filter(({ points }) => distanceToWall(points, point) < reach);
  if (touched.length > 1) throw new Mistake("Several rooms meet there. Click inside the one that you mean.");
  return touched.at(0) ?? roomAt(site, floor, point) ?? null;
}

/** @param {Editor} editor */
function requirePicture({ draft, floor }) {
  const picture = pictureOf(draft.site, floor);
  if (!picture.image) throw new Mistake("Load an image first.");
  return picture;
}

/** @param {Editor} editor @returns {Tool} */
export function imageTool(editor) {
  requirePicture(editor);
  return {
    name: "image",
    hint: "Drag the image into place.",
    clicks: [],
    click() {},
    grab(from) {
      const picture = requirePicture(editor);
      const start = picture.image_bounds ?? paperOf(editor.draft.site);
      return (to) => {
        picture.image_bounds = shifted(start, from, to);
      };
    },
  };
}

/** Nothing is scaled until the length has been typed. @param {Editor} editor @returns {Tool} */
export function scaleTool(editor) {
  requirePicture(editor);
  const [dialog, length] = [dialogById("scale"), inputById("length")];
  /** @type {Point[]} */
  const clicks = [];

  function scale() {
    const factor = length.valueAsNumber / distance(clicks[0], clicks[1]);
    editor.draft.change((site) => scaleImage(site, editor.floor, factor, inputById("stretch").checked));
    editor.dropTool();
    editor.showAll();
  }

  /** @param {Point} point */
  function click(point) {
    if (
      editor.camera.nearest(
        point,
        clicks.map((end) => [end, end]),
      ) ||
      clicks.push(point) < 2
    )
      return;
    length.value = "";
    byId("scale-form").onsubmit = () => editor.attempt(scale);
    byId("scale-cancel").onclick = () => dialog.close();
    dialog.onclose = () => editor.attempt(() => clicks.splice(0));
    dialog.showModal();
  }

  return { name: "scale", hint: "To set the scale, click both ends of a length that you know.", clicks, click };
}
