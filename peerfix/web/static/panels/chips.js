// A device or an anchor as a button, for the list and for the rooms.

/** @import { Shown } from "../fleet.js" */
/** @import { Scene } from "../scene.js" */
import { button, element, press, setText, showRows } from "../dom.js";

/**
 * @param {HTMLElement} list @param {Shown[]} members @param {Scene} scene
 * @param {(id: string | null) => void} select @param {(member: Shown) => string} describe
 */
export function showMembers(list, members, scene, select, describe) {
  /** @param {Shown} member */
  const make = ({ id, hue }) => {
    const toggle = () => select(id === scene.selected ? null : id);
    const row = button(toggle, element("i"), element("b"), element("span"));
    row.style.setProperty("--hue", String(hue));
    return row;
  };
  showRows(list, members, make, (row, member) => {
    const { anchor, faults } = member;
    const states = { anchor, faulty: faults.length > 0 && !scene.fleet.stale, live: scene.fleet.isLive(member) };
    for (const [state, holds] of Object.entries(states)) row.classList.toggle(state, holds);
    press(row, member.id === scene.selected);
    setText(row.children[1], member.name);
    setText(row.children[2], describe(member));
  });
}
