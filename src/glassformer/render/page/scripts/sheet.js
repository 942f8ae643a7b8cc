// A sheet is what gets drawn: one matrix (of one head), with its labels and its colour scale.
import { shareScale, signedScale } from "./colours.js";
import { config, digits, lesson, load, loadAll, page, stepNamed } from "./data.js";

const AXIS_NAMES = {
  width: "model dimension",
  d_head: "head dimension",
  concat: "column",
  vocabulary: "vocabulary entry",
  hidden: "hidden unit",
};
const LETTERS = { gamma: "γ", beta: "β" };

export const numbered = (name, size, first = 0) => ({ name, size, label: (n) => `${first + n}` });
export const worded = (name, words) => ({
  name,
  size: words.length,
  words,
  label: (n) => words[n],
});
export const hasHeads = (step) => step.axes[0] === "head";
export const axisName = (axis) => AXIS_NAMES[axis] ?? axis;
export const rowStack = (step) => (step.axes.at(-2) === "key" ? step.keyStack : step.stack);

export const shown = (sheet, row, col) => digits(sheet.at(row, col), sheet.decimals);
export const bracketed = (text) => (text.startsWith("−") ? `(${text})` : text);

// The cells of one head that an exercise asks for
export const questionsOf = (step, head) =>
  (lesson?.questions[step.name] ?? [])
    .filter((cell) => !hasHeads(step) || cell[0] === head)
    .map((cell) => ({ row: cell.at(-2), col: cell.at(-1) }));

export function parameterSymbol(name) {
  if (name === "W_out" && config.tie_output) return "Eᵀ";
  const last = name.split(".").at(-1);
  return LETTERS[last] ?? last;
}

async function vocabularyAxis(stack, size) {
  const words = await load(`${stack}#vocabulary`);
  return words ? worded(axisName("vocabulary"), words) : numbered("row", size);
}

function axisOf(step, axis, size) {
  if (axis === "vocabulary") return vocabularyAxis(step.stack, size);
  const stack = { token: step.stack, query: step.stack, key: step.keyStack }[axis];
  return stack ? worded(axis, page.stacks[stack].tokens) : numbered(axisName(axis), size);
}

// `variant` picks an array of the same shape that is derived from the step, such as "#after".
export async function stepSheet(name, head = 0, variant = "") {
  const step = stepNamed.get(name);
  const array = await load(name + variant);
  if (!array) return null;
  const { shape, values, decimals } = array;
  const axes = await Promise.all(step.axes.map((axis, n) => axisOf(step, axis, shape[n])));
  const [rows, cols] = axes.length === 1 ? [axes[0], worded("", ["id"])] : axes.slice(-2);
  const start = hasHeads(step) ? head * rows.size * cols.size : 0;
  const at = (row, col) => values[start + row * cols.size + col];
  const forbidden = await load(`${name}#masked`);
  const masked = forbidden
    ? (row, col) => forbidden.values[row * cols.size + col] === 1
    : (row, col) => at(row, col) === -Infinity;
  const isShare = step.operation === "softmax" && variant !== "#change";
  const scale = axes.length === 1 ? null : isShare ? shareScale(cols.size) : signedScale(values);
  const extras = step.operation === "norm" && !variant ? await normStatistics(name) : [];
  const asked = questionsOf(step, head);
  return { name: name + variant, rows, cols, decimals, at, masked, scale, extras, asked };
}

async function normStatistics(name) {
  const labels = config.norm === "rms" ? ["mean square"] : ["mean", "variance"];
  const arrays = await loadAll(labels.map((label) => `${name}#${label}`));
  return arrays.flatMap((array, n) =>
    array ? { label: labels[n], decimals: array.decimals, at: (row) => array.values[row] } : [],
  );
}

// With `head`, only that head's columns. A vector is one row.
export async function parameterSheet(name, head = null, variant = "") {
  const array = await load(name + variant);
  if (!array) return null;
  const { shape, values, decimals, columns, terms } = array;
  const [height, width] = shape.length === 1 ? [1, shape[0]] : shape;
  const first = head === null ? 0 : head * config.d_head;
  const rows = name.endsWith(".E")
    ? await vocabularyAxis(name.split(".")[0], height)
    : shape.length === 1
      ? worded("row", [""])
      : numbered("row", height);
  const cols = name.endsWith("_out")
    ? await vocabularyAxis(stepNamed.get("logits").stack, width)
    : numbered("column", head === null ? width : config.d_head, first);
  const at = columns
    ? (row, col) => columns[first + col].get(row)
    : (row, col) => values[row * width + first + col];
  const scale = columns ? null : signedScale(values);
  const masked = () => false;
  return { name: name + variant, rows, cols, decimals, at, masked, scale, terms, extras: [] };
}

// The column of a row's largest number, or of the one farthest from zero
export function peakOf(sheet, row, measure = (value) => value) {
  let [best, most] = [0, -Infinity];
  for (let col = 0; col < sheet.cols.size; col++) {
    const value = sheet.at(row, col);
    if (Number.isFinite(value) && measure(value) > most) [best, most] = [col, measure(value)];
  }
  return best;
}
