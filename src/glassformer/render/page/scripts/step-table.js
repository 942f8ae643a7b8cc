// The ways to find a step, as in steps/table.py. A name is only a key: what it says is in the fields.

/** @template {{name: string}} T @param {T[]} items @returns {Record<string, T>} */
export const byName = (items) => Object.fromEntries(items.map((one) => [one.name, one]));

export class StepTable {
  #all;

  /** @param {Pick<Description, "steps" | "parameters" | "sublayers">} about */
  constructor({ steps, parameters, sublayers }) {
    this.#all = steps;
    this.steps = byName(steps);
    this.parameters = byName(parameters);
    this.sublayers = byName(sublayers);
  }

  /** The steps that have all of the given fields. @param {Partial<Step>} fields */
  find(fields) {
    const keys = /** @type {(keyof Step)[]} */ (Object.keys(fields));
    return this.#all.filter((step) => keys.every((key) => step[key] === fields[key]));
  }

  /**
   * The step with that role in the same sublayer, embedder or head, if there is one
   * @param {Step} step @param {string} role
   */
  beside({ owner, part }, role) {
    return this.find({ owner, part, role }).at(0);
  }

  /** @param {StackName} stack @param {SublayerKind} [kind] */
  sublayersOf(stack, kind) {
    const all = Object.values(this.sublayers);
    return all.filter((one) => one.stack === stack && (!kind || one.kind === kind));
  }

  /** The residual stream as it enters the first layer, and as it leaves each. @param {StackName} stack */
  streams(stack) {
    const outputs = this.find({ role: "output", stack, part: "layer" });
    const last = new Map(outputs.map((step) => [step.layer, step]));
    return [...this.find({ role: "input", stack, part: "embedder" }), ...last.values()];
  }
}
