// The worker's answers to the playground's scripts, as api/playground/explorer.py gives them.
import { goBackward } from "page/backward-pass.js";
import { nextToken } from "page/decoding.js";
import { sum } from "page/dom.js";
import { lensOf } from "page/lens.js";
import { logsOf, Pass } from "page/pass.js";
import { arraysOf, largeParameters, lineOf } from "page/pass-arrays.js";
import { read, readText, requireFit } from "page/reading.js";
import { InputError, rowsOf } from "page/tensors.js";

/** @typedef {{of: TraceRequest, names: string[], backward?: boolean}} ArraysRequest */

const MOST_PASSES = 4; // the reader's, its original, and two to compare

/** A method answers the route of its name. */
export class Routes {
  #model;
  /** By their requests, the latest used last @type {Map<string, Pass>} */
  #passes = new Map();
  /** @type {WeakMap<Pass, Awaited<ReturnType<typeof goBackward>>>} */
  #backward = new WeakMap();

  /** @param {import("page/live-model.js").LiveModel} model */
  constructor(model) {
    this.#model = model;
  }

  about() {
    const { model } = this.#model.facts;
    const lacks = [
      "translate",
      "train",
      "heads",
      "patch",
      "save",
      ...(model.kind === "language" ? [] : ["write"]),
    ];
    return { models: [model], lacks, trained: [], trouble: null };
  }

  /** @param {ArraysRequest} request */
  async trace({ of, names, backward }) {
    const plain = of.changes.length > 0 && (await this.#pass({ ...of, changes: [] }));
    const pass = await this.#pass(of);
    const back = backward ? await this.#goBackward(pass) : null;
    const makers = { ...arraysOf(pass), ...back?.arrays };
    const about = {
      ...pass.describe(),
      backward: back?.about,
      held: Object.keys(makers),
      large: largeParameters(pass),
      original: plain ? { ...plain.outcome(), changedChance: await this.#chance(plain, of) } : null,
    };
    const held = names.filter((name) => name in makers);
    return { about, arrays: Object.fromEntries(held.map((name) => [name, makers[name]()])) };
  }

  /** @param {ArraysRequest} request */
  async arrays({ of, names }) {
    const pass = await this.#pass(of);
    const makers = arraysOf(pass);
    if (this.#model.facts.model.hasLoss && names.some((name) => !(name in makers))) {
      Object.assign(makers, (await this.#goBackward(pass)).arrays);
    }
    return Object.fromEntries(names.map((name) => [name, makers[name]?.() ?? lineOf(pass, name)]));
  }

  /** Every digit of every step, and of a worked example's gradients. @param {{of: TraceRequest}} request */
  async exact({ of }) {
    const pass = await this.#pass(of);
    const back = this.#model.facts.model.hasLoss ? await this.#goBackward(pass) : null;
    return { steps: pass.steps, gradients: back?.gradients };
  }

  /** @param {{of: TraceRequest, word?: string}} request */
  async lens({ of, word }) {
    return { explanation: await lensOf(await this.#pass(of), word), warnings: [] };
  }

  /** @param {Parameters<typeof nextToken>[3]} request */
  async step(request) {
    const [model, { of, written }] = [this.#model, request];
    model.check(of.changes);
    const { ids, warnings } = readText(model, of);
    const unknown = written.find((id) => !(id in model.target.labels));
    if (unknown !== undefined) throw new InputError(`There is no token ${unknown}.`);
    const decoder = requireFit(model, [...ids.decoder, ...written]);
    const { logits } = await model.run({ ids: { decoder } }, of.changes, ["logits"]);
    return {
      ...nextToken(model, ids.decoder, rowsOf(logits)[decoder.length - 1], request),
      warnings,
    };
  }

  /** @param {TraceRequest} request */
  async #pass(request) {
    const [model, key] = [this.#model, JSON.stringify(request)];
    let pass = this.#passes.get(key);
    if (!pass) {
      const input = await read(
        model,
        request,
        [...this.#passes.values()].at(-1)?.input.labels ?? [],
      );
      const steps = await model.run(input, request.changes, model.facts.about.shown);
      pass = new Pass(model, request, input, steps);
    }
    this.#passes.delete(key);
    this.#passes.set(key, pass);
    for (const old of [...this.#passes.keys()].slice(0, -MOST_PASSES)) this.#passes.delete(old);
    return pass;
  }

  /** @param {Pass} pass */
  async #goBackward(pass) {
    const found = this.#backward.get(pass) ?? (await goBackward(pass));
    this.#backward.set(pass, found);
    return found;
  }

  /** The probability, under the request's changes, of all that the plain pass wrote. @param {Pass} plain @param {TraceRequest} request */
  async #chance({ input }, { changes }) {
    if (!input.labels) return null;
    const { logits } = await this.#model.run(input, changes, ["logits"]);
    return Math.exp(sum(logsOf(logits, input.labels)));
  }
}
