// The newest messages on the broker.

import { byId, element, inputById, press, setText, showRows } from "../dom.js";
import { counted } from "../words.js";

export class MessageList {
  #filter = inputById("filter");
  #holding = false;
  /** The filter of the messages in the list. @type {string | null} */
  #shown = null;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#filter.oninput = changed;
    byId("hold").onclick = () => {
      this.#holding = !this.#holding;
      press(byId("hold"), this.#holding);
      changed();
    };
  }

  /** The filter to ask for. A held list is only asked for again if its filter changes. */
  get wanted() {
    const filter = this.#filter.value.trim();
    return this.#holding && filter === this.#shown ? null : filter;
  }

  /** @param {Messages | null} messages */
  show(messages) {
    if (!messages || messages.filter !== this.wanted) return;
    this.#shown = messages.filter;
    const rows = messages.newest.map((message) => ({ ...message, id: `${message.number} ${message.topic}` }));
    showRows(byId("messages"), rows, ({ topic, text }) => element("li", element("b", topic), text));
    setText(byId("message-count"), caption(messages));
  }
}

/** @param {Messages} messages */
function caption({ filter, newest, matching, senders }) {
  if (!matching) return filter ? "No recent message matches this filter." : "No message has arrived yet.";
  const all = `${counted(matching, "recent message")} from ${counted(senders, "sender")}`;
  return newest.length < matching ? `The newest ${newest.length} of ${all}. Filter to see the others.` : `${all}.`;
}
