// A site with no coordinates: its rooms, each with its devices and anchors.

/** @import { Shown } from "../fleet.js" */
/** @import { Scene } from "../scene.js" */
import { byId, childrenOf, element, setText, showRows } from "../dom.js";
import { nameOf } from "../site.js";
import { caveat, listed, percent } from "../words.js";
import { showMembers } from "./chips.js";

const NOWHERE = { id: "", name: "In no room", floor: null };

/** @param {Scene} scene @param {(id: string | null) => void} select */
export function showBoard(scene, select) {
  const { site, fleet, learned } = scene;
  const anchorRooms = new Map(site.anchors.map(({ id, room }) => [id, room]));
  const occupants = new Map([...site.rooms, NOWHERE].map(({ id }) => [id, /** @type {Shown[]} */ ([])]));
  for (const member of [...fleet.devices, ...fleet.anchors]) {
    const room = member.anchor ? anchorRooms.get(member.id) : member.placed && member.fix?.room;
    (occupants.get(room || NOWHERE.id) ?? occupants.get(NOWHERE.id))?.push(member);
  }
  const floors = site.floors.map(({ id }) => id);
  const rooms = site.rooms.toSorted(
    (one, other) => floors.indexOf(one.floor ?? "") - floors.indexOf(other.floor ?? ""),
  );
  const shares = new Map(learned?.rooms);
  /** @param {Shown} member */
  const describe = (member) => (fleet.stale ? "not live" : member.known ? caveat(member) : member.condition);

  showRows(
    byId("board"),
    occupants.get(NOWHERE.id)?.length ? [...rooms, NOWHERE] : rooms,
    () => element("article", element("h2"), element("p"), element("div")),
    (card, room) => {
      const [title, caption, members] = childrenOf(card);
      const share = learned && room !== NOWHERE ? (shares.get(room.id) ?? 0) : null;
      setText(title, nameOf(room));
      setText(
        caption,
        listed(
          floors.length > 1 && room.floor,
          share !== null && (learned?.heard ? `${percent(share)} learned` : "no lesson heard yet"),
        ),
      );
      card.style.setProperty("--share", percent((share ?? 0) / 3));
      card.classList.toggle("nowhere", room === NOWHERE);
      members.className = "members";
      showMembers(members, occupants.get(room.id) ?? [], scene, select, describe);
    },
  );
}
