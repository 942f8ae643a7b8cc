// A model in the worker: its facts, its tokenizers, its graph, and its weights as the reader has set them.
import { editsFor } from "page/onnx-graph.js";
import { StepTable } from "page/step-table.js";
import { fits, InputError, offsetOf, rowsOf } from "page/tensors.js";

const LARGEST = 1e6; // as in tracing/cells.py
const MOST_TO_COPY = 20_000_000; // parameters

export class LiveModel {
  #graph;
  #weights;
  /** The weights with the latest changes, and those as JSON @type {[string, Tensors]} */
  #changed;

  /**
   * @param {Facts} facts @param {import("page/tokenizer.js").Tokenizer[]} tokenizers
   * @param {import("page/onnx-graph.js").Graph} graph @param {Tensors} weights
   */
  constructor(facts, tokenizers, graph, weights) {
    this.#graph = graph;
    this.#weights = weights;
    this.#changed = ["[]", weights];
    this.facts = facts;
    this.table = new StepTable(facts.about);
    this.stacks = /** @type {StackName[]} */ (Object.keys(facts.about.stacks));
    this.last = this.stacks[this.stacks.length - 1];
    this.source = tokenizers[0];
    this.target = tokenizers[tokenizers.length - 1];
    this.canChangeWeights = facts.about.parameterCount <= MOST_TO_COPY;
  }

  /** @param {string} stack */
  tokenizerOf(stack) {
    return stack === this.last ? this.target : this.source;
  }

  /** An address may hold anything. @param {Change[]} changes */
  check(changes) {
    for (const [name, place, value] of changes) {
      const step = Object.hasOwn(this.table.steps, name) && this.table.steps[name];
      const isWeight = this.canChangeWeights && Object.hasOwn(this.facts.parameters, name);
      if (step ? ["ids", "probabilities"].includes(step.role) : !isWeight) {
        throw new InputError(`This model has no “${name.slice(0, 200)}” that can be changed.`);
      }
      const { axes } = step || this.table.parameters[name];
      const isHead = step && step.role === "heads" && place.length === 1;
      const isPlace = place.every((at) => Number.isInteger(at) && at >= 0);
      if (!isPlace || !(isHead || place.length === axes.length)) {
        throw new InputError(`${name} has no place [${place.join(", ")}].`);
      }
      if (!(Math.abs(value) <= LARGEST)) {
        throw new InputError(`A number must be within ±1,000,000, not ${value}.`);
      }
      const { experts } = this.facts.about.config;
      const isExpert = Number.isInteger(value) && value >= 0 && value < experts;
      if (step && step.operation === "top" && !isExpert) {
        throw new InputError(`An expert is one of 0 to ${experts - 1}, not ${value}.`);
      }
      const [query, key] = place.slice(-2);
      if (step && step.keyStack === "decoder" && axes.at(-1) === "key" && key > query) {
        throw new InputError(
          "That key comes after its query: while the model writes, it is not there.",
        );
      }
    }
  }

  /** @param {Change[]} changes */
  weightsUnder(changes) {
    const own = changes.filter(([name]) => name in this.facts.parameters);
    if (!own.length) return this.#weights;
    if (JSON.stringify(own) !== this.#changed[0]) {
      this.#changed = [JSON.stringify(own), this.withCells(this.#weights, own)];
    }
    return this.#changed[1];
  }

  /** A copy of the weights in which these cells are set. @param {Tensors} weights @param {Change[]} cells */
  withCells(weights, cells) {
    const copy = { ...weights };
    for (const [name, place, value] of cells) {
      const { weight, transposed } = this.facts.parameters[name];
      const { shape, values } = weights[weight];
      const at = transposed ? [...place.slice(0, -2), ...place.slice(-2).reverse()] : place;
      if (!fits(shape, at)) throw new InputError(`${name} has no place [${place.join(", ")}].`);
      if (copy[weight] === weights[weight]) copy[weight] = { shape, values: values.slice() };
      copy[weight].values[offsetOf(shape, at)] = value;
    }
    return copy;
  }

  /** As the equations use it: x · W. @param {Tensors} weights @param {string} name @returns {Tensor} */
  parameter(weights, name) {
    const { weight, transposed } = this.facts.parameters[name];
    if (!transposed) return weights[weight];
    const { shape, values } = weights[weight];
    const [[height, width], turned] = [shape.slice(-2), values.slice()];
    rowsOf(weights[weight]).forEach((row, n) => {
      const start = Math.floor(n / height) * height * width + (n % height);
      for (let col = 0; col < width; col++) turned[start + col * height] = row[col];
    });
    return { shape: [...shape.slice(0, -2), width, height], values: turned };
  }

  /**
   * The named steps of a pass with the reader's changes
   * @param {Inputs} inputs @param {Change[]} changes @param {string[]} names
   * @param {{weights?: Tensors, edits?: Tensors}} [instead] other weights, or steps that are given whole
   */
  run(inputs, changes, names, { weights = this.weightsUnder(changes), edits = {} } = {}) {
    const all = { ...editsFor(changes, this.table.steps, inputs), ...edits };
    return this.#graph.run(weights, inputs, all, names);
  }
}
