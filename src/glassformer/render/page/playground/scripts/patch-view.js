// Activation patching: which part of the pass carries the difference between two texts.
import { adjust, here } from "page/address.js";
import { choice, h, hint } from "page/dom.js";
import { liveTrace } from "page/live-source.js";
import { classifies } from "page/predictions.js";
import { question, untouchedNote, wordForm } from "page/question.js";
import { secondText } from "page/request.js";
import { orNotice } from "page/server.js";
import { maskPlace } from "page/tokens.js";

/** A word of an output, or a token or a label, which has an id. @typedef {{text: string, id?: number}} Reply */

/** The first in which the two differ. @param {LiveTrace[]} traces @returns {(Reply | undefined)[]} */
function usualAnswers(traces) {
  /** @type {Reply[][]} */
  const [first, second] = traces.map((trace) => {
    const { output, predictions } = trace.about;
    if (output !== null || !predictions) {
      return output?.match(/[\p{L}\p{M}\p{N}]+/gu)?.map((text) => ({ text })) ?? [];
    }
    const row = maskPlace(trace, predictions.stack) ?? (classifies(trace) ? 0 : -1);
    const candidates = predictions.rows.at(row)?.candidates ?? [];
    return candidates.map(({ id, token }) => ({ id, text: token.replace(/^[▁Ġ](?=.)/, "") }));
  });
  const at = first.findIndex(({ id, text }, n) => id !== second[n]?.id || text !== second[n]?.text);
  return [first[at], second[at]];
}

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function patchView(trace) {
  const [versus, by] = [secondText(trace.model), here.by === "head" ? "head" : "token"];
  /** @type {View | undefined} */
  let answer;
  const nodes = await orNotice(async () => {
    const traces = [trace.request.text, versus].map((text) =>
      liveTrace(trace.model, { ...trace.request, text, changes: [] }),
    );
    const usual = usualAnswers(await Promise.all(traces));
    const [word, instead] = [here.word, here.instead].map((one, n) => one ?? usual[n]?.text ?? "");
    // The model's own answer goes by its id: from its text, the tokenizer may make another token.
    const [first, second] = [word, instead].map(
      (text, n) => [usual[n], ...usual].find((one) => one?.text === text)?.id ?? text,
    );
    const request = { of: trace.request, versus, word: first, instead: second, by };
    answer = word && instead ? await question("patch", request) : undefined;
    return [
      h(
        ".controls",
        wordForm("Patch", [
          ["Word", "word", word],
          ["Instead of", "instead", instead],
        ]),
        choice(
          "By",
          [
            ["token", "token"],
            ["head", "head"],
          ],
          by,
          (one) => adjust({ by: one }),
        ),
        untouchedNote(trace),
      ),
      answer?.nodes ??
        hint("Change a word in the second text so that the answer changes, or name two answers."),
    ];
  });
  return {
    nodes: [h("h1", "Which part carries the difference between the two texts?"), nodes],
    saved: answer?.saved,
  };
}
