// The pieces of the tour's sentences, and its controls. The visitor's text stays text, and keeps its own direction.
import { adjust, go, here } from "page/address.js";
import { digits } from "page/digits.js";
import { button, h, menu, tokenText } from "page/dom.js";
import { cosineText, percent } from "page/outcome.js";
import { answerIn, bare, followed, wordPlaces } from "page/tour-facts.js";

const LONGEST_QUOTE = 70; // characters

/** A sentence with elements in it. @param {TemplateStringsArray} texts @param {Part[]} parts @returns {Part} */
export const words = (texts, ...parts) => texts.map((text, n) => [text, parts[n]]);

/** @param {string} token */
export const named = (token) => h("mark", tokenText(token));

/** With `end`, it ends a sentence, unless the text has done so. @param {string} text */
export function quoted(text, end = "") {
  const signs = [...text];
  const start = signs.length > LONGEST_QUOTE ? `${signs.slice(0, LONGEST_QUOTE).join("")}…` : text;
  return ["“", h("bdi", start), "”", !/[.!?…]$/.test(start) && end];
}

/** @param {Part[]} items @returns {Part} */
export const listed = (items) =>
  items.map((one, n) => [n > 0 && (n < items.length - 1 ? ", " : " and "), one]);

/** @param {{values: number[], decimals: number}} row */
export const firstNumbers = ({ values, decimals }) =>
  `${values
    .slice(0, 3)
    .map((one) => digits(one, decimals))
    .join(", ")}, …`;

// On a phone the box is seldom in sight, so most things can be tried from the tour itself.

/** A button that types a text. With the same `key`, it keeps the focus under another label. @param {string} text */
export const offer = (text, label = `“${text}”`, key = label) =>
  button(label, () => go({ ...here, text, written: null }), `offer ${key}`);

/** Each token once, as a menu's options. @param {string[]} tokens */
export const optionsOf = (tokens) => [...new Set(tokens)].map((token) => [token, bare(token)]);

/** @param {LiveTrace} trace */
export function tokenMenu(trace) {
  const { stack, token } = followed(trace);
  const tokens = wordPlaces(trace).map((at) => trace.stacks[stack].tokens[at]);
  return menu("Token", optionsOf(tokens), token, (follows) => adjust({ follows }));
}

/** The probability of a candidate, or its score if the model gives none. @param {LiveTrace} trace @param {number} p */
export const chance = ({ about }, p) =>
  about.predictions?.step === "logits" ? `a score of ${digits(p, 3)}` : percent(p);

/** @param {{about?: string}} answer @returns {Part} */
export const theAnswer = ({ about }) => ["answer", about && [" for ", named(about)]];

/** What the visitor's changes did to the answer, if there are any. @param {LiveTrace} trace @returns {Part} */
export function effect(trace) {
  const { original, vector } = trace.about;
  if (!original) return null;
  if (vector && original.vector) {
    return `The text's vector now has a likeness of ${cosineText(vector, original.vector)} to the original, where 1 is the same direction.`;
  }
  const [now, before] = [answerIn(trace, trace.about), answerIn(trace, original)];
  if (!now || !before) return "All that follows has been computed again.";
  if (now.text !== before.text) {
    return words`Now the ${theAnswer(now)} is ${quoted(bare(now.text))} instead of ${quoted(bare(before.text), ".")}`;
  }
  const [was, is] = [before.p ?? original.chance, now.p ?? original.changedChance];
  const sizes = was !== null && is !== null && [was, is].map((p) => chance(trace, p));
  return [
    words`The ${theAnswer(now)} is the same`,
    sizes && `, with ${sizes[0]} before and ${sizes[1]} now`,
    ".",
  ];
}
