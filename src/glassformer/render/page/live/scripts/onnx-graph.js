// The model: the graph that checkpoints/onnx_graph.py exports, and ONNX Runtime, which runs it.
import { range } from "page/dom.js";
import { fits, offsetOf, sizeOf } from "page/tensors.js";

const MOST_SESSIONS = 3; // of the weights as they came, as changed, and after a step of training

/** @param {number} bits */
function fromHalf(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - 15);
}
const HALVES = Float32Array.from(range(1 << 16), fromHalf);

/** A weight's numbers, from the file that holds them. @param {ArrayBuffer} buffer @param {string} type */
export function widened(buffer, type) {
  if (type === "float64") return new Float64Array(buffer);
  if (type === "float32") return new Float32Array(buffer);
  const narrow = new Uint16Array(buffer);
  const wide = new Float32Array(narrow.length);
  const bits = new Uint32Array(wide.buffer);
  if (type === "bfloat16") for (let n = 0; n < wide.length; n++) bits[n] = narrow[n] << 16;
  else for (let n = 0; n < wide.length; n++) wide[n] = HALVES[narrow[n]];
  return wide;
}

/** @param {Step} step @param {Inputs} inputs */
export function shapeOf({ axes, shape, stack, keyStack }, { ids }) {
  /** @type {Record<string, StackName>} */
  const stacks = { token: stack, query: stack, key: keyStack };
  return axes.map((axis, n) => (axis in stacks ? ids[stacks[axis]].length : shape[n]));
}

/** Each is NaN where its step stays as it is. @param {Change[]} changes @param {Record<string, Step>} steps @param {Inputs} inputs */
export function editsFor(changes, steps, inputs) {
  /** @type {Tensors} */
  const edits = {};
  for (const [name, place, value] of changes.filter(([name]) => name in steps)) {
    const shape = shapeOf(steps[name], inputs);
    edits[name] ??= { shape, values: new Float64Array(sizeOf(shape)).fill(Number.NaN) };
    const [start, count] = [offsetOf(shape, place), sizeOf(shape.slice(place.length))];
    if (fits(shape, place)) edits[name].values.fill(value, start, start + count);
  }
  return edits;
}

export class Graph {
  #runtime;
  #file;
  /** By their weights, the latest used last @type {Map<Tensors, Session>} */
  #sessions = new Map();

  /** @param {Runtime} runtime @param {Uint8Array} file */
  constructor(runtime, file) {
    this.#runtime = runtime;
    this.#file = file;
  }

  /** @param {Tensors} weights */
  async sessionFor(weights) {
    const externalData = Object.entries(weights).map(([path, { values }]) => ({
      path,
      data: new Uint8Array(values.buffer),
    }));
    const session =
      this.#sessions.get(weights) ??
      (await this.#runtime.InferenceSession.create(this.#file, { externalData }));
    this.#sessions.delete(weights);
    this.#sessions.set(weights, session);
    for (const [old, unused] of [...this.#sessions].slice(0, -MOST_SESSIONS)) {
      this.#sessions.delete(old);
      await unused.release();
    }
    return session;
  }

  /**
   * One forward pass, which gives the named steps
   * @param {Tensors} weights @param {Inputs} inputs @param {Tensors} edits @param {string[]} names
   * @returns {Promise<Tensors>}
   */
  async run(weights, { ids, segments }, edits, names) {
    const [session, { Tensor }] = [await this.sessionFor(weights), this.#runtime];
    const first = ids.encoder ?? ids.decoder;
    const rows = { ids: first, target_ids: ids.decoder, segments: segments ?? first.map(() => 0) };
    /** @type {Record<string, object>} */
    const given = {};
    for (const [name, row = []] of Object.entries(rows)) {
      given[name] = new Tensor("int64", BigInt64Array.from(row, BigInt), [1, row.length]);
    }
    for (const [name, { shape, values }] of Object.entries(edits)) {
      given[`edit.${name}`] = new Tensor("float64", Float64Array.from(values), [1, ...shape]);
    }
    const none = new Tensor("float64", Float64Array.of(Number.NaN), []);
    const feeds = Object.fromEntries(session.inputNames.map((one) => [one, given[one] ?? none]));
    const outputs = Object.entries(await session.run(feeds, names)).map(
      ([name, { dims, data }]) => {
        const values = data instanceof BigInt64Array ? Float64Array.from(data, Number) : data;
        return [name, { shape: dims.slice(1), values }];
      },
    );
    return Object.fromEntries(outputs);
  }
}
