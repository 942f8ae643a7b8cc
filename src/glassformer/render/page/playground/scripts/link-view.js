// Two words, and the heads that lead from one to the other.
import { addressOf, adjust, here } from "page/address.js";
import { choice, h, hint } from "page/dom.js";
import { chosenKind, kindPicker, question, untouchedNote } from "page/question.js";

/** @param {Trace} trace @param {AttentionKind} kind @param {Ranking} ranking @returns {RowActions} */
const headActions = (trace, kind, { heads, query }) => ({
  "ranked-heads": (row) => {
    const { layer, head } = heads[row];
    const place = { view: "attention", kind: kind.id, layer, head, query: query.positions[0] };
    return [
      h("a", `layer ${layer}, head ${head}`, { href: addressOf(place) }),
      trace.editor?.headSwitch(kind.nameAt(layer), head),
    ];
  },
});

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function linkView(trace) {
  const kind = chosenKind(trace);
  const sides = trace.about.words[kind.id];
  const [query, key] = [here.word, here.at].map((name, n) => sides[n].find((one) => one === name));
  /** @param {string} name @param {number} side @param {string | undefined} current @param {string} setting */
  const words = (name, side, current, setting) =>
    choice(
      name,
      sides[side].map((one) => [one, one]),
      current ?? "",
      (one) => adjust({ [setting]: one }),
    );
  const request = { of: trace.request, attention: kind.id, query, key };
  const picker = h(
    "section.card",
    h("h1", "Which heads link two words?"),
    kindPicker(trace),
    words("The word that looks", 0, query, "word"),
    words("The word that it looks at", 1, key, "at"),
    query && key ? untouchedNote(trace) : hint("Pick one of each."),
  );
  return {
    nodes: [
      picker,
      query &&
        key &&
        (await question("heads", request, (/** @type {Ranking} */ one) =>
          headActions(trace, kind, one),
        )),
    ],
  };
}
