// Decides when the plan is painted, and with which layers.

/** @import { Editor } from "../editor/editor.js" */
/** @import { Scene } from "../scene.js" */
/** @import { Camera } from "./camera.js" */
import { byId, hint, setText } from "../dom.js";
import { onFloor, pictureOf } from "../site.js";
import { drawEditing } from "./editor-layer.js";
import { CROWD, FleetLayer } from "./fleet-layer.js";
import { drawFloor, drawLearned } from "./floor-layer.js";
import { imageFrom } from "./images.js";
import { Labels } from "./labels.js";
import { Pen } from "./pen.js";

const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export class Painter {
  #pen;
  #scene;
  #editor;
  #due = false;

  /** @param {Camera} camera @param {Scene} scene @param {() => Editor | null} editor While it is open. */
  constructor(camera, scene, editor) {
    this.#pen = new Pen(camera);
    this.#scene = scene;
    this.#editor = editor;
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.repaint();
  }

  repaint() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame((now) => {
      this.#due = false;
      if (this.#pen.camera.width) this.#paint(now);
    });
  }

  /** @param {number} now */
  #paint(now) {
    const [pen, editor, labels] = [this.#pen, this.#editor(), new Labels(this.#pen)];
    const { floor, learned } = this.#scene;
    const site = editor?.draft.site ?? this.#scene.site;
    const image = this.#imageOf(pictureOf(site, floor));
    pen.clear(image !== null); // plans are drawn dark on white, in a dark page too
    drawFloor(pen, labels, site, floor, image);
    setText(byId("ruler"), `${pen.camera.step} m`);
    byId("ruler").style.width = `${Math.round(pen.camera.step * pen.camera.scale)}px`;
    if (editor) {
      drawEditing(pen, labels, editor, floor);
    } else {
      if (learned) drawLearned(pen, learned, floor);
      this.#drawFleet(labels, now);
      this.#drawMarks(labels);
    }
    labels.write();
  }

  /** @param {Picture} picture */
  #imageOf({ image, source }) {
    return imageFrom(source, (found) => {
      if (found) this.repaint();
      else hint(`${image} cannot be shown. Put it beside the site file, or load it again under Edit site.`);
    });
  }

  /** A crowd jumps from fix to fix, as gliding would keep a slow machine busy. @param {Labels} labels @param {number} now */
  #drawFleet(labels, now) {
    const { fleet, floor } = this.#scene;
    const atRest = fleet.on(floor);
    const glides = atRest.length <= CROWD && !stillness.matches && fleet.isGliding(now);
    new FleetLayer(this.#pen, labels, this.#scene).draw(glides ? fleet.on(floor, now) : atRest);
    if (glides) this.repaint();
  }

  /** @param {Labels} labels */
  #drawMarks(labels) {
    const { frame, floor, pin } = this.#scene;
    const { accent } = this.#pen.colours;
    const marks = onFloor(frame.survey?.marks ?? [], floor).map(({ x, y }) => [x, y]);
    this.#pen.stroke([marks], accent, 2, 1, [2, 5]);
    for (const mark of marks) this.#pen.dot(mark, 4, accent);
    if (pin?.floor !== floor) return;
    this.#pen.ring([pin.x, pin.y], 11, accent, 3);
    this.#pen.dot([pin.x, pin.y], 3, accent);
    labels.add("here?", [pin.x, pin.y], "chosen");
  }
}
