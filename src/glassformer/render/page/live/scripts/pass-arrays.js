// The arrays that the page may ask of a pass, each to the decimals that packing.py would give it.
import { rounded } from "page/digits.js";
import { range, sum } from "page/dom.js";
import { dot, lengthOf, offsetOf, rowsOf, sizeOf, tensor } from "page/tensors.js";

/** @typedef {import("page/pass.js").Pass} Pass */
/** By name, how to make each array @typedef {Record<string, () => Numbers | string[]>} Makers */

const MOST_WHOLE = 600_000; // numbers of a matrix; a larger one goes a row or a column at a time

/** @param {Tensor} tensor @param {number} decimals @returns {Numbers} */
export const shown = ({ shape, values }, decimals) => ({
  shape,
  decimals,
  values: Float64Array.from(values).map((one) => rounded(one, decimals) + 0),
});

/** Three, or more or fewer where that keeps a typical number to three or four digits. @param {Tensor} tensor */
function decimalsFor({ values }) {
  const every = 1 + 2 * Math.floor(values.length / 20_000);
  const sample = range(Math.ceil(values.length / every)).map((n) => Math.abs(values[n * every]));
  const sizes = Float64Array.from(sample.filter((one) => one > 0 && one < Infinity)).sort();
  const at = 0.75 * (sizes.length - 1);
  const [below, above] = [sizes[Math.floor(at)], sizes[Math.ceil(at)]];
  const typical = sizes.length ? below + (above - below) * (at % 1) : 1;
  return 1 + [300, 30, 0.15, 0.01, 0.001].filter((limit) => typical < limit).length;
}

/** As many as print every number in full, from `least` to so many `more`. @param {Tensor} tensor @param {number} least @param {number} more */
export const exactDecimals = ({ values }, least, more) =>
  range(more, least).find((n) => values.every((x) => !(Math.abs(rounded(x, n) - x) > 1e-12))) ??
  least + more;

/** @param {Pass} pass @param {Step} step */
function stepDecimals(pass, step) {
  const { lesson } = pass.model.facts.about;
  const isMask = step.role === "mask" && !pass.fitted(step).edited;
  if (isMask || step.role === "ids" || step.operation === "top") return 0;
  if (lesson) return lesson.decimals;
  if (step.role === "probabilities") return 4;
  if (step.operation === "softmax") return 3;
  const isScores = ["key", "vocabulary", "label"].includes(step.axes[step.axes.length - 1]);
  return Math.max(decimalsFor(pass.steps[step.name]), isScores ? 3 : 0);
}

/** @param {Pass} pass @param {Tensor} weights */
export function shownWeights(pass, weights) {
  const { lesson } = pass.model.facts.about;
  if (lesson) return shown(weights, exactDecimals(weights, lesson.decimals, 4));
  return shown(weights, Math.max(decimalsFor(weights), 3) + Number(weights.shape.length === 1));
}

/** What a norm measures in each row of its input. @param {Tensor} x @param {boolean} isRms @returns {Record<string, () => Tensor>} */
export function normStatistics(x, isRms) {
  /** @param {Tensor["values"]} row */
  const mean = (row) => sum([...row]) / row.length;
  /** @param {Tensor["values"]} row */
  const meanSquare = (row, centre = 0) => sum([...row].map((x) => (x - centre) ** 2)) / row.length;
  /** @param {(row: Tensor["values"]) => number} measure */
  const ofRows = (measure) => () =>
    tensor(
      x.shape.slice(0, -1),
      rowsOf(x).map((row) => measure(row)),
    );
  if (isRms) return { "mean square": ofRows(meanSquare) };
  return { mean: ofRows(mean), variance: ofRows((row) => meanSquare(row, mean(row))) };
}

/** The mean over heads, the weight on markers, and the cells that a mask forbids. @param {Pass} pass @param {Step} step @returns {Makers} */
function attentionSummaries(pass, step) {
  const [weights, scores] = [pass.steps[step.name], pass.steps[step.operands[0]]];
  const [heads, queries, keys] = weights.shape;
  /** @param {ArrayLike<number>} values @param {number} size of each head's part */
  const overHeads = (values, size) =>
    range(size).map((at) => sum(range(heads).map((head) => values[head * size + at])) / heads);
  function special() {
    const places = pass.specialPlaces(step.keyStack);
    const each = rowsOf(weights).map((row) => sum(places.map((at) => row[at])));
    return tensor([heads + 1, queries], [...each, ...overHeads(each, queries)]);
  }
  function masked() {
    const hidden = scores.values.map((one, at) => Number(one === -Infinity && !weights.values[at]));
    return tensor([queries, keys], overHeads(hidden, queries * keys).map(Math.floor));
  }
  const decimals = stepDecimals(pass, step);
  return {
    mean: () => shown(tensor([queries, keys], overHeads(weights.values, queries * keys)), decimals),
    special: () => shown(special(), decimals),
    masked: () => shown(masked(), 0),
  };
}

/** What is derived from a step is named `step#what`. @param {Pass} pass @param {Step} step @returns {Makers} */
function derivedFrom(pass, step) {
  const { config, lesson } = pass.model.facts.about;
  if (step.role === "weights") return attentionSummaries(pass, step);
  if (step.operation !== "norm") return {};
  const statistics = normStatistics(pass.steps[step.operands[0]], config.norm === "rms");
  const makers = Object.entries(statistics).map(([label, measure]) => [
    label,
    () => {
      const [found, decimals] = [measure(), stepDecimals(pass, step)];
      return shown(found, lesson ? decimals + 2 : Math.max(decimals, decimalsFor(found)) + 1);
    },
  ]);
  return Object.fromEntries(makers);
}

/** Of the vectors between layers: their lengths, and their cosines with earlier ones. @param {Pass} pass @param {StackName} stack */
function drift(pass, stack) {
  /** @type {Makers} */
  const makers = {};
  const streams = pass.model.table.streams(stack).map(({ name }) => name);
  const rows = streams.map((name) => rowsOf(pass.steps[name]));
  /** @param {number[]} values */
  const listed = (values) => shown(tensor([values.length], values), 2);
  streams.forEach((name, n) => {
    /** @param {Tensor["values"][]} others */
    const cosines = (others) => () =>
      listed(rows[n].map((x, at) => dot(x, others[at]) / lengthOf(x) / lengthOf(others[at]) || 0));
    makers[`${name}#length`] = () => listed(rows[n].map(lengthOf));
    if (n) makers[`${name}#previous`] = cosines(rows[n - 1]);
    if (n) makers[`${name}#first`] = cosines(rows[0]);
  });
  return makers;
}

/** A table of positions is cut to the text. @param {Pass} pass @param {string} name @param {Tensor} whole */
export function usedPart({ model, input }, name, whole) {
  const { axes, stack } = model.table.parameters[name];
  if (!axes.includes("position")) return whole;
  const shape = [input.ids[stack].length, whole.shape[1]];
  return { shape, values: whole.values.subarray(0, sizeOf(shape)) };
}

/** The shapes of the parameters that are too large to send whole. @param {Pass} pass */
export function largeParameters({ model: { facts, table }, weights }) {
  const large = Object.entries(facts.parameters).flatMap(([name, { weight, transposed }]) => {
    const { shape } = weights[weight];
    if (sizeOf(shape) <= MOST_WHOLE || table.parameters[name].axes.includes("position")) return [];
    return [[name, transposed ? [...shape.slice(0, -2), ...shape.slice(-2).reverse()] : shape]];
  });
  return Object.fromEntries(large);
}

/** One row or column of a large parameter, as in `W_out#column 7 of 0`. @param {Pass} pass @param {string} name */
export function lineOf(pass, name) {
  const [, base, side, index, matrix] = /^(.+)#(row|column) (\d+) of (\d+)$/.exec(name) ?? [];
  const { weight, transposed } = pass.model.facts.parameters[base];
  const { shape: own, values } = pass.weights[weight];
  const [shape, isRow] = [[1, ...own].slice(-3), (side === "row") !== transposed];
  const line = range(shape[isRow ? 2 : 1]).map((n) => {
    const place = [Number(matrix), ...(isRow ? [Number(index), n] : [n, Number(index)])];
    return values[offsetOf(shape, place)];
  });
  return shownWeights(pass, tensor([line.length], line));
}

/** @param {Pass} pass @returns {Makers} */
export function arraysOf(pass) {
  const { model } = pass;
  /** @type {Makers} */
  const makers = {};
  for (const step of model.facts.about.steps) {
    makers[step.name] = () => shown(pass.steps[step.name], stepDecimals(pass, step));
    for (const [part, make] of Object.entries(derivedFrom(pass, step))) {
      makers[`${step.name}#${part}`] = make;
    }
  }
  for (const name of Object.keys(model.facts.parameters)) {
    makers[name] = () =>
      shownWeights(pass, usedPart(pass, name, model.parameter(pass.weights, name)));
  }
  for (const stack of model.stacks) {
    Object.assign(makers, drift(pass, stack));
    makers[`${stack}#vocabulary`] = () => model.tokenizerOf(stack).labels;
  }
  return makers;
}
