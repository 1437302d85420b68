// Changing the site on the plan: the draft, the tool in hand, and what clicks and drags do.

/** @import { Camera } from "../plan/camera.js" */
/** @import { Scene } from "../scene.js" */
/** @import { Tool } from "./tools.js" */
import { byId, hint, inputById } from "../dom.js";
import { toCentimetres } from "../geometry.js";
import { extentOf } from "../site.js";
import { Draft, Mistake } from "./draft.js";
import { moverAt } from "./dragging.js";
import { erase } from "./members.js";
import { memberAt } from "./tools.js";

/** @implements {Hand} */
export class Editor {
  /** @type {Tool | null} */
  tool = null;
  #scene;
  #changed;

  /** @param {Scene} scene @param {Camera} camera @param {() => void} changed */
  constructor(scene, camera, changed) {
    this.#scene = scene;
    this.#changed = changed;
    this.camera = camera;
    this.draft = new Draft(scene.site);
  }

  get floor() {
    return this.#scene.floor;
  }

  /** Whether there is work that is in no file yet. */
  get unsaved() {
    return this.draft.unsaved || Boolean(this.tool?.clicks.length);
  }

  /** What the next member is to be called. */
  get typedName() {
    return inputById("name").value.trim();
  }

  /** @param {Site} site */
  startFrom(site) {
    const { pickedKey, base } = this.draft;
    this.dropTool();
    this.draft = new Draft(site);
    if (site.name === base.name) this.draft.pickedKey = pickedKey;
    else if (base.name) this.showAll();
  }

  /** Runs a step, and tells the user if it was a mistake. Returns whether it was none. @param {() => unknown} step */
  attempt(step) {
    try {
      step();
      return true;
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      hint(error.message);
      return false;
    } finally {
      this.#changed();
    }
  }

  /** Finishes a room that is being drawn and drops the tool. Returns false if the user must first decide. */
  settle() {
    return this.attempt(() => {
      if (this.tool?.clicks.length) this.tool.finish?.();
      this.dropTool();
    });
  }

  /** @param {Tool} tool */
  take(tool) {
    this.tool = tool;
    hint(tool.hint);
  }

  dropTool() {
    if (byId("hint").textContent === this.tool?.hint) hint("");
    this.tool = null;
  }

  cancel() {
    hint("");
    if (!this.tool) this.draft.picked = null;
    this.tool = null;
    this.#changed();
  }

  undo() {
    hint(this.tool?.hint ?? "");
    if (!this.tool?.clicks.pop()) {
      this.dropTool(); // it may hold a member that is about to be replaced
      this.draft.undo();
    }
    this.#changed();
  }

  showAll() {
    this.camera.fit(extentOf(this.draft.site, this.floor));
  }

  /** Brings what is picked into view, on its floor. */
  showPicked() {
    /** @type {(Member & Partial<Anchor & Room>) | null} */
    const member = this.draft.picked;
    if (!member) return;
    this.#scene.floor = this.draft.sectionOf(member) === "floors" ? member.id : (member.floor ?? this.floor);
    const place = typeof member.x === "number" ? [member.x, member.y ?? 0] : member.points?.at(0);
    if (place) this.camera.reveal(place);
  }

  /** Adds a member under the typed name, and picks it. @template {Member} Added @param {(site: Site, typed: string) => Added} adder */
  add(adder) {
    const typed = this.typedName;
    const added = this.draft.change((site) => adder(site, typed));
    this.draft.picked = added;
    inputById("name").value = "";
    hint(typed && typed !== added.id ? `Added ${typed}, with the id ${added.id}.` : `Added ${added.id}.`);
    return added;
  }

  /** @param {Member} member */
  erase(member) {
    hint(this.draft.change((site) => erase(site, this.draft.sectionOf(member), member)));
    this.draft.picked = null;
  }

  /** @param {Point} point */
  click(point) {
    this.attempt(() => {
      hint(this.tool?.hint ?? "");
      if (this.tool) this.tool.click(point);
      else this.draft.picked = memberAt(this, point);
    });
  }

  /** @param {Point} point */
  grab(point) {
    const move = this.tool ? this.tool.grab?.(point) : moverAt(this.draft, this.camera, this.floor, point);
    if (!move) return null;
    let started = false;
    return (/** @type {Point} */ to) => {
      if (!started) this.draft.remember();
      started = true;
      hint(this.tool?.hint ?? "");
      this.attempt(() => move(toCentimetres(to)));
    };
  }
}
