// One token through the layers: where it starts, what it attends to, and how its vector changes.
import { addressOf, adjust, go, here } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead, specialToggle } from "page/attention.js";
import { legend } from "page/colours.js";
import { digits } from "page/digits.js";
import {
  bar,
  capital,
  card,
  choice,
  clamp,
  h,
  hint,
  indexIn,
  input,
  range,
  tokenText,
} from "page/dom.js";
import { isGrouped, sharesWith } from "page/heads.js";
import { rowStrip } from "page/heatmap.js";
import { matrixView } from "page/matrix.js";
import { classTokenButton, isPicture, pictureOf } from "page/picture.js";
import {
  candidateTable,
  classifies,
  findsSpans,
  labelsText,
  pooledPlace,
} from "page/predictions.js";
import { hasMasked, rowOf, stepSheet, wholeInput } from "page/sheet.js";
import { isSound, soundOf } from "page/sound.js";
import { labelOf, numberTable, withAxes } from "page/table.js";
import { isPair, maskPlace, tokenChips } from "page/tokens.js";

/**
 * What a classifier makes of this token's last vector.
 * @param {Trace} trace @param {StackName} stack @param {number} at
 */
function labelCard(trace, stack, at) {
  const { predictions } = trace.about;
  if (!classifies(trace) || findsSpans(trace) || predictions?.stack !== stack) return null;
  if (!labelsText(trace)) return card("Its label", candidateTable(trace, predictions, at));
  if (at !== pooledPlace(trace, stack)) return null;
  return card(
    `The ${wholeInput(trace)}'s label is read from it`,
    candidateTable(trace, predictions, 0),
  );
}

/** @param {Trace} trace @param {StackName} stack @param {number} at */
function nearestCard(trace, stack, at) {
  const nearest = trace.stacks[stack].nearest?.[at];
  if (!nearest) return null;
  const rows = nearest.map(([token, cosine]) =>
    h("tr", h("th", tokenText(token)), h("td.wide", bar(cosine)), h("td", digits(cosine, 3))),
  );
  return card(
    "Nearest at the embedding",
    h("table.ranking.nearest", h("tbody", rows)),
    hint(
      rows.length
        ? "By cosine, before any context."
        : "This token is a fixed zero vector, so nothing is near it.",
    ),
  );
}

/**
 * For each other word, the head that gives it most. A mean over heads would hide these.
 * @param {Trace} trace @param {AttentionKind} kind @param {number} at
 */
async function linksCard(trace, kind, at) {
  const { noun, special } = trace.stacks[kind.keyStack];
  const [best, skipped] = [new Map(), new Set(special)];
  for (const layer of kind.layers) {
    for (const head of range(trace.config.heads)) {
      const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
      if (at >= sheet.rows.size) continue;
      sheet.cols.places.forEach((place, col) => {
        const weight = sheet.at(at, col);
        const isOther = !skipped.has(place) && (kind.id === "cross" || place !== at);
        if (isOther && weight > (best.get(place)?.weight ?? 0)) {
          best.set(place, { col, weight, layer, head, sheet });
        }
      });
    }
  }
  const links = [...best.values()].sort((a, b) => b.weight - a.weight).slice(0, 6);
  const rows = links.map(({ col, weight, layer, head, sheet }) => {
    const href = addressOf({ view: "attention", kind: kind.id, layer, head, query: at });
    return h(
      "tr",
      h("th", labelOf(sheet.cols, col)),
      h("td.name", h("a", `layer ${layer}, head ${head}`, { href })),
      h("td", digits(weight, sheet.decimals)),
    );
  });
  const others = { patch: "other patches", frame: "moments of the sound" }[noun] ?? "other words";
  return (
    rows.length > 0 &&
    card(`Its strongest links to ${others}`, h("table.ranking.strongest", h("tbody", rows)))
  );
}

/**
 * One row for each layer: this token's row of that layer's weights
 * @param {Trace} trace @param {AttentionKind} kind @param {number} at @param {number} head
 */
async function attendsCard(trace, kind, at, head) {
  const sheets = await Promise.all(
    kind.layers.map((layer) => attentionSheet(trace, kind.nameAt(layer), head)),
  );
  if (at >= sheets[0].rows.size) {
    return card("What it attends to", hint("To stay small, the page leaves out these weights."));
  }
  if (isPicture(trace, kind.keyStack)) {
    const picture = await pictureOf(trace);
    const figures = kind.layers.map((layer, n) => {
      const href = addressOf({ view: "attention", layer, head, query: at });
      return h("a", { href }, h("figure", picture.canvas(rowOf(sheets[n], at)), `layer ${layer}`));
    });
    const note = hint(
      "The brighter a patch, the larger its weight. Click a layer for the numbers.",
    );
    return card("What it attends to", h(".lit-layers", figures), note);
  }
  /** @type {AttentionSheet} */
  const sheet = {
    ...sheets[0],
    name: kind.id,
    rows: { name: "layer", size: sheets.length, label: (n) => `${kind.layers[n]}` },
    at: (row, col) => sheets[row].at(at, col),
    masked: (row, col) => sheets[row].masked(at, col),
    extras: sheets[0].extras.map((one) => ({ ...one, at: (row) => sheets[row].extras[0].at(at) })),
  };
  /** @param {Cell} cell */
  const pick = ({ row }) =>
    go({
      view: "attention",
      kind: kind.id,
      layer: kind.layers[row],
      head,
      query: at,
      special: here.special,
    });
  const hears = isSound(trace, kind.keyStack); // frames are too many for a table
  return card(
    kind.id === "cross" ? "What it attends to in the source" : "What it attends to",
    withAxes(
      sheet,
      hears
        ? matrixView(sheet, { row: 0, col: 0 }).nodes
        : h(".scroll", numberTable(sheet, { pick })),
    ),
    h(
      ".card-foot",
      hint(!hears && "Click a layer to see its heads."),
      legend(sheet.scale, hasMasked(sheet)),
    ),
  );
}

/** @param {Trace} trace @param {Step} step @param {number} at */
async function vectorRow(trace, { name, layer }, at) {
  const label = layer === null ? "input" : `layer ${layer}`;
  const [sheet, statistics] = await Promise.all([
    trace.holds(name) ? stepSheet(trace, name) : null,
    Promise.all(
      ["length", "previous", "first"].map((what) => trace.numbersIfHeld(`${name}#${what}`)),
    ),
  ]);
  const [length, ...cosines] = statistics.map((one) => one?.values[at]);
  const isHeld = sheet && at < sheet.rows.size;
  const strip = isHeld ? rowStrip(sheet, at) : h("span.size", "left out");
  const title =
    isHeld && trace.shows(name)
      ? h("a", label, { href: addressOf({ view: name, row: at }) })
      : label;
  return h(
    "tr",
    { "data-vector": name },
    h("th", title),
    h("td.strip", strip),
    h("td", length !== undefined && digits(length, 2, trace.lesson)),
    cosines.map((cosine) =>
      h("td", cosine !== undefined && h(".gauge", bar(cosine), digits(cosine, 2, trace.lesson))),
    ),
  );
}

/** @param {Trace} trace @param {StackName} stack @param {number} at */
async function vectorCard(trace, stack, at) {
  const stops = trace.table.streams(stack).filter(({ name }) => trace.holds(`${name}#length`));
  if (!stops.length) return null;
  const headings = [
    "",
    `its ${trace.config.d_model} numbers`,
    "length",
    "like the one before",
    "like the input",
  ];
  const rows = await Promise.all(stops.map((step) => vectorRow(trace, step, at)));
  return card(
    "How its vector changes",
    h(
      ".scroll",
      h(
        "table.ranking.vectors",
        h(
          "thead",
          h(
            "tr",
            headings.map((text) => h("th", text)),
          ),
        ),
        h("tbody", rows),
      ),
    ),
    hint(
      "Likeness is the cosine: 1 for the same direction, 0 for none in common. Each strip has its layer's own colour scale.",
    ),
  );
}

/** @param {Trace} trace @param {StackName} stack @param {number | null} current */
async function rowPicker(trace, stack, current) {
  /** @param {number} at */
  const pick = (at) => adjust({ stack, at });
  if (isPicture(trace, stack)) {
    const grid = (await pictureOf(trace)).grid({ chosen: current ?? 0, pick });
    return h(".seen", grid, classTokenButton("Click a patch, or", current ?? 0, pick));
  }
  if (!isSound(trace, stack)) return tokenChips(trace, stack, current);
  const limits = { type: "range", min: 0, max: soundOf(trace).heard - 1, value: current ?? 0 };
  const slider = input(limits, { "aria-label": "Frame", "data-key": "frame" });
  slider.onchange = () => pick(Number(slider.value));
  return h(".slider", h("span.name", "a moment of the sound"), slider);
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function tokenView(trace) {
  const first = isSound(trace) ? "decoder" : trace.stackNames[0];
  const stack = trace.stackNames.find((one) => one === here.stack) ?? first;
  const { tokens, ids, segments } = trace.stacks[stack];
  const at = indexIn(here.at, tokens.length, maskPlace(trace, stack) ?? 0);
  const head = indexIn(here.head, trace.config.heads, trace.config.heads > 1 ? meanHead(trace) : 0);
  const kinds = attentionKinds(trace).filter((kind) => kind.stack === stack);
  const heads = [[meanHead(trace), "mean"], ...range(trace.config.heads).map((n) => [n, n])];
  const pickers = trace.stackNames.map(async (one) =>
    h(
      ".token-picker",
      h("span.name", capital(one)),
      await rowPicker(trace, one, one === stack ? at : null),
    ),
  );
  const title = h(
    "h1",
    "Following ",
    h("mark", tokenText(tokens[at])),
    h(
      "span.size",
      ` place ${at}`,
      at in ids && `, id ${ids[at]}`,
      isPair(trace, stack) && `, segment ${segments[at]}`,
    ),
  );
  const picker =
    kinds.length > 0 &&
    trace.config.heads > 1 &&
    choice("Head", heads, head, (n) => adjust({ head: n }));
  const attends = await Promise.all(kinds.map((kind) => attendsCard(trace, kind, at, head)));
  return {
    nodes: [
      await Promise.all(pickers),
      h(".controls", title, picker, specialToggle(trace, kinds)),
      isGrouped(trace) && head !== meanHead(trace) && h("p.hint.sharing", sharesWith(trace, head)),
      h(
        ".journey",
        h(
          ".stacked.narrow",
          labelCard(trace, stack, at),
          nearestCard(trace, stack, at),
          kinds.length > 0 && (await linksCard(trace, kinds[kinds.length - 1], at)),
        ),
        h(".stacked", attends, await vectorCard(trace, stack, at)),
      ),
    ],
    advance: (by) => adjust({ stack, at: clamp(at + by, 0, tokens.length - 1) }),
  };
}
