// A worked example's backward pass, by the rules of steps/operations.py, as in tracing/backward.py.
import { rounded } from "page/digits.js";
import { clamp, range, sum } from "page/dom.js";
import { define, evaluate } from "page/expressions.js";
import { editsFor } from "page/onnx-graph.js";
import { logsOf } from "page/pass.js";
import { exactDecimals, normStatistics, shown, shownWeights, usedPart } from "page/pass-arrays.js";
import { lengthOf, offsetOf, sizeOf, tensor } from "page/tensors.js";

/** @typedef {import("page/pass.js").Pass} Pass */

const MOST_DECIMALS = 8;

/** @param {number[]} shape @returns {number[][]} */
const cellsIn = (shape) =>
  range(sizeOf(shape)).map((at) =>
    shape.map((size, axis) => Math.floor(at / sizeOf(shape.slice(axis + 1))) % size),
  );

/** @param {Tensor} tensor @returns {Cells} */
const readable = ({ shape, values }) => ({
  decimals: 0,
  at: (place) => values[offsetOf(shape, place.slice(-shape.length))],
});

/**
 * What one later step sends back to each cell of a gradient
 * @param {Pass} pass @param {Backward} backward @param {Step} gradient @param {NonNullable<Step["uses"]>[0]} use
 * @param {Tensor | undefined} g that step's own gradient @param {Tensor} y and its result
 */
function partOf(pass, { operations }, gradient, use, g, y) {
  const [{ model }, cases] = [pass, operations[use.rule]];
  const step = model.table.steps[use.step];
  /** @type {Tensors} */
  const arrays = { y, ...(g && { g }) };
  cases[cases.length - 1].operands.slice(0, step.operands.length).forEach((called, n) => {
    arrays[called] =
      pass.steps[step.operands[n]] ?? model.parameter(pass.weights, step.operands[n]);
  });
  const isRms = model.facts.about.config.norm === "rms";
  const statistics = step.operation === "norm" ? normStatistics(arrays.x, isRms) : {};
  for (const [label, measure] of Object.entries(statistics)) {
    arrays[`${label.replace(" ", "_")}s`] = measure();
  }
  const [H, T, J] = [1, ...y.shape].slice(-3);
  /** @type {Scope} */
  const scope = {
    numbers: { π: Math.PI, infinity: Infinity, H, T, J, n: J },
    arrays: {},
    decimals: 0,
  };
  for (const [name, value] of Object.entries(use.settings)) {
    if (Array.isArray(value)) arrays[name] = tensor([value.length], value);
    else scope.numbers[name] = Number(value);
  }
  for (const [name, array] of Object.entries(arrays)) scope.arrays[name] = readable(array);
  return cellsIn(gradient.shape).map((cell) => {
    const [h, t, j] = [0, ...(use.transposed ? cell.toReversed() : cell)].slice(-3);
    Object.assign(scope.numbers, { h, t, j });
    const { lines = [] } =
      cases.find(({ where, when }) => {
        define(where, scope);
        return evaluate(when, scope);
      }) ?? {};
    define(lines, scope);
    return lines.length ? evaluate(lines[lines.length - 1][1], scope) : 0;
  });
}

/**
 * By the name of each step and weight. The pass goes on with what `carry` makes of each number.
 * @param {Pass} pass @param {Backward} backward @param {(value: number) => number} carry
 */
async function gradientsOf(pass, backward, carry) {
  const [{ model, input }, { changes }] = [pass, pass.request];
  const edits = editsFor(changes, model.table.steps, input);
  // A number that the reader has set follows from nothing, so no gradient goes back through it.
  const results = { ...pass.steps };
  for (const name of Object.keys(edits)) {
    const others = changes.filter(([step]) => step !== name);
    Object.assign(results, await model.run(input, others, [name], { weights: pass.weights }));
  }
  /** @type {Tensors} */
  const found = {};
  /** @param {string} name */
  const sentOn = (name) =>
    found[name] && edits[name]
      ? tensor(
          found[name].shape,
          found[name].values.map((x, at) => (Number.isNaN(edits[name].values[at]) ? x : 0)),
        )
      : found[name];
  for (const gradient of backward.steps) {
    const parts = (gradient.uses ?? []).map((use) =>
      partOf(pass, backward, gradient, use, sentOn(use.step), results[use.step]),
    );
    const values = parts[0].map((_, at) => carry(sum(parts.map((part) => part[at]))));
    found[gradient.of ?? ""] = tensor(gradient.shape, values);
  }
  return found;
}

/** So that the largest cell of each has two digits, as in examples/run.py. @param {Tensors} gradients @param {number} least */
function decimalsFor(gradients, least) {
  const needed = Object.values(gradients).map(({ values }) => {
    const largest = Math.max(...values.map((one) => (Number.isFinite(one) ? Math.abs(one) : 0)));
    return largest > 1e-12 ? 1 - Math.floor(Math.log10(largest)) : least;
  });
  return clamp(Math.max(...needed), least, Math.min(least + 2, MOST_DECIMALS));
}

/** @param {Pass} pass @param {Tensor} logits @returns {Loss} */
function lossOf({ model, input }, logits) {
  const [{ labels = [] }, words] = [input, model.target.labels];
  const terms = logsOf(logits, labels).map(Math.abs);
  const rows = terms.map((term, row) => ({
    row,
    col: labels[row],
    read: words[input.ids[model.last][row]],
    right: words[labels[row]],
    p: `${Number(Math.exp(-term).toPrecision(5))}`,
    term: term.toFixed(4),
  }));
  return { value: (sum(terms) / terms.length).toFixed(4), rows };
}

/** The lengths of the gradients of each layer's output and of its weights. @param {Pass} pass @param {Tensors} gradients @returns {Backward["layers"]} */
function sizesByLayer({ model: { stacks, table } }, gradients) {
  const streams = stacks.flatMap((stack) => table.streams(stack)).reverse();
  return streams.map(({ name, stack, part, layer }) => {
    const inLayer = new Set(table.find({ stack, part, layer }).map((step) => step.name));
    const weights = Object.values(table.parameters).filter(({ step }) => inLayer.has(step));
    const size = Math.hypot(...weights.map((one) => lengthOf(gradients[one.name].values)));
    const title = `${stack} ${layer === null ? "embeddings" : `layer ${layer}`}`;
    return [title, lengthOf(gradients[name].values).toPrecision(3), size.toPrecision(3)];
  });
}

/** The named steps after one step of gradient descent. @param {Pass} pass @param {Tensors} gradients @param {number} rate @param {string[]} names */
function nextPass({ model, input, request, weights }, gradients, rate, names) {
  const cells = Object.keys(model.facts.parameters).flatMap((name) => {
    const { shape, values } = model.parameter(weights, name);
    /** @type {Change[]} */
    const moved = cellsIn(shape).map((cell, at) => [
      name,
      cell,
      values[at] - rate * gradients[name].values[at],
    ]);
    return moved;
  });
  return model.run(input, request.changes, names, { weights: model.withCells(weights, cells) });
}

/** What backward.py would say of it, the arrays that it would pack, and the gradients in full. @param {Pass} pass */
export async function goBackward(pass) {
  const { model } = pass;
  const { backward: sample, lesson } = model.facts.about;
  if (!sample?.after || !lesson) throw new Error("Only a worked example goes backward here.");
  const steps = sample.steps.map((step) => ({
    ...pass.fitted(step),
    uses: step.uses?.map((use) => ({
      ...use,
      settings: pass.settingsFor(use.settings, model.table.steps[use.step].stack),
    })),
  }));
  const exact = await gradientsOf(pass, { ...sample, steps }, Number);
  const decimals = decimalsFor(exact, lesson.decimals + 2);
  const gradients = lesson.rounded
    ? await gradientsOf(pass, { ...sample, steps }, (one) => rounded(one, decimals))
    : exact;
  const after = await nextPass(pass, gradients, sample.rate, [...sample.after.steps, "logits"]);

  /** @type {import("page/pass-arrays.js").Makers} */
  const arrays = {};
  for (const { name, of = "", shape } of steps) {
    arrays[name] = () => shown(gradients[of], decimals);
    if (of in pass.steps) continue;
    const [gradient, weights] = [gradients[of], model.parameter(pass.weights, of)].map(
      ({ values }) => usedPart(pass, of, { shape, values }),
    );
    const rows = gradient.shape[gradient.shape.length - 2];
    arrays[name] = () => shown(gradient, decimals);
    arrays[`${name}#weights`] = () => shownWeights(pass, weights);
    arrays[`${name}#rows`] = () => shown(tensor([rows], range(rows)), 0);
  }
  for (const name of sample.after.steps) {
    const before = pass.steps[name];
    const change = tensor(
      before.shape,
      after[name].values.map((one, at) => one - before.values[at]),
    );
    for (const [label, one] of Object.entries({ before, change, after: after[name] })) {
      arrays[`${name}#${label}`] = () => shown(one, exactDecimals(one, lesson.decimals, 2));
    }
  }
  /** @type {Backward} */
  const about = {
    ...sample,
    steps,
    loss: lossOf(pass, pass.steps.logits),
    layers: sizesByLayer(pass, gradients),
    sentence: "",
    after: { ...sample.after, loss: lossOf(pass, after.logits) },
  };
  return { about, arrays, gradients };
}
