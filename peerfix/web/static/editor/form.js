// The form for whatever is picked, and the list to pick it from.

/** @import { Draft } from "./draft.js" */
/** @import { Field } from "./fields.js" */
import { byId, element, selectById, setText, showRows } from "../dom.js";
import { alphabetically } from "../words.js";
import { Mistake, SECTIONS } from "./draft.js";
import { fieldsOf } from "./fields.js";

/** @param {Draft} draft */
export function showPicker(draft) {
  for (const section of SECTIONS) {
    const members = draft.membersOf(section).toSorted((one, other) => alphabetically(one.id, other.id));
    byId(`pick-${section}`).hidden = !members.length;
    showRows(byId(`pick-${section}`), members, ({ id }) => new Option(id, `${section}/${id}`));
  }
  selectById("picked").value = draft.pickedKey;
}

export class Form {
  #changed;
  /** @type {object | null} */
  #subject = null;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  /** What is wrong with something typed and not taken, if anything. */
  get mistake() {
    return byId("fields").querySelector("small:not(:empty)")?.textContent ?? "";
  }

  /** @param {Draft} draft */
  show(draft) {
    const { site, picked } = draft;
    if (this.#subject !== (picked ?? site)) byId("fields").replaceChildren();
    this.#subject = picked ?? site;
    const fields = fieldsOf(site, picked ? draft.sectionOf(picked) : "devices", picked);
    showRows(
      byId("fields"),
      fields.map((field) => ({ ...field, id: field.label })),
      ({ label, kind }) =>
        Object.assign(element("div", element("label", label, controlFor(kind)), element("small")), { className: kind }),
      (row, field) => this.#fill(row, field, draft),
    );
  }

  /** @param {HTMLElement} row @param {Field} field @param {Draft} draft */
  #fill(row, field, draft) {
    const control = /** @type {HTMLInputElement} */ (row.children[0].lastElementChild);
    const complaint = row.children[1];
    if (field.choices) {
      showRows(
        control,
        field.choices,
        ({ id }) => new Option("", id),
        (option, { id, name }) => setText(option, name ?? id),
      );
    }
    if (row.dataset.text !== field.text || field.choices) {
      // otherwise what is being typed stays
      control.value = row.dataset.text = field.text;
      setText(complaint, "");
    }
    control.onchange = () => {
      try {
        draft.change(() => field.write(control.value.trim()));
        setText(complaint, "");
      } catch (error) {
        if (!(error instanceof Mistake)) throw error;
        setText(complaint, error.message);
      }
      this.#changed();
    };
  }
}

/** @param {Field["kind"]} kind */
function controlFor(kind) {
  const control = element(kind === "choice" ? "select" : kind === "lines" ? "textarea" : "input");
  return Object.assign(control, { spellcheck: false, autocapitalize: "off" });
}
