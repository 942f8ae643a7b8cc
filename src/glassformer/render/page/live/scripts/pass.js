// One forward pass with all its steps, and what description.py and summaries.py would say of it.
import { rounded } from "page/digits.js";
import { range, sum } from "page/dom.js";
import { shapeOf } from "page/onnx-graph.js";
import { dot, fits, highest, lengthOf, logProbabilities, rowsOf } from "page/tensors.js";
import { visible } from "page/tokenizer.js";

/** @typedef {import("page/live-model.js").LiveModel} LiveModel */

const LISTED = 8;
/** By embedding table @type {WeakMap<Tensor, {rows: Tensor["values"][], lengths: number[], near: Map<number, number[][]>}>} */
const neighbours = new WeakMap();

/** The ids whose embeddings have the highest cosines with this one's, and those. @param {Tensor} table @param {number} size @param {number} id */
function nearestTo(table, size, id) {
  if (!neighbours.has(table)) {
    const rows = rowsOf(table);
    neighbours.set(table, { rows, lengths: rows.map(lengthOf), near: new Map() });
  }
  const { rows, lengths, near } = /** @type {NonNullable<ReturnType<typeof neighbours.get>>} */ (
    neighbours.get(table)
  );
  if (!near.has(id)) {
    const cosines = range(size).map((n) => dot(rows[n], rows[id]) / lengths[n] / lengths[id] || 0);
    const best = highest(cosines, LISTED + 1).filter((n) => n !== id);
    near.set(
      id,
      best.slice(0, LISTED).map((n) => [n, rounded(cosines[n], 3)]),
    );
  }
  return near.get(id) ?? [];
}

/** For each row, ln p of its label. @param {Tensor} logits @param {number[]} labels */
export const logsOf = (logits, labels) =>
  rowsOf(logits).map((row, n) => logProbabilities(row)[labels[n]]);

export class Pass {
  /** @param {LiveModel} model @param {TraceRequest} request @param {ModelInput} input @param {Tensors} steps */
  constructor(model, request, input, steps) {
    this.model = model;
    this.request = request;
    this.input = input;
    this.steps = steps;
    this.weights = model.weightsUnder(request.changes);
  }

  /** The rows that hold markers. @param {string} stack */
  specialPlaces(stack) {
    const { markers } = this.model.tokenizerOf(stack);
    return this.input.ids[stack].flatMap((id, at) => (markers.has(id) ? [at] : []));
  }

  /** Those of the sample's settings that depend on the text are replaced. @param {Step["settings"]} settings @param {string} stack */
  settingsFor(settings, stack) {
    const [{ mostTokens, buckets }, { labels = [] }] = [this.model.facts, this.input];
    const ids = this.input.ids[stack];
    const now = {
      rows: ids.length,
      ids,
      segment_ids: this.#segments(stack),
      buckets: buckets[stack]?.slice(mostTokens - ids.length, mostTokens + ids.length - 1),
      right: labels,
      predicted: labels.length,
    };
    return {
      ...settings,
      ...Object.fromEntries(Object.entries(now).filter(([x]) => x in settings)),
    };
  }

  /** A step or a gradient of the sample, as it is in this pass. @param {Step} step @returns {Step} */
  fitted(step) {
    const edited = this.request.changes.some(([name]) => name === step.name);
    const settings = this.settingsFor(step.settings, step.stack);
    return { ...step, shape: shapeOf(step, this.input), settings, edited };
  }

  /** @param {string} stack */
  #segments(stack) {
    return (stack === "encoder" && this.input.segments) || this.input.ids[stack].map(() => 0);
  }

  /** @param {StackName} stack @returns {Stack} */
  #stack(stack) {
    const [{ facts, table }, { labels, size }] = [this.model, this.model.tokenizerOf(stack)];
    const [ids, [lookup]] = [this.input.ids[stack], table.find({ stack, role: "embedding" })];
    const embeddings = this.weights[facts.parameters[lookup.operands[0]].weight];
    const isZero = stack === "decoder" ? facts.about.config.zero_start_id : null;
    return {
      ids,
      noun: "token",
      tokens: ids.map((id) => labels[id]),
      special: this.specialPlaces(stack),
      segments: this.#segments(stack),
      nearest: ids.map((id) =>
        id === isZero
          ? []
          : nearestTo(embeddings, size, id).map(([n, cosine]) => [labels[n], cosine]),
      ),
    };
  }

  /** What the columns of the logits are called */
  get columns() {
    const { labels } = this.model.facts.about;
    return labels.length ? labels : this.model.target.labels;
  }

  /** @returns {Predictions | null} */
  #predictions() {
    const { predictions, labels: classes } = this.model.facts.about;
    if (!predictions) return null;
    const ids = this.input.ids[predictions.stack];
    const own = predictions.stack === "decoder" ? ids.slice(1) : ids;
    const actual = classes.length ? [] : (this.input.labels ?? own);
    const rows = rowsOf(this.steps[predictions.step]).map((row, n) => {
      const taken = n < actual.length ? [actual[n]] : [];
      const listed = row.every(Number.isFinite) ? new Set([...highest(row, LISTED), ...taken]) : [];
      const candidates = [...listed].map((id) => ({
        id,
        token: this.columns[id],
        p: rounded(row[id], predictions.decimals),
      }));
      return { id: actual[n] ?? null, token: this.columns[actual[n]] ?? null, candidates };
    });
    return { ...predictions, rows };
  }

  /** The rows of the likeliest answer in the context, as `best_span` finds them */
  #span() {
    const { context } = this.input;
    if (!context) return null;
    const [logits, { longestAnswer }] = [rowsOf(this.steps.logits), this.model.facts.reading];
    const spans = context.flatMap((first, n) =>
      context.slice(n, n + longestAnswer).map((last) => [first, last]),
    );
    const scores = spans.map(([first, last]) => logits[first][0] + logits[last][1]);
    const [first, last] = spans[highest(scores, 1)[0]];
    const ids = context.map((row) => this.input.ids.encoder[row]);
    /** @param {number} end */
    const upTo = (end) => visible(this.model.source.decode(ids.slice(0, end - context[0])));
    const [whole, to] = [upTo(Infinity), upTo(last + 1).length];
    const text = whole.slice(upTo(first).length, to).trimStart();
    const marked = [whole.slice(0, to - text.length), text, whole.slice(to)];
    return { text, tokens: range(last - first + 1, first), marked };
  }

  /** @returns {Outcome} */
  outcome() {
    const [{ facts, target }, { labels, ids }] = [this.model, this.input];
    const { config, steps } = facts.about;
    const written = facts.example ? ids.encoder && ids.decoder : labels;
    const isVector = config.headless && config.pooling !== "none";
    const last = this.steps[steps[steps.length - 1].name];
    return {
      output: written ? visible(target.decode(written).replaceAll("\ufffd", "⁇")) : null,
      predictions: this.#predictions(),
      chance: labels ? Math.exp(sum(logsOf(this.steps.logits, labels))) : null,
      vector: isVector ? Array.from(last.values) : null,
      marked: this.#span()?.marked ?? null,
    };
  }

  /** @returns {Omit<LiveDescription, "held" | "original">} */
  describe() {
    const [{ facts, table, stacks, target }, { text, context, changes }] = [
      this.model,
      this.request,
    ];
    const { labels, warnings } = this.input;
    const outcome = this.outcome();
    const idle = changes
      .filter(([name, place]) => name in table.steps && !fits(this.steps[name].shape, place))
      .map(([name]) => `The change in ${name} does nothing, as this input has no such place.`);
    const names = labels?.map((id) => target.labels[id]).join(" ") ?? null;
    return {
      ...facts.about,
      ...outcome,
      text: visible(context === undefined ? text : `${text} | ${context}`),
      stacks: Object.fromEntries(stacks.map((stack) => [stack, this.#stack(stack)])),
      steps: facts.about.steps.map((step) => this.fitted(step)),
      answer: this.#span(),
      backward: null,
      views: [],
      notice: "",
      words: {},
      warnings: [...warnings, ...idle],
      canChangeWeights: this.model.canChangeWeights,
      given: facts.example && { target: outcome.output, labels: names },
    };
  }
}
