// The replay's controls.

import { byId, hint, selectById, setText } from "../dom.js";
import { causeOf, post } from "../server.js";

const SPEEDS = [0.5, 1, 2, 5, 10, 30];

/** @param {number} seconds */
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export class ReplayControls {
  #changed;
  #speed = selectById("speed");
  /** @type {Replay | null} */
  #replay = null;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    this.#speed.onchange = () => this.#ask({ speed: Number(this.#speed.value) });
    byId("pause").onclick = () => this.#ask(this.#replay?.ended ? { again: true } : { paused: !this.#replay?.paused });
  }

  /** @param {Replay | null} replay */
  show(replay) {
    this.#replay = replay;
    byId("replay").hidden = !replay;
    byId("truth-key").hidden = !replay?.error;
    if (!replay) return;
    if (![...this.#speed.options].some(({ value }) => Number(value) === replay.speed)) {
      const speeds = [...new Set([...SPEEDS, replay.speed])].sort((one, other) => one - other);
      this.#speed.replaceChildren(...speeds.map((speed) => new Option(`${speed}×`, String(speed))));
    }
    if (document.activeElement !== this.#speed) this.#speed.value = String(replay.speed);
    setText(byId("pause"), replay.ended ? "Play again" : replay.paused ? "Play" : "Pause");
    byId("progress").setAttribute("value", String(Math.max(replay.time / replay.duration || 0, 0)));
    setText(byId("clock"), `${clock(replay.time)} / ${clock(replay.duration)}`);
    setText(byId("error"), replay.error === null ? "" : `mean error ${replay.error.toFixed(2)} m`);
  }

  /** @param {{paused?: boolean, speed?: number, again?: boolean}} pace */
  #ask(pace) {
    byId("replay").ariaBusy = "true"; // a large replay may take a moment to answer
    post("/pace", pace)
      .then(this.#changed, (error) => hint(causeOf(error)))
      .finally(() => byId("replay").removeAttribute("aria-busy"));
  }
}
