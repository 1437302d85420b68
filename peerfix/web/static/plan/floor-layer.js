// Draws what stands still: the picture or a grid, rooms, and what has been learned.

/** @import { Labels } from "./labels.js" */
/** @import { Pen } from "./pen.js" */
import { boundsOf, corners } from "../geometry.js";
import { nameOf, outlinedRooms, paperOf, pictureOf } from "../site.js";

const MOST_GRID_LINES = 500;
const SHADES = 8; // of the learned layer, each of which is filled at once

/** @param {Pen} pen @param {Labels} labels @param {Site} site @param {string | null} floor @param {HTMLImageElement | null} image */
export function drawFloor(pen, labels, site, floor, image) {
  const paper = paperOf(site);
  pen.fill([corners(paper)], pen.colours.floor);
  if (image) {
    const covered = pictureOf(site, floor).image_bounds ?? paper;
    pen.fill([corners(covered)], pen.colours.floor); // it may be transparent
    pen.image(image, covered);
  } else {
    pen.stroke(gridLines(paper, pen.camera.step), pen.colours.grid, 1);
  }
  for (const room of outlinedRooms(site, floor)) {
    pen.fill([room.points], pen.colours.room);
    pen.outline(room.points, pen.colours.wall, 2);
    labels.addRoom(nameOf(room), boundsOf(room.points));
  }
  if (site.bounds) pen.outline(corners(site.bounds), pen.colours.wall, 3);
}

/** @param {Bounds} bounds @param {number} step */
function gridLines([west, south, east, north], step) {
  /** @param {number} low @param {number} high */
  const ticks = (low, high) => {
    const length = Math.min(Math.ceil(high / step) - Math.ceil(low / step), MOST_GRID_LINES);
    return Array.from({ length }, (_, index) => (Math.ceil(low / step) + index) * step);
  };
  return [
    ...ticks(west, east).map((x) => [south, north].map((y) => [x, y])),
    ...ticks(south, north).map((y) => [west, east].map((x) => [x, y])),
  ];
}

/** @param {Pen} pen @param {Learned} learned @param {string | null} shownFloor */
export function drawLearned(pen, learned, shownFloor) {
  const squares = Array.from({ length: SHADES + 1 }, () => /** @type {Point[][]} */ ([]));
  for (const [floor, x, y, size, share] of learned.cells) {
    const square = [x - size / 2, y - size / 2, x + size / 2, y + size / 2];
    if (floor === shownFloor) squares[Math.round(share * SHADES)].push(corners(square));
  }
  for (let shade = 1; shade <= SHADES; shade++) pen.fill(squares[shade], pen.colours.learned, (0.4 * shade) / SHADES);
}
