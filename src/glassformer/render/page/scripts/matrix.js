// A sheet with one cell selected: all its numbers if it is small, else a heat map and a window.
import { clamp, element, fill, h, hint, MOVES, range, reveal } from "page/dom.js";
import { heatMap, outlineOn } from "page/heatmap.js";
import { axisName } from "page/sheet.js";
import { labelOf, numberTable } from "page/table.js";

const MOST_LABELLED_ROWS = 32;

const blur = () => document.activeElement instanceof HTMLElement && document.activeElement.blur();

/** @param {Sheet} sheet */
export function isSmall({ rows, cols, lesson }) {
  const most = lesson ? 32 : cols.words ? 20 : 16;
  return cols.size === 1 || (rows.size <= 32 && cols.size <= most);
}

/**
 * Keeps the window where it is for as long as the cell is inside it.
 * @param {Sheet} sheet @param {Cell} cell @param {Frame} [old]
 */
function windowOn(sheet, cell, old) {
  const rows = Math.min(sheet.rows.size, 5);
  const room = innerWidth < 640 ? 4 : innerWidth < 1100 ? 8 : 11;
  const cols = Math.min(sheet.cols.size, Math.max(3, room - sheet.extras.length));
  /** @param {number} at @param {number} size @param {number} count @param {number} [was] */
  const first = (at, size, count, was) =>
    was !== undefined && at >= was - 1 && at <= was + count
      ? clamp(was, at - count + 1, at)
      : clamp(at - Math.floor(count / 2), 0, size - count);
  const row = first(cell.row, sheet.rows.size, rows, old?.row);
  return { row, col: first(cell.col, sheet.cols.size, cols, old?.col), rows, cols };
}

/** @param {Sheet} sheet @param {(cell: Cell) => void} select */
function overviewOf(sheet, select) {
  const marks = h("span");
  const picture = h(".picture", heatMap(sheet), marks);
  /** @param {MouseEvent} event */
  const point = (event) => {
    const box = picture.getBoundingClientRect();
    select({
      row: Math.floor(((event.clientY - box.top) / box.height) * sheet.rows.size),
      col: Math.floor(((event.clientX - box.left) / box.width) * sheet.cols.size),
    });
  };
  picture.addEventListener("click", point);
  picture.addEventListener("mousemove", (event) => event.buttons === 1 && point(event));
  const labelled = sheet.rows.size <= MOST_LABELLED_ROWS;
  const labels = labelled && range(sheet.rows.size).map((n) => h("span", labelOf(sheet.rows, n)));
  return {
    marks,
    node: h(
      ".whole",
      { "data-tall": !labelled, "data-square": sheet.rows.name === axisName("pixel_row") },
      h(".labels", labels),
      picture,
    ),
  };
}

/** @param {Sheet} sheet @param {Cell} start @param {(cell: Cell) => void} [changed] */
export function matrixView(sheet, start, changed) {
  let cell = start;
  /** @type {Frame | undefined} */
  let view;
  const numbers = h(".scroll");
  const overview = isSmall(sheet) ? null : overviewOf(sheet, select);
  const caption = hint();

  /** @param {boolean} focus */
  function draw(focus) {
    if (overview) {
      view = windowOn(sheet, cell, view);
      fill(overview.marks, outlineOn(sheet, view, "window"));
      const last = view.col + view.cols - 1;
      fill(caption, `The framed part, columns ${view.col}–${last}. Click the picture to move it.`);
    }
    // A click leaves the arrow keys to the steps. Tab, not a click, gives them to the table.
    /** @param {Cell} picked */
    const pick = (picked) => {
      blur();
      select(picked);
    };
    fill(numbers, numberTable(sheet, { view, chosen: cell, pick }));
    reveal(numbers, element("[aria-selected]", numbers));
    if (focus) element("[aria-selected]", numbers).focus();
  }

  /** @param {Cell} cell */
  function select({ row, col }) {
    cell = { row: clamp(row, 0, sheet.rows.size - 1), col: clamp(col, 0, sheet.cols.size - 1) };
    draw(numbers.contains(document.activeElement));
    changed?.(cell);
  }

  /** @param {string} key */
  function move(key) {
    if (key in MOVES) select({ row: cell.row + MOVES[key][0], col: cell.col + MOVES[key][1] });
    return key in MOVES;
  }

  numbers.addEventListener("keydown", (event) => {
    if (event.key === "Escape") blur();
    else if (!event.altKey && !event.metaKey && move(event.key)) event.preventDefault();
  });
  draw(false);
  return { select, move, nodes: [overview && [overview.node, caption], numbers] };
}
