// Two texts, or two models, side by side.
import { adjust, here } from "page/address.js";
import { attentionSheet, meanHead } from "page/attention.js";
import { choice, h, hint, indexIn, menu, range } from "page/dom.js";
import { linesView } from "page/lines.js";
import { liveTrace } from "page/live-source.js";
import { cosineText, outcomeOf } from "page/outcome.js";
import { chosenKind, kindPicker } from "page/question.js";
import { readsMedia, requestFor, secondText } from "page/request.js";
import { orNotice } from "page/server.js";
import { rowNote } from "page/tokens.js";

/** Of the chosen head, or the nearest that this model has. @param {LiveTrace} trace @param {string} side */
async function sideOf(trace, side) {
  const kind = chosenKind(trace);
  const layer = indexIn(here.layer, kind.layers.length, kind.layers.length - 1);
  const head = indexIn(here.head, trace.config.heads, meanHead(trace));
  const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
  const query = indexIn(here[side], sheet.rows.size, null);
  return h(
    "section.card",
    h("h2", trace.model.name, trace.request.changes.length > 0 && ", with your changes"),
    h("p.text", { dir: "auto" }, trace.request.context ? trace.request.text : trace.about.text),
    outcomeOf(trace, trace.about)?.[1],
    trace.about.warnings.map((one) => h("p.hint.warning", one)),
    hint(
      `${kind.title}, layer ${layer}, ${head === meanHead(trace) ? "mean of the heads" : `head ${head}`}`,
    ),
    linesView(sheet, query, (row) => adjust({ [side]: row }), side),
    kind.stack === "decoder" && rowNote(trace, query ?? 0),
  );
}

/** @param {LiveTrace} first @param {LiveTrace} second */
function likenessOf(first, second) {
  const [one, other] = [first.about.vector, second.about.vector];
  if (!one || !other || first.model.name !== second.model.name) return null;
  const cosine = h("b.cosine", cosineText(one, other));
  return h(
    "p",
    "The cosine of the two vectors is ",
    cosine,
    ". The nearer to 1, the more alike the model finds the texts.",
  );
}

/** @param {Served} served @param {LiveTrace} trace @returns {Promise<View>} */
export async function compareView(served, trace) {
  const models = served.models.filter((one) => !readsMedia(one));
  const other = models.find((one) => one.name === here.other) ?? trace.model;
  const request = { ...requestFor(other), text: secondText(trace.model), changes: [] };
  const second = await orNotice(() => liveTrace(other, request));
  const sides = await Promise.all([
    sideOf(trace, "left"),
    second instanceof Element ? second : sideOf(second, "right"),
  ]);
  const likeness = !(second instanceof Element) && likenessOf(trace, second);
  const kind = chosenKind(trace);
  const [names, heads] = [models.map(({ name }) => [name, name]), range(trace.config.heads)];
  const controls = h(
    ".controls",
    names.length > 1 && menu("Second model", names, other.name, (name) => adjust({ other: name })),
    kindPicker(trace),
    choice(
      "Layer",
      kind.layers.map((n) => [n, n]),
      indexIn(here.layer, kind.layers.length, kind.layers.length - 1),
      (layer) => adjust({ layer }),
    ),
    choice(
      "Head",
      [-1, ...heads].map((n) => /** @type {[number, string]} */ ([n, n < 0 ? "mean" : `${n}`])),
      indexIn(here.head, heads.length, -1),
      (n) => adjust({ head: n === -1 ? null : n }),
    ),
  );
  const more =
    names.length === 1 &&
    !served.lacks &&
    hint(
      "To compare two models, start with both: glassformer serve -m starter -m google-t5/t5-small",
    );
  return { nodes: [likeness, controls, h(".halves", sides), more] };
}
