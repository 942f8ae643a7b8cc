// A sheet is what gets drawn: one matrix (of one head), with its labels and its colour scale.
import { shareScale, signedScale } from "page/colours.js";
import { digits } from "page/digits.js";
import { directionOf, range } from "page/dom.js";
import { isPicture, pictureOf } from "page/picture.js";

/** @type {Record<string, string>} */
const AXIS_NAMES = {
  width: "model dimension",
  d_head: "head dimension",
  concat: "column",
  all_heads: "column",
  all_kv_heads: "column",
  rank: "adapter dimension",
  vocabulary: "vocabulary entry",
  hidden: "hidden unit",
  expert_hidden: "hidden unit",
  pooled: "column",
  vector: "row",
  patch_pixel: "pixel value",
  frame_window: "column",
  pair_window: "column",
  kv_head: "key-value head",
};
/** @type {Record<string, string>} */
const LETTERS = { gamma: "γ", beta: "β", lambda: "λ" };

const PREFIX = "gradient.";
/** @param {string} name of a step or a weight */
export const gradientName = (name) => PREFIX + name;
/** For an address, of which no table may be at hand yet. @param {string} view */
export const isGradient = (view) => view.startsWith(PREFIX);
/** Whether its numbers name tokens or experts, and so have no size. @param {Step} step */
export const holdsNames = (step) => step.axes.length === 1 || step.operation === "top";

/** @param {string} name @param {number} size @param {number} [first] @returns {Axis} */
export const numbered = (name, size, first = 0) => ({ name, size, label: (n) => `${first + n}` });
/** @param {string} name @param {string[]} words @returns {Axis} */
export const worded = (name, words) => ({
  name,
  size: words.length,
  words,
  label: (n) => words[n],
});
/** @param {string} axis */
export const axisName = (axis) => AXIS_NAMES[axis] ?? axis.replaceAll("_", " ");

/** @param {Sheet} sheet @param {number} row @param {number} col */
export const shown = (sheet, row, col) => digits(sheet.at(row, col), sheet.decimals, sheet.lesson);

/**
 * The cells of one head that an exercise asks for
 * @param {Trace} trace @param {Step} step @param {number} head
 */
export const questionsOf = (trace, step, head) =>
  (trace.lesson?.questions[step.name] ?? [])
    .filter((cell) => step.axes.length < 3 || cell[0] === head)
    .map((cell) => ({ row: cell.at(-2) ?? 0, col: cell[cell.length - 1] }));

/** @param {Trace} trace @param {string} name */
export function parameterSymbol(trace, name) {
  const { symbol } = trace.table.parameters[name];
  return symbol === "W_out" && trace.config.tie_output ? "Eᵀ" : (LETTERS[symbol] ?? symbol);
}

/** @param {Trace} trace @param {Step} step @param {string} axis @param {number} size @returns {Promise<Axis>} */
async function axisOf(trace, step, axis, size) {
  if (axis === "vocabulary") {
    const words = await trace.labelsIfHeld(`${step.stack}#vocabulary`);
    return words ? worded(axisName(axis), words) : numbered("row", size);
  }
  if (axis === "vector") return worded("row", [""]);
  if (axis === "label") return worded(axis, trace.about.labels);
  if (axis === "text") return worded(wholeInput(trace), [wholeInput(trace)]);
  if (axis === "patch") return rowsAxis(trace, step.stack, axis, range(size, 1));
  if (axis === "frame") {
    const spacing = (trace.about.sound?.spacing ?? 0) / 2; // two for each of the encoder's rows
    return { ...numbered(axis, size), label: (n) => `${(n * spacing).toFixed(2)}s` };
  }
  const stack = { token: step.stack, query: step.stack, key: step.keyStack }[axis];
  if (!stack) return numbered(axisName(axis), size);
  return rowsAxis(trace, stack, axis === "token" ? trace.stacks[stack].noun : axis, range(size));
}

/** What a pooled row stands for. @param {Trace} trace */
export const wholeInput = (trace) => (isPicture(trace) ? "picture" : "text");

/**
 * Some of a stack's rows
 * @param {Trace} trace @param {StackName} stack @param {string} name @param {number[]} places
 * @returns {Promise<AttentionSheet["cols"]>}
 */
export async function rowsAxis(trace, stack, name, places) {
  const picture = isPicture(trace, stack) ? await pictureOf(trace) : null;
  const words = places.map((place) => trace.stacks[stack].tokens[place]);
  const { dir } = directionOf(words);
  return { ...worded(name, words), dir, places, icon: (n) => picture?.thumbnail(places[n]) };
}

/** @param {Sheet} sheet @param {number} row */
export const rowOf = (sheet, row) => range(sheet.cols.size).map((col) => sheet.at(row, col));

/** @param {Axis} axis @param {Float64Array} kept @returns {Axis["label"]} */
const labelsAt = (axis, kept) => (n) => axis.label(kept[n]);

/**
 * `variant` picks an array of the same shape that is derived from the step, such as "#after".
 * @param {Trace} trace @param {string} name @param {number} [head] @param {string} [variant]
 * @returns {Promise<Sheet>}
 */
export async function stepSheet(trace, name, head = 0, variant = "") {
  const step = trace.steps[name];
  const { shape, values, decimals } = await trace.numbers(name + variant);
  const axes = await Promise.all(step.axes.map((axis, n) => axisOf(trace, step, axis, shape[n])));
  const [all, cols] = axes.length === 1 ? [axes[0], worded("", ["id"])] : axes.slice(-2);
  const kept = (await trace.numbersIfHeld(`${name}#rows`))?.values;
  const rows = kept ? { ...all, kept, size: kept.length, label: labelsAt(all, kept) } : all;
  const start = axes.length === 3 ? head * rows.size * cols.size : 0;
  /** @type {Sheet["at"]} */
  const at = (row, col) => values[start + row * cols.size + col];
  const forbidden = await trace.numbersIfHeld(`${name}#masked`);
  /** @type {Sheet["masked"]} */
  const masked = forbidden
    ? (row, col) => forbidden.values[row * cols.size + col] === 1
    : (row, col) => at(row, col) === -Infinity;
  const isShare =
    (step.operation === "softmax" || step.function === "sigmoid") && variant !== "#change";
  const scale = holdsNames(step) ? null : isShare ? shareScale(cols.size) : signedScale(values);
  const extras =
    step.operation === "norm" && !variant
      ? await normStatistics(trace, name, start / cols.size)
      : [];
  const asked = questionsOf(trace, step, head);
  return {
    name: name + variant,
    rows,
    cols,
    decimals,
    at,
    masked,
    scale,
    measure: cols.words && !step.of ? Number : Math.abs, // a word stands out by being high
    extras,
    lesson: trace.lesson,
    asked,
  };
}

/**
 * `first` counts the rows of the heads before this one.
 * @param {Trace} trace @param {string} name @param {number} first @returns {Promise<Extra[]>}
 */
async function normStatistics(trace, name, first) {
  const labels = trace.config.norm === "rms" ? ["mean square"] : ["mean", "variance"];
  const arrays = await Promise.all(labels.map((label) => trace.numbersIfHeld(`${name}#${label}`)));
  return arrays.flatMap((array, n) =>
    array
      ? {
          label: `input’s ${labels[n]}`,
          decimals: array.decimals,
          at: (row) => array.values[first + row],
        }
      : [],
  );
}

/**
 * With `head`, only that head's columns. A vector is one row. Of several matrices, it is the one `read`.
 * Of a parameter too large to send whole, the sheet has only the row or column that is `read`.
 * @param {Trace} trace @param {string} name @param {number | null} head @param {Reading} read
 * @returns {Promise<Sheet>}
 */
export async function parameterSheet(trace, name, head, read) {
  const [first, large] = [
    head === null ? 0 : head * trace.config.d_head,
    trace.about.large?.[name],
  ];
  const { axes, step } = trace.table.parameters[name];
  const matrix = axes.length === 3 ? (read.head ?? 0) : 0;
  const line = read.row === undefined ? `column ${first + (read.col ?? 0)}` : `row ${read.row}`;
  const numbers = await trace.numbers(name + (large ? `#${line} of ${matrix}` : ""));
  const { shape, values, decimals, columns, terms } = {
    ...numbers,
    ...(large && { shape: large }),
  };
  const [height, width] = [shape.at(-2) ?? 1, shape[shape.length - 1]];
  /** @param {string | undefined} axis @param {number} size */
  const labelled = (axis, size) =>
    axis === "vocabulary" || axis === "label" ? axisOf(trace, trace.steps[step], axis, size) : null;
  const rows =
    (await labelled(axes.at(-2), height)) ??
    (axes.length === 1 ? worded("row", [""]) : numbered("row", height));
  const cols =
    (await labelled(axes.at(-1), width)) ??
    numbered("column", head === null ? width : trace.config.d_head, first);
  /** @type {Sheet["at"]} */
  const at = columns
    ? (row, col) => columns[matrix * width + first + col].get(row) ?? Number.NaN
    : large
      ? (row, col) => values[read.row === undefined ? row : first + col]
      : (row, col) => values[(matrix * height + row) * width + first + col];
  const scale = columns || large ? null : signedScale(values);
  return {
    name,
    rows,
    cols,
    decimals,
    at,
    masked: () => false,
    scale,
    terms,
    extras: [],
    lesson: trace.lesson,
  };
}

/** A mask that hides anything hides a first or a last key. @param {Sheet} sheet */
export const hasMasked = ({ rows, cols, masked }) =>
  range(rows.size).some((row) => masked(row, 0) || masked(row, cols.size - 1));

/**
 * The column of a row's largest number, or of the one farthest from zero
 * @param {Sheet} sheet @param {number} row @param {(value: number) => number} [measure]
 */
export function peakOf(sheet, row, measure = (value) => value) {
  let [best, most] = [0, -Infinity];
  for (let col = 0; col < sheet.cols.size; col++) {
    const value = sheet.at(row, col);
    if (Number.isFinite(value) && measure(value) > most) [best, most] = [col, measure(value)];
  }
  return best;
}

/** How far each row gets from zero. @param {Sheet} sheet */
export const rowPeaks = (sheet) =>
  range(sheet.rows.size).map((row) => Math.abs(sheet.at(row, peakOf(sheet, row, Math.abs))) || 0);
