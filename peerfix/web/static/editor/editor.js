// Changing the site: the draft, the tool in hand, and the buttons that act on them.

/** @import { Camera } from "../plan/camera.js" */
/** @import { Scene } from "../scene.js" */
/** @import { Tool } from "./tools.js" */
import { buttonById, byId, hint, inputById, press, selectById, setText } from "../dom.js";
import { toCentimetres } from "../geometry.js";
import { causeOf, request } from "../server.js";
import { extentOf, pictureOf } from "../site.js";
import { Draft, Mistake } from "./draft.js";
import { moverAt } from "./dragging.js";
import { Form, showPicker } from "./form.js";
import { addAnchor, addDevice, addFloor, addRoom, erase, naming } from "./members.js";
import { readImage, setImage } from "./pictures.js";
import { download, problemOf, publish } from "./saving.js";
import { anchorTool, eraseTool, imageTool, memberAt, roomTool, scaleTool } from "./tools.js";

const TOOLS = { anchor: anchorTool, room: roomTool, erase: eraseTool, scale: scaleTool, image: imageTool };
const CHECK_AFTER = 300; // ms without a change

/** @implements {Hand} */
export class Editor {
  /** @type {Tool | null} */
  tool = null;
  #scene;
  #changed;
  #form = new Form(() => this.#refresh());
  /** @type {Editable | null} */
  #editable = null;
  #checking = 0;

  /** @param {Scene} scene @param {Camera} camera @param {() => void} changed */
  constructor(scene, camera, changed) {
    this.#scene = scene;
    this.#changed = changed;
    this.camera = camera;
    this.draft = new Draft(scene.site);
    this.#wire();
  }

  get floor() {
    return this.#scene.floor;
  }

  /** Whether the draft holds all of the site, and not only what is needed to show it. */
  get ready() {
    return this.#editable !== null;
  }

  /** Starts from the site as it is now, unless that would lose work. */
  async load(discard = false) {
    const atRisk = () => !discard && (this.draft.unsaved || Boolean(this.tool?.clicks.length));
    try {
      /** @type {Editable} */
      const editable = await (await request("/draft")).json();
      const same = this.ready && JSON.stringify(editable.site) === JSON.stringify(this.draft.base);
      if (atRisk() || (same && !discard)) return;
      const { pickedKey } = this.draft;
      [this.#editable, this.draft, this.tool] = [editable, new Draft(editable.site), null];
      this.draft.pickedKey = pickedKey;
      byId("publish").hidden = !editable.served;
      byId("copy-advice").hidden = editable.served;
      inputById("image").accept = editable.images.join();
      setText(byId("no-editing"), "");
    } catch (error) {
      if (!this.ready) setText(byId("no-editing"), causeOf(error));
    }
    byId("editing").hidden = !this.ready;
    this.#refresh();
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
      this.#refresh();
    }
  }

  /** Finishes a room that is being drawn and drops the tool. Returns false if the user must first decide. */
  settle() {
    return this.attempt(() => {
      if (this.tool?.clicks.length) this.tool.finish?.();
      this.dropTool();
    });
  }

  dropTool() {
    if (byId("hint").textContent === this.tool?.hint) hint("");
    this.tool = null;
  }

  cancel() {
    hint("");
    if (!this.tool) this.draft.picked = null;
    this.attempt(() => this.dropTool());
  }

  undo() {
    hint(this.tool?.hint ?? "");
    if (!this.tool?.clicks.pop()) {
      this.dropTool(); // it may hold a member that is about to be replaced
      this.draft.undo();
    }
    this.#refresh();
  }

  showAll() {
    this.camera.fit(extentOf(this.draft.site, this.floor));
  }

  /** Adds a member under the name that was typed, and picks it. @template {Member} Added @param {(site: Site, typed: string) => Added} adder */
  add(adder) {
    const typed = inputById("name").value.trim();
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
      this.attempt(() => move(toCentimetres(to)));
    };
  }

  #wire() {
    /** @param {string} id @param {() => unknown} step */
    const onClick = (id, step) => {
      byId(id).onclick = () => this.settle() && this.attempt(step);
    };
    for (const [name, make] of Object.entries(TOOLS)) {
      byId(`tool-${name}`).onclick = () => {
        const inHand = this.tool?.name === name;
        if (this.settle() && !inHand) this.attempt(() => this.#start(name, make));
      };
    }
    onClick("add-device", () => this.add(addDevice));
    onClick("add-floor", () => this.#pick(this.add(addFloor)));
    onClick("put", () => this.#putPicked());
    onClick("erase-picked", () => this.draft.picked && this.erase(this.draft.picked));
    onClick("download", () => this.#save(download));
    onClick("publish", () => this.#save(publish));
    byId("discard").onclick = () => confirm("Discard all changes?") && this.load(true);
    byId("undo").onclick = () => this.undo();
    byId("tool-done").onclick = () => this.settle();
    byId("tool-cancel").onclick = () => this.cancel();
    byId("image").onchange = () => this.#loadImage();
    byId("picked").onchange = () => {
      const key = selectById("picked").value;
      if (!this.settle()) return;
      this.draft.pickedKey = key;
      this.attempt(() => this.draft.picked && this.#pick(this.draft.picked));
    };
    addEventListener("beforeunload", (event) => {
      if (this.draft.unsaved || this.tool?.clicks.length) event.preventDefault();
    });
  }

  /** A site that is not measured takes anchors and rooms without a place. @param {string} name @param {(editor: Editor) => Tool} make */
  #start(name, make) {
    const { site } = this.draft;
    const section = name === "anchor" ? "anchors" : name === "room" ? "rooms" : null;
    if (section) naming(site, section, inputById("name").value.trim()); // a taken id is refused before any drawing
    if (!section || site.bounds) return this.#take(make(this));
    const adder = section === "anchors" ? addAnchor : addRoom;
    this.add((site, typed) => adder(site, typed, this.floor));
  }

  /** @param {Tool} tool */
  #take(tool) {
    this.tool = tool;
    hint(tool.hint);
  }

  /** Shows the floor of a member, and the member. @param {Member & Partial<Anchor & Room>} member */
  #pick(member) {
    const isFloor = this.draft.sectionOf(member) === "floors";
    this.#scene.floor = isFloor ? member.id : (member.floor ?? this.floor);
    const place = typeof member.x === "number" ? [member.x, member.y ?? 0] : member.points?.at(0);
    if (place) this.camera.reveal(place);
  }

  #putPicked() {
    const { site, picked } = this.draft;
    const anchor = site.anchors.find((anchor) => anchor === picked);
    const room = site.rooms.find((room) => room === picked);
    if (room) this.#scene.floor = room.floor;
    this.#take(room ? roomTool(this, room) : anchorTool(this, anchor));
  }

  async #loadImage() {
    const [file, floor] = [inputById("image").files?.item(0), this.floor];
    inputById("image").value = ""; // so that the same file can be chosen again
    if (!file || !this.settle()) return;
    const image = await readImage(file, this.#editable?.images ?? []).catch((error) => error);
    this.attempt(() => {
      if (image instanceof Error) throw image;
      const replaces = Boolean(pictureOf(this.draft.site, floor).image);
      this.draft.change((site) => setImage(site, floor, file.name, image));
      this.showAll();
      if (replaces) hint("This image has the place and the width of the one before.");
      else this.#take(scaleTool(this));
    });
  }

  /** @param {(draft: Draft) => Promise<string>} save */
  async #save(save) {
    if (this.#form.mistake) return hint(`Not saved: ${this.#form.mistake}`);
    byId("editing").inert = true;
    try {
      hint(await save(this.draft));
      if (save === publish) await this.load();
    } catch (error) {
      hint(`Not saved: ${causeOf(error)}`);
    } finally {
      byId("editing").inert = false;
      this.#refresh();
    }
  }

  #refresh() {
    const { draft, tool } = this;
    const section = draft.picked && draft.sectionOf(draft.picked);
    showPicker(draft);
    this.#form.show(draft);
    for (const name of Object.keys(TOOLS)) press(byId(`tool-${name}`), name === tool?.name);
    byId("tool-bar").hidden = !tool;
    byId("tool-done").hidden = !tool?.finish;
    byId("erase-picked").hidden = !section;
    setText(byId("put"), section === "anchors" ? "Place on the plan" : section === "rooms" ? "Draw its outline" : "");
    buttonById("undo").disabled = !draft.canUndo && !tool?.clicks.length;
    byId("discard").hidden = !draft.unsaved;
    clearTimeout(this.#checking);
    this.#checking = setTimeout(() => this.#check(), CHECK_AFTER);
    this.#changed();
  }

  async #check() {
    const checking = this.#checking;
    const problem = this.draft.unsaved ? await problemOf(this.draft) : "";
    if (checking === this.#checking) setText(byId("problem"), problem);
  }
}
