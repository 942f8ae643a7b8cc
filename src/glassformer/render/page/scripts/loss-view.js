// Where the backward pass starts: the loss, and how large its gradient is in each layer.
import { addressOf, go } from "page/address.js";
import { bar, card, counted, h, hint, tokenText } from "page/dom.js";
import { classifies } from "page/predictions.js";
import { plainTable } from "page/table.js";

/** With a second loss, it is that after a step of training. @param {Trace} trace @param {Loss[]} losses */
export function lossTable(trace, ...losses) {
  const writes = "decoder" in trace.stacks && !classifies(trace);
  const whens = losses.length > 1 ? [" before", " now"] : [""];
  const headings = [
    ...(writes ? ["after", "should come"] : ["row", "right answer"]),
    ...whens.flatMap((when) => [`its p${when}`, "−ln p"]),
  ];
  const rows = losses[0].rows.map(({ read, right }, n) => [
    tokenText(read),
    tokenText(right),
    ...losses.flatMap(({ rows }) => [rows[n].p, rows[n].term]),
  ]);
  const mean = ["mean", "", ...losses.flatMap(({ value }) => ["", value])];
  return plainTable(".loss", headings, [...rows, mean]);
}

/** @param {Backward} backward */
function sizeCard({ layers, sentence }) {
  const most = [1, 2].map((n) => Math.max(...layers.map((one) => Number(one[n]) || 0)));
  const rows = layers.map(([title, ...sizes]) => [
    title,
    ...sizes.map((size, n) => h(".gauge", size, bar(Number(size) / most[n]))),
  ]);
  return card(
    "The gradient's size, by layer",
    sentence && h("p", sentence),
    plainTable(".sizes", ["", "of its output", "of its weights"], rows),
    hint("A size is the root of the sum of the squares. Each column has its own scale."),
  );
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function lossView(trace) {
  const { backward } = trace.about;
  if (!backward) return { nodes: null };
  const { steps } = trace.backward;
  const [before, first] = [trace.forward.steps.at(-1), steps.at(0)];
  const start = h("a.start", `Walk back through ${counted(steps.length, "gradient")} →`, {
    href: addressOf({ view: first?.name ?? "" }),
  });
  const sentence = h(
    "p.sentence",
    "The loss L says how wrong the model is. The gradient of a number says how fast L grows with it. ",
    "Going back from the loss, each gradient follows from a later one, which its formula calls G.",
  );
  const value = h(".losses", h("", h("h2", "Loss"), h("strong", backward.loss.value)));
  const nodes = [
    h("header.step-head", h("", h("h1", "The backward pass"), sentence), value, first && start),
    h(
      ".beside-each",
      card(
        "The loss",
        hint("It is the mean of −ln p, where p is the probability that the right answer got."),
        backward.ownLabels && hint("With no target given, the model's own answer counts as right."),
        lossTable(trace, backward.loss),
      ),
      backward.layers.length > 0 && sizeCard(backward),
    ),
  ];
  /** @param {number} by */
  function advance(by) {
    const next = by > 0 ? first : before;
    if (next) go({ view: next.name });
  }
  return { nodes, advance };
}
