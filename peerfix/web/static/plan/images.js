// Floor-plan images, each fetched once.

/** @type {Map<string, HTMLImageElement | null>} */
const images = new Map();

/** Resolves to null if it cannot be shown. @param {string} source */
export async function loadImage(source) {
  images.set(source, null);
  const image = Object.assign(new Image(), { src: source });
  const decoded = await image.decode().then(
    () => image,
    () => null,
  );
  images.set(source, decoded);
  return decoded;
}

/** The image if it is here. Otherwise `arrived` is called once. @param {string} source @param {(found: boolean) => void} arrived */
export function imageFrom(source, arrived) {
  if (source && !images.has(source)) loadImage(source).then((image) => arrived(image !== null));
  return images.get(source) ?? null;
}
