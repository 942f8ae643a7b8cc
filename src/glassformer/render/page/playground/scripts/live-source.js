// A trace whose arrays come from the server as they are needed.
import { TraceEditor } from "page/editor.js";
import { labelsFrom, numbersFrom } from "page/packed.js";
import { ask, latestFew } from "page/server.js";
import { StepTable } from "page/step-table.js";
import { Trace } from "page/trace.js";

const MOST_NUMBERS = 60_000_000; // of eight bytes each

const traces = latestFew();
/** The arrays of all traces, the latest used last @type {Map<string, {array: Promise<any>, size: number}>} */
const unpacked = new Map();
/** The arrays that the view on the screen reads. The next text's view will want the same. */
let wanted = new Set();

/** @template {Numbers | string[]} T @param {string} key @param {() => Promise<T>} load @returns {Promise<T>} */
function cached(key, load) {
  const known = unpacked.get(key);
  const entry = known ?? { array: load(), size: 0 };
  unpacked.delete(key);
  unpacked.set(key, entry);
  if (known) return entry.array;
  return entry.array.then(
    (array) => {
      entry.size = Array.isArray(array) ? array.length : (array.values?.length ?? 0); // or an answer
      let total = 0;
      for (const [other, { size }] of [...unpacked].reverse()) {
        total += size;
        if (total > MOST_NUMBERS) unpacked.delete(other);
      }
      return array;
    },
    (error) => {
      unpacked.delete(key);
      throw error;
    },
  );
}

/** @param {TraceRequest} of @param {LiveDescription} about @param {StepTable} table @param {Arrays} sent @returns {Source} */
function liveSource(of, about, { parameters }, sent) {
  const [held, pass] = [new Set(about.held), JSON.stringify(of)];
  const hasOwnWeights = !of.changes.some(([name]) => name in parameters);
  /** @type {{names: string[], arrays: Promise<Arrays>} | null} */
  let batch = null;

  /** All that is asked for at one time goes in one request. @param {string} name */
  async function fetched(name) {
    if (!batch) {
      /** @type {string[]} */
      const names = [];
      const arrays = new Promise((done) => setTimeout(done)).then(() => {
        batch = null;
        return ask("arrays", { of, names });
      });
      batch = { names, arrays };
    }
    batch.names.push(name);
    return (await batch.arrays)[name];
  }

  /** @template {Numbers | string[]} T @param {string} name @param {(entry: Arrays[string], blob: string) => Promise<T>} unpack */
  function load(name, unpack) {
    // A table of positions is cut to the text. No other parameter changes with it.
    const [base, part] = name.split("#");
    const isFixed = hasOwnWeights && parameters[base]?.axes.includes("position") === false;
    const lasts = part === "vocabulary" || isFixed;
    return cached(`${lasts ? of.model : pass} ${name}`, async () => {
      const entry = sent[name] ?? (await fetched(name));
      delete sent[name];
      return entry.blob ? unpack(entry, entry.blob) : /** @type {any} */ (entry); // from a worker
    });
  }

  return {
    describe: async () => about,
    holds: (name) => held.has(name),
    numbers: (name) => load(name, numbersFrom),
    labels: (name) => load(name, (_, blob) => labelsFrom(blob)),
  };
}

class Live extends Trace {
  #source;

  /** @param {Model} model @param {TraceRequest} request @param {{about: LiveDescription, arrays: Arrays}} sent */
  constructor(model, request, { about, arrays }) {
    const table = new StepTable(about);
    const source = liveSource(request, about, table, arrays);
    super(source, about);
    this.#source = source;
    this.editor = new TraceEditor(table);
    this.about = { ...about, hasLoss: model.hasLoss };
    this.model = model;
    this.request = request;
  }

  /** A saved page's trace keeps all that it has unpacked, which here could be gigabytes. @override @param {string} name */
  numbers(name) {
    if (name.split("#")[0] in this.steps) wanted.add(name);
    return this.#source.numbers(name);
  }
}

export const stepsOnScreen = () => [...wanted];

/** @param {Model} model @param {TraceRequest} of @returns {Promise<LiveTrace>} */
export function liveTrace(model, of, backward = false) {
  const names = [...wanted];
  wanted = new Set();
  const asked = { of, backward };
  return traces(asked, async () => new Live(model, of, await ask("trace", { ...asked, names })));
}
