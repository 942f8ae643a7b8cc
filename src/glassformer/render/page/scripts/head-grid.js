// Every head of every layer, each as a small picture.
import { attentionSheet, hidesSpecial, meanHead } from "page/attention.js";
import { theme } from "page/colours.js";
import { h, range } from "page/dom.js";
import { groupOf, groupSize, isGrouped, readBy } from "page/heads.js";
import { heatMap } from "page/heatmap.js";
import { asOneStop } from "page/one-stop.js";
import { withAxes } from "page/table.js";

// Kept, so that choosing a head does not redraw all the others
/** @type {WeakMap<Trace, {state: string, tiles: Map<string, HTMLElement>}>} */
const drawnGrids = new WeakMap();

/** @param {Trace} trace @param {number} head */
export const headName = (trace, head) =>
  head === meanHead(trace) ? "mean of the heads" : `head ${head}`;

/** When the playground saved the page. @param {Trace} trace @param {string} weights @param {number} head */
function wasSilenced({ about, table }, weights, head) {
  const output = table.beside(table.steps[weights], "heads")?.name;
  return Boolean(about.screen?.silenced.some(([step, n]) => step === output && n === head));
}

/**
 * A bracket over each run of heads that share keys and values.
 * @param {Trace} trace @param {number} head
 */
const groupMarks = (trace, head) =>
  range(trace.config.kv_heads).map((group) =>
    h("span.index.group", `K, V ${group}`, {
      style: `grid-column:span ${groupSize(trace)}`,
      title: readBy(trace, group),
      "data-on": group === groupOf(trace, head),
    }),
  );

/**
 * Without a `chosen` one, each head is a switch, which is on while the head is silenced.
 * @param {Trace} trace @param {AttentionKind} kind @param {(place: Head) => unknown} pick
 * @param {{chosen?: Head, look?: string, draw?: (sheet: Sheet, side: number) => HTMLElement}} [options]
 *   `look` tells one way to `draw` a head from another
 */
export async function headGrid(trace, kind, pick, { chosen, look = "", draw = heatMap } = {}) {
  const hasMean = Boolean(chosen) && trace.config.heads > 1;
  const heads = range(trace.config.heads + Number(hasMean));
  const side = trace.config.heads > 5 ? 56 : 112;
  const state = [kind.id, look, hidesSpecial(), theme()].join();
  const drawn = drawnGrids.get(trace);
  const tiles = drawn?.state === state ? drawn.tiles : new Map();
  drawnGrids.set(trace, { state, tiles });

  /** @param {number} layer @param {number} head */
  async function tile(layer, head) {
    const key = `${layer} ${head}`;
    if (!tiles.has(key)) {
      const sheet = await attentionSheet(trace, kind.nameAt(layer), head);
      tiles.set(key, draw(sheet, side));
    }
    const isChosen = layer === chosen?.layer && head === chosen.head;
    const isSilenced = trace.editor
      ? trace.editor.isSilenced(kind.nameAt(layer), head)
      : wasSilenced(trace, kind.nameAt(layer), head);
    return h("button.tile.picture", tiles.get(key), {
      type: "button",
      title: `Layer ${layer}, ${headName(trace, head)}`,
      "aria-pressed": String(chosen ? isChosen : isSilenced),
      "data-silenced": isSilenced,
      "data-key": chosen ? isChosen && "tile" : `tile ${key}`,
      tabindex: chosen && !isChosen && "-1",
      onclick: () => pick({ layer, head }),
    });
  }

  const buttons = await Promise.all(
    kind.layers.map((layer) => Promise.all(heads.map((head) => tile(layer, head)))),
  );
  if (!chosen) asOneStop(buttons.flat(), heads.length);
  const rows = kind.layers.map((layer, n) => [h("span.index", layer), buttons[n]]);
  const numbers = heads.map((head) => h("span.index", head === meanHead(trace) ? "mean" : head));
  const grid = h(
    ".head-grid",
    { style: `--heads:${heads.length}` },
    isGrouped(trace) && [h("span"), groupMarks(trace, chosen?.head ?? -1), hasMean && h("span")],
    h("span"),
    numbers,
    rows,
  );
  const axes = {
    rows: { name: "layer", size: trace.depthOf(kind.stack) },
    cols: { name: "head", size: trace.config.heads },
  };
  return withAxes(axes, grid);
}
