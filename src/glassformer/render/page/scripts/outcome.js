// What the model makes of the text, in a line.
import { digits } from "page/digits.js";
import { h, hint, sum, tokenText } from "page/dom.js";
import { classifies, isOutside, labelsText, tagged } from "page/predictions.js";
import { isSound } from "page/sound.js";
import { direction, maskPlace } from "page/tokens.js";

const LISTED = 6; // of a vector's numbers

/** A name for it, and itself. @param {ExploredTrace} trace @param {Outcome} outcome @returns {[string, Part] | null} */
export function outcomeOf(trace, { output, predictions, vector, marked }) {
  if (marked) {
    const [before, answer, after] = marked;
    return ["Answer", h("p.text.marked", { dir: "auto" }, before, h("mark.output", answer), after)];
  }
  if (vector) {
    const first = vector
      .slice(0, LISTED)
      .map((one) => h("span.chip", digits(one ?? Number.NaN, 3)));
    const rest = vector.length > LISTED && h("span.hint", `… ${vector.length} numbers in all`);
    return ["Vector", h(".chips.output", first, rest)];
  }
  if (output !== null)
    return [
      isSound(trace) ? "Transcript" : "Output",
      h("p.text.output", { dir: "auto" }, output || "(nothing)"),
    ];
  if (!predictions) return null;
  const { rows, stack, decimals } = predictions;
  /** @param {Candidate} candidate */
  const chip = ({ token, p }) =>
    h("span.chip", tokenText(token), h("span.size", digits(p, decimals)));
  /** @param {number} row */
  const likeliest = (row) =>
    h(
      ".chips.large.ranked.output",
      rows[row].candidates
        .slice(0, trace.about.original ? 3 : 5) // so that two lists fit side by side
        .map(chip),
    );
  if (labelsText(trace)) return ["Label", likeliest(0)];
  if (classifies(trace)) {
    const chips = rows.map(({ candidates: [best] }, at) =>
      h("span.chip", tagged(trace.stacks[stack].tokens[at], best), {
        "data-outside": isOutside(best),
      }),
    );
    return ["Labels", h(".chips.large.output", direction(trace, stack), chips)];
  }
  if (stack === "decoder") return ["Next token", likeliest(rows.length - 1)];
  if (trace.lesson) {
    const chips = rows.map(({ candidates: [best] }) => best && chip(best));
    return ["Likeliest", h(".chips.large.output", chips)];
  }
  const blank = maskPlace(trace, stack);
  return blank === null ? null : [`For ${trace.stacks[stack].tokens[blank]}`, likeliest(blank)];
}

/** Of two vectors of one model. @param {number[]} one @param {number[]} other */
export function cosineText(one, other) {
  const lengths = Math.hypot(...one) * Math.hypot(...other);
  return digits(sum(one.map((x, n) => x * other[n])) / lengths, 3);
}

/** @param {number} share */
export const percent = (share) => `${digits(100 * share, share < 0.001 ? 3 : 1)}%`;

/** What the changes have done to the original. @param {ExploredTrace} trace */
export function measures({ about: { original, vector } }) {
  const [was, is] = [original?.chance, original?.changedChance];
  return [
    typeof was === "number" &&
      `. Its probability goes from ${percent(was)} to ${percent(is ?? 0)}.`,
    vector && original?.vector && `. Their cosine is ${cosineText(vector, original.vector)}.`,
  ];
}

/** Under changes, with the original beside it. @param {ExploredTrace} trace */
export function outcomeLine(trace) {
  const { original, warnings } = trace.about;
  const [now, before] = [outcomeOf(trace, trace.about), original && outcomeOf(trace, original)];
  const sides = before && [
    h(".changed", now?.[1], hint("With your changes")),
    h(".original", before[1], hint("The original", measures(trace))),
  ];
  return [
    now && [h("h2", now[0]), h(".sides", sides ?? now[1])],
    warnings.map((one) => h("p.hint.warning", one)),
  ];
}
