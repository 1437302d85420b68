// All that is known of the selected device or anchor.

/** @import { Shown } from "../fleet.js" */
/** @import { Scene } from "../scene.js" */
import { byId, element, setText, setTexts, showRows } from "../dom.js";
import { placeOf } from "../fleet.js";
import { distance } from "../geometry.js";
import { ago, alphabetically, counted, listed, metres, percent, whereIs } from "../words.js";

/** @param {Scene} scene */
export function showDetail(scene) {
  const { chosen, frame } = scene;
  byId("detail").hidden = !chosen;
  if (!chosen) return;
  setText(byId("detail-name"), listed(chosen.name, chosen.id));
  byId("correct").hidden = chosen.anchor || Boolean(frame.no_marks);
  const facts = Object.entries(factsOf(scene, chosen)).flatMap(([id, text]) => (text ? [{ id, text }] : []));
  showRows(
    byId("facts"),
    facts,
    ({ id }) => element("div", element("dt", id), element("dd")),
    (row, { text }) => setText(row.children[1], text),
  );
  showLinks(frame.selected === chosen.id ? frame.links : [], chosen);
}

/** @param {Scene} scene @param {Shown} member */
function factsOf(scene, member) {
  const { fix, age, condition } = member;
  const live = scene.fleet.isLive(member);
  const place = placeOf(member);
  const truth = scene.truthOf(member.id);
  const sure = live && fix?.room && fix.room_probability !== null && `${percent(fix.room_probability)} sure`;
  return {
    Status: scene.fleet.stale ? "unknown, as this page is not live" : !live && condition,
    Fault: member.faults.join(" "),
    "No fix": member.reason,
    [live ? "Where" : "Last seen"]: fix && listed(whereIs(scene.site, fix), sure),
    Heard: age !== null && !scene.fleet.stale && ago(age),
    Position: fix && (fix.room || fix.floor || fix.outside) && listed(place && metres(place), fix.floor),
    Accuracy: live && fix?.radius95 && `within ${fix.radius95.toFixed(1)} m, 95% of the time`,
    "Stand-alone": live && fix?.standalone && metres(fix.standalone),
    Error: live && place && truth && `${distance(place, truth).toFixed(1)} m`,
    Using: live && fix && `${counted(fix.anchors, "anchor")}, ${counted(fix.neighbours.length, "peer")}`,
    Note: live && fix?.note,
  };
}

/** Those in use come first, and by name, as an order by level would never hold still. @param {Link[]} links @param {Shown} member */
function showLinks(links, { fix, anchor }) {
  /** @param {Measured | null} measured */
  const words = (measured) => (measured ? `${measured[0].toFixed(0)} · ${measured[1].toFixed(1)}` : "");
  const rows = links.map((link) => ({ ...link, id: link.far }));
  rows.sort((one, other) => Number(other.used) - Number(one.used) || alphabetically(one.far, other.far));
  byId("link-table").hidden = !rows.length;
  showRows(
    byId("links"),
    rows,
    () => element("tr", element("td"), element("td"), element("td"), element("td")),
    (row, { far, used, here, there }) => {
      const blocked = fix?.blocked.includes(far) ?? false;
      setTexts(row, [blocked ? `${far} (blocked)` : far, used ? "✓" : "", words(here), words(there)]);
      row.classList.toggle("blocked", blocked);
      row.classList.toggle("quiet", !used && !anchor);
    },
  );
}
