// The thread that holds the model: it unpacks the page's files, and then answers one request at a time.
import { LiveModel } from "page/live-model.js";
import { Graph, widened } from "page/onnx-graph.js";
import { inflate } from "page/packed.js";
import { Routes } from "page/routes.js";
import { InputError } from "page/tensors.js";
import { Tokenizer } from "page/tokenizer.js";

/** Each piece is a file's name and the next part of it. @param {string[][]} pieces */
async function unpacked(pieces) {
  /** @type {Record<string, Uint8Array<ArrayBuffer>>} */
  const files = {};
  let [parts, done] = [/** @type {Uint8Array<ArrayBuffer>[]} */ ([]), 0];
  while (pieces.length) {
    const [name, packed] = pieces.shift() ?? [];
    parts.push(await inflate(packed));
    postMessage({ unpacked: ++done });
    if (pieces[0]?.[0] === name) continue;
    files[name] = parts[1] ? new Uint8Array(await new Blob(parts).arrayBuffer()) : parts[0];
    parts = [];
  }
  return files;
}

/** @param {BlobPart} source */
const imported = (source) =>
  import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));

/** @param {string[][]} pieces */
async function load(pieces) {
  const files = await unpacked(pieces);
  /** @type {Facts} */
  const facts = JSON.parse(new TextDecoder().decode(files.facts));
  /** @type {[Runtime, {Tokenizer: PipelineClass}]} */
  const [runtime, library] = await Promise.all([
    imported(files["onnxruntime.mjs"]),
    imported(files["tokenizers.mjs"]),
  ]);
  runtime.env.logLevel = "error";
  // More threads need headers that neither a disk nor a static host sends.
  Object.assign(runtime.env.wasm, { wasmBinary: files["onnxruntime.wasm"], numThreads: 1 });
  /** @type {Tensors} */
  const weights = {};
  for (const [name, { dims, type }] of Object.entries(facts.weights)) {
    weights[name] = { shape: dims, values: widened(files[name].buffer, type) };
    delete files[name];
  }
  const graph = new Graph(runtime, files.graph);
  await graph.sessionFor(weights);
  const tokenizers = facts.tokenizers.map((one) => new Tokenizer(one, library.Tokenizer));
  return new Routes(new LiveModel(facts, tokenizers, graph, weights));
}

/** @param {string[][]} pieces */
export function serve(pieces) {
  const loading = load(pieces);
  let turn = Promise.resolve();
  /** @param {number} id @param {keyof Routes} route @param {never} request */
  async function answer(id, route, request) {
    try {
      postMessage({ id, answer: await (await loading)[route](request) });
    } catch (error) {
      const cause = error instanceof Error ? error.message : error;
      const failed = `This browser could not run the model. It may lack the memory. (${cause})`;
      postMessage({ id, error: error instanceof InputError ? cause : failed });
    }
  }
  loading.catch(() => {}); // each request reports it
  self.onmessage = ({ data: { id, route, request } }) => {
    turn = turn.then(() => answer(id, route, /** @type {never} */ (request)));
  };
  postMessage({ listening: true });
}
