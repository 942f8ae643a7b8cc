// A trace whose arrays come from the server as they are needed.
import { editor } from "page/editor.js";
import { labelsFrom, numbersFrom } from "page/packed.js";
import { ask, latestFew } from "page/server.js";
import { Trace } from "page/trace.js";

const traces = latestFew();
/** The arrays that the view on the screen reads. The next text's view will want the same. */
let wanted = new Set();
/** Of one model: what no text changes */
let lasting = { model: "", arrays: new Map() };

/** @param {TraceRequest} of @param {LiveDescription} about @param {Arrays} sent @returns {Source} */
function liveSource(of, about, sent) {
  const [held, steps] = [new Set(about.held), new Set(about.shown)];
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

  /** @template T @param {string} name @param {(entry: Arrays[string], blob: string) => Promise<T>} unpack @returns {Promise<T>} */
  async function load(name, unpack) {
    // The table of positions is cut to the text.
    const lasts = !steps.has(name.split("#")[0]) && !name.endsWith(".P");
    if (lasting.model !== of.model) lasting = { model: of.model, arrays: new Map() };
    const { arrays } = lasting;
    if (lasts && arrays.has(name)) return arrays.get(name);
    const entry = sent[name] ?? (await fetched(name));
    const found = await unpack(entry, entry.blob);
    if (lasts) arrays.set(name, found);
    return found;
  }

  return {
    describe: async () => about,
    holds: (name) => held.has(name),
    numbers: (name) => load(name, numbersFrom),
    labels: (name) => load(name, (_, blob) => labelsFrom(blob)),
  };
}

class Live extends Trace {
  /** @param {Model} model @param {TraceRequest} request @param {{about: LiveDescription, arrays: Arrays}} sent */
  constructor(model, request, { about, arrays }) {
    super(liveSource(request, about, arrays), about, editor);
    this.about = about;
    this.model = model;
    this.request = request;
  }

  /** @override @param {string} name */
  numbers(name) {
    if (name.split("#")[0] in this.steps) wanted.add(name);
    return super.numbers(name);
  }
}

/** @param {Model} model @param {TraceRequest} of @returns {Promise<LiveTrace>} */
export function liveTrace(model, of) {
  const names = [...wanted];
  wanted = new Set();
  return traces(of, async () => new Live(model, of, await ask("trace", { of, names })));
}
