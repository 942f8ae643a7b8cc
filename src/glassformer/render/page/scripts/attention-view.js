// Every head of every layer at a glance, and one of them large.
import { addressOf, adjust, go, here } from "./address.js";
import { MEAN, attentionKinds, attentionSheet, hidesSpecial, specialToggle } from "./attention.js";
import { legend, theme } from "./colours.js";
import { config, digits, page } from "./data.js";
import { choice, clamp, h, hint, indexIn, range, sum } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { lineCanvas, linesView } from "./lines.js";
import { isSmall, matrixView } from "./matrix.js";
import { depthOf } from "./outline.js";
import { peakOf } from "./sheet.js";
import { numberTable, withAxes } from "./table.js";

let drawnGrid; // kept, so that choosing a head does not redraw all the others

const headName = (head) => (head === MEAN ? "mean of the heads" : `head ${head}`);

async function headGrid(kind, chosen, query, asLines) {
  const heads = range(config.heads + (config.heads > 1));
  const side = config.heads > 5 ? 56 : 112;
  const look = [kind.id, asLines && query, hidesSpecial(), theme()].join();
  if (drawnGrid?.look !== look) drawnGrid = { look, tiles: new Map() };
  const { tiles } = drawnGrid;

  async function tile(layer, head) {
    const key = `${layer} ${head}`;
    if (!tiles.has(key)) {
      const sheet = await attentionSheet(kind.nameAt(layer), head);
      tiles.set(key, asLines ? lineCanvas(sheet, query, side, side) : heatMap(sheet, side));
    }
    const isChosen = layer === chosen.layer && head === chosen.head;
    return h("button.tile.picture", tiles.get(key), {
      type: "button",
      title: `Layer ${layer}, ${headName(head)}`,
      "aria-pressed": String(isChosen),
      "data-key": isChosen && "tile",
      tabindex: isChosen ? "0" : "-1",
      onclick: () => adjust({ layer, head }),
    });
  }

  const rows = kind.layers.map(async (layer) => [
    h("span.index", layer),
    await Promise.all(heads.map((head) => tile(layer, head))),
  ]);
  const numbers = heads.map((head) => h("span.index", head === MEAN ? "mean" : head));
  const grid = h(
    ".head-grid",
    { style: `--heads:${heads.length}` },
    h("span"),
    numbers,
    await Promise.all(rows),
  );
  const axes = {
    rows: { name: "layer", size: depthOf(kind.stack) },
    cols: { name: "head", size: config.heads },
  };
  return withAxes(axes, grid);
}

function weightTable(sheet, head, query) {
  const cell = { row: query ?? 0, col: peakOf(sheet, query ?? 0) };
  if (!isSmall(sheet)) return withAxes(sheet, matrixView(sheet, cell).nodes);
  const opens = head !== MEAN && page.shown.includes(sheet.name);
  const pick =
    opens && (({ row, col }) => go({ view: sheet.name, head, row, col: sheet.cols.places[col] }));
  return withAxes(
    sheet,
    h(
      ".scroll.compact",
      { "data-narrow": sheet.cols.size > 6 },
      numberTable(sheet, { pick, used: query !== null && { row: query } }),
    ),
  );
}

function hiddenNote({ extras: [hidden], rows }) {
  const mean = sum(range(rows.size).map(hidden.at)) / rows.size;
  return `Special tokens hold ${digits(100 * mean, 0)}% of this head's weight. The other weights are as they were.`;
}

export async function attentionView() {
  const kind = attentionKinds.find((one) => one.id === here.kind) ?? attentionKinds[0];
  const layer = kind.layers.find((one) => `${one}` === here.layer) ?? kind.layers[0];
  const lastHead = config.heads > 1 ? MEAN : 0;
  const head = indexIn(here.head, lastHead + 1);
  const sheet = await attentionSheet(kind.nameAt(layer), head);
  const query = indexIn(here.query, sheet.rows.size, null);
  const asLines = here.as === "lines";
  const kinds = attentionKinds.map((one) => [one.id, one.title]);
  const styles = [
    ["heat", "Heat maps"],
    ["lines", "Lines"],
  ];
  const masked = range(sheet.rows.size).some((row) => sheet.masked(row, sheet.cols.size - 1));
  const place = { view: sheet.name, head: head === MEAN ? null : head, row: query };
  const detail = h(
    "section.card.detail",
    h(
      ".card-head",
      h("h1", `Layer ${layer}, ${headName(head)}`),
      page.shown.includes(sheet.name) && h("a", "How it is computed →", { href: addressOf(place) }),
    ),
    h(
      ".pair",
      linesView(sheet, query, (row) => adjust({ query: row })),
      weightTable(sheet, head, query),
    ),
    h(
      ".card-foot",
      hint(
        hidesSpecial() && sheet.extras.length
          ? hiddenNote(sheet)
          : "Click a query to see its lines alone, here and in the grid of lines.",
      ),
      legend(sheet.scale, masked),
    ),
  );
  const controls = h(
    ".controls",
    choice("Attention", kinds, kind.id, (id) => adjust({ kind: id, query: null })),
    choice("Grid", styles, asLines ? "lines" : "heat", (as) => adjust({ as })),
    specialToggle([kind]),
  );
  const grid = h("section.card", await headGrid(kind, { layer, head }, query, asLines));
  const shift = (down, right) => {
    const row = clamp(kind.layers.indexOf(layer) + down, 0, kind.layers.length - 1);
    adjust({ layer: kind.layers[row], head: clamp(head + right, 0, lastHead) });
  };
  return {
    nodes: [controls, h(".attention", { "data-many": config.heads > 5 }, grid, detail)],
    advance: (by) => shift(0, by),
    descend: (by) => shift(by, 0),
  };
}
