// A passage beside its translation, with doubts marked and aligned words lit.
import { digits } from "page/digits.js";
import { capital, h, range } from "page/dom.js";

const QUOTED = 80; // letters of a doubtful sentence

/** @param {string[]} letters */
const quote = (letters) => letters.slice(0, QUOTED).join("") + (letters.length > QUOTED ? "…" : "");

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
    return { node, covers, links: range(words.length).filter((link) => covers(words[link])) };
  });
}

/** Of each doubt, it gives the nodes of the sentence and then of the reason. @param {Passage} passage */
export function passageView({ source, text, doubts, links }) {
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
  const reasons = doubts.map(({ range: [start, end], confidence, problems }) => {
    const why = problems.join("; ") || `the model is unsure (confidence ${digits(confidence, 2)})`;
    // An empty range is for a check of the whole passage.
    const sentence = h("bdi", quote([...text].slice(start, end)));
    return h("p.hint.warning", start < end ? ["“", sentence, "”: ", why] : capital(why));
  });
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
  const marks = doubts.map((doubt, n) => [
    ...sides[1].filter((one) => one.covers(doubt.range)).map((one) => one.node),
    reasons[n],
  ]);
  return { node, marks };
}
