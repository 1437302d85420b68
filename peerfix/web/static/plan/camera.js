// Between metres (y up) and the canvas's pixels (y down).

import { distance, within } from "../geometry.js";

const FINGERTIP = 18; // pixels
const MARGIN = 0.16; // of the shorter side, around what is fitted

export class Camera {
  /** The point in the middle. */
  centre = [0, 0];
  /** Pixels per metre. */
  scale = 1;
  width = 0;
  height = 0;
  /** @type {Bounds | null} */
  #fitted = null;

  /** @param {number} width @param {number} height */
  resize(width, height) {
    [this.width, this.height] = [width, height];
    if (this.#fitted) this.fit(this.#fitted);
  }

  /** Stays fitted through resizing, until the user pans or zooms. @param {Bounds} bounds */
  fit(bounds) {
    this.#fitted = bounds;
    const [west, south, east, north] = bounds;
    const margin = Math.min(this.width, this.height) * MARGIN;
    this.centre = [(west + east) / 2, (south + north) / 2];
    const scales = [(this.width - margin) / (east - west), (this.height - margin) / (north - south)];
    this.scale = Math.max(Math.min(...scales), 1e-6);
  }

  /** @param {Point} point */
  toScreen([x, y]) {
    return [this.width / 2 + (x - this.centre[0]) * this.scale, this.height / 2 - (y - this.centre[1]) * this.scale];
  }

  /** @param {Point} pixel */
  toSite([left, top]) {
    const [x, y] = this.centre;
    return [x + (left - this.width / 2) / this.scale, y - (top - this.height / 2) / this.scale];
  }

  /** @param {Point} point */
  shows(point, inset = 0) {
    return within([inset, inset, this.width - inset, this.height - inset], this.toScreen(point));
  }

  /** Moves only if the point is out of sight. @param {Point} point */
  reveal(point) {
    if (!this.shows(point, FINGERTIP)) this.hold(point, [this.width / 2, this.height / 2]);
  }

  /** Puts a point under a pixel. @param {Point} point @param {Point} pixel */
  hold(point, pixel) {
    const under = this.toSite(pixel);
    this.centre = this.centre.map((value, axis) => value + point[axis] - under[axis]);
    this.#fitted = null;
  }

  /** @param {number} factor @param {Point} pixel */
  zoom(factor, pixel) {
    const point = this.toSite(pixel);
    this.scale = Math.min(Math.max(this.scale * factor, 0.01), 2000);
    this.hold(point, pixel);
  }

  /** The item nearest to `point`, within a fingertip. @template Item @param {Point} point @param {[Item, Point][]} candidates */
  nearest(point, candidates) {
    let found = null;
    let reach = FINGERTIP / this.scale;
    for (const [item, place] of candidates) {
      if (distance(point, place) < reach) [found, reach] = [item, distance(point, place)];
    }
    return found;
  }

  /** A round number of metres that spans at least 40 pixels. */
  get step() {
    const least = 40 / this.scale;
    const decade = 10 ** Math.floor(Math.log10(least));
    const digit = [1, 2, 5].find((digit) => digit * decade >= least) ?? 10;
    return Number((digit * decade).toPrecision(1));
  }
}
