// The facts that can be typed for the site and for each kind of member, and what typing them changes.

import { nameOf, onFloor } from "../site.js";
import { Mistake } from "./draft.js";
import { anchorsIn, rename } from "./members.js";

/**
 * @typedef {object} Field
 * @property {string} label
 * @property {"text" | "number" | "lines" | "choice"} kind
 * @property {string} text
 * @property {(text: string) => void} write
 * @property {{id: string, name?: string}[]} [choices]
 */

/** @param {string} text A decimal comma will do. */
function toNumber(text) {
  const number = Number(text.replace(",", ".").replace("−", "-"));
  if (!Number.isFinite(number)) throw new Mistake(`“${text}” is not a number.`);
  return text ? number : null;
}

/** @param {string} label @param {Field["kind"]} kind @param {object} owner @param {string} key @param {(text: string) => unknown} read @returns {Field} */
function field(label, kind, owner, key, read) {
  const text = [Reflect.get(owner, key) ?? ""].flat().join("\n");
  return { label, kind, text, write: (text) => Reflect.set(owner, key, read(text)) };
}

/** @param {string} label @param {object} owner @param {string} key */
const number = (label, owner, key) => field(label, "number", owner, key, toNumber);

/** @param {string} label @param {object} owner @param {string} key */
const lines = (label, owner, key) =>
  field(label, "lines", owner, key, (text) => text.split(/\s*\n\s*/).filter(Boolean));

/** @param {Site} site @returns {Field[]} */
function siteFields(site) {
  const edges = ["West", "South", "East", "North"].map((edge, index) => ({
    ...number(`${edge} edge, m`, site.bounds ?? [], String(index)),
    /** @param {string} text */
    write(text) {
      const bounds = site.bounds?.with(index, toNumber(text) ?? Number.NaN);
      if (!bounds || !(bounds[0] < bounds[2] && bounds[1] < bounds[3])) {
        throw new Mistake("West must be less than east, and south less than north.");
      }
      site.bounds = bounds;
    },
  }));
  const name = field("Site's name", "text", site, "name", String);
  return [name, number("Away after, s", site, "away_after"), ...(site.bounds ? edges : []), ...patternFields(site)];
}

/** Only for a site that uses ESPresense. @param {Site} site */
function patternFields({ espresense = {}, anchors }) {
  const hasNodes = anchors.some(({ identities }) => identities?.some((text) => text.startsWith("espresense:")));
  const keys = hasNodes || Object.values(espresense).flat().length ? Object.keys(espresense) : [];
  return keys.map((key) => lines(`ESPresense: ${key.replace("_", " ")}`, espresense, key));
}

/** @param {Site} site @param {Room | Anchor} member @returns {Field[]} */
function floorField(site, member) {
  /** A room takes its anchors along, and an anchor leaves its room. @param {string} floor */
  function write(floor) {
    if ("room" in member) member.room = null;
    for (const moved of [member, ...("room" in member ? [] : anchorsIn(site, member))]) moved.floor = floor;
  }
  const text = member.floor ?? "";
  return site.floors.length > 1 ? [{ label: "Floor", kind: "choice", text, write, choices: site.floors }] : [];
}

/** @param {Site} site @param {Anchor} anchor @returns {Field[]} */
function anchorFields(site, anchor) {
  const rooms = onFloor(site.rooms, anchor.floor).map((room) => ({ id: room.id, name: nameOf(room) }));
  const room = field("Room", "choice", anchor, "room", (text) => text || null);
  return [
    number("x, m", anchor, "x"),
    number("y, m", anchor, "y"),
    ...floorField(site, anchor),
    { ...room, choices: [{ id: "", name: anchor.x === null ? "Choose one" : "By its place" }, ...rooms] },
    number("Receive offset, dB", anchor, "rssi_offset"),
  ];
}

/** @param {Site} site @param {Section} section @param {Member | null} member Null for the site itself. @returns {Field[]} */
export function fieldsOf(site, section, member) {
  if (!member) return siteFields(site);
  /** @type {Field} */
  const id = { label: "Id", kind: "text", text: member.id, write: (text) => rename(site, section, member, text) };
  if (section === "floors") return [id];
  const name = field("Shown as", "text", member, "name", String);
  const room = site.rooms.find((room) => room === member);
  if (room) return [id, name, ...floorField(site, room)];
  const anchor = site.anchors.find((anchor) => anchor === member);
  return [
    id,
    name,
    ...(anchor ? anchorFields(site, anchor) : [number("Away after, s", member, "away_after")]),
    number("Height, m", member, "z"),
    number("Level at 1 m, dBm", member, "rssi_1m"),
    lines("Identities, one a line; a key shows as its fingerprint", member, "identities"),
  ];
}
