// The output of a bare encoder: a vector for the whole input, or one for each of its rows.
import { addressOf } from "page/address.js";
import { legend } from "page/colours.js";
import { card, counted, h, hint } from "page/dom.js";
import { heatMap } from "page/heatmap.js";
import { matrixView } from "page/matrix.js";
import { stepSheet, wholeInput } from "page/sheet.js";
import { withAxes } from "page/table.js";

/** The last step of a model that has no logits, if the page holds it. @param {Trace} trace */
export function outputVector(trace) {
  const last = trace.about.steps[trace.about.steps.length - 1];
  return trace.config.headless && trace.holds(last.name) ? last : null;
}

/** @param {Trace} trace @param {Step} step */
function whatItGives(trace, { axes, shape, stack }) {
  const whose =
    axes[0] === "text" ? `the whole ${wholeInput(trace)}` : `each ${trace.stacks[stack].noun}`;
  return `A vector of ${counted(shape[1], "number")} for ${whose}`;
}

/** @param {Trace} trace @param {Step} step */
export async function vectorSummary(trace, step) {
  const strip = heatMap(await stepSheet(trace, step.name));
  return [
    h("a.vector", strip, { href: addressOf({ view: "output" }), "aria-label": "The vector" }),
    hint(whatItGives(trace, step), ". This model gives no labels or words."),
  ];
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function vectorView(trace) {
  const step = /** @type {Step} */ (outputVector(trace));
  const sheet = await stepSheet(trace, step.name);
  const made = trace.table
    .find({ part: "head" })
    .map(({ name, title, sentence }) =>
      h(
        "p",
        h(trace.shows(name) ? "a" : "b", title, { href: addressOf({ view: name }) }),
        ". ",
        sentence,
      ),
    );
  const vector = h(
    "section.card",
    h("h1", whatItGives(trace, step)),
    h(
      "p",
      "No single number means much. Inputs that are alike get vectors that point the same way.",
    ),
    withAxes(sheet, matrixView(sheet, { row: 0, col: 0 }).nodes),
    sheet.scale && legend(sheet.scale, false),
  );
  return { nodes: [vector, made.length > 0 && card("How it is made", made)] };
}
