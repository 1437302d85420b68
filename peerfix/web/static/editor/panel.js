// The Edit site tab: its buttons, and getting and saving the site.

/** @import { Draft } from "./draft.js" */
/** @import { Editor } from "./editor.js" */
import { buttonById, byId, hint, inputById, press, selectById, setText } from "../dom.js";
import { causeOf, request } from "../server.js";
import { nameOf, pictureOf, unplacedAnchors } from "../site.js";
import { Form, showPicker } from "./form.js";
import { addAnchor, addDevice, addFloor, addRoom, NO_PICTURE, naming } from "./members.js";
import { readImage, setImage } from "./pictures.js";
import { download, problemOf, publish } from "./saving.js";
import { anchorTool, eraseTool, imageTool, roomTool, scaleTool } from "./tools.js";

const CHECK_AFTER = 300; // ms without a change

export class EditorPanel {
  #editor;
  #changed;
  #form;
  /** @type {Editable | null} */
  #editable = null;
  #checking = 0;

  /** @param {Editor} editor @param {() => void} changed */
  constructor(editor, changed) {
    this.#editor = editor;
    this.#changed = changed;
    this.#form = new Form(changed);
    for (const [id, action] of Object.entries(this.#actions())) {
      byId(id).onclick = () => {
        const putDown = id === `tool-${editor.tool?.name}`;
        if (editor.settle() && !putDown) editor.attempt(action);
      };
    }
    byId("discard").onclick = () => confirm("Discard all changes?") && this.load(true);
    byId("undo").onclick = () => editor.undo();
    byId("tool-done").onclick = () => editor.settle();
    byId("tool-cancel").onclick = () => editor.cancel();
    byId("image").onchange = () => this.#loadImage();
    byId("picked").onchange = () => this.#pick(selectById("picked").value);
    addEventListener("beforeunload", (event) => {
      if (editor.unsaved) event.preventDefault();
    });
  }

  /** Whether the editor has been given the site. */
  get ready() {
    return this.#editable !== null;
  }

  /** Starts from the site as it is now, unless that would lose work. */
  async load(discard = false) {
    try {
      /** @type {Editable} */
      const editable = await (await request("/draft")).json();
      const same = JSON.stringify(editable.site) === JSON.stringify(this.#editor.draft.base);
      if (discard || !(same || this.#editor.unsaved)) this.#editor.startFrom(editable.site);
      this.#editable = editable;
      inputById("image").accept = editable.images.join();
      setText(byId("no-editing"), "");
    } catch (error) {
      setText(byId("no-editing"), causeOf(error));
    }
    this.#changed();
  }

  show() {
    const { draft, tool, floor } = this.#editor;
    const section = draft.picked && draft.sectionOf(draft.picked);
    showPicker(draft);
    this.#form.show(draft);
    for (const button of document.querySelectorAll("[data-tool]")) press(button, button.id === `tool-${tool?.name}`);
    const shown = {
      editing: this.ready,
      publish: this.#editable?.served,
      "copy-advice": !this.#editable?.served,
      "remove-image": pictureOf(draft.site, floor).image,
      "tool-bar": tool,
      "tool-done": tool?.finish,
      "erase-picked": section,
      discard: draft.canUndo,
    };
    for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
    setText(byId("put"), section === "anchors" ? "Place on the plan" : section === "rooms" ? "Draw its outline" : "");
    setText(byId("unplaced"), whyNoCoordinates(draft.site));
    buttonById("undo").disabled = !draft.canUndo && !tool?.clicks.length;
    clearTimeout(this.#checking);
    this.#checking = setTimeout(() => this.#check(), CHECK_AFTER);
  }

  /** By button. Each first settles the tool in hand. */
  #actions() {
    const editor = this.#editor;
    return {
      "tool-anchor": () => this.#add("anchors"),
      "tool-room": () => this.#add("rooms"),
      "tool-erase": () => editor.take(eraseTool(editor)),
      "tool-scale": () => editor.take(scaleTool(editor)),
      "tool-image": () => editor.take(imageTool(editor)),
      "remove-image": () => editor.draft.change((site) => Object.assign(pictureOf(site, editor.floor), NO_PICTURE)),
      "add-device": () => editor.add(addDevice),
      "add-floor": () => editor.add(addFloor) && editor.showPicked(),
      "erase-picked": () => editor.draft.picked && editor.erase(editor.draft.picked),
      put: () => this.#putPicked(),
      download: () => this.#save(download),
      publish: () => this.#save(publish),
    };
  }

  /** A site with no bounds takes anchors and rooms without a place. @param {"anchors" | "rooms"} section */
  #add(section) {
    const editor = this.#editor;
    const [adder, tool] = section === "anchors" ? [addAnchor, anchorTool] : [addRoom, roomTool];
    naming(editor.draft.site, section, editor.typedName); // a taken id is refused before any drawing
    if (editor.draft.site.bounds) editor.take(tool(editor));
    else editor.add((site, typed) => adder(site, typed, editor.floor));
  }

  /** @param {string} key */
  #pick(key) {
    if (!this.#editor.settle()) return;
    this.#editor.draft.pickedKey = key;
    this.#editor.showPicked();
    this.#changed();
  }

  #putPicked() {
    const editor = this.#editor;
    const { site, picked } = editor.draft;
    const anchor = site.anchors.find((anchor) => anchor === picked);
    const room = site.rooms.find((room) => room === picked);
    if (room) editor.showPicked();
    editor.take(room ? roomTool(editor, room) : anchorTool(editor, anchor));
  }

  async #loadImage() {
    const editor = this.#editor;
    const [file, floor] = [inputById("image").files?.item(0), editor.floor];
    inputById("image").value = ""; // so that the same file can be chosen again
    if (!file || !editor.settle()) return;
    const image = await readImage(file, this.#editable?.images ?? []).catch((error) => error);
    editor.attempt(() => {
      if (image instanceof Error) throw image;
      const replaces = Boolean(pictureOf(editor.draft.site, floor).image);
      editor.draft.change((site) => setImage(site, floor, file.name, image));
      editor.showAll();
      if (replaces) hint("This image has the place and the width of the one before.");
      else editor.take(scaleTool(editor));
    });
  }

  /** @param {(draft: Draft) => Promise<string>} save */
  async #save(save) {
    if (this.#form.mistake) return hint(`Not saved: ${this.#form.mistake}`);
    document.body.inert = true; // a change made now would be neither saved nor kept
    try {
      const done = await save(this.#editor.draft);
      if (save === publish) await this.load();
      hint(done);
    } catch (error) {
      hint(`Not saved: ${causeOf(error)}`);
    } finally {
      document.body.inert = false;
      this.#changed();
    }
  }

  async #check() {
    const checking = this.#checking;
    const problem = this.#editor.draft.unsaved ? await problemOf(this.#editor.draft) : "";
    if (checking === this.#checking) setText(byId("problem"), problem);
  }
}

/** @param {Site} site */
function whyNoCoordinates(site) {
  if (!site.bounds)
    return "This site has no coordinates, and rooms need none. To get some, load a plan or outline a room.";
  const lacking = unplacedAnchors(site).map(nameOf).join(", ");
  return lacking && `Fixes get coordinates once these have a place, or their rooms an outline: ${lacking}.`;
}
