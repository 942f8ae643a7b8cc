// The output, a token at a time: what the model weighed, and where it looked.
import { adjust, go, here, remember } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead, specialToggle } from "page/attention.js";
import { digits } from "page/digits.js";
import { card, choice, clamp, fill, h, hint, indexIn, input, range, tokenText } from "page/dom.js";
import { brightnessLegend, isPicture, pictureOf } from "page/picture.js";
import {
  candidateTable,
  classifies,
  findsSpans,
  isOutside,
  labelsText,
  NO_ANSWER,
  pooledPlace,
  tagged,
} from "page/predictions.js";
import { rowOf, stepSheet, wholeInput } from "page/sheet.js";
import { isSound, soundPlayer, weightsOverTime } from "page/sound.js";
import { numberTable } from "page/table.js";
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
 * A heading, and a way to draw a query's weights: over the picture, along the sound, or as columns
 * @param {Trace} trace @param {AttentionKind} kind @param {Sheet} sheet
 * @returns {Promise<[string, (at: number) => Part]>}
 */
async function keysView(trace, { id, keyStack }, sheet) {
  if (isPicture(trace, keyStack)) {
    const picture = await pictureOf(trace);
    /** @param {number[]} weights */
    const lit = (weights) =>
      h(".lit", h("figure", picture.grid({ weights }), brightnessLegend(weights)));
    return ["Patches attended to", (at) => lit(rowOf(sheet, at))];
  }
  if (isSound(trace, keyStack)) {
    const { node } = await soundPlayer(trace);
    return ["Moments attended to", (at) => [node, weightsOverTime(trace, rowOf(sheet, at))]];
  }
  const heading = id === "cross" ? "Source tokens attended to" : "Tokens attended to";
  return [heading, (at) => attendedColumns(sheet, at, direction(trace, keyStack))];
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
  const [columns, [heading, draw]] = [h(""), await keysView(trace, kind, sheet)];
  const node = card(
    heading,
    columns,
    h(".card-foot", layers, specialToggle(trace, [kind]), hint("The mean of the layer's heads.")),
  );
  /** @param {number} at */
  const show = (at) => fill(columns, draw(at));
  return { node, show };
}

/** @param {Trace} trace @param {Predictions} predictions @returns {Promise<View>} */
async function textLabelView(trace, predictions) {
  const { stack } = predictions;
  const at = pooledPlace(trace, stack);
  const attended = at === undefined ? null : await attendedCard(trace, stack);
  attended?.show(at ?? 0);
  const [which, others] = isPicture(trace)
    ? ["class", "patches"]
    : [trace.config.pooling, "other tokens"];
  const how = hint(
    at === undefined
      ? trace.table.find({ operation: "pool" })[0].sentence
      : `The classifier reads only the ${which} token's last vector. ` +
          `What it knows of the ${others} came to it through attention.`,
  );
  const labels = card("Labels", candidateTable(trace, predictions, 0));
  return {
    nodes: [
      h(
        "section.card",
        h("h1", `A label for the whole ${wholeInput(trace)}`),
        !isPicture(trace) && tokenChips(trace, stack, at),
        how,
      ),
      h(".choosing", labels, attended?.node),
    ],
  };
}

/** @param {Trace} trace @param {Predictions} predictions @returns {Promise<View>} */
async function spanView(trace, { stack, step }) {
  const { answer } = trace.about;
  const logits = trace.holds(step) && (await stepSheet(trace, step));
  /** @param {Cell} cell */
  const pick = (cell) => go({ view: step, ...cell });
  const title = h(
    "h1",
    answer ? ["The answer is ", h("mark", h("bdi", answer.text))] : "No answer",
  );
  const how = hint(
    trace.steps[step].sentence,
    " It must lie in the context. ",
    !answer && NO_ANSWER,
  );
  return {
    nodes: [
      h("section.card", title, tokenChips(trace, stack), how),
      logits &&
        card(
          "Each token's logits",
          h(".scroll", numberTable(logits, trace.shows(step) ? { pick } : {})),
        ),
    ],
  };
}

/** @param {Trace} trace @param {Predictions} predictions @returns {Promise<View>} */
export async function outputView(trace, predictions) {
  if (findsSpans(trace)) return spanView(trace, predictions);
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
