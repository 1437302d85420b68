// Draws the site that is being edited: its anchors, what is picked, and what can be dragged.

/** @import { Editor } from "../editor/editor.js" */
/** @import { Labels } from "./labels.js" */
/** @import { Pen } from "./pen.js" */
import { corners } from "../geometry.js";
import { nameOf, outlinedRooms, placedAnchors } from "../site.js";
import { drawAnchor } from "./fleet-layer.js";

/** @param {Pen} pen @param {Labels} labels @param {Editor} editor @param {string | null} floor */
export function drawEditing(pen, labels, { draft: { site, picked }, tool }, floor) {
  const { accent, text, floor: paper } = pen.colours;
  const rooms = outlinedRooms(site, floor);
  for (const room of rooms.filter((room) => room === picked)) {
    pen.fill([room.points], accent, 0.15);
    pen.outline(room.points, accent, 3);
  }
  const clicks = tool?.clicks ?? [];
  pen.stroke([clicks], accent, 2);
  for (const handle of [
    ...(site.bounds ? corners(site.bounds) : []),
    ...rooms.flatMap(({ points }) => points),
    ...clicks,
  ]) {
    pen.dot(handle, 5, accent);
    pen.dot(handle, 3, paper);
  }
  for (const [anchor, place] of placedAnchors(site, floor)) {
    if (anchor === picked) pen.ring(place, 12, accent, 2);
    drawAnchor(pen, place, text);
    labels.keepClear(place);
    labels.add(nameOf(anchor), place, anchor === picked ? "chosen" : "device");
  }
}
