// What training makes of the gradients: each weight's update, and a worked example's next pass.
import { adjust, go, here } from "page/address.js";
import { digits, rounded } from "page/digits.js";
import { choice, h, hint, indexIn, menu, range } from "page/dom.js";
import { define, evaluate } from "page/expressions.js";
import { fitToScreen } from "page/fit.js";
import { matrixCount } from "page/heads.js";
import { lossTable } from "page/loss-view.js";
import { axisName, parameterSymbol, rowPeaks, shown, stepSheet } from "page/sheet.js";
import { paging } from "page/step-bar.js";
import { workedView } from "page/step-view.js";
import { numberTable } from "page/table.js";

const AFTER = "The next pass";

/**
 * The new weights, from the digits of the old ones and of their gradient. They have the decimals
 * that show the largest change.
 * @param {Trace} trace @param {Step} gradient @param {Step} step @param {number} head
 * @returns {Promise<Sheet>}
 */
async function updatedSheet(trace, gradient, { name, variant, settings }, head) {
  const [w, g] = await Promise.all(
    ["#weights", ""].map((x) => stepSheet(trace, gradient.name, head, x)),
  );
  const [{ lines }] = trace.operations[variant];
  /** @param {number} weight @param {number} slope */
  function updated(weight, slope) {
    const arrays = { w: { decimals: 0, at: () => weight }, g: { decimals: 0, at: () => slope } };
    const scope = { numbers: { rate: Number(settings.rate) }, arrays, decimals: 0 };
    define(lines, scope);
    return evaluate(lines[lines.length - 1][1], scope);
  }
  const change = Math.abs(updated(0, Math.max(...rowPeaks(g))));
  const decimals = Math.max(w.decimals, change && 2 - Math.floor(Math.log10(change) + 0.01));
  /** @type {Sheet["at"]} */
  const at = (row, col) => rounded(updated(w.at(row, col), g.at(row, col)), decimals);
  return { ...w, name, decimals, at, asked: [], pictured: w };
}

/** A step as an equation: before + change = after. @param {Trace} trace @param {Step} step @param {number} head */
async function changeRow(trace, step, head) {
  const labels = ["before", "change", "after"];
  const sheets = await Promise.all(labels.map((x) => stepSheet(trace, step.name, head, `#${x}`)));
  const [before, change, after] = sheets;
  /** @param {number} row @param {number} col */
  const agrees = (row, col) => {
    const worked = rounded(before.at(row, col) + change.at(row, col), after.decimals);
    return digits(worked, after.decimals) === shown(after, row, col);
  };
  const exact = range(after.rows.size).every((r) =>
    range(after.cols.size).every((c) => agrees(r, c)),
  );
  const [first, second, third] = sheets.map((sheet, n) =>
    h("figure", h("figcaption", labels[n]), h(".scroll", numberTable(sheet))),
  );
  return h(
    ".change",
    h(".operands", first, h("span.sign", "+"), second, h("span.sign", exact ? "=" : "≈"), third),
    !exact && hint("A last digit differs, because the numbers are shown rounded."),
  );
}

/** @param {Trace} trace @param {Backward} backward @param {NonNullable<Backward["after"]>} after */
async function nextPass(trace, { loss, rate }, after) {
  const usual = after.steps.find((name) => trace.steps[name].role === "q") ?? after.steps[0];
  const step = trace.steps[after.steps.includes(here.step) ? here.step : usual];
  const [names, heads] = [after.steps.map((one) => [one, one]), range(matrixCount(step))];
  const head = indexIn(here.head, heads.length, 0);
  /** @param {string} label @param {Loss} one */
  const value = (label, one) => h("", h("h2", label), h("strong", one.value));
  const sentence = `Each weight has moved against its gradient, at a learning rate of ${rate}.`;
  return [
    h(
      "header.step-head",
      { "data-long": true },
      h("", h("h1", "One step of training"), h("p.sentence", sentence)),
      h(
        ".losses",
        value("Loss before", loss),
        h("span.sign", "→"),
        value("Loss after", after.loss),
      ),
    ),
    h(
      "section.card",
      lossTable(trace, loss, after.loss),
      h(
        ".controls",
        menu("What it does to", names, step.name, (one) => adjust({ step: one })),
        heads.length > 1 &&
          choice(
            axisName(step.axes[0]),
            heads.map((n) => [n, n]),
            head,
            (n) => adjust({ head: n }),
          ),
      ),
      await changeRow(trace, step, head),
    ),
  ];
}

/** The gradients of weights that the page holds. @param {Trace} trace */
export const heldWeights = (trace) =>
  trace.backward.steps.filter((one) => trace.isWeight(one) && trace.holds(one.name));

/** @param {Trace} trace @returns {Promise<View>} */
export async function updateView(trace) {
  const [{ backward }, weights] = [trace.about, heldWeights(trace)];
  if (!backward) return { nodes: null };
  const after = backward.after && trace.holds(`${backward.after.steps[0]}#after`) && backward.after;
  const titles = [...backward.updates.map((one) => one.title), ...(after ? [AFTER] : [])];
  const title = titles.find((one) => one === (here.by ?? (here.step && AFTER))) ?? titles[0];
  const ways = choice(
    "Show",
    titles.map((one) => [one, one]),
    title,
    (by) => adjust({ by }),
  );
  const update = backward.updates.find((one) => one.title === title);
  if (!update) {
    const node = h(
      ".stacked",
      h(".controls", ways),
      after && (await nextPass(trace, backward, after)),
    );
    return { nodes: node, placed: () => fitToScreen(node) };
  }

  const usual = weights.findLast((one) => parameterSymbol(trace, one.of ?? "") === "W_Q");
  const gradient = weights.find((one) => one.of === here.weight) ?? usual ?? weights[0];
  const index = weights.indexOf(gradient);
  /** @param {string | undefined} weight */
  const placeOf = (weight) => ({ view: "training", by: here.by, weight });
  /** @param {number} by */
  const placeBy = (by) => (weights[index + by] ? placeOf(weights[index + by].of) : null);
  const names = weights.map(({ of = "" }) => [of, of]);
  const bar = h(
    ".step-bar.controls",
    ways,
    menu("Weight", names, gradient.of, (name) => go(placeOf(name))),
    paging(placeBy, index, weights.length),
  );
  const { decimals } = await trace.numbers(gradient.name);
  /** @type {Step} */
  const step = {
    ...gradient,
    ...update,
    name: `${gradient.of}, updated`,
    sentence: `${update.sentence} The learning rate η is ${backward.rate}.`,
    uses: undefined,
    variant: title,
    operands: [`${gradient.name}#weights`, gradient.name],
    settings: { rate: backward.rate },
    interim: 2 * decimals + 2, // a square of the gradient has that many
  };
  return workedView(trace, step, (head) => updatedSheet(trace, gradient, step, head), bar, placeBy);
}
