// The weights themselves, which the reader can change. In a worked example, its inputs too.
import { adjust, go, here, remember } from "page/address.js";
import { legend } from "page/colours.js";
import { card, fill, form, h, hint, indexIn, input, menu, range } from "page/dom.js";
import { matrixView } from "page/matrix.js";
import { changesNow, setChanges } from "page/request.js";
import { parameterSheet, parameterSymbol, peakOf, shown } from "page/sheet.js";

/** @param {LiveTrace} trace @param {string} name @param {Cell} cell @param {number} [matrix] */
const placeOf = (trace, name, { row, col }, matrix = 0) =>
  [matrix, row, col].slice(-trace.table.parameters[name].axes.length);

/** @param {string} name @param {number[]} place @param {number} value */
function setWeight(name, place, value) {
  const others = changesNow().filter(([one, at]) => one !== name || `${at}` !== `${place}`);
  return setChanges([...others, [name, place, value]]);
}

/** What is being typed into a cell. The view may be drawn again meanwhile, for the cell before. @type {string | null} */
let draft = null;

/** It is set on Enter, or on leaving it. @param {number} value @param {(value: number) => void} set @param {Attributes} attributes */
function cellField(value, set, attributes) {
  const field = input({ type: "text", value, autocomplete: "off", ...attributes });
  function commit() {
    if (!field.isConnected || draft === null) return;
    const typed = Number(field.value.trim().replace("−", "-").replace(",", ".") || Number.NaN);
    field.setCustomValidity(Math.abs(typed) <= 1e6 ? "" : "Type a number, within ±1,000,000.");
    if (!field.reportValidity()) return;
    draft = null;
    if (typed !== value) set(typed);
  }
  field.addEventListener("input", () => {
    draft = field.value;
    field.setCustomValidity("");
  });
  field.addEventListener("keydown", ({ key }) => key === "Enter" && commit());
  // A redraw blurs it too, but only on its way out of the page.
  field.addEventListener("blur", () => queueMicrotask(commit));
  return field;
}

function resumeTyping() {
  const field = document.activeElement;
  if (!(field instanceof HTMLInputElement && field.closest("table.weights"))) draft = null;
  else if (draft === null) field.select();
  else field.value = draft;
}

/** Which step reads it. @param {LiveTrace} trace @param {string} name */
function usedIn(trace, name) {
  const step = trace.steps[trace.table.parameters[name].step];
  return h("a", step.title, { href: `#${step.name}` });
}

/** @param {LiveTrace} trace @param {string} name @param {number} matrix */
async function editableTable(trace, name, matrix) {
  const sheet = await parameterSheet(trace, name, null, { head: matrix });
  /** @param {Cell} cell */
  function cellOf(cell) {
    const place = placeOf(trace, name, cell, matrix);
    const label = `${name}[${place.join(", ")}]`;
    const isSet = changesNow().some(([one, at]) => one === name && `${at}` === `${place}`);
    const attributes = { "aria-label": label, "data-key": label, "data-set": isSet };
    /** @param {number} value */
    const set = (value) => setWeight(name, place, value);
    return h("td", cellField(sheet.at(cell.row, cell.col), set, attributes));
  }
  const rows = range(sheet.rows.size).map((row) =>
    h(
      "tr",
      h("th", sheet.rows.label(row)),
      range(sheet.cols.size).map((col) => cellOf({ row, col })),
    ),
  );
  const head = h(
    "tr",
    h("td"),
    range(sheet.cols.size).map((col) => h("th", sheet.cols.label(col))),
  );
  return h(".scroll", { "data-scroll": `${name} ${matrix}` }, h("table.weights", head, rows));
}

/** @param {LiveTrace} trace @param {string} name */
async function matrixCount(trace, name) {
  const { shape } = await trace.numbers(name);
  return shape.length === 3 ? shape[0] : 1;
}

/** @param {LiveTrace} trace */
function inputsCard({ about: { given } }) {
  const fields = [
    ["The decoder reads", "target", given?.target],
    ["The right answers", "labels", given?.labels],
  ].flatMap(([label, key, value]) => {
    if (typeof value !== "string") return [];
    const field = input({ type: "text", value, "data-key": key, spellcheck: "false" });
    field.addEventListener("change", () => go({ ...here, [String(key)]: field.value }));
    return h("label.field", h("span.name", label), field);
  });
  return card(
    "Change any number",
    hint(
      "All that follows is computed again, the backward pass too. The words are in the box above.",
    ),
    h(".controls", fields),
  );
}

/** @param {LiveTrace} trace @param {string[]} names @returns {Promise<View>} */
async function everyWeight(trace, names) {
  const cards = names.map(async (name) => {
    const tables = range(await matrixCount(trace, name)).map((n) => editableTable(trace, name, n));
    const caption = h(".shape", h("code", name), usedIn(trace, name));
    return card(parameterSymbol(trace, name), caption, await Promise.all(tables));
  });
  const nodes = [inputsCard(trace), h(".every-weight", await Promise.all(cards))];
  return { nodes, placed: resumeTyping };
}

/** @param {LiveTrace} trace @param {string[]} names @returns {Promise<View>} */
async function oneWeight(trace, names) {
  const usual = names.find((one) => parameterSymbol(trace, one) === "W_Q") ?? names[0];
  const name = names.includes(here.weight) ? here.weight : usual;
  const matrices = range(await matrixCount(trace, name)).map((n) => [`${n}`, `${n}`]);
  const matrix = indexIn(here.head, matrices.length, 0);
  const sheet = await parameterSheet(trace, name, null, { head: matrix });
  const row = indexIn(here.row, sheet.rows.size, 0);
  const start = { row, col: indexIn(here.col, sheet.cols.size, peakOf(sheet, row, Math.abs)) };
  const editing = h(".editing");
  /** @param {Cell} cell */
  function select(cell) {
    const place = placeOf(trace, name, cell, matrix);
    const limits = { type: "number", step: "any", min: -1e6, max: 1e6, required: true };
    const field = input({ ...limits, value: sheet.at(cell.row, cell.col), "data-key": "value" });
    const set = () => {
      remember(cell);
      setWeight(name, place, field.valueAsNumber);
    };
    fill(
      editing,
      h("p", h("code", `${name}[${place.join(", ")}]`), ` is ${shown(sheet, cell.row, cell.col)}.`),
      trace.about.canChangeWeights
        ? form("Change it", set, h("label.field", h("span.name", "What if it were"), field))
        : hint("This model is too large for a browser to hold a changed copy beside it."),
    );
  }
  select(start);
  const table = matrixView(sheet, start, (cell) => {
    remember(cell);
    select(cell);
  });
  const pickers = h(
    ".controls",
    menu(
      "Weights",
      names.map((one) => [one, one]),
      name,
      (weight) => adjust({ weight, row: null, col: null }),
    ),
    matrices.length > 1 && menu("Expert", matrices, `${matrix}`, (head) => adjust({ head })),
    h("span", "Read by ", usedIn(trace, name)),
  );
  const count = trace.about.parameterCount.toLocaleString("en");
  const sentence = `All that this model knows is in ${count} numbers, which training has set. They stay the same whatever you type.`;
  const nodes = [
    h("header.step-head", h("", h("h1", "Weights"), h("p.sentence", sentence))),
    h(
      ".step-body",
      h(
        "section.card.matrix",
        pickers,
        h(".result", table.nodes),
        sheet.scale && legend(sheet.scale, false),
      ),
      h("aside.card", h("h2", "This weight"), editing),
    ),
  ];
  return { nodes, move: table.move };
}

/** @param {LiveTrace} trace */
export function weightsView(trace) {
  const { large = {}, config } = trace.about;
  // A tied W_out is the embedding, turned on its side.
  const names = Object.keys(trace.table.parameters).filter(
    (name) => !(name in large) && !(config.tie_output && name === "W_out"),
  );
  return (trace.lesson ? everyWeight : oneWeight)(trace, names);
}
