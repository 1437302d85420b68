// Adding, renaming and erasing floors, rooms, anchors and devices, so that what refers to them stays right.

import { area, crossesItself } from "../geometry.js";
import { nameOf, onFloor, paperOf, roomAt } from "../site.js";
import { counted } from "../words.js";
import { Mistake } from "./draft.js";

const ID = /^\w[\w-]{0,63}$/;
const SMALLEST_ROOM = 0.01; // m²
export const NO_PICTURE = { image: "", image_bounds: null, source: "" };
const NO_FACTS = { z: null, rssi_1m: null, away_after: null };

/** Anchors and devices share their ids, and letter case tells none apart. @param {Site} site @param {Section} section @param {string} id */
function holderOf(site, section, id) {
  const rivals = section === "floors" || section === "rooms" ? site[section] : [...site.anchors, ...site.devices];
  return rivals.find((member) => member.id.toLowerCase() === id.toLowerCase());
}

/** The id and the name to show, from what was typed. @param {Site} site @param {Section} section @param {string} typed */
export function naming(site, section, typed) {
  const plain = typed.replaceAll("ß", "ss").normalize("NFKD").replace(/\p{M}/gu, "");
  const slug = plain
    .replace(/[^\w]+/g, "-")
    .replace(/^-|-$/g, "")
    .slice(0, 64)
    .toLowerCase();
  const losesLetters = /[^\w\P{L}]/u.test(plain);
  let id = ID.test(typed) && section !== "rooms" ? typed : losesLetters ? "" : slug;
  if (holderOf(site, section, id)) throw new Mistake(`The id ${id} is taken. Give this one another name.`);
  for (let number = 1; !id || holderOf(site, section, id); number++) id = `${section.slice(0, -1)}-${number}`;
  return { id, name: typed === id ? "" : typed };
}

/** @param {Site} site @param {string} typed @param {string | null} floor */
export function addAnchor(site, typed, floor) {
  const placeless = { x: null, y: null, floor, room: null, rssi_offset: null };
  return appended(site.anchors, { ...naming(site, "anchors", typed), ...placeless, ...NO_FACTS, identities: [] });
}

/** @param {Site} site @param {string} typed */
export function addDevice(site, typed) {
  return appended(site.devices, { ...naming(site, "devices", typed), ...NO_FACTS, identities: [] });
}

/** @param {Site} site @param {string} typed @param {string | null} floor */
export function addRoom(site, typed, floor) {
  return appended(site.rooms, { ...naming(site, "rooms", typed), floor, points: [] });
}

/** What a site without floors holds becomes its ground floor. @param {Site} site @param {string} typed */
export function addFloor(site, typed) {
  const { id } = naming(site, "floors", typed);
  if (!site.floors.length) {
    const first = id.toLowerCase() === "ground" ? "main" : "ground";
    site.floors.push({ id: first, image: site.image, image_bounds: site.image_bounds, source: site.source });
    Object.assign(site, NO_PICTURE);
    for (const member of [...site.rooms, ...site.anchors]) member.floor = first;
  }
  return appended(site.floors, { id, ...NO_PICTURE });
}

/** @type {<Item>(items: Item[], item: Item) => Item} */
function appended(items, item) {
  items.push(item);
  return item;
}

/** @param {Site} site @param {Section} section @param {Member} member @param {string} id */
export function rename(site, section, member, id) {
  if (!ID.test(id)) throw new Mistake("An id has 1 to 64 of A-Z, a-z, 0-9, _ and -, with no - in front.");
  if ((holderOf(site, section, id) ?? member) !== member) throw new Mistake(`The id ${id} is taken.`);
  if (section === "floors") for (const held of heldBy(site, member)) held.floor = id;
  if (section === "rooms") for (const anchor of anchorsIn(site, member)) anchor.room = id;
  member.id = id;
}

/** Returns what to tell the user. @param {Site} site @param {Section} section @param {Member & Partial<Listed>} member */
export function erase(site, section, member) {
  if (section === "floors" && heldBy(site, member).length) {
    throw new Mistake(`${member.id} still has rooms or anchors. Move or erase them first.`);
  }
  if (section === "rooms") {
    const stranded = anchorsIn(site, member).find(({ x }) => x === null);
    if (stranded) throw new Mistake(`${nameOf(stranded)} is in this room. Give it another room or a place first.`);
    for (const anchor of anchorsIn(site, member)) anchor.room = null;
  }
  /** @type {Member[]} */
  const members = site[section];
  members.splice(members.indexOf(member), 1);
  const count = member.identities?.length;
  const lost = count ? ` with its ${counted(count, "identity", "identities")}` : "";
  return `Erased ${member.name || member.id}${lost}. Undo brings it back.`;
}

/** An anchor that names a room keeps naming the one that it is in. @param {Site} site @param {Anchor} anchor @param {string | null} floor @param {Point} point */
export function place(site, anchor, floor, point) {
  const named = site.rooms.find(({ id }) => id === anchor.room);
  if (named && (named.points.length || named.floor !== floor)) anchor.room = roomAt(site, floor, point)?.id ?? null;
  Object.assign(anchor, { x: point[0], y: point[1], floor });
  site.bounds = paperOf(site);
}

/** @param {Point[]} outline */
export function checkOutline(outline) {
  if (outline.length < 3) throw new Mistake("A room needs three corners or more. Add some, or cancel it.");
  if (crossesItself(outline)) throw new Mistake("A room's walls may not cross.");
  if (area(outline) < SMALLEST_ROOM) throw new Mistake("These corners enclose no area.");
}

/** @param {Site} site @param {Member} floor */
const heldBy = (site, floor) => onFloor([...site.rooms, ...site.anchors], floor.id);

/** @param {Site} site @param {Member} room */
export const anchorsIn = (site, room) => site.anchors.filter((anchor) => anchor.room === room.id);
