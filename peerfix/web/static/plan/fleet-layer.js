// Draws anchors and devices, with their links, trails and truth.

/** @import { Shown } from "../fleet.js" */
/** @import { Scene } from "../scene.js" */
/** @import { Labels } from "./labels.js" */
/** @import { Pen } from "./pen.js" */
import { distance } from "../geometry.js";
import { nameOf, placedAnchors } from "../site.js";
import { caveat, listed } from "../words.js";

/** Devices in sight, past which only the selected one keeps its label, circle, truth, trail and lines. */
export const CROWD = 40;
const PEERS_SHOWN = 3; // nearest neighbours of each device that is not selected

export class FleetLayer {
  #pen;
  #labels;
  #scene;

  /** @param {Pen} pen @param {Labels} labels @param {Scene} scene */
  constructor(pen, labels, scene) {
    this.#pen = pen;
    this.#labels = labels;
    this.#scene = scene;
  }

  /** @param {[Shown, Point][]} devices */
  draw(devices) {
    const { site, floor, fleet, chosen } = this.#scene;
    const anchors = placedAnchors(site, floor);
    const places = new Map([...anchors, ...devices].map(([{ id }, place]) => [id, place]));
    const inSight = devices.filter(([, place]) => this.#pen.camera.shows(place));
    const detailed = inSight.length <= CROWD ? inSight : inSight.filter(([device]) => device === chosen);
    for (const [device, place] of detailed) {
      if (!fleet.isLive(device) || !device.fix) continue;
      this.#circle(device, device.fix, place);
      this.#links(device, device.fix, place, places);
      this.#history(device, device.fix, place);
    }
    for (const [anchor, place] of anchors) this.#anchor(anchor, place);
    for (const [device, place] of inSight) this.#marker(device, place);
    for (const [device, place] of detailed) {
      if (device === chosen) this.#marker(device, place); // on top
      const style = device === chosen ? "chosen" : fleet.isLive(device) ? "device" : "minor";
      this.#labels.add(listed(device.name, caveat(device)), place, style);
    }
  }

  /** @param {Shown} device */
  #colour(device) {
    const { lightness, quiet } = this.#pen.colours;
    return this.#scene.fleet.isLive(device) ? `hsl(${device.hue} 72% ${lightness})` : quiet;
  }

  /** @param {Shown} device @param {Fix} fix @param {Point} place */
  #circle(device, { radius95 }, place) {
    const { chosen } = this.#scene;
    if (!radius95) return;
    const radius = radius95 * this.#pen.camera.scale;
    if (device === chosen) this.#pen.dot(place, radius, this.#colour(device), 0.12);
    this.#pen.ring(place, radius, this.#colour(device), 1, device === chosen ? 0.7 : chosen ? 0.12 : 0.3);
  }

  /** @param {Shown} device @param {Fix} fix @param {Point} place @param {Map<string, Point>} places */
  #links(device, { neighbours, blocked }, place, places) {
    /** @param {string[]} ids */
    const linesTo = (ids) => ids.map((id) => [place, places.get(id) ?? place]).filter(([, far]) => far !== place);
    const peers = linesTo(neighbours).sort(([, one], [, other]) => distance(place, one) - distance(place, other));
    if (device === this.#scene.chosen) this.#pen.stroke(peers, this.#colour(device), 1.3, 0.65);
    else this.#pen.stroke(peers.slice(0, PEERS_SHOWN), this.#pen.colours.peer, 1, 0.3);
    this.#pen.stroke(linesTo(blocked), this.#pen.colours.bad, 1.6, 0.85, [5, 5]);
  }

  /** @param {Shown} device @param {Fix} fix @param {Point} place */
  #history(device, { standalone, neighbours }, place) {
    const [pen, colour] = [this.#pen, this.#colour(device)];
    const trail = [...device.trail, place];
    const third = Math.ceil(trail.length / 3);
    for (const part of [0, 1, 2]) {
      pen.stroke([trail.slice(part * third, (part + 1) * third + 1)], colour, 2.5, 0.15 + 0.2 * part);
    }
    const truth = this.#scene.truthOf(device.id);
    if (truth) {
      pen.stroke([[place, truth]], colour, 1, 1, [2, 3]);
      pen.cross(truth, 4, colour);
    }
    if (device === this.#scene.chosen && standalone && neighbours.length) {
      pen.ring(standalone, 5, colour, 2);
      this.#labels.add("stand-alone", standalone, "minor");
    }
  }

  /** @param {Anchor} anchor @param {Point} place */
  #anchor(anchor, place) {
    const { fleet, selected } = this.#scene;
    const { colours } = this.#pen;
    const report = fleet.members.get(anchor.id);
    const fault = report && !fleet.stale ? caveat(report) : "";
    if (fault || anchor.id === selected) this.#pen.ring(place, 12, fault ? colours.bad : colours.accent, 2);
    drawAnchor(this.#pen, place, fault ? colours.bad : colours.text);
    if (fleet.stale || !report?.known) this.#pen.diamond(place, 4.5, colours.floor);
    this.#labels.keepClear(place);
    this.#labels.add(
      listed(nameOf(anchor), fault),
      place,
      fault ? "fault" : anchor.id === selected ? "chosen" : "minor",
    );
  }

  /** Full if it was heard just now, pale if it holds its place, and hollow if that is only where it was. @param {Shown} device @param {Point} place */
  #marker(device, place) {
    const { floor } = this.#pen.colours;
    const radius = device === this.#scene.chosen ? 8 : 6;
    this.#pen.dot(place, radius + 2, floor);
    this.#pen.dot(place, radius, this.#colour(device));
    if (!this.#scene.fleet.isLive(device)) this.#pen.dot(place, radius - 2, floor);
    else if (caveat(device)) this.#pen.dot(place, radius - 2, floor, 0.6);
    this.#labels.keepClear(place);
  }
}

/** @param {Pen} pen @param {Point} place @param {string} colour */
export function drawAnchor(pen, place, colour) {
  pen.diamond(place, 9.5, pen.colours.floor);
  pen.diamond(place, 7, colour);
}
