// From what the reader typed to the ids that each stack reads, as in tracing/text.py.
import { greedy } from "page/decoding.js";
import { range } from "page/dom.js";
import { InputError } from "page/tensors.js";

/** @typedef {import("page/live-model.js").LiveModel} LiveModel */

const END = "</s>";
const END_ID = 2; // in the tokenizers that glassformer learns

/** @param {LiveModel} model @param {number[]} ids */
export function requireFit({ facts: { mostTokens } }, ids) {
  if (!ids.length) throw new InputError("There is nothing to read. Type a text above.");
  if (ids.length <= mostTokens) return ids;
  throw new InputError(
    `The text has ${ids.length} tokens, and this page reads at most ${mostTokens}. Shorten it.`,
  );
}

/** @param {LiveModel} model @param {TraceRequest} request @returns {ModelInput} */
function readExample(model, { text, target, labels: typed }) {
  const { example } = model.facts;
  if (!example) throw new Error("This is no worked example.");
  const ids = { [model.stacks[0]]: requireFit(model, model.source.encode(text)) };
  if (example.target !== null) {
    const written = model.target.encode(target ?? example.target);
    ids.decoder = requireFit(model, [example.ids[0], ...written]);
  }
  if (!example.labels.length) return { ids, warnings: [] };
  const [read, own] = [ids[model.last], model.target.encode(example.labels.join(" "))];
  // For other tokens than the example's, an encoder is to name each, and a decoder the next.
  const usual = model.last === "encoder" ? read : [...read.slice(1), ...own.slice(-1)];
  const labels = typed === undefined ? null : model.target.encode(typed);
  if (labels?.length === read.length) return { ids, labels, warnings: [] };
  const unfit = `Your right answers are set aside: there must be one for each of ${read.length} tokens.`;
  return {
    ids,
    labels: `${read}` === `${example.ids}` ? own : usual,
    warnings: labels ? [unfit] : [],
  };
}

/** @param {LiveModel} model @param {string} text @param {string[]} around */
function chatIds({ source }, text, [before, after]) {
  const whole = before + text + after;
  if (!source.isOurs) return source.encode(whole);
  return whole
    .split(END)
    .flatMap((part) => [...source.encode(part), END_ID])
    .slice(0, -1);
}

/** Python hides these from a translator behind stand-ins. @param {LiveModel} model @param {string} text */
function unknownWords({ facts: { reading } }, text) {
  if (!reading.knownWords.length) return [];
  const known = new Set(reading.knownWords);
  const words = [...new Set(text.match(/(?<!['’])\b\p{L}{2,}/gu))];
  const unknown = words.filter((one) => !known.has(one.toLowerCase()));
  const listed = unknown.map((one) => `“${one}”`).join(", ");
  return listed ? [`This model has hardly met ${listed}, and may garble it.`] : [];
}

/** What the first stack reads. @param {LiveModel} model @param {TraceRequest} request @returns {ModelInput} */
export function readText(model, { text, context, chat }) {
  const [{ source }, { reading }] = [model, model.facts];
  const warnings = [];
  if (model.facts.model.kind === "translation") {
    const lines = text.split(/[\r\n]/).filter((one) => one.trim());
    if (lines.length > 1) warnings.push("Here the model reads all the lines as one text.");
    text = reading.prose ? lines.join(" ").normalize().trim() : lines.join("\n");
    warnings.push(...unknownWords(model, text));
  }
  if (context !== undefined && !(context.trim() && text.trim())) {
    throw new InputError("Type a question, and a context that holds its answer.");
  }
  if (!text) throw new InputError("There is nothing to read. Type a text above.");
  const hasTask = reading.tasks.some((one) => text.toLowerCase().startsWith(one.toLowerCase()));
  const first = [...reading.before, ...source.encode((hasTask ? "" : reading.prefix) + text)];
  const second = context === undefined ? [] : source.encode(context);
  const start = first.length + reading.between.length;
  const plain = [...first, ...reading.between, ...second, ...reading.after];
  const ids = requireFit(model, chat && reading.chat ? chatIds(model, text, reading.chat) : plain);
  if (source.unknown !== null && ids.includes(source.unknown)) {
    const label = source.labels[source.unknown];
    warnings.push(`The model's vocabulary lacks a part of the text, and reads it as ${label}.`);
  }
  if (model.facts.model.kind === "language" && !chat && text.endsWith(" ")) {
    const isAlone =
      source.labels[ids[ids.length - 1]] === "▁" &&
      Boolean(source.labels.some((one) => /^▁\p{L}/u.test(one)));
    if (isAlone)
      warnings.push("The text ends in a space, which this model writes as part of the next word.");
  }
  const found = { ids: { [model.stacks[0]]: ids }, warnings };
  if (!second.length) return found;
  const hasSegments = model.table.find({ role: "segment" }).length > 0;
  const segments = hasSegments ? ids.map((_, at) => Number(at >= start)) : undefined;
  return { ...found, segments, context: range(second.length, start) };
}

/**
 * An encoder–decoder's decoder reads what it writes under the changes. That may be much like `earlier`.
 * @param {LiveModel} model @param {TraceRequest} request @param {number[]} earlier @returns {Promise<ModelInput>}
 */
export async function read(model, request, earlier) {
  model.check(request.changes);
  if (model.facts.example) return readExample(model, request);
  const found = readText(model, request);
  const [{ encoder }, { start_id, end_ids }] = [found.ids, model.facts.decoding];
  if (start_id === null) return found;
  const writes = model.facts.model.kind === "translation";
  const labels = writes ? await greedy(model, encoder, request.changes, earlier) : undefined;
  if (labels && !end_ids.includes(labels[labels.length - 1])) {
    found.warnings.push(`The translation was cut at its limit of ${labels.length} tokens.`);
  }
  return {
    ...found,
    ids: { encoder, decoder: [start_id, ...(labels ?? encoder).slice(0, -1)] },
    labels,
  };
}
