// A sheet with one cell selected: all its numbers if it is small, else a heat map and a window.
import { clamp, element, fill, h, hint, MOVES, range, reveal } from "page/dom.js";
import { heatMap, outlineOn } from "page/heatmap.js";
import { axisName } from "page/sheet.js";
import { labelOf, numberTable } from "page/table.js";

const MOST_LABELS = 40; // along a heat map's side
const FEW_LABELS = 20; // where it has more rows or columns than that

const blur = () => document.activeElement instanceof HTMLElement && document.activeElement.blur();

/** @param {Sheet} sheet */
export function isSmall({ rows, cols, decimals, lesson }) {
  const most = lesson ? 32 : decimals > 4 ? 10 : cols.words ? 20 : 16;
  return cols.size === 1 || (rows.size <= 32 && cols.size <= most);
}

/**
 * Keeps the window where it is for as long as the cell is inside it.
 * @param {Sheet} sheet @param {Cell} cell @param {Frame} [old]
 */
function windowOn(sheet, cell, old) {
  const rows = Math.min(sheet.rows.size, 5);
  const usual = innerWidth < 640 ? 4 : innerWidth < 1100 ? 8 : 11;
  const room = Math.floor((usual * 8) / Math.max(8, 4 + sheet.decimals));
  const cols = Math.min(sheet.cols.size, Math.max(3, room - sheet.extras.length));
  /** @param {number} at @param {number} size @param {number} count @param {number} [was] */
  const first = (at, size, count, was) =>
    was !== undefined && at >= was - 1 && at <= was + count
      ? clamp(was, at - count + 1, at)
      : clamp(at - Math.floor(count / 2), 0, size - count);
  const row = first(cell.row, sheet.rows.size, rows, old?.row);
  return { row, col: first(cell.col, sheet.cols.size, cols, old?.col), rows, cols };
}

/** Each stands at the middle of its row or column. @param {Axis} axis @param {string} side */
function labelsAlong(axis, side) {
  const every = axis.size <= MOST_LABELS ? 1 : Math.ceil(axis.size / FEW_LABELS);
  const labels = range(Math.ceil(axis.size / every)).map((n) =>
    h("span", labelOf(axis, n * every), {
      style: `--at:${(100 * (n * every + 0.5)) / axis.size}%`,
    }),
  );
  return h(`.labels.${side}`, labels, { style: `--count:${labels.length}` });
}

/** @param {Sheet} sheet @param {(cell: Cell) => void} select */
function overviewOf(sheet, select) {
  const marks = h("span");
  const picture = h(".picture", heatMap(sheet.pictured ?? sheet), marks);
  const { rows, cols } = sheet;
  /** @param {MouseEvent} event */
  function cellAt({ clientX, clientY }) {
    const box = picture.getBoundingClientRect();
    const along = cols.dir === "rtl" ? box.right - clientX : clientX - box.left;
    return {
      row: clamp(Math.floor(((clientY - box.top) / box.height) * rows.size), 0, rows.size - 1),
      col: clamp(Math.floor((along / box.width) * cols.size), 0, cols.size - 1),
    };
  }
  picture.addEventListener("click", (event) => select(cellAt(event)));
  picture.addEventListener("mousemove", (event) => {
    const cell = cellAt(event);
    picture.title = `${rows.name} ${rows.label(cell.row)}\n${cols.name} ${cols.label(cell.col)}`;
    if (event.buttons === 1) select(cell);
  });
  return {
    marks,
    node: h(
      ".whole",
      { dir: cols.dir, "data-square": rows.name === axisName("pixel_row") },
      cols.dir && labelsAlong(cols, "above"),
      labelsAlong(rows, "aside"),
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
      if (sheet.rows.size > MOST_LABELS) caption.append(" Point at a row for its name.");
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
    if (!(key in MOVES)) return false;
    const [down, right] = MOVES[key];
    select({ row: cell.row + down, col: cell.col + (sheet.cols.dir === "rtl" ? -right : right) });
    return true;
  }

  numbers.addEventListener("keydown", (event) => {
    if (event.key === "Escape") blur();
    else if (!event.altKey && !event.metaKey && move(event.key)) event.preventDefault();
  });
  draw(false);
  return { select, move, nodes: [overview && [overview.node, caption], numbers] };
}
