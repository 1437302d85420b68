// The site's name, its floors and layers, and the warning that what is shown is not the present.

import { button, byId, press, setText, showRows } from "../dom.js";

/** @param {Site} site @param {string | null} shown @param {((floor: string) => void) | null} show Null if floors are not chosen here. */
export function showSite(site, shown, show) {
  if (document.title !== `${site.name} · peerfix`) document.title = `${site.name} · peerfix`;
  setText(byId("site-name"), site.name);
  showRows(
    byId("floors"),
    show && site.floors.length > 1 ? site.floors : [],
    ({ id }) => button(() => show?.(id), id),
    (row, { id }) => press(row, id === shown),
  );
}

/** @param {string} outage @param {string} warning */
export function showOutage(outage, warning) {
  document.body.classList.toggle("stale", Boolean(outage));
  setText(byId("connection"), outage ? `Not live. ${outage}` : warning);
}

/** Blank means unlearned only once the agents have spoken. @param {Learned | null} learned Null while the layer is off. */
export function showLearnedKey(learned) {
  press(byId("learned"), learned !== null);
  byId("learned-key").hidden = !learned;
  setText(byId("learned-key"), learned?.heard ? "■ learned; blank is not" : "■ learned: no lesson heard yet");
}
