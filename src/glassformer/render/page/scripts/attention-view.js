// Every head of every layer at a glance, and one of them large.
import { addressOf, adjust, go, here } from "page/address.js";
import {
  attentionKinds,
  attentionSheet,
  chosenHead,
  meanHead,
  specialToggle,
} from "page/attention.js";
import { legend } from "page/colours.js";
import { digits } from "page/digits.js";
import { choice, h, hint, indexIn, range, reveal, sum } from "page/dom.js";
import { queriesNote } from "page/excerpt.js";
import { headGrid, headName } from "page/head-grid.js";
import { isGrouped, sharesWith } from "page/heads.js";
import { lineCanvas, linesView } from "page/lines.js";
import { windowNote } from "page/masks.js";
import { isSmall, matrixView } from "page/matrix.js";
import { isPicture } from "page/picture.js";
import { pictureAttentionView } from "page/picture-view.js";
import { hasMasked, peakOf } from "page/sheet.js";
import { isSound, paddingNote } from "page/sound.js";
import { numberTable, withAxes } from "page/table.js";
import { rowNote, tokenNotes } from "page/tokens.js";

/**
 * @param {Trace} trace @param {AttentionSheet} sheet @param {number} head
 * @param {number | null} query
 */
function weightTable(trace, sheet, head, query) {
  const row = query ?? 0;
  const cell = { row, col: indexIn(here.key, sheet.cols.size, peakOf(sheet, row)) };
  /** @param {Cell} cell */
  const choose = ({ row, col }) => adjust({ query: row, key: col });
  if (!isSmall(sheet)) return withAxes(sheet, matrixView(sheet, cell, choose).nodes);
  const opens = head !== meanHead(trace) && trace.shows(sheet.name);
  /** @param {Cell} cell */
  const open = ({ row, col }) => go({ view: sheet.name, head, row, col: sheet.cols.places[col] });
  return withAxes(
    sheet,
    h(
      ".scroll.compact",
      { "data-narrow": sheet.cols.size > 6, "data-scroll": "weights" },
      numberTable(sheet, {
        pick: opens ? open : undefined,
        used: query === null ? undefined : { row: query },
      }),
    ),
  );
}

/** @param {Sheet} sheet @param {string} holders */
function hiddenNote({ extras: [hidden], rows, lesson }, holders) {
  const mean = sum(range(rows.size).map(hidden.at)) / rows.size;
  return `${holders} hold ${digits(100 * mean, 0, lesson)}% of this head's weight. The other weights are as they were.`;
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function attentionView(trace) {
  const all = attentionKinds(trace);
  const kind = all.find((one) => one.id === (here.kind ?? (isSound(trace) && "cross"))) ?? all[0];
  if (isPicture(trace, kind.keyStack)) return pictureAttentionView(trace, kind);
  const { layer, head, keys } = chosenHead(trace, kind);
  const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
  const query = indexIn(here.query, sheet.rows.size, null);
  const hears = isSound(trace, kind.keyStack); // frames are too many for lines
  const asLines = here.as === "lines" && !hears;
  const kinds = all.map((one) => [one.id, one.title]);
  const styles = [
    ["heat", "Heat maps"],
    ["lines", "Lines"],
  ];
  const place = { view: sheet.name, head: head === meanHead(trace) ? null : head, row: query };
  const lines = !hears && linesView(sheet, query, (row) => adjust({ query: row, key: null }));
  const detail = h(
    "section.card.detail",
    h(
      ".card-head",
      h("h1", `Layer ${layer}, ${headName(trace, head)}`),
      head !== meanHead(trace) && trace.editor?.headSwitch(sheet.name, head),
      trace.shows(sheet.name) && h("a", "How it is computed →", { href: addressOf(place) }),
    ),
    isGrouped(trace) && head !== meanHead(trace) && h("p.hint.sharing", sharesWith(trace, head)),
    windowNote(trace.steps[sheet.name]),
    h(
      ".pair",
      { style: `--keys:${isSmall(sheet) ? sheet.cols.size + sheet.extras.length : 0}` },
      lines,
      weightTable(trace, sheet, head, query),
    ),
    h(
      ".card-foot",
      hint(
        sheet.extras.length
          ? hiddenNote(sheet, hears ? "The frames that pad the sound" : "Special tokens")
          : !hears && "Click a query to see its lines alone, here and in the grid of lines.",
      ),
      legend(sheet.scale, hasMasked(sheet)),
    ),
    hears && paddingNote(trace),
    queriesNote(trace, sheet),
    kind.stack === "decoder" && rowNote(trace, query ?? 0),
    tokenNotes(trace),
  );
  const controls = h(
    ".controls",
    choice("Attention", kinds, kind.id, (id) => adjust({ kind: id, query: null, key: null })),
    !hears && choice("Grid", styles, asLines ? "lines" : "heat", (as) => adjust({ as })),
    specialToggle(trace, [kind]),
  );
  const grid = h(
    "section.card.every-head",
    { "data-scroll": "heads" },
    await headGrid(trace, kind, adjust, {
      chosen: { layer, head },
      ...(asLines && {
        look: `lines ${query}`,
        draw: (one, side) => lineCanvas(one, query, side, side),
      }),
    }),
  );
  return {
    nodes: [controls, h(".attention", { "data-many": trace.config.heads > 5 }, grid, detail)],
    ...keys,
    placed() {
      for (const box of [grid, lines])
        if (box) reveal(box, box.querySelector("[aria-pressed=true]"));
    },
  };
}
