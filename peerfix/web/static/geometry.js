// Points, outlines and bounds.

/** @param {Point} from @param {Point} to */
export const distance = (from, to) => Math.hypot(from[0] - to[0], from[1] - to[1]);

/** @param {number[]} values */
export const toCentimetres = (values) => values.map((value) => Math.round(value * 100) / 100);

/** @param {Bounds} bounds */
export function corners([west, south, east, north]) {
  return [west, east, east, west].map((x, index) => [x, index < 2 ? south : north]);
}

/** @param {Point[]} points @returns {Bounds} */
export function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/** @param {Bounds} bounds @param {Point} point */
export const within = ([west, south, east, north], [x, y]) => west <= x && x <= east && south <= y && y <= north;

/** @param {Point[]} outline */
const wallsOf = (outline) => outline.map((corner, index) => [corner, outline[(index + 1) % outline.length]]);

/** Positive if `point` is left of the wall. @param {Point[]} wall @param {Point} point */
const side = ([from, to], [x, y]) => (to[0] - from[0]) * (y - from[1]) - (to[1] - from[1]) * (x - from[0]);

/** @param {Point[]} outline */
export const area = (outline) => Math.abs(wallsOf(outline).reduce((sum, wall) => sum + side(wall, outline[0]), 0)) / 2;

/** A ray to the east crosses an odd number of walls. @param {Point[]} outline @param {Point} point */
export function encloses(outline, point) {
  const level = wallsOf(outline).filter(([from, to]) => from[1] > point[1] !== to[1] > point[1]);
  return level.filter((wall) => side(wall, point) > 0 === wall[1][1] > wall[0][1]).length % 2 === 1;
}

/** @param {Point[]} outline */
export function crossesItself(outline) {
  const walls = wallsOf(outline);
  /** @param {Point[]} wall @param {Point[]} other */
  const divides = (wall, other) => side(wall, other[0]) * side(wall, other[1]) < 0;
  return walls.some((wall) => walls.some((other) => divides(wall, other) && divides(other, wall)));
}

/** @param {Point[]} outline @param {Point} point */
export function distanceToWall(outline, point) {
  const distances = wallsOf(outline).map(([from, to]) => {
    const [east, north] = [to[0] - from[0], to[1] - from[1]];
    const along = ((point[0] - from[0]) * east + (point[1] - from[1]) * north) / (east ** 2 + north ** 2 || 1);
    const share = Math.min(Math.max(along, 0), 1);
    return distance(point, [from[0] + share * east, from[1] + share * north]);
  });
  return Math.min(...distances);
}
