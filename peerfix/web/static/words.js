// How the page puts facts into words.

import { roomName } from "./site.js";

const FRESH = 5; // s of age that are not worth a mention

/** With numbers by value, so that `tag-11` comes before `tag-100`. */
export const alphabetically = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Point} point */
export const metres = ([x, y]) => `${x.toFixed(1)}, ${y.toFixed(1)} m`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {number} count @param {string} one */
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s ago`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

/** @param {Site} site @param {Fix} fix */
export function whereIs(site, { outside, room, floor, x, y }) {
  if (outside) return "outside";
  if (room) return roomName(site, room);
  return floor ?? (x === null || y === null ? "in no room" : metres([x, y]));
}

/** What sets a device apart from one that was placed just now, if anything. @param {Report} report */
export function caveat({ anchor, placed, condition, faults, age, fix }) {
  if (anchor) return faults.length ? condition : "";
  if (!placed) return condition;
  if (age !== null && age >= FRESH) return ago(age);
  return fix?.outside ? "outside" : "";
}

/** @param {(string | null | undefined | false)[]} parts */
export const listed = (...parts) => [...new Set(parts.filter(Boolean))].join(" · ");
