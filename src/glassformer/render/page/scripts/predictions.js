// What a model predicts: tokens, a label for each token, or a label for the whole text.
import { addressOf } from "page/address.js";
import { digits } from "page/digits.js";
import { bar, h, hint, tokenText } from "page/dom.js";

/** @param {Trace} trace */
export const classifies = (trace) => trace.about.labels.length > 0;

/** @param {Trace} trace */
export const labelsText = (trace) => trace.config.pooling !== "none";

/** Whether it gives each token a logit for starting an answer, and one for ending it. @param {Trace} trace */
export const findsSpans = (trace) => trace.config.output_function === "span";
export const NO_ANSWER = "For an answer, give a question as the text, and its context with --pair.";

/** The token whose vector stands for the text, if one does. @param {Trace} trace @param {StackName} stack */
export const pooledPlace = (trace, stack) =>
  ({ first: 0, last: trace.stacks[stack].tokens.length - 1 })[trace.config.pooling];

/** What the numbers are, where they are not shares of 1. @param {Trace} trace */
export function numbersNote({ config }) {
  if (config.output_function === "softmax") return null;
  return hint(
    config.output_function === "sigmoid"
      ? "Each label has a probability of its own, so they need not add up to 1."
      : "These are the model's logits: scores, not probabilities.",
  );
}

/** @param {Trace} trace @param {Predictions} predictions @param {number} at */
export function candidateTable(trace, { rows, decimals, step }, at) {
  const { candidates, id: taken } = rows[at];
  if (!candidates.length) return hint("These numbers are not all known.");
  const opens = trace.holds(step) && trace.shows(step);
  const marked = classifies(trace) ? candidates[0].id : taken;
  const lines = candidates.map(({ id, token, p }) => {
    const href = addressOf({ view: step, row: at, col: id });
    return h(
      "tr",
      { "data-on": id === marked },
      h("th", opens ? h("a", tokenText(token), { href }) : tokenText(token)),
      h("td.wide", step === "probabilities" && bar(p)),
      h("td", digits(p, decimals)),
    );
  });
  const count = trace.about.labels.length;
  return [
    h("table.ranking.candidates", h("tbody", lines)),
    taken !== null && hint("The marked token is the one that stands in the text."),
    count > lines.length && hint(`The highest ${lines.length} of ${count} labels.`),
    numbersNote(trace),
  ];
}

/** A token over its highest label. @param {string} token @param {Candidate | undefined} best */
export const tagged = (token, best) => [tokenText(token), h("bdi.tag", best?.token ?? "?")];

/**
 * Taggers give O to a token outside every name. It is set back, so that the names show.
 * @param {Candidate | undefined} best
 */
export const isOutside = (best) => best?.token === "O";
