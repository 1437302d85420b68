// The list of devices and anchors, with its search.

/** @import { Shown } from "../fleet.js" */
/** @import { Scene } from "../scene.js" */
import { byId, inputById, setText } from "../dom.js";
import { caveat, counted, listed, whereIs } from "../words.js";
import { showMembers } from "./chips.js";

/** @param {Scene} scene @param {(id: string | null) => void} select */
export function showDeviceList(scene, select) {
  const { site, fleet } = scene;
  /** @param {Shown} member */
  const describe = (member) => {
    if (member.anchor) return fleet.stale ? "unknown" : member.condition;
    const now = listed(member.placed && member.fix && whereIs(site, member.fix), caveat(member));
    return fleet.stale ? `was ${now}` : now;
  };
  const wanted = inputById("search").value.trim().toLowerCase();
  /** @param {Shown} member */
  const matches = (member) => `${member.id}\n${member.name}\n${describe(member)}`.toLowerCase().includes(wanted);

  const faulty = fleet.anchors.filter(({ faults }) => faults.length && !fleet.stale);
  const devices = fleet.devices.filter(matches);
  const anchors = fleet.anchors.filter(matches);
  showMembers(byId("devices"), devices, scene, select, describe);
  showMembers(byId("anchors"), anchors, scene, select, describe);
  byId("anchors-title").hidden = !anchors.length;
  byId("no-match").hidden = !wanted || devices.length + anchors.length > 0;
  setText(byId("summary"), summary(scene));
  setText(byId("faults"), faulty.length ? `${counted(faulty.length, "anchor needs", "anchors need")} attention` : "");
  byId("faults").onclick = () => {
    const next = faulty.findIndex(({ id }) => id === scene.selected) + 1;
    select(faulty[next % faulty.length].id);
  };
}

/** @param {Scene} scene */
function summary({ fleet: { devices, stale } }) {
  if (stale) return "Not live: as last known";
  if (!devices.length) return "No device has spoken yet";
  const placed = devices.filter(({ placed }) => placed).length;
  const away = devices.filter(({ condition }) => condition === "away").length;
  return listed(`${placed} of ${devices.length} placed`, away > 0 && `${away} away`);
}
