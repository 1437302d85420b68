// Asking the map's server, and noticing when it stops answering.

const FRAME_EVERY = 500; // ms
const STALE_AFTER = 4000; // ms without a frame
const PATIENCE = 30_000; // ms

/** A request that failed, with words for the user. */
export class Refusal extends Error {}

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(PATIENCE) }).catch(({ name }) => {
    throw new Refusal(name === "TimeoutError" ? "peerfix does not answer." : "peerfix is not running.");
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** @param {string} path @param {object} body */
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

/** The words of a refusal. Anything else is a fault of the page. @param {unknown} error */
export function causeOf(error) {
  if (error instanceof Refusal) return error.message;
  throw error;
}

/** Asks for the next frame only once the last is shown, so a slow page skips frames and never lags. */
export class Feed {
  #arrivedAt = performance.now();
  #stamp = 0;
  #failure = "";
  #hurried = false;
  #wake = () => {};

  /** Why the last frame cannot be taken for the present, if so. */
  get outage() {
    const silence = performance.now() - this.#arrivedAt;
    return this.#failure || (silence > STALE_AFTER ? "peerfix does not answer." : "");
  }

  /** @param {() => View} view @param {(frame: Frame) => void} receive */
  async run(view, receive) {
    for (;;) {
      this.#hurried = false;
      try {
        /** @type {Frame} */
        const frame = await (await post("/frame", view())).json();
        [this.#arrivedAt, this.#stamp, this.#failure] = [performance.now(), frame.stamp, ""];
        receive(frame);
      } catch (error) {
        this.#failure = error instanceof Refusal ? error.message : "This page has failed; reload it.";
        if (!(error instanceof Refusal)) console.error(error);
      }
      await new Promise((resolve) => {
        this.#wake = () => resolve(null);
        setTimeout(resolve, this.#hurried ? 0 : FRAME_EVERY);
      });
    }
  }

  /** Asks for a frame now. */
  hurry() {
    this.#hurried = true;
    this.#wake();
  }

  /** For what is only true now. The stamp lets the server refuse it if it arrives late. @param {string} path @param {object} body */
  async postNow(path, body) {
    if (this.outage) throw new Refusal(this.outage);
    await post(path, { ...body, stamp: this.#stamp });
    this.hurry();
  }
}
