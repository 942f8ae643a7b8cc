// Two passes side by side, each with its outcome and the lines of one head.
import { adjust, here } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead } from "page/attention.js";
import { choice, h, hint, indexIn, range } from "page/dom.js";
import { headName } from "page/head-grid.js";
import { linesView } from "page/lines.js";
import { cosineText, outcomeOf } from "page/outcome.js";
import { rowNote } from "page/tokens.js";

/** @typedef {{trace: ExploredTrace, model: string, text: string}} Side */

/** What there is to choose from. @param {Trace} trace */
const shapeOf = (trace) =>
  JSON.stringify([trace.config.heads, attentionKinds(trace).map(({ id, layers }) => [id, layers])]);

/** The head that the address names, and its controls. @param {Trace} trace @param {string} suffix of the settings' names */
function chosenIn(trace, suffix) {
  const kinds = attentionKinds(trace);
  const kind = kinds.find((one) => one.id === here[`kind${suffix}`]) ?? kinds.at(-1);
  if (!kind) return null;
  const layer =
    kind.layers.find((n) => `${n}` === here[`layer${suffix}`]) ?? Math.max(...kind.layers);
  const head = indexIn(here[`head${suffix}`], trace.config.heads, meanHead(trace));
  /** @param {string} name @param {string} setting @param {(string | number)[][]} options @param {string | number} current */
  const picker = (name, setting, options, current) =>
    choice(name, options, current, (one) => adjust({ [setting + suffix]: one }), name + suffix);
  const heads = [["mean", "mean"], ...range(trace.config.heads).map((n) => [n, n])];
  const controls = [
    kinds.length > 1 &&
      picker(
        "Attention",
        "kind",
        kinds.map(({ id, title }) => [id, title]),
        kind.id,
      ),
    picker(
      "Layer",
      "layer",
      kind.layers.map((n) => [n, n]),
      layer,
    ),
    picker("Head", "head", heads, head === meanHead(trace) ? "mean" : head),
  ];
  return { kind, layer, head, controls };
}

/** @param {Trace} trace @param {string} suffix @param {string} name of the setting that holds its query @param {boolean} hasControls */
async function linesOf(trace, suffix, name, hasControls) {
  const chosen = chosenIn(trace, suffix);
  if (!chosen) return hint("This page had no room for its attention.");
  const { kind, layer, head, controls } = chosen;
  const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
  const query = indexIn(here[name], sheet.rows.size, null);
  return [
    hasControls && h(".stacked", controls),
    hint(`${kind.title}, layer ${layer}, ${headName(trace, head)}`),
    linesView(sheet, query, (row) => adjust({ [name]: row }), name),
    kind.stack === "decoder" && rowNote(trace, query ?? 0),
  ];
}

/** @param {Side} side @param {Part} lines */
const sideCard = ({ trace, model, text }, lines) =>
  h(
    "section.card",
    h("h2", model, trace.about.original && ", with your changes"),
    h("p.text", { dir: "auto" }, text),
    outcomeOf(trace, trace.about)?.[1],
    trace.about.warnings.map((one) => h("p.hint.warning", one)),
    lines,
  );

/** @param {Side} first @param {Side} second */
function likenessOf(first, second) {
  const [one, other] = [first.trace.about.vector, second.trace.about.vector];
  if (!one || !other || first.model !== second.model) return null;
  return h(
    "p",
    "The cosine of the two vectors is ",
    h("b.cosine", cosineText(one, other)),
    ". The nearer to 1, the more alike the model finds the texts.",
  );
}

/**
 * Models of one shape share their controls. Others have their own, each as deep and wide as it is.
 * @param {Side} first @param {Side | Element} second or why there is none @param {Part} [more] controls
 */
export async function sideBySide(first, second, more) {
  const isAlone = second instanceof Element;
  const differ = !isAlone && shapeOf(first.trace) !== shapeOf(second.trace);
  const [left, right] = await Promise.all([
    linesOf(first.trace, "", "left", differ),
    !isAlone && linesOf(second.trace, differ ? "2" : "", "right", differ),
  ]);
  return [
    !isAlone && likenessOf(first, second),
    h(".controls", more, !differ && chosenIn(first.trace, "")?.controls),
    h(".halves", sideCard(first, left), isAlone ? second : sideCard(second, right)),
  ];
}
