// The output, a token at a time: what the model weighed, and where it looked.
import { addressOf, adjust, here, remember } from "./address.js";
import { MEAN, attentionKinds, attentionSheet, specialToggle } from "./attention.js";
import { digits, holds, page } from "./data.js";
import { bar, card, choice, clamp, fill, h, hint, indexIn, range, tokenText } from "./dom.js";

function candidateTable(at) {
  const { rows, decimals } = page.predictions;
  const { candidates, id: taken } = rows[at];
  if (!candidates.length) return hint("These probabilities are not all known.");
  const opens = holds("probabilities") && page.shown.includes("probabilities");
  const lines = candidates.map(({ id, token, p }) => {
    const href = addressOf({ view: "probabilities", row: at, col: id });
    return h(
      "tr",
      { "data-on": id === taken },
      h("th", opens ? h("a", tokenText(token), { href }) : tokenText(token)),
      h("td.wide", bar(p)),
      h("td", digits(p, decimals)),
    );
  });
  const marked = taken !== null && hint("The marked token is the one that stands in the text.");
  return [h("table.ranking.candidates", h("tbody", lines)), marked];
}

function attendedColumns(sheet, at) {
  const cols = range(sheet.cols.size).filter((col) => !sheet.masked(at, col));
  const entries = [
    ...cols.map((col) => [".column", tokenText(sheet.cols.label(col)), sheet.at(at, col)]),
    ...sheet.extras.map((hidden) => [".column.hidden-weight", hidden.label, hidden.at(at)]),
  ];
  const most = Math.max(0.5, ...entries.map(([, , weight]) => weight || 0));
  const columns = entries.map(([kind, label, weight]) => {
    const height = `height:${(85 * weight) / most || 0}%`;
    const stick = h(
      ".stick",
      h("span.weight", digits(weight, sheet.decimals)),
      h("span.fill", { style: height }),
    );
    return h(kind, stick, label);
  });
  return h(".columns", columns);
}

export async function outputView() {
  const { rows, stack } = page.predictions;
  const kind = attentionKinds.findLast((one) => one.stack === stack);
  const layer = kind && (kind.layers.find((one) => `${one}` === here.layer) ?? kind.layers.at(-1));
  const sheet = kind && (await attentionSheet(kind.nameAt(layer), MEAN));
  const isPrompt = stack === "decoder" && !page.stacks.encoder;
  const [text, candidates, attended] = [h(".chips.large.written"), h(""), h("")];
  const slider = h("input", {
    type: "range",
    min: 0,
    max: rows.length - 1,
    "aria-label": "Output token",
  });
  const count = h("span.count");

  function show(at) {
    const words = rows.map(({ token }, n) =>
      h(
        n > at && stack === "decoder" ? "button.chip.later" : "button.chip",
        tokenText(token ?? "…"),
        {
          type: "button",
          tabindex: "-1",
          "aria-current": n === at && "true",
          onclick: () => select(n),
        },
      ),
    );
    fill(text, isPrompt && h("span.chip", tokenText(page.stacks.decoder.tokens[0])), words);
    fill(candidates, candidateTable(at));
    fill(attended, sheet && attendedColumns(sheet, at));
    fill(count, `${at + 1} / ${rows.length}`);
    slider.value = at;
    slider.setAttribute("aria-valuetext", rows[at].token ?? "the next token");
  }

  function select(at) {
    remember({ at });
    show(at);
  }

  slider.addEventListener("input", () => select(Number(slider.value)));
  show(indexIn(here.at, rows.length, isPrompt ? rows.length - 1 : 0));
  const layers =
    kind &&
    choice(
      "Layer",
      kind.layers.map((n) => [n, n]),
      layer,
      (n) => adjust({ layer: n }),
    );
  const looks =
    kind &&
    card(
      kind.id === "cross" ? "Source tokens attended to" : "Tokens attended to",
      attended,
      h(".card-foot", layers, specialToggle([kind]), hint("The mean of the layer's heads.")),
    );
  const title = stack === "decoder" ? "One token at a time" : "What could stand at each place";
  return {
    nodes: [
      h("section.card", h("h1", title), text, h(".slider", slider, count)),
      h(".choosing", card("Top candidates", candidates), looks),
    ],
    advance: (by) => select(clamp(Number(slider.value) + by, 0, rows.length - 1)),
  };
}
