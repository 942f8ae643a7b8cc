// The logit lens: what the model would say if it stopped after each layer.
import { here } from "page/address.js";
import { h } from "page/dom.js";
import { classifies } from "page/predictions.js";
import { question, untouchedNote, wordForm } from "page/question.js";

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function lensView(trace) {
  const head = h(
    ".controls",
    h("h1", "What would it say if it stopped after each layer?"),
    wordForm("Follow it", [[classifies(trace) ? "Label" : "Word", "word", here.word ?? ""]]),
    untouchedNote(trace),
  );
  const request = { of: trace.request, word: here.word };
  const answer = await question("lens", request);
  if (answer.saved || !here.word) return { ...answer, nodes: [head, answer.nodes] };
  // The word was refused. The rest of the lens needs none.
  const rest = await question("lens", { of: trace.request });
  return { ...rest, nodes: [head, answer.nodes, rest.saved && rest.nodes] };
}
