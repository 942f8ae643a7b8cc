// The output, a token at a time: what the model weighed, and where it looked.
import { adjust, here, remember } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead, specialToggle } from "page/attention.js";
import { digits } from "page/digits.js";
import { card, choice, clamp, fill, h, hint, indexIn, input, range, tokenText } from "page/dom.js";
import {
  candidateTable,
  classifies,
  isOutside,
  labelsText,
  pooledPlace,
  tagged,
} from "page/predictions.js";
import { decoderText, direction, maskPlace, rowNote, tokenChips, tokenNotes } from "page/tokens.js";

/** @param {Sheet} sheet @param {number} at @param {Attributes} runs */
function attendedColumns(sheet, at, runs) {
  const cols = range(sheet.cols.size).filter((col) => !sheet.masked(at, col));
  const entries = [
    ...cols.map((col) => ({
      kind: ".column",
      label: tokenText(sheet.cols.label(col)),
      weight: sheet.at(at, col),
    })),
    ...sheet.extras.map((hidden) => ({
      kind: ".column.hidden-weight",
      label: hidden.label,
      weight: hidden.at(at),
    })),
  ];
  const most = Math.max(0.5, ...entries.map(({ weight }) => weight || 0));
  const columns = entries.map(({ kind, label, weight }) => {
    const height = `height:${(85 * weight) / most || 0}%`;
    const stick = h(
      ".stick",
      h("span.weight", digits(weight, sheet.decimals, sheet.lesson)),
      h("span.fill", { style: height }),
    );
    return h(kind, stick, label);
  });
  return h(".columns", runs, columns);
}

/**
 * A card of what the token at a place attends to, and the way to choose the place
 * @param {Trace} trace @param {StackName} stack
 */
async function attendedCard(trace, stack) {
  const kind = attentionKinds(trace).findLast((one) => one.stack === stack);
  if (!kind) return null;
  const layer = kind.layers.find((one) => `${one}` === here.layer) ?? Math.max(...kind.layers);
  const sheet = await attentionSheet(trace, kind.nameAt(layer), meanHead(trace));
  const options = kind.layers.map((n) => [n, n]);
  const layers = choice("Layer", options, layer, (n) => adjust({ layer: n }));
  const columns = h("");
  const node = card(
    kind.id === "cross" ? "Source tokens attended to" : "Tokens attended to",
    columns,
    h(".card-foot", layers, specialToggle(trace, [kind]), hint("The mean of the layer's heads.")),
  );
  /** @param {number} at */
  const show = (at) => fill(columns, attendedColumns(sheet, at, direction(trace, kind.keyStack)));
  return { node, show };
}

/** @param {Trace} trace @param {Predictions} predictions @returns {Promise<View>} */
async function textLabelView(trace, predictions) {
  const { stack } = predictions;
  const at = pooledPlace(trace, stack);
  const attended = at === undefined ? null : await attendedCard(trace, stack);
  attended?.show(at ?? 0);
  const how = hint(
    at === undefined
      ? trace.table.find({ operation: "pool" })[0].sentence
      : `The classifier reads only the ${trace.config.pooling} token's last vector. ` +
          "What it knows of the other tokens came to it through attention.",
  );
  const labels = card("Labels", candidateTable(trace, predictions, 0));
  return {
    nodes: [
      h("section.card", h("h1", "A label for the whole text"), tokenChips(trace, stack, at), how),
      h(".choosing", labels, attended?.node),
    ],
  };
}

/** @param {Trace} trace @param {Predictions} predictions @returns {Promise<View>} */
export async function outputView(trace, predictions) {
  if (labelsText(trace)) return textLabelView(trace, predictions);
  const { rows, stack } = predictions;
  const { tokens } = trace.stacks[stack];
  const labels = classifies(trace);
  const writes = stack === "decoder" && !labels;
  const isPrompt = writes && !trace.stacks.encoder;
  const attended = await attendedCard(trace, stack);
  const text = h(".chips.large.written", direction(trace, stack));
  const [candidates, count, note] = [h(""), h("span.count"), h("")];
  const slider = input({
    type: "range",
    min: 0,
    max: rows.length - 1,
    "aria-label": labels ? "Token" : "Output token",
    "data-key": "output token",
  });

  /** @param {number} at */
  function show(at) {
    const words = rows.map(({ token, candidates: [best] }, n) =>
      h(
        n > at && writes ? "button.chip.later" : "button.chip",
        labels ? tagged(tokens[n], best) : tokenText(token ?? "…"),
        {
          type: "button",
          tabindex: "-1",
          "aria-current": n === at && "true",
          "data-outside": labels && isOutside(best),
          onclick: () => select(n),
        },
      ),
    );
    fill(text, isPrompt && h("span.chip", tokenText(tokens[0])), words);
    fill(candidates, candidateTable(trace, predictions, at));
    attended?.show(at);
    fill(note, rowNote(trace, at));
    fill(count, `${at + 1} / ${rows.length}`);
    slider.value = String(at);
    slider.setAttribute(
      "aria-valuetext",
      labels ? tokens[at] : (rows[at].token ?? "the next token"),
    );
  }

  /** @param {number} at */
  function select(at) {
    remember({ at });
    show(at);
  }

  slider.addEventListener("input", () => select(Number(slider.value)));
  show(indexIn(here.at, rows.length, isPrompt ? rows.length - 1 : (maskPlace(trace, stack) ?? 0)));
  const ofWords = writes
    ? `What the model expects at each place of the ${decoderText(trace)}`
    : "What could stand at each place";
  return {
    nodes: [
      h(
        "section.card",
        h("h1", labels ? "A label for each token" : ofWords),
        text,
        h(".slider", slider, count),
        note,
        tokenNotes(trace),
      ),
      h(".choosing", card(labels ? "Labels" : "Top candidates", candidates), attended?.node),
    ],
    advance: (by) => select(clamp(Number(slider.value) + by, 0, rows.length - 1)),
  };
}
