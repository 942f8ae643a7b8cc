// What the tour finds in a pass: the tokens to talk about, their links, and the model's answer.
import { here } from "page/address.js";
import { attentionKinds } from "page/attention.js";
import { indexIn, range } from "page/dom.js";
import { classifies, findsSpans, labelsText } from "page/predictions.js";
import { maskPlace } from "page/tokens.js";

/** @typedef {Head & {key: number, weight: number}} Link */

/** @template T @param {T[]} items @param {(item: T) => number} size @returns {T} */
export const largest = (items, size) =>
  items.reduce((best, one) => (size(one) > size(best) ? one : best), items[0]);

/** Without its mark for a space or a join. @param {string} token */
export const bare = (token) => token.replace(/^(▁|##)/, "");

/** The stack that reads the visitor's text. @param {Trace} trace */
export const readerOf = (trace) => trace.stackNames[0];

/** The first step of that stack with a role. @param {Trace} trace @param {string} role */
export const stepFor = (trace, role) =>
  trace.table.find({ stack: readerOf(trace), role }).find(({ name }) => trace.shows(name));

/** The attention among the tokens of the visitor's text. @param {Trace} trace */
export const ownAttention = (trace) => attentionKinds(trace)[0];

/**
 * The places of the tokens that spell words of the text, and not of an instruction before it.
 * A text may have none, and then any token has to do. @param {LiveTrace} trace
 */
export function wordPlaces(trace) {
  const { tokens, special } = trace.stacks[readerOf(trace)];
  const [all, text] = [range(tokens.length), trace.about.text.toLowerCase()];
  const plain = all.filter((at) => !special.includes(at));
  const words = plain.filter(
    (at) => /\p{L}/u.test(tokens[at]) && text.includes(bare(tokens[at]).toLowerCase()),
  );
  return [words, plain].find((some) => some.length) ?? all;
}

/** The token that the visitor chose, or else a long one, which tends to mean the most. @param {LiveTrace} trace */
export function followed(trace) {
  const stack = readerOf(trace);
  const { tokens, ids } = trace.stacks[stack];
  const places = wordPlaces(trace);
  // A decoder's first token has nothing to look back at.
  const able = stack === "decoder" && places.length > 1 ? places.slice(1) : places;
  const at =
    places.find((one) => tokens[one] === here.follows) ??
    largest(able, (one) => bare(tokens[one]).length);
  return { stack, at, token: tokens[at], id: ids[at] };
}

/** One row of a step, in its first head if it has heads. @param {Trace} trace @param {Step} step @param {number} row */
export async function rowIn(trace, step, row) {
  const { values, shape, decimals } = await trace.numbers(step.name);
  const width = shape[shape.length - 1];
  return { values: [...values.subarray(row * width, (row + 1) * width)], decimals };
}

/** The weight from one token to each of some others, in every head. @param {Trace} trace @param {number} query @param {number[]} keys */
export async function linksFrom(trace, query, keys) {
  const kind = ownAttention(trace);
  const layers = await Promise.all(kind.layers.map((n) => trace.numbers(kind.nameAt(n))));
  return layers.flatMap(({ values, shape: [heads, rows, cols] }, n) =>
    range(heads).flatMap((head) =>
      keys.map((key) => {
        const weight = values[(head * rows + query) * cols + key];
        return /** @type {Link} */ ({ layer: kind.layers[n], head, key, weight });
      }),
    ),
  );
}

/** How the vocabulary spells the word "it", if as one token. @param {Trace} trace */
export async function tokenForIt(trace) {
  const vocabulary = (await trace.labelsIfHeld(`${readerOf(trace)}#vocabulary`)) ?? [];
  const token = vocabulary.some((one) => one.startsWith("▁")) ? "▁it" : "it";
  return vocabulary.includes(token) ? token : null;
}

/** The first "it" that has a word before it, and those words. @param {LiveTrace} trace */
export async function pronounIn(trace) {
  const [{ tokens }, spelt] = [trace.stacks[readerOf(trace)], await tokenForIt(trace)];
  const places = wordPlaces(trace);
  // "Italy" may start with the same token, and then the next one joins it.
  const joins = spelt === "it" ? /^##/ : /^\p{L}/u;
  const at = places
    .slice(1)
    .find((one) => tokens[one].toLowerCase() === spelt && !joins.test(tokens[one + 1] ?? ""));
  return at === undefined ? null : { at, before: places.filter((one) => one < at) };
}

/** The row of the predictions that is worth a look. @param {LiveTrace} trace @param {Predictions} predictions */
export function decidingRow(trace, { rows, stack }) {
  if (labelsText(trace)) return 0;
  if (classifies(trace) || stack === "encoder") {
    return maskPlace(trace, stack) ?? followed(trace).at;
  }
  if (!trace.stacks.encoder) return rows.length - 1;
  const leastSure = largest(range(rows.length), (row) => -(rows[row].candidates[0]?.p ?? 1));
  return indexIn(here.writes, rows.length, leastSure);
}

/**
 * What the model answers, in a few words. A single token or label has its probability or score.
 * Of a model that answers for every token, it is the answer `about` one.
 * @param {LiveTrace} trace @param {Outcome} outcome @returns {{text: string, p?: number, about?: string} | null}
 */
export function answerIn(trace, { output, marked, predictions }) {
  if (marked) return { text: marked[1] };
  if (output !== null) return { text: output };
  if (!predictions || findsSpans(trace)) return null;
  const [{ rows, stack }, at] = [predictions, decidingRow(trace, predictions)];
  const isForEach = !labelsText(trace) && (classifies(trace) || stack === "encoder");
  const [[best], about] = [rows[at].candidates, isForEach ? trace.stacks[stack].tokens[at] : ""];
  return best ? { text: best.token, p: best.p, about } : null;
}
