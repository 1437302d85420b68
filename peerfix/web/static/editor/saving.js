// Sending a draft to the server, which makes its changes to the site file as that is now.

/** @import { Draft } from "./draft.js" */
import { element } from "../dom.js";
import { causeOf, post } from "../server.js";
import { contentOf } from "./pictures.js";

/** @param {string} path @param {Draft} draft */
const send = (path, { base, site }, pictures = {}) => post(path, { before: base, after: site, pictures });

/** The pictures that were loaded in this page. @param {Site} site */
const newPictures = (site) => [site, ...site.floors].filter(({ source }) => source.startsWith("blob:"));

/** Why the draft is no valid site, if so. @param {Draft} draft */
export const problemOf = (draft) => send("/draft/check", draft).then(() => "", causeOf);

/** Resolves to what to tell the user. @param {Draft} draft */
export async function download(draft) {
  const sent = JSON.stringify(draft.site);
  const file = await (await send("/draft/file", draft)).blob();
  Object.assign(element("a"), { href: URL.createObjectURL(file), download: "site.toml" }).click();
  draft.wasSaved(sent);
  const images = newPictures(draft.site).map(({ image }) => image);
  return images.length ? `Downloaded. Put ${images.join(" and ")} beside it.` : "Downloaded.";
}

/** Resolves to what to tell the user. @param {Draft} draft */
export async function publish(draft) {
  const sent = JSON.stringify(draft.site);
  const pictures = newPictures(draft.site).map(({ image, source }) => [image, contentOf(source)]);
  await send("/draft/publish", draft, Object.fromEntries(pictures));
  draft.wasSaved(sent);
  return "Saved. The fleet follows within seconds.";
}
