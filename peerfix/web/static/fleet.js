// The devices and anchors as the page shows them: named, gliding between fixes, with a trail.

import { alphabetically } from "./words.js";

const GLIDE = 900; // ms
const TRAIL = 25; // fixes
const LONGEST_STEP = 8; // s between two fixes, past which the way between them is not known

/** @typedef {Report & {name: string, hue: number, trail: Point[], from: Point | null, movedAt: number}} Shown */

/** Steps of the golden ratio keep colours apart. Red is left to faults. @param {number} count */
const hueOf = (count) => 25 + 270 * ((0.7 + 0.618 * count) % 1);

export class Fleet {
  /** In order of name. @type {Map<string, Shown>} */
  members = new Map();
  /** Whether all of this is only the last that was known. */
  stale = false;
  #joined = 0;

  /** @param {Site} site @param {Report[]} reports @param {number} now */
  update(site, reports, now) {
    const names = new Map([...site.anchors, ...site.devices].map(({ id, name }) => [id, name]));
    const members = reports.map((report) => {
      const before = this.members.get(report.id);
      const hue = before?.hue ?? (report.anchor ? 0 : hueOf(this.#joined++));
      return { ...report, ...motion(before, report, now), hue, name: names.get(report.id) || report.id };
    });
    members.sort((one, other) => alphabetically(one.name, other.name));
    this.members = new Map(members.map((member) => [member.id, member]));
  }

  get devices() {
    return [...this.members.values()].filter(({ anchor }) => !anchor);
  }

  get anchors() {
    return [...this.members.values()].filter(({ anchor }) => anchor);
  }

  /** Whether its fix can be taken for the present. @param {Report} device */
  isLive(device) {
    return device.placed && !this.stale;
  }

  /** The devices with a place on a floor. @param {string | null} floor @param {number} now @returns {[Shown, Point][]} */
  on(floor, now = Infinity) {
    return this.devices.flatMap((device) => {
      const place = device.fix?.floor === floor && placeOf(device, now);
      return place ? [[device, place]] : [];
    });
  }

  /** @param {number} now */
  isGliding(now) {
    return this.devices.some(({ movedAt }) => now - movedAt < GLIDE);
  }
}

/** @param {Shown | undefined} before @param {Report} report @param {number} now */
function motion(before, { fix }, now) {
  const last = before && placeOf(before);
  const skipped = Math.abs((fix?.time ?? 0) - (before?.fix?.time ?? 0)) > LONGEST_STEP;
  if (!last || skipped || before.fix?.floor !== fix?.floor) return { trail: [], from: null, movedAt: -Infinity };
  if (before.fix?.time === fix?.time) return { trail: before.trail, from: before.from, movedAt: before.movedAt };
  return { trail: [...before.trail.slice(1 - TRAIL), last], from: placeOf(before, now), movedAt: now };
}

/** Where it is drawn at `now`; by default, where it comes to rest. @param {Shown} device @returns {Point | null} */
export function placeOf({ from, fix, movedAt }, now = Infinity) {
  if (!fix || fix.x === null || fix.y === null) return null;
  const share = Math.max(now - movedAt, 0) / GLIDE;
  if (!from || share >= 1) return [fix.x, fix.y];
  return [from[0] + (fix.x - from[0]) * share, from[1] + (fix.y - from[1]) * share];
}
