// A worked example's one step of training: the loss, then one weight and one step at a time.
import { adjust, here } from "page/address.js";
import { digits, rounded } from "page/digits.js";
import { card, h, hint, menu, range, symbol, tokenText } from "page/dom.js";
import { matrixCount } from "page/heads.js";
import { axisName, parameterSheet, parameterSymbol, shown, stepSheet } from "page/sheet.js";
import { numberTable, plainTable } from "page/table.js";

/**
 * Three matrices as an equation: after = before + factor × what changes it
 * @param {Part} title @param {string} middle @param {string} sign @param {number} factor
 * @param {(variant: string) => Promise<Sheet>} sheetOf
 */
async function changeRow(title, middle, sign, factor, sheetOf) {
  const labels = ["before", middle, "after"];
  const sheets = await Promise.all(labels.map((label) => sheetOf(`#${label}`)));
  const [before, change, after] = sheets;
  /** @param {number} row @param {number} col */
  const agrees = (row, col) => {
    const worked = rounded(before.at(row, col) + factor * change.at(row, col), after.decimals);
    return digits(worked, after.decimals, after.lesson) === shown(after, row, col);
  };
  const exact = range(after.rows.size).every((r) =>
    range(after.cols.size).every((c) => agrees(r, c)),
  );
  const [first, second, third] = sheets.map((sheet, n) =>
    h("figure", h("figcaption", labels[n]), h(".scroll", numberTable(sheet))),
  );
  return h(
    ".change",
    h("h3", title),
    h(".operands", first, h("span.sign", sign), second, h("span.sign", exact ? "=" : "≈"), third),
    !exact && hint("A last digit differs, because the numbers are shown rounded."),
  );
}

/** @param {Trace} trace @param {string} name */
function stepChanges(trace, name) {
  const step = trace.steps[name];
  const heads = matrixCount(step);
  return range(heads).map((head) => {
    const title = heads > 1 ? `${step.title}, ${axisName(step.axes[0])} ${head}` : step.title;
    return changeRow(title, "change", "+", 1, (variant) => stepSheet(trace, name, head, variant));
  });
}

/** @param {Trace} trace @param {Update} update */
function lossCard(trace, { losses, terms: [before, after] }) {
  const { stack = "decoder", rows = [] } = trace.about.predictions ?? {};
  const lines = rows.map(({ token }, n) => [
    tokenText(trace.stacks[stack].tokens[n]),
    tokenText(token ?? ""),
    ...before[n],
    ...after[n],
  ]);
  const headings = ["after", "should come", "its p before", "−ln p", "its p now", "−ln p"];
  return card(
    "The loss",
    plainTable(".loss", headings, [...lines, ["mean", "", "", losses[0], "", losses[1]]]),
    hint(
      "The loss is the mean of −ln p, where p is the probability of the token that should come.",
    ),
  );
}

/** @param {Trace} trace */
export function heldUpdate(trace) {
  const update = trace.lesson?.update;
  return update?.parameters.some((name) => trace.holds(`${name}#after`)) ? update : null;
}

/** @param {Trace} trace @param {Update} update @returns {Promise<View>} */
export async function updateView(trace, update) {
  const { rate, losses, parameters, steps } = update;
  /** @param {string} key @param {string[]} names @param {(name: string) => boolean} usual */
  function picker(key, names, usual) {
    const name = [here[key], names.find(usual), names[0]].find((one) => names.includes(one ?? ""));
    const options = names.map((one) => [one, one]);
    return {
      name: name ?? "",
      node: menu(`Which ${key}`, options, name, (one) => adjust({ [key]: one })),
    };
  }
  const weight = picker("weight", parameters, (name) => parameterSymbol(trace, name) === "W_Q");
  const step = picker("step", steps, (name) => trace.steps[name].role === "q");
  const title = symbol(parameterSymbol(trace, weight.name));
  /** @param {string} label @param {string} value */
  const loss = (label, value) => h("", h("h2", label), h("strong", value));
  const nodes = [
    h(
      "header.step-head",
      h(
        "",
        h("h1", "One step of training"),
        h("p.sentence", `Each weight moves against its gradient, at a learning rate of ${rate}.`),
      ),
      h(
        ".losses",
        loss("Loss before", losses[0]),
        h("span.sign", "→"),
        loss("Loss after", losses[1]),
      ),
    ),
    lossCard(trace, update),
    card(
      "A weight and its gradient",
      h(
        ".controls",
        weight.node,
        hint("A gradient says how fast the loss grows with each weight."),
      ),
      await changeRow(title, "gradient", `− ${rate} ×`, -rate, (variant) =>
        parameterSheet(trace, weight.name, null, variant),
      ),
    ),
    card("What that does to the pass", step.node, await Promise.all(stepChanges(trace, step.name))),
  ];
  return { nodes };
}
