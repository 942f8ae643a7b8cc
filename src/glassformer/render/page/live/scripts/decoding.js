// Choosing the next token from the logits, as in inference/: the likeliest, or a drawn one.
import { range } from "page/dom.js";
import { highest, logProbabilities, rowsOf } from "page/tensors.js";
import { visible } from "page/tokenizer.js";

/** @typedef {import("page/live-model.js").LiveModel} LiveModel */

const LISTED = 10;

/**
 * A copy, without the tokens that the model's settings forbid after `ids`
 * @param {Decoding} decoding @param {Tensor["values"]} logits @param {number[]} ids @param {number} written
 */
function constrained(decoding, logits, ids, written) {
  const { first_id, repetition_penalty: penalty, no_repeat_ngram: size } = decoding;
  if (first_id !== null && !written)
    return logits.map((_, id) => (id === first_id ? 0 : -Infinity));
  const scores = logits.slice();
  for (const id of new Set(ids)) scores[id] *= scores[id] < 0 ? penalty : 1 / penalty;
  const starts = range(size && Math.max(0, ids.length - size + 1));
  const sequences = [...starts.map((at) => ids.slice(at, at + size)), ...decoding.banned_sequences];
  const isShort = written < decoding.min_tokens || ids.length < decoding.min_length;
  const banned = [
    ...sequences
      .filter((one) =>
        one.slice(0, -1).every((id, n) => id === ids[ids.length - one.length + 1 + n]),
      )
      .map((one) => one[one.length - 1]),
    ...(isShort ? decoding.end_ids : []),
    ...(written === (first_id === null ? 0 : 1) ? decoding.banned_first_ids : []),
    ...decoding.banned_ids,
  ];
  for (const id of banned) scores[id] = -Infinity;
  return scores;
}

/** @param {LiveModel} model @param {number[]} source */
function outputLimit({ facts: { decoding, mostTokens } }, source) {
  const asked = decoding.max_tokens || Math.max(0, (decoding.max_length ?? 0) - 1);
  const usual = Math.max(3 * source.length, decoding.min_tokens, decoding.min_length);
  const limit = Math.min(asked || usual + decoding.spare_tokens, mostTokens);
  return { limit, keepsLastPlace: decoding.end_at_limit && limit > 1 };
}

/**
 * An encoder–decoder's likeliest token, again and again.
 *
 * One pass gives the logits after every token that it reads. So each pass also reads how the
 * `earlier` output went on, and keeps as much of that as the model would have chosen itself.
 * @param {LiveModel} model @param {number[]} source @param {Change[]} changes @param {number[]} earlier
 */
export async function greedy(model, source, changes, earlier) {
  const [{ decoding }, { limit, keepsLastPlace }] = [model.facts, outputLimit(model, source)];
  const ids = [Number(decoding.start_id)];
  for (;;) {
    const latest = ids[ids.length - 1];
    const near = earlier.indexOf(latest, Math.max(0, ids.length - 4));
    const guess =
      ids.length === 1 || near >= 0 ? earlier.slice(ids.length === 1 ? 0 : near + 1) : [];
    const decoder = [...ids, ...guess].slice(0, limit);
    const { logits } = await model.run({ ids: { encoder: source, decoder } }, changes, ["logits"]);
    for (const row of rowsOf(logits).slice(ids.length - 1)) {
      const [best] = highest(constrained(decoding, row, ids, ids.length - 1), 1);
      if (decoding.end_ids.includes(best)) return [...ids.slice(1), best];
      if (ids.length === limit) return [...ids.slice(1), ...(keepsLastPlace ? [] : [best])];
      if (ids.push(best) > decoder.length || best !== decoder[ids.length - 1]) break;
    }
  }
}

/** softmax(scores / temperature), kept to the top p of the mass. @param {Tensor["values"]} scores @param {number} temperature @param {number} top_p */
function chancesOf(scores, temperature, top_p) {
  const [best] = highest(scores, 1);
  if (!temperature) return scores.map((_, id) => Number(id === best));
  const chances = logProbabilities(scores, temperature).map(Math.exp);
  if (top_p >= 1) return chances;
  let mass = 0;
  for (const id of range(chances.length).sort((a, b) => chances[b] - chances[a])) {
    if (mass >= top_p) chances[id] = 0;
    mass += chances[id];
  }
  return chances.map((one) => one / mass);
}

/**
 * One step of a language model, as api/playground/writing.py describes it
 * @param {LiveModel} model @param {number[]} given @param {Tensor["values"]} logits after all that is written
 * @param {{of: TraceRequest, written: number[], temperature: number, top_p: number}} request
 * @returns {Omit<NextToken, "warnings"> & {given: number[]}}
 */
export function nextToken(model, given, logits, { of, written, temperature, top_p }) {
  const [{ target }, { decoding }] = [model, model.facts];
  const own = logProbabilities(logits);
  const scores = constrained(decoding, logits, [...given, ...written], written.length);
  const chances = chancesOf(scores.subarray(0, target.size), temperature, top_p);
  let left = Math.random();
  const drawn = chances.findIndex((one) => {
    left -= one;
    return one > 0 && left < 0;
  });
  const before = of.chat ? [] : given;
  const text = target.decode([...before, ...written]).slice(target.decode(before).length);
  /** @param {number} id */
  const described = (id) => ({ id, token: target.labels[id] });
  const listed = highest(scores.subarray(0, target.size), LISTED);
  return {
    given,
    text: visible(text),
    written: written.map(described),
    ended: decoding.end_ids.includes(written[written.length - 1]),
    candidates: listed.map((id) => ({
      ...described(id),
      p: Math.exp(own[id]),
      chance: chances[id],
    })),
    kept: chances.filter(Boolean).length,
    drawn: drawn < 0 ? listed[0] : drawn,
  };
}
