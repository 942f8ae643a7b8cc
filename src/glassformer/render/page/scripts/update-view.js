// A worked example's one step of training.
import { config, holds, lesson, stepNamed } from "./data.js";
import { card, h, hint, range, symbol } from "./dom.js";
import { hasHeads, parameterSheet, parameterSymbol, stepSheet } from "./sheet.js";
import { numberTable } from "./table.js";

// Three matrices as an equation: before, what changes it, and after
async function changeRow(title, name, middle, sign, sheetOf) {
  const figures = ["before", middle, "after"].map(async (label) =>
    h("figure", h("figcaption", label), h(".scroll", numberTable(await sheetOf(`#${label}`)))),
  );
  const [before, change, after] = await Promise.all(figures);
  const equation = h(".operands", before, h("span.sign", sign), change, h("span.sign", "="), after);
  return h(".change", h("h3", title, " ", h("code", name)), equation);
}

function stepChanges(name) {
  const step = stepNamed.get(name);
  const heads = hasHeads(step) ? config.heads : 1;
  return range(heads).map((head) => {
    const title = heads > 1 ? `${step.title}, head ${head}` : step.title;
    return changeRow(title, name, "change", "+", (variant) => stepSheet(name, head, variant));
  });
}

export const hasUpdate = () =>
  Boolean(lesson?.update?.parameters.some((name) => holds(`${name}#after`)));

export async function updateView() {
  const { rate, losses, parameters, steps } = lesson.update;
  const weights = parameters.map((name) =>
    changeRow(symbol(parameterSymbol(name)), name, "gradient", `− ${rate} ×`, (variant) =>
      parameterSheet(name, null, variant),
    ),
  );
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
    card("The pass, before and after", await Promise.all(steps.flatMap(stepChanges))),
    card(
      "The weights and their gradients",
      hint(
        "The loss is the mean of −ln p over the tokens that should come. A gradient says how fast it grows with each weight.",
      ),
      await Promise.all(weights),
    ),
  ];
  return { nodes };
}
