// The first screen, for someone who has never seen a Transformer.
import { go } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead } from "page/attention.js";
import { card, h, hint, sum } from "page/dom.js";
import { headGrid } from "page/head-grid.js";
import { brightnessLegend, isPicture, pictureOf } from "page/picture.js";
import { rolloutOf } from "page/picture-view.js";
import { rowOf } from "page/sheet.js";
import { isSound } from "page/sound.js";
import { soundView } from "page/sound-view.js";
import { threads } from "page/threads.js";
import { tokenNotes } from "page/tokens.js";

/** @param {Trace} trace @param {AttentionKind} kind @returns {Promise<View>} */
async function amongTokens(trace, kind) {
  const sheets = await Promise.all(
    kind.layers.map((layer) => attentionSheet(trace, kind.nameAt(layer), meanHead(trace))),
  );
  const lines = threads(
    trace,
    kind,
    (row, col) => sum(sheets.map((one) => one.at(row, col))) / sheets.length,
  );
  const nodes = card(
    kind.id === "cross" ? "Where the model looked" : "Which tokens look at which",
    lines.node,
    hint(
      "A model reads and writes pieces of words, called tokens. ",
      kind.id === "cross"
        ? ["To write each ", lines.queriesAre, ", it looks at ", lines.keysAre, ". "]
        : ["Each ", lines.queriesAre, " looks at ", lines.keysAre, ". "],
      "That is attention: the thicker a line, the more it gets, on average over all heads.",
    ),
    tokenNotes(trace),
  );
  return { nodes, placed: lines.placed };
}

/** @param {Trace} trace @param {Picture} picture @returns {Promise<View>} */
async function overPicture(trace, picture) {
  const weights = await rolloutOf(trace, 0);
  /** @param {number} query */
  const pick = (query) => go({ view: "attention", query });
  const nodes = card(
    "Where the model looked",
    h(
      ".halves.looked",
      h("figure", picture.grid({ pick })),
      weights && h("figure", picture.grid({ weights, pick }), brightnessLegend(weights)),
    ),
    hint(
      "The model cuts the picture into squares, called patches, and gathers what they show in one more row, the class token. ",
      "That is attention: the brighter a patch, the more of it arrives there through all the layers, by an estimate. ",
      "Click a patch to see where it looks itself.",
    ),
  );
  return { nodes };
}

/** @param {Trace} trace @param {Part} [tries] @returns {Promise<View>} */
export async function startView(trace, tries) {
  const kind = attentionKinds(trace).at(-1);
  if (!kind) return { nodes: tries };
  const picture = isPicture(trace) && (await pictureOf(trace));
  /** @param {Head} place */
  const pick = ({ layer, head }) =>
    trace.editor
      ? trace.editor.switchHead(kind.nameAt(layer), head)
      : go({ view: "attention", kind: kind.id, layer, head });
  /** @type {Parameters<typeof headGrid>[3]} */
  const tiles = picture
    ? { look: "query 0", draw: (sheet, side) => picture.canvas(rowOf(sheet, 0), side) }
    : {};
  const [looking, grid] = await Promise.all([
    picture
      ? overPicture(trace, picture)
      : isSound(trace)
        ? soundView(trace)
        : amongTokens(trace, kind),
    headGrid(trace, kind, pick, tiles),
  ]);
  const input = picture ? "picture" : isSound(trace) ? "sound" : "text";
  const heads = card(
    trace.editor ? "Switch a part off" : "The heads",
    hint(
      `Each square is a head, which looks at the ${input} in its own way. `,
      trace.editor ? "Click some to silence them, and watch the output." : "Click one to open it.",
    ),
    grid,
  );
  const nodes = h(".first", { "data-input": input }, h(".stacked", looking.nodes), heads, tries);
  return { ...looking, nodes };
}
