// Changing the pass: silencing a head, setting a number, and taking either back.

import { digits } from "page/digits.js";
import { button, form, h, input } from "page/dom.js";
import { hasHeads } from "page/heads.js";
import { changesNow, setChanges } from "page/request.js";

/** @param {string} step @param {number[]} place */
const at = (step, place) => (/** @type {Change} */ one) =>
  one[0] === step && `${one[1]}` === `${place}`;
/** @param {string} step @param {number[]} place */
const without = (step, place) => changesNow().filter((one) => !at(step, place)(one));
/** @param {string} weights */
const headsOf = (weights) => weights.replace(/weights$/, "heads");
/** @param {StepCell} cell */
const placeOf = ({ step, head, row, col }) => (hasHeads(step) ? [head, row, col] : [row, col]);

/** @param {string} weights @param {number} head */
export function switchHead(weights, head) {
  const others = without(headsOf(weights), [head]);
  return setChanges(
    editor.isSilenced(weights, head) ? others : [...others, [headsOf(weights), [head], 0]],
  );
}

/** @type {Editor} */
export const editor = {
  isSilenced: (weights, head) => changesNow().some(at(headsOf(weights), [head])),

  headSwitch: (weights, head) =>
    button(
      editor.isSilenced(weights, head) ? "Bring it back" : "Silence this head",
      () => switchHead(weights, head),
      `switch ${weights} ${head}`,
    ),

  isSet: (cell) =>
    changesNow().some(
      ([step, place]) =>
        step === cell.step.name && place.every((n, axis) => n === placeOf(cell)[axis]),
    ),

  cellForm(cell) {
    const { step, own, row, col } = cell;
    if (step.axes.length === 1 || step.name === "probabilities") return null;
    const now = own.at(row, col);
    const field = input({ type: "number", step: "any", required: true, "data-key": "value" });
    field.value = Number.isFinite(now) ? String(now) : "";
    const set = () =>
      setChanges([
        ...without(step.name, placeOf(cell)),
        [step.name, placeOf(cell), field.valueAsNumber],
      ]);
    return form("Change it", set, h("label.field", h("span.name", "What if it were"), field));
  },
};

/** @param {Change} change */
function described([step, place, value]) {
  const [stack, layer, kind = ""] = step.split(".");
  if (step.endsWith(".heads") && place.length === 1 && value === 0) {
    return `Head ${place[0]} of ${stack} layer ${layer}, ${kind.replace("_", "-")}, is silenced`;
  }
  return `${step}[${place.join(", ")}] = ${digits(value, `${value}`.split(".")[1]?.length ?? 0)}`;
}

export function changeList() {
  const changes = changesNow();
  const chips = changes.map((one, n) =>
    h("button.chip", described(one), " ✕", {
      type: "button",
      title: "Take this change back",
      onclick: () => setChanges(changes.toSpliced(n, 1)),
    }),
  );
  const undo = button("Undo", () => setChanges(changes.slice(0, -1)));
  return changes.length > 0 && [h("h2", "Changes"), h(".chips", undo, chips)];
}
