// Shapes on the canvas: places in metres, widths in pixels.

/** @import { Camera } from "./camera.js" */
import { canvas } from "../dom.js";

const COLOURS = ["floor", "room", "wall", "grid", "text", "quiet", "accent", "bad", "peer", "learned", "lightness"];

export class Pen {
  context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** From the style sheet. @type {Record<string, string>} */
  colours = {};

  /** @param {Camera} camera */
  constructor(camera) {
    this.camera = camera;
  }

  /** Starts afresh. @param {boolean} onPaper Whether to take the light colours, whatever the system's setting. */
  clear(onPaper) {
    const { width, height } = this.camera;
    const size = [width, height].map((pixels) => Math.round(pixels * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    this.context.lineJoin = "round";
    canvas.classList.toggle("paper", onPaper);
    const style = getComputedStyle(canvas);
    this.colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  }

  /** @param {Point[][]} lines @param {string} strokeStyle @param {number} lineWidth @param {number[]} dashes */
  stroke(lines, strokeStyle, lineWidth, globalAlpha = 1, dashes = []) {
    this.#trace(lines);
    this.context.setLineDash(dashes);
    Object.assign(this.context, { strokeStyle, lineWidth, globalAlpha }).stroke();
    this.context.setLineDash([]);
  }

  /** @param {Point[]} outline @param {string} colour @param {number} width */
  outline(outline, colour, width) {
    this.stroke([[...outline, ...outline.slice(0, 2)]], colour, width);
  }

  /** @param {Point[][]} outlines @param {string} fillStyle */
  fill(outlines, fillStyle, globalAlpha = 1) {
    this.#trace(outlines);
    Object.assign(this.context, { fillStyle, globalAlpha }).fill();
  }

  /** @param {Point} point @param {number} radius @param {string} fillStyle */
  dot(point, radius, fillStyle, globalAlpha = 1) {
    this.#circle(point, radius);
    Object.assign(this.context, { fillStyle, globalAlpha }).fill();
  }

  /** @param {Point} point @param {number} radius @param {string} strokeStyle @param {number} lineWidth */
  ring(point, radius, strokeStyle, lineWidth, globalAlpha = 1) {
    this.#circle(point, radius);
    Object.assign(this.context, { strokeStyle, lineWidth, globalAlpha }).stroke();
  }

  /** @param {Point} point @param {number} radius @param {string} colour */
  diamond([x, y], radius, colour) {
    const reach = radius / this.camera.scale;
    const outline = [-1, 0, 1, 0].map((east, index) => [x + east * reach, y + [0, 1, 0, -1][index] * reach]);
    this.fill([outline], colour);
  }

  /** @param {Point} point @param {number} radius @param {string} colour */
  cross([x, y], radius, colour) {
    const arms = [-radius, radius].map((arm) => arm / this.camera.scale);
    const lines = [-1, 1].map((slope) => arms.map((arm) => [x + arm, y + slope * arm]));
    this.stroke(lines, colour, 2);
  }

  /** @param {HTMLImageElement} image @param {Bounds} bounds */
  image(image, [west, south, east, north]) {
    const [left, top] = this.camera.toScreen([west, north]);
    this.context.globalAlpha = 1;
    this.context.drawImage(image, left, top, (east - west) * this.camera.scale, (north - south) * this.camera.scale);
  }

  /** @param {Point} point @param {number} radius */
  #circle(point, radius) {
    const [left, top] = this.camera.toScreen(point);
    this.context.beginPath();
    this.context.arc(left, top, radius, 0, 2 * Math.PI);
  }

  /** @param {Point[][]} lines */
  #trace(lines) {
    this.context.beginPath();
    for (const line of lines) {
      for (const [index, point] of line.entries()) {
        const [left, top] = this.camera.toScreen(point);
        this.context[index ? "lineTo" : "moveTo"](left, top);
      }
    }
  }
}
