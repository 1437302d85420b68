// Looking things up in a site.

import { area, boundsOf, corners, encloses } from "./geometry.js";

/** The paper of a site that has no bounds yet. */
const BLANK = [0, 0, 10, 8];

/** @type {<Item extends {floor: string | null}>(items: Item[], floor: string | null) => Item[]} */
export const onFloor = (items, floor) => items.filter((item) => item.floor === floor);

/** @param {Site} site @param {string | null} floor @returns {Picture} */
export const pictureOf = (site, floor) => site.floors.find(({ id }) => id === floor) ?? site;

/** @param {Site} site */
export const paperOf = (site) => site.bounds ?? BLANK;

/** @param {{id: string, name: string}} member */
export const nameOf = ({ id, name }) => name || id;

/** @param {Site} site @param {string} id */
export const roomName = (site, id) => site.rooms.find((room) => room.id === id)?.name || id;

/** @param {Site} site @param {string | null} floor */
export const outlinedRooms = (site, floor) => onFloor(site.rooms, floor).filter(({ points }) => points.length);

/** Of nested rooms, the smallest. @param {Site} site @param {string | null} floor @param {Point} point */
export function roomAt(site, floor, point) {
  const around = outlinedRooms(site, floor).filter(({ points }) => encloses(points, point));
  return around.sort((one, other) => area(one.points) - area(other.points)).at(0);
}

/** @param {Site} site @param {string | null} floor @returns {[Anchor, Point][]} */
export function placedAnchors(site, floor) {
  return onFloor(site.anchors, floor).flatMap((anchor) =>
    anchor.x === null || anchor.y === null ? [] : [[anchor, [anchor.x, anchor.y]]],
  );
}

/** Those with neither a place nor a room that has an outline. @param {Site} site */
export function unplacedAnchors(site) {
  const outlined = new Set(site.rooms.filter(({ points }) => points.length).map(({ id }) => id));
  return site.anchors.filter(({ x, room }) => x === null && !outlined.has(room ?? ""));
}

/** All that there is to see of a floor. @param {Site} site @param {string | null} floor */
export function extentOf(site, floor) {
  const image = pictureOf(site, floor).image_bounds ?? paperOf(site);
  const anchors = placedAnchors(site, floor).map(([, place]) => place);
  const rooms = outlinedRooms(site, floor).flatMap(({ points }) => corners(boundsOf(points)));
  return boundsOf([...corners(paperOf(site)), ...corners(image), ...anchors, ...rooms]);
}
