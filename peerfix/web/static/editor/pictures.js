// A floor's image: loading it, scaling it, and making the bounds follow.

import { boundsOf, corners, toCentimetres } from "../geometry.js";
import { loadImage } from "../plan/images.js";
import { outlinedRooms, paperOf, pictureOf, placedAnchors } from "../site.js";
import { Mistake } from "./draft.js";

/** The files that were loaded in this page, in base64, by their source. @type {Map<string, string>} */
const contents = new Map();

/** @param {string} source */
export const contentOf = (source) => contents.get(source);

/** @param {File} file @param {string[]} endings */
export async function readImage(file, endings) {
  if (!endings.some((ending) => file.name.toLowerCase().endsWith(ending))) {
    throw new Mistake(`The plan's name must end in one of ${endings.join(" ")}`);
  }
  const image = await loadImage(URL.createObjectURL(file));
  if (!image) throw new Mistake("That file is not an image that this browser can show.");
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((resolve) => reader.addEventListener("loadend", resolve));
  contents.set(image.src, String(reader.result).split(",")[1]);
  return image;
}

/** It takes the place and the width of the one before, and so its scale. @param {Site} site @param {string | null} floor @param {string} name @param {HTMLImageElement} image */
export function setImage(site, floor, name, image) {
  const picture = pictureOf(site, floor);
  const namesake = site.floors.find((other) => other !== picture && other.image === name);
  if (namesake) throw new Mistake(`The image of ${namesake.id} is called ${name} too. Rename this file first.`);
  const [west, south, east] = picture.image_bounds ?? paperOf(site);
  const north = south + ((east - west) * image.height) / image.width;
  Object.assign(picture, { image: name, source: image.src, image_bounds: toCentimetres([west, south, east, north]) });
}

/**
 * The image grows about its lower left corner, and the bounds become those of all floors' images.
 * @param {Site} site @param {string | null} floor @param {number} factor
 * @param {boolean} withDrawing Whether anchors and rooms were drawn to the old scale, and not measured.
 */
export function scaleImage(site, floor, factor, withDrawing) {
  const picture = pictureOf(site, floor);
  const before = picture.image_bounds ?? paperOf(site);
  /** @param {number[]} values */
  const scaled = (values) =>
    toCentimetres(values.map((value, index) => before[index % 2] + (value - before[index % 2]) * factor));
  const after = scaled(before);
  if (after[0] === after[2] || after[1] === after[3]) throw new Mistake("That would leave nothing of the image.");
  const others = site.floors.filter((other) => other !== picture);
  const elsewhere = others.flatMap((other) => {
    if (other.image) return corners(other.image_bounds ?? paperOf(site));
    return placedAnchors(site, other.id).map(([, place]) => place);
  });
  for (const other of others) if (other.image) other.image_bounds ??= paperOf(site); // or it would stretch too
  picture.image_bounds = after;
  site.bounds = boundsOf([...corners(after), ...elsewhere]);
  if (!withDrawing) return;
  for (const room of outlinedRooms(site, floor)) room.points = room.points.map(scaled);
  for (const [anchor, place] of placedAnchors(site, floor)) [anchor.x, anchor.y] = scaled(place);
}
