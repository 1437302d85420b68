// A survey: each click on the plan is a true position in the recording.

/** @import { Scene } from "../scene.js" */
/** @import { Feed } from "../server.js" */
import { buttonById, byId, hint, setText } from "../dom.js";
import { causeOf } from "../server.js";
import { counted } from "../words.js";

/** @implements {Hand} */
export class Surveying {
  #scene;
  #feed;

  /** @param {Scene} scene @param {Feed} feed */
  constructor(scene, feed) {
    this.#scene = scene;
    this.#feed = feed;
    byId("undo-click").onclick = () => this.undo();
  }

  /** @param {boolean} inHand Whether clicks on the plan come here. */
  show(inHand) {
    const { survey } = this.#scene.frame;
    byId("survey").hidden = !inHand;
    if (!survey) return;
    const how = `Click where ${survey.surveyor} is, on arriving and on leaving.`;
    setText(byId("survey-count"), survey.count ? `${counted(survey.count, "mark")} of ${survey.surveyor} saved` : how);
    buttonById("undo-click").disabled = !survey.count;
  }

  /** @param {Point} point */
  click([x, y]) {
    this.#send({ x, y, floor: this.#scene.floor }, "Not marked");
  }

  undo() {
    this.#send({ undo: true }, "Not undone");
  }

  /** @param {object} click @param {string} failed */
  #send(click, failed) {
    this.#feed.postNow("/survey", click).then(
      () => hint(""),
      (error) => hint(`${failed}: ${causeOf(error)}`),
    );
  }
}
