// Writes labels where they cover neither each other nor a marker, and leaves out those that find no room.

/** @import { Pen } from "./pen.js" */

const LONGEST = 40; // characters
const MARKER = 8; // pixels from a marker's middle that stay clear
const MOST = 120; // labels that are tried; more could not be read

/** In order of right to a place. */
const STYLES = {
  chosen: { size: 12, weight: 700, colour: "text" },
  fault: { size: 12, weight: 600, colour: "bad" },
  room: { size: 12, weight: 500, colour: "quiet" },
  device: { size: 12, weight: 600, colour: "text" },
  minor: { size: 11, weight: 400, colour: "quiet" },
};
const RANKS = Object.keys(STYLES);

/** Where a label is tried, across and down from its marker. */
// biome-ignore format: a table
const SIDES = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];

/** @param {Bounds} one @param {Bounds} other */
const overlap = (one, other) => one[0] < other[2] && other[0] < one[2] && one[1] < other[3] && other[1] < one[3];

export class Labels {
  #pen;
  /** In pixels. @type {Bounds[]} */
  #taken = [];
  /** @type {{text: string, point: Point, style: keyof typeof STYLES, room?: Bounds}[]} */
  #wanted = [];

  /** @param {Pen} pen */
  constructor(pen) {
    this.#pen = pen;
  }

  /** @param {Point} point */
  keepClear(point) {
    const [left, top] = this.#pen.camera.toScreen(point);
    this.#taken.push([left - MARKER, top - MARKER, left + MARKER, top + MARKER]);
  }

  /** Beside a marker. @param {string} text @param {Point} point @param {keyof typeof STYLES} style */
  add(text, point, style) {
    if (this.#pen.camera.shows(point)) this.#wanted.push({ text, point, style });
  }

  /** Inside a room, if it fits. @param {string} text @param {Bounds} room */
  addRoom(text, room) {
    const point = [(room[0] + room[2]) / 2, room[3]];
    const wide = (room[2] - room[0]) * this.#pen.camera.scale > 3 * MARKER;
    if (wide && this.#pen.camera.shows(point, -200)) this.#wanted.push({ text, point, style: "room", room });
  }

  write() {
    const { context, colours } = this.#pen;
    Object.assign(context, { textAlign: "center", textBaseline: "middle", globalAlpha: 1 });
    Object.assign(context, { strokeStyle: colours.floor, lineWidth: 3 });
    this.#wanted.sort((one, other) => RANKS.indexOf(one.style) - RANKS.indexOf(other.style));
    for (const label of this.#wanted.slice(0, MOST)) {
      const { size, weight, colour } = STYLES[label.style];
      const text = label.text.slice(0, LONGEST);
      context.font = `${weight} ${size}px system-ui, sans-serif`;
      const half = [context.measureText(text).width / 2 + 1, size / 2 + 1];
      const tried = label.room ? this.#inside(label.room, half) : this.#around(label.point, half);
      const boxes = tried.map(([left, top]) => [left - half[0], top - half[1], left + half[0], top + half[1]]);
      const free = boxes.findIndex((box) => this.#isFree(box, label.style === "chosen"));
      if (free < 0) continue;
      this.#taken.push(boxes[free]);
      context.fillStyle = colours[colour];
      context.strokeText(text, tried[free][0], tried[free][1]);
      context.fillText(text, tried[free][0], tried[free][1]);
    }
  }

  /** @param {Bounds} box @param {boolean} overMarkers */
  #isFree(box, overMarkers) {
    const { width, height } = this.#pen.camera;
    const whole = box[0] >= 0 && box[1] >= 0 && box[2] <= width && box[3] <= height;
    return whole && (overMarkers || !this.#taken.some((taken) => overlap(box, taken)));
  }

  /** @param {Point} point @param {number[]} half */
  #around(point, half) {
    const pixel = this.#pen.camera.toScreen(point);
    return SIDES.map((side) => side.map((sign, axis) => pixel[axis] + sign * (half[axis] + MARKER + 1)));
  }

  /** Under its top wall, over its bottom one, or in the middle. @param {Bounds} room @param {number[]} half */
  #inside([west, south, east, north], half) {
    const [left, top] = this.#pen.camera.toScreen([west, north]);
    const [right, bottom] = this.#pen.camera.toScreen([east, south]);
    const heights = [top + half[1] + 6, bottom - half[1] - 6, (top + bottom) / 2];
    return right - left < 1.6 * half[0] ? [] : heights.map((height) => [(left + right) / 2, height]);
  }
}
