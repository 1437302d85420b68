// What the page is showing, which the plan and the panels read.

import { Fleet } from "./fleet.js";

const NO_MEMBERS = { floors: [], rooms: [], anchors: [], devices: [] };
const NO_EXTRAS = { site: null, selected: null, messages: null, learned: null, replay: null, survey: null };

export class Scene {
  /** @type {Site} */
  site = { name: "", bounds: null, measured: false, image: "", image_bounds: null, source: "", ...NO_MEMBERS };
  /** The latest. @type {Frame} */
  frame = { stamp: 0, revision: "", outage: "", warning: "", no_marks: "", reports: [], links: [], ...NO_EXTRAS };
  fleet = new Fleet();
  /** @type {string | null} */
  floor = null;
  /** The id of a device or an anchor. @type {string | null} */
  selected = null;
  /** Null while that layer is off. @type {Learned | null} */
  learned = null;
  /** A place that is about to be sent as a mark. @type {Spot | null} */
  pin = null;

  get chosen() {
    return this.fleet.members.get(this.selected ?? "");
  }

  /** Where a replayed device really is. @param {string} id */
  truthOf(id) {
    const truth = this.frame.replay?.truth ?? {};
    return Object.hasOwn(truth, id) ? truth[id] : null; // an id may be "constructor"
  }
}
