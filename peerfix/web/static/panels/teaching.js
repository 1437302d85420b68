// "It is really here": telling a device's agent where the device is.

/** @import { Scene } from "../scene.js" */
/** @import { Feed } from "../server.js" */
import { button, buttonById, byId, element, press, selectById, setText, showRows } from "../dom.js";
import { toCentimetres } from "../geometry.js";
import { causeOf } from "../server.js";
import { nameOf, roomAt, roomName } from "../site.js";
import { listed, metres } from "../words.js";

const REMEMBERED = "peerfix-taught"; // the device that this browser's owner carries
const DOUBLE_TAP = 700; // ms

/** @implements {Hand} */
export class Teaching {
  #scene;
  #feed;
  #select;
  #choice = selectById("taught");
  /** The marks that were taken, latest last. @type {{device: string, where: string}[]} */
  #taken = [];
  #waiting = false;
  #sent = { request: "", at: -Infinity };

  /** @param {Scene} scene @param {Feed} feed @param {(id: string | null) => void} select */
  constructor(scene, feed, select) {
    this.#scene = scene;
    this.#feed = feed;
    this.#select = select;
    this.#choice.onchange = () => select(this.#choice.value || null);
    byId("send-pin").onclick = () => {
      const { pin } = scene;
      if (pin) this.#mark(pin, `at ${metres([pin.x, pin.y])}`);
    };
    byId("undo-mark").onclick = () => this.undo();
  }

  /** The chosen device, which is the selected one. */
  get #device() {
    const { chosen } = this.#scene;
    return chosen && !chosen.anchor ? chosen : null;
  }

  open() {
    const { devices } = this.#scene.fleet;
    const usual = devices.length === 1 ? devices[0] : devices.find(({ id }) => id === localStorage.getItem(REMEMBERED));
    if (usual && !this.#device) this.#select(usual.id);
  }

  show() {
    const { site, fleet, frame, pin } = this.#scene;
    const device = this.#device;
    byId("teaching").hidden = Boolean(frame.no_marks);
    setText(byId("no-marks"), frame.no_marks);
    showRows(
      this.#choice,
      [{ id: "", name: "Choose a device" }, ...fleet.devices],
      ({ id }) => new Option("", id),
      (option, { name }) => setText(option, name),
    );
    if (this.#choice.value !== (device?.id ?? "")) this.#choice.value = device?.id ?? "";
    const believed = device && fleet.isLive(device) ? device.fix?.room : null;
    showRows(
      byId("room-choices"),
      site.rooms,
      ({ id }) =>
        button(() => this.#mark({ room: id }, `in ${roomName(this.#scene.site, id)}`), element("b"), element("small")),
      (row, room) => {
        setText(row.children[0], nameOf(room));
        setText(
          row.children[1],
          room.id === believed ? "shown here now" : listed(site.floors.length > 1 && room.floor),
        );
        press(row, room.id === believed);
      },
    );
    const ways = [site.rooms.length && "the room", site.measured && "the place on the plan"].filter(Boolean);
    setText(byId("teach-how"), `Tap ${ways.join(", or ")} where it really is.`);
    const room = pin && roomAt(site, pin.floor, [pin.x, pin.y]);
    setText(byId("send-pin"), listed("It is really here", room && nameOf(room)));
    byId("send-pin").hidden = !pin;
    buttonById("undo-mark").disabled = !this.#taken.length;
  }

  /** Only sets a pin, since a thumb may slip. @param {Point} point */
  click(point) {
    const [x, y] = toCentimetres(point);
    if (!this.#scene.frame.no_marks) this.#scene.pin = { x, y, floor: this.#scene.floor };
    this.show();
  }

  async undo() {
    const last = this.#taken.at(-1);
    if (!last || !(await this.#send(last.device, { undo: true }, "Not undone"))) return;
    this.#taken.pop();
    this.#say(`Undone: ${last.where}.`);
  }

  /** @param {Spot | {room: string}} place @param {string} words */
  async #mark(place, words) {
    const device = this.#device;
    if (!device) return this.#say("Choose a device first.", true);
    localStorage.setItem(REMEMBERED, device.id);
    if (!(await this.#send(device.id, place, "Not marked"))) return;
    this.#taken.push({ device: device.id, where: `${device.name} ${words}` });
    this.#scene.pin = null;
    this.#say(`Marked ${device.name} ${words}.`);
    navigator.vibrate?.(30);
  }

  /** Whether the agent took it. @param {string} device @param {object} mark @param {string} failed */
  async #send(device, mark, failed) {
    const request = JSON.stringify(mark);
    if (this.#waiting || (request === this.#sent.request && performance.now() - this.#sent.at < DOUBLE_TAP))
      return false;
    [this.#waiting, this.#sent] = [true, { request, at: performance.now() }];
    this.#say("Waiting for its agent…");
    try {
      await this.#feed.postNow("/mark", { device, ...mark });
      return true;
    } catch (error) {
      this.#say(`${failed}: ${causeOf(error)}`, true);
      return false;
    } finally {
      this.#waiting = false;
    }
  }

  /** @param {string} text */
  #say(text, failed = false) {
    setText(byId("mark-status"), text);
    byId("mark-status").classList.toggle("fault", failed);
    this.show();
  }
}
