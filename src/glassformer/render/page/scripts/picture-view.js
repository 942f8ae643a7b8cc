// Attention drawn over the picture: one head's, or all layers' rolled out.
import { addressOf, adjust, here } from "page/address.js";
import { attentionSheet, chosenHead, meanHead } from "page/attention.js";
import { digits } from "page/digits.js";
import { bar, choice, h, hint, indexIn, range } from "page/dom.js";
import { queriesNote } from "page/excerpt.js";
import { headGrid, headName } from "page/head-grid.js";
import { brightnessLegend, classTokenButton, pictureOf } from "page/picture.js";
import { rowOf } from "page/sheet.js";

const ROLLOUT =
  "The rollout follows attention back through all layers to the patches that came in. It takes " +
  "the mean of each layer's heads, gives half of the weight to the residual connection, and " +
  "multiplies the layers. It is an estimate: it ignores the values and the feed-forward. " +
  "A patch or two may take far more than the others, so the scale ends at the 99th percentile.";

/** A query's row of the rollout, if the page holds one. @param {Trace} trace @param {number} query */
export async function rolloutOf(trace, query) {
  const rollout = await trace.numbersIfHeld(`${trace.about.picture?.step}#rollout`);
  const count = rollout?.shape[1] ?? 0;
  return rollout && [...rollout.values.subarray(query * count, (query + 1) * count)];
}

/**
 * @param {Picture} picture @param {number[]} weights @param {number} decimals
 * @param {(key: number) => Place | null} placeOf where a weight is worked out
 */
function largestWeights(picture, weights, decimals, placeOf) {
  const keys = range(weights.length - 1, 1).sort((a, b) => weights[b] - weights[a]);
  const rows = keys.slice(0, 8).map((key) => {
    const [place, weight] = [placeOf(key), digits(weights[key], decimals)];
    return h(
      "tr",
      h("th", picture.thumbnail(key), picture.labels[key]),
      h("td.wide", bar(weights[key] / weights[keys[0]])),
      h("td", place ? h("a", weight, { href: addressOf(place) }) : weight),
    );
  });
  return h("", h("p.name", "The brightest patches"), h("table.ranking", h("tbody", rows)));
}

/** @param {Trace} trace @param {AttentionKind} kind @returns {Promise<View>} */
export async function pictureAttentionView(trace, kind) {
  const picture = await pictureOf(trace);
  const { layer, head, keys } = chosenHead(trace, kind);
  const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
  const query = indexIn(here.query, sheet.rows.size, 0);
  const rollout = await rolloutOf(trace, query);
  const rolled = !here.layer && !here.head && rollout;
  const weights = rolled || rowOf(sheet, query);
  const opens = !rolled && head !== meanHead(trace) && trace.shows(sheet.name);
  /** @param {number | null} col */
  const placeOf = (col) => (opens ? { view: sheet.name, head, row: query, col } : null);
  /** @param {number} at */
  const pick = (at) => adjust({ query: at });

  const [{ decimals }, computed] = [sheet, placeOf(null)];
  const detail = h(
    "section.card.detail",
    h(
      ".card-head",
      h("h1", rolled ? "All layers, rolled out" : `Layer ${layer}, ${headName(trace, head)}`),
      opens && trace.editor?.headSwitch(sheet.name, head),
      computed && h("a", "How it is computed →", { href: addressOf(computed) }),
    ),
    h(
      "p.drawn",
      ["The brighter a patch, the more ", h("b", picture.name(query)), " attends to it. "],
      `All weights add up to 1, with ${digits(weights[0], decimals)} on the class token, `,
      "which is no part of the picture.",
    ),
    h(
      ".lit-pair",
      h(
        "figure",
        h("figcaption.name", "The query: click a patch"),
        picture.grid({ chosen: query, pick }),
        classTokenButton("or", query, pick),
      ),
      h(
        "figure",
        h("figcaption.name", "Its weight on each patch"),
        picture.grid({ weights, clipped: Boolean(rolled), chosen: query, pick }),
        brightnessLegend(weights, Boolean(rolled)),
      ),
      largestWeights(picture, weights, decimals, placeOf),
    ),
    rolled && hint(ROLLOUT),
    queriesNote(trace, sheet),
  );
  const modes = [
    ["rollout", "All layers, rolled out"],
    ["head", "One head"],
  ];
  const controls = choice("Show", modes, rolled ? "rollout" : "head", (mode) =>
    adjust(mode === "head" ? { layer, head } : { layer: null, head: null }),
  );
  const grid = await headGrid(trace, kind, adjust, {
    chosen: rolled ? { layer: -1, head: -1 } : { layer, head },
    look: `query ${query}`,
    draw: (one, side) => picture.canvas(rowOf(one, query), side),
  });
  return {
    nodes: [
      rollout && h(".controls", controls),
      h(".attention", { "data-many": true }, h("section.card.every-head", grid), detail),
    ],
    ...keys,
  };
}
