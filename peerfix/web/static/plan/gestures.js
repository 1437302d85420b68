// Turns the pointers and the wheel into clicks, drags, panning and zooming.

/** @import { Camera } from "./camera.js" */
import { canvas } from "../dom.js";
import { distance } from "../geometry.js";

const WOBBLE = { mouse: 6, finger: 12 }; // pixels from where it came down, within which a press is a click
const DOUBLE_CLICK = 500; // ms

/** @param {MouseEvent} event */
const pixelOf = (event) => [event.offsetX, event.offsetY];

export class Gestures {
  #camera;
  #hand;
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** Where a press came down, for as long as it can be a click. @type {Point | null} */
  #press = null;
  /** @type {((to: Point) => void) | null | undefined} */
  #drag = null;
  #lastClick = { at: -Infinity, pixel: [0, 0] };

  /** @param {Camera} camera @param {() => Hand} hand @param {() => void} changed */
  constructor(camera, hand, changed) {
    this.#camera = camera;
    this.#hand = hand;
    canvas.onpointerdown = (event) => this.#down(event);
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => {
      if (this.#move(event)) changed();
    };
    canvas.onpointerup = (event) => {
      this.#up(event);
      changed();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      camera.zoom(Math.exp(-event.deltaY / 500), pixelOf(event));
      changed();
    };
    new ResizeObserver(() => {
      camera.resize(canvas.clientWidth, canvas.clientHeight);
      changed();
    }).observe(canvas);
  }

  /** @param {PointerEvent} event */
  #down(event) {
    if (event.button !== 0 || event.ctrlKey) return; // on a Mac, Ctrl makes it a right click
    canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, pixelOf(event));
    this.#press = this.#pointers.size === 1 ? pixelOf(event) : null;
    this.#drag = this.#press && this.#hand().grab?.(this.#camera.toSite(this.#press));
  }

  /** Whether anything moved. @param {PointerEvent} event */
  #move(event) {
    const [before, after] = [this.#pointers.get(event.pointerId), pixelOf(event)];
    const wobble = event.pointerType === "mouse" ? WOBBLE.mouse : WOBBLE.finger;
    if (!before || (this.#press && distance(this.#press, after) <= wobble)) return false;
    this.#press = null;
    this.#pointers.set(event.pointerId, after);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.#camera.zoom(distance(after, other) / Math.max(distance(before, other), 1), other);
    else if (this.#drag) this.#drag(this.#camera.toSite(after));
    else this.#camera.hold(this.#camera.toSite(before), after);
    return true;
  }

  /** A double click counts once. @param {PointerEvent} event */
  #up(event) {
    const pixel = this.#press;
    if (!this.#pointers.delete(event.pointerId) || !pixel) return;
    const last = this.#lastClick;
    this.#lastClick = { at: event.timeStamp, pixel };
    const repeated = event.timeStamp - last.at < DOUBLE_CLICK && distance(pixel, last.pixel) <= WOBBLE.finger;
    if (!repeated) this.#hand().click(this.#camera.toSite(pixel));
  }
}
