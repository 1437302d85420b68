// What a drag on the plan moves.

/** @import { Camera } from "../plan/camera.js" */
/** @import { Draft } from "./draft.js" */
import { boundsOf, corners, distance, encloses, toCentimetres } from "../geometry.js";
import { outlinedRooms, placedAnchors } from "../site.js";
import { checkOutline, place } from "./members.js";

/** @typedef {(to: Point) => void} Mover */

/** An anchor or a corner near `point`, or else the whole of the picked room. @param {Draft} draft @param {Camera} camera @param {string | null} floor @param {Point} point */
export function moverAt({ site, picked }, camera, floor, point) {
  const rooms = outlinedRooms(site, floor);
  const pickedRoom = rooms.find((room) => room === picked);
  /** @type {[Mover, Point][]} */
  const handles = [];
  for (const [anchor, at] of placedAnchors(site, floor)) handles.push([(to) => place(site, anchor, floor, to), at]);
  for (const corner of rooms.flatMap(({ points }) => points)) {
    handles.push([cornerMover(rooms, pickedRoom, corner), corner]);
  }
  for (const [index, corner] of (site.bounds ? corners(site.bounds) : []).entries()) {
    handles.push([boundsMover(site, corners(site.bounds ?? [])[(index + 2) % 4]), corner]);
  }
  const inside = pickedRoom && encloses(pickedRoom.points, point);
  return camera.nearest(point, handles) ?? (inside ? roomMover(pickedRoom, point) : null);
}

/** A shared corner moves in all its rooms, unless one of them is picked. @param {Room[]} rooms @param {Room | undefined} picked @param {Point} corner @returns {Mover} */
function cornerMover(rooms, picked, corner) {
  /** @type {{room: Room, index: number}[] | undefined} */
  let shares;
  return (to) => {
    shares ??= rooms
      .map((room) => ({ room, index: room.points.findIndex((point) => distance(point, corner) === 0) }))
      .filter(({ index }) => index >= 0);
    const own = shares.filter(({ room }) => room === picked);
    const moved = (own.length ? own : shares).map(({ room, index }) => ({ room, points: room.points.with(index, to) }));
    for (const { points } of moved) checkOutline(points);
    for (const { room, points } of moved) room.points = points;
  };
}

/** @param {Site} site @param {Point} opposite @returns {Mover} */
function boundsMover(site, opposite) {
  return (to) => {
    if (to[0] !== opposite[0] && to[1] !== opposite[1]) site.bounds = boundsOf([opposite, to]);
  };
}

/** @param {Room} room @param {Point} from @returns {Mover} */
function roomMover(room, from) {
  const start = room.points;
  return (to) => {
    room.points = start.map((corner) => shifted(corner, from, to));
  };
}

/** A point or bounds, moved as far as `to` is from `from`. @param {number[]} values @param {Point} from @param {Point} to */
export const shifted = (values, from, to) =>
  toCentimetres(values.map((value, index) => value + to[index % 2] - from[index % 2]));
