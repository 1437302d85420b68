// The site as the editor has changed it, with its history.

/** A change that would make no sense, with words for the user. */
export class Mistake extends Error {}

/** @type {Section[]} */
export const SECTIONS = ["floors", "rooms", "anchors", "devices"];

export class Draft {
  /** What the form shows: a member, or null for the site itself. @type {Member | null} */
  picked = null;
  /** @type {string[]} */
  #history = [];
  #kept;

  /** @param {Site} base The site as the server had it. */
  constructor(base) {
    this.base = base;
    this.site = structuredClone(base);
    for (const member of SECTIONS.flatMap((section) => this.membersOf(section))) member.was = member.id;
    this.#kept = JSON.stringify(this.site);
  }

  /** @param {Section} section @returns {Member[]} */
  membersOf(section) {
    return this.site[section];
  }

  /** @param {Member} member */
  sectionOf(member) {
    return SECTIONS.find((section) => this.membersOf(section).includes(member)) ?? "devices";
  }

  /** The section and the id of what is picked, which outlast an undo. */
  get pickedKey() {
    return this.picked ? `${this.sectionOf(this.picked)}/${this.picked.id}` : "";
  }

  set pickedKey(key) {
    const section = SECTIONS.find((section) => key.startsWith(`${section}/`));
    this.picked = (section && this.membersOf(section).find(({ id }) => key === `${section}/${id}`)) ?? null;
  }

  /** Whether closing the page would lose something. */
  get unsaved() {
    return JSON.stringify(this.site) !== this.#kept;
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /** @param {string} site As JSON. */
  wasSaved(site) {
    this.#kept = site;
  }

  /** Starts a step that `undo` takes back. */
  remember() {
    this.#history.push(JSON.stringify(this.site));
  }

  /** One step that `undo` takes back. @template Result @param {(site: Site) => Result} step It throws before it changes anything. */
  change(step) {
    const before = JSON.stringify(this.site);
    const result = step(this.site);
    if (JSON.stringify(this.site) !== before) this.#history.push(before);
    return result;
  }

  undo() {
    const [before, { picked, pickedKey }] = [this.#history.pop(), this];
    if (!before) return;
    const section = picked && this.sectionOf(picked);
    this.site = JSON.parse(before);
    this.pickedKey = pickedKey;
    if (section && picked.was) this.picked ??= this.membersOf(section).find(({ was }) => was === picked.was) ?? null;
  }
}
