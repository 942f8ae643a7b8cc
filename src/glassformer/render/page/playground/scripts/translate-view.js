// A text or a document beside its translation, with doubts marked and aligned words lit.
import { adjust, here } from "page/address.js";
import { digits } from "page/digits.js";
import { button, card, counted, h, hint, range } from "page/dom.js";
import { dropZone } from "page/drop.js";
import { languagesOf } from "page/request.js";
import { askOnce, download, notice, orNotice, upload } from "page/server.js";

const AT_ONE_GO = 200; // of a document's passages

/** @typedef {{passages: Passage[], warnings: string[], file: string}} Translated */
/** An address cannot hold a document. @type {{file: File, by: string, result: Promise<Translated>} | null} */
let dropped = null;
let shown = AT_ONE_GO;

/** @param {Model} model */
export const passageOf = (model) => here.passage ?? here.text ?? model.examples[0];

/**
 * Cut at each edge of a link or a doubt
 * @param {string} text @param {number[][]} words @param {number[][]} doubts
 */
function pieces(text, words, doubts) {
  const letters = [...text];
  const edges = [...new Set([0, letters.length, ...words.flat(), ...doubts.flat()])].sort(
    (a, b) => a - b,
  );
  return range(edges.length - 1).map((n) => {
    /** @param {number[]} range */
    const covers = ([start, end]) => start <= edges[n] && edges[n] < end;
    const node = h(
      doubts.some(covers) ? "span.doubt" : "span",
      letters.slice(edges[n], edges[n + 1]).join(""),
    );
    return { node, links: range(words.length).filter((link) => covers(words[link])) };
  });
}

/** @param {Passage} passage */
function passageView({ source, text, doubts, links }) {
  const sides = [source, text].map((one, side) =>
    pieces(
      one,
      links.map((link) => link[side]),
      side ? doubts.map((doubt) => doubt.range) : [],
    ),
  );
  /** @param {number[]} lit */
  const light = (lit) => {
    for (const one of sides.flat())
      one.node.classList.toggle(
        "lit",
        one.links.some((n) => lit.includes(n)),
      );
  };
  for (const { node, links } of sides.flat())
    node.addEventListener("pointerenter", () => light(links));
  const [words, paragraphs] = [
    sides[1].filter((one) => one.links.length),
    sides.map((side) =>
      h(
        "p",
        { dir: "auto" },
        side.map((one) => one.node),
      ),
    ),
  ];
  const reasons = doubts.map(({ range: [start, end], confidence, problems }) =>
    h(
      "p.hint.warning",
      ["“", h("bdi", [...text].slice(start, end).join("").slice(0, 80)), "”: "],
      problems.join("; ") || `the model is unsure (confidence ${digits(confidence, 2)})`,
    ),
  );
  const node = h(
    ".passage",
    { tabindex: 0, onpointerleave: () => light([]), onblur: () => light([]) },
    paragraphs,
    reasons,
  );
  let at = -1;
  node.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || !words.length) return;
    event.preventDefault();
    at = (Math.max(at + by, -1) + words.length) % words.length;
    light(words[at].links);
  });
  return node;
}

const howToRead = () =>
  hint(
    "Point at a word, or use ← and →, to light what it goes with. A marked sentence needs a second look.",
  );

/** @param {File} file @param {Translated} translated */
function documentCard(file, { passages, warnings, file: content }) {
  const bytes = () => Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
  const doubtful = passages.filter((one) => one.doubts.length).length;
  const more = () => {
    shown += AT_ONE_GO;
    adjust({});
  };
  return card(
    "The document",
    h(
      ".controls",
      button("Save the translation", () =>
        download(file.name.replace(/(\.[^.]*)?$/, ".translated$1"), new Blob([bytes()])),
      ),
      hint(h("bdi", file.name), `: ${counted(passages.length, "passage")}, ${doubtful} in doubt`),
    ),
    warnings.length > 0 &&
      h("details", h("summary", counted(warnings.length, "warning")), warnings.map(notice)),
    passages.slice(0, shown).map(passageView),
    passages.length > shown &&
      h(".controls", button(`Show more than the first ${shown}`, more, "more")),
  );
}

/** @param {Served} served @param {Model} model @returns {Promise<View>} */
export async function translateView(served, model) {
  const direction = { model: model.name, languages: languagesOf(model) };
  /** @param {File} file */
  function send(file) {
    const result = upload("document", { ...direction, name: file.name }, file, served.mostBytes);
    [dropped, shown] = [{ file, by: JSON.stringify(direction), result }, AT_ONE_GO];
  }
  if (dropped && dropped.by !== JSON.stringify(direction)) send(dropped.file);
  const zone = dropZone(
    `Or drop a document here (${served.suffixes.join(" ")})`,
    served.suffixes,
    (file) => {
      send(file);
      adjust({});
    },
  );
  const [typed, whole] = await Promise.all([
    orNotice(async () =>
      card(
        "The text",
        passageView(await askOnce("translate", { ...direction, text: passageOf(model) })),
        howToRead(),
      ),
    ),
    orNotice(async (one = dropped) => one && documentCard(one.file, await one.result)),
  ]);
  return { nodes: [typed, zone, whole] };
}
