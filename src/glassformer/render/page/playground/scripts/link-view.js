// Two words, and the heads that lead from one to the other.
import { addressOf, adjust, here } from "page/address.js";
import { attentionKinds } from "page/attention.js";
import { choice, h, hint } from "page/dom.js";
import { liveTrace } from "page/live-source.js";
import { question, untouchedNote } from "page/question.js";
import { orNotice } from "page/server.js";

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

/** The question is about the model without changes, and so are the words of its output. @param {LiveTrace} trace @param {AttentionKind} kind @param {string} text */
async function wordsOf({ model, request }, kind, text) {
  return (await liveTrace(model, { ...request, text, changes: [] })).about.words[kind.id];
}

/** Those that cannot be chosen are greyed out. @param {string} name @param {string} setting @param {string[]} words @param {string[]} usable */
function wordPicker(name, setting, words, usable) {
  const current = usable.includes(here[setting]) ? here[setting] : "";
  const node = choice(
    name,
    words.map((one) => [one, one]),
    current,
    (one) => adjust({ [setting]: one }),
  );
  for (const [n, one] of node.querySelectorAll("button").entries()) {
    one.disabled = !usable.includes(words[n]);
  }
  return { node, current };
}

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function linkView(trace) {
  const kinds = attentionKinds(trace);
  const kind = kinds.find((one) => one.id === here.kind) ?? kinds[kinds.length - 1];
  const { text } = trace.request;
  const versus = here.versus?.trim() && here.versus !== text ? here.versus : undefined;
  const own = await wordsOf(trace, kind, text);
  const second = versus && (await orNotice(() => wordsOf(trace, kind, versus)));
  const texts = Array.isArray(second) ? [own, second] : [own];
  const inAll = (/** @type {number} */ side) =>
    own[side].filter((word) => texts.every((one) => one[side].includes(word)));

  const query = wordPicker("The word that looks", "word", own[0], inAll(0));
  const looksBack = kind.id === "decoder" && query.current !== "";
  /** @param {string} word */
  const isSeen = (word) =>
    !looksBack || texts.every(([words]) => words.indexOf(word) <= words.indexOf(query.current));
  const key = wordPicker("The word that it looks at", "at", own[1], inAll(1).filter(isSeen));
  const isAsked = query.current !== "" && key.current !== "";
  const titles = kinds.map((one) => [one.id, one.title]);
  const picker = h(
    "section.card",
    h("h1", "Which heads link two words?"),
    kinds.length > 1 && choice("Attention", titles, kind.id, (id) => adjust({ kind: id })),
    query.node,
    key.node,
    hint(
      !isAsked && "Pick one of each. ",
      looksBack && "A decoder cannot look at a later word. ",
      texts.length > 1 &&
        "Both words must be in both texts, and the heads are ranked by how they change.",
    ),
    isAsked && untouchedNote(trace),
  );
  const request = {
    of: trace.request,
    attention: kind.id,
    query: query.current,
    key: key.current,
    versus: texts.length > 1 ? versus : undefined,
  };
  const ranking = isAsked
    ? await question("heads", request, (/** @type {Ranking} */ one) =>
        headActions(trace, kind, one),
      )
    : undefined;
  return {
    nodes: [second instanceof Element && second, picker, ranking?.nodes],
    saved: ranking?.saved,
  };
}
