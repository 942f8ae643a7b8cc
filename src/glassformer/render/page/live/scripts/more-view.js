// What a live page cannot do and where that is, its numbers as a file, and its licences.
import { button, card, element, h, hint } from "page/dom.js";
import { ask, download, saying } from "page/server.js";
import { plainTable } from "page/table.js";
import { rowsOf } from "page/tensors.js";

const ELSEWHERE = [
  ["Train a model on your own text, and watch it learn", "glassformer serve"],
  [
    "Translate documents, with a beam search, and with names and numbers kept safe",
    "glassformer translate",
  ],
  [
    "Rank the heads that link two words, or find what carries a difference",
    "glassformer heads\nglassformer patch",
  ],
  ["See the tokenizer's merges, the search, the cache or the cost", "glassformer explain --view"],
  ["Go backward through a trained model", "glassformer explain --backward"],
  ["Make a page like this of another model", "glassformer export live.html -m MODEL"],
];

/** As lists within lists. JSON has no infinity, so a masked score is null. @param {Tensor} tensor @returns {unknown[]} */
function nested({ shape, values }) {
  if (shape.length === 1) return [...values];
  const parts = rowsOf({ shape: [shape[0], values.length / shape[0]], values });
  return parts.map((part) => nested({ shape: shape.slice(1), values: part }));
}

/** @param {LiveTrace} trace */
async function saveNumbers({ request, stacks }) {
  const tokens = Object.entries(stacks).map(([stack, { tokens }]) => [stack, tokens]);
  const parts = [`{"tokens":${JSON.stringify(Object.fromEntries(tokens))}`];
  for (const [kind, tensors] of Object.entries(await ask("exact", { of: request }))) {
    const entries = Object.entries(tensors ?? {}).map(
      ([name, one], n) => `${n ? "," : ""}"${name}":${JSON.stringify(nested(one))}`,
    );
    if (tensors) parts.push(`,"${kind}":{`, ...entries, "}");
  }
  download("numbers.json", new Blob([...parts, "}"]));
}

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function moreView(trace) {
  const rows = ELSEWHERE.map(([what, command]) => [what, h("code", command)]);
  const licences = /** @type {HTMLTemplateElement} */ (element("#licences")).content;
  const { credit } = trace.model;
  const nodes = h(
    ".halves",
    card(
      "What needs glassformer installed",
      hint(
        "This page runs the model's one forward pass, and always takes the likeliest token. The rest is in the Python package.",
      ),
      plainTable(".elsewhere", ["To", "Use"], rows),
    ),
    h(
      ".stacked",
      card(
        "Keep what you found",
        hint(
          "The address holds your text, your changes and the view, so a bookmark or a link leads back here.",
        ),
        button("Download every number", () =>
          saying("Writing the numbers…", () => saveNumbers(trace)),
        ),
      ),
      card(
        "Credits",
        credit && h("p", credit),
        hint("The model runs on these two libraries."),
        licences.cloneNode(true),
      ),
    ),
  );
  return { nodes };
}
