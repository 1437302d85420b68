// Small helpers for the document. All text goes in as text, never as markup.

/** @type {<Kind extends HTMLElement>(id: string, kind: new () => Kind) => Kind} */
function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`#${id} is no ${kind.name}`);
}

export const byId = (/** @type {string} */ id) => find(id, HTMLElement);
export const inputById = (/** @type {string} */ id) => find(id, HTMLInputElement);
export const selectById = (/** @type {string} */ id) => find(id, HTMLSelectElement);
export const buttonById = (/** @type {string} */ id) => find(id, HTMLButtonElement);
export const dialogById = (/** @type {string} */ id) => find(id, HTMLDialogElement);
export const canvas = find("plan", HTMLCanvasElement);

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, ...children: (Node | string)[]) => HTMLElementTagNameMap[Tag]} */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Leaves alone text that the user has selected, so that it can be copied. @param {Element} node @param {string} text */
export function setText(node, text) {
  if (node.textContent === text) return;
  const selection = getSelection();
  const copying = node.closest(".copyable") && selection?.type === "Range" && selection.containsNode(node, true);
  if (!copying) node.textContent = text;
}

/** @param {Element} row @param {string[]} texts One for each child. */
export function setTexts(row, texts) {
  for (const [index, text] of texts.entries()) setText(row.children[index], text);
}

/** @param {Element} button @param {boolean} pressed */
export function press(button, pressed) {
  if (button.getAttribute("aria-pressed") !== String(pressed)) button.setAttribute("aria-pressed", String(pressed));
}

/**
 * Gives `list` a child per item. Children are kept by id, so that focus, scrolling and a click in progress survive.
 * @template {{id: string}} Item
 * @param {HTMLElement} list
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} make
 * @param {(row: HTMLElement, item: Item) => void} [fill]
 */
export function showRows(list, items, make, fill) {
  const rows = new Map(childrenOf(list).map((row) => [row.dataset.id, row]));
  const wanted = new Set(items.map(({ id }) => id));
  for (const [id, row] of rows) if (!wanted.has(id ?? "")) row.remove();
  let next = list.firstElementChild;
  for (const item of items) {
    const row = rows.get(item.id) ?? make(item);
    if (!rows.has(item.id)) row.dataset.id = item.id;
    fill?.(row, item);
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

/** @param {HTMLElement} parent */
export const childrenOf = (parent) => [...parent.children].filter((child) => child instanceof HTMLElement);

/** @param {() => void} onclick @param {(Node | string)[]} children */
export const button = (onclick, ...children) => Object.assign(element("button", ...children), { onclick });

/** Tells the user something, over the plan. @param {string} text */
export const hint = (text) => setText(byId("hint"), text);
