// Changing the pass: silencing a head, setting a number, and taking either back.
import { notes, remember } from "page/address.js";
import { button, form, h, input } from "page/dom.js";
import { canUndo, changesNow, setChanges, undo } from "page/request.js";

/** @typedef {import("page/step-table.js").StepTable} StepTable */

/** @param {string} step @param {number[]} place */
const at = (step, place) => (/** @type {Change} */ one) =>
  one[0] === step && `${one[1]}` === `${place}`;
/** @param {string} step @param {number[]} place */
const without = (step, place) => changesNow().filter((one) => !at(step, place)(one));
/** @param {StepCell} cell */
const placeOf = ({ step, head, row, col }) => [head, row, col].slice(-step.axes.length);

/** @implements {Editor} */
export class TraceEditor {
  #table;

  /** @param {StepTable} table */
  constructor(table) {
    this.#table = table;
  }

  /** A head is silenced where it has mixed the values. @param {string} weights */
  #outputOf(weights) {
    return /** @type {Step} */ (this.#table.beside(this.#table.steps[weights], "heads")).name;
  }

  /** @param {string} weights @param {number} head */
  isSilenced(weights, head) {
    return changesNow().some(at(this.#outputOf(weights), [head]));
  }

  /** @param {string} weights @param {number} head */
  switchHead(weights, head) {
    const step = this.#outputOf(weights);
    const others = without(step, [head]);
    return setChanges(this.isSilenced(weights, head) ? others : [...others, [step, [head], 0]]);
  }

  /** @param {string} weights @param {number} head */
  headSwitch(weights, head) {
    const label = this.isSilenced(weights, head) ? "Bring it back" : "Silence this head";
    return button(label, () => this.switchHead(weights, head), `switch ${weights} ${head}`);
  }

  /** @param {StepCell} cell */
  isSet(cell) {
    return changesNow().some(
      ([step, place]) =>
        step === cell.step.name && place.every((n, axis) => n === placeOf(cell)[axis]),
    );
  }

  /** @param {StepCell} cell */
  cellForm(cell) {
    const { step, own, row, col } = cell;
    if (step.role === "ids" || step.role === "probabilities") return null;
    const now = own.at(row, col);
    const field = input({ type: "number", step: "any", required: true, "data-key": "value" });
    field.value = Number.isFinite(now) ? String(now) : "";
    const set = () => {
      remember({ row, col }); // a view opens on the largest number, which this one may cease to be
      setChanges([
        ...without(step.name, placeOf(cell)),
        [step.name, placeOf(cell), field.valueAsNumber],
      ]);
    };
    return form("Change it", set, h("label.field", h("span.name", "What if it were"), field));
  }
}

/** A weight has no step, and without a table no change has. @param {Change} change @param {StepTable} [table] */
export function changeName([name, place, value], table) {
  const step = table?.steps[name];
  if (step?.role === "heads" && place.length === 1 && value === 0) {
    const kind = step.sublayer?.replace("_", "-");
    return `Head ${place[0]} of ${step.stack} layer ${step.layer}, ${kind}, is silenced`;
  }
  return `${name}[${place.join(", ")}] = ${String(value).replaceAll("-", "−")}`;
}

/** @param {string} [key] */
export function undoButton(key) {
  const node = button("Undo", undo, key);
  node.toggleAttribute("disabled", !canUndo());
  return node;
}

/** Once there has been a change the row stays, so that nothing slides under the pointer. @param {StepTable} [table] */
export function changeList(table) {
  const changes = changesNow();
  const chips = changes.map((one, n) =>
    h("button.chip", changeName(one, table), " ✕", {
      type: "button",
      title: "Take this change back",
      // The second half of a double click would hit the next chip.
      onclick: (event) =>
        /** @type {UIEvent} */ (event).detail < 2 && setChanges(changes.toSpliced(n, 1)),
    }),
  );
  const row = h(".chips", { "data-scroll": "changes" }, undoButton(), chips);
  return (changes.length > 0 || notes.undo !== undefined) && [h("h2", "Changes"), row];
}
