// A sheet with one cell selected: all its numbers if it is small, else a heat map and a window.
import { lesson } from "./data.js";
import { clamp, fill, h, hint, range } from "./dom.js";
import { heatMap, outlineOn } from "./heatmap.js";
import { labelOf, numberTable } from "./table.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const MOST_LABELLED_ROWS = 32;

export function isSmall({ rows, cols }) {
  const most = lesson ? 32 : cols.words ? 20 : 16;
  return cols.size === 1 || (rows.size <= 32 && cols.size <= most);
}

// Keeps the window where it is for as long as the cell is inside it.
function windowOn(sheet, cell, old) {
  const rows = Math.min(sheet.rows.size, 5);
  const room = innerWidth < 640 ? 4 : innerWidth < 1100 ? 8 : 11;
  const cols = Math.min(sheet.cols.size, Math.max(3, room - sheet.extras.length));
  const first = (at, size, count, was) =>
    was !== undefined && at >= was - 1 && at <= was + count
      ? clamp(was, at - count + 1, at)
      : clamp(at - Math.floor(count / 2), 0, size - count);
  const row = first(cell.row, sheet.rows.size, rows, old?.row);
  return { row, col: first(cell.col, sheet.cols.size, cols, old?.col), rows, cols };
}

function overviewOf(sheet, select) {
  const marks = h("span");
  const picture = h(".picture", heatMap(sheet), marks);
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
  return { marks, node: h(".whole", { "data-tall": !labelled }, h(".labels", labels), picture) };
}

export function matrixView(sheet, start, changed) {
  let [cell, view] = [start, undefined];
  const numbers = h(".scroll");
  const overview = isSmall(sheet) ? null : overviewOf(sheet, select);
  const caption = hint();

  function draw(focus) {
    if (overview) {
      view = windowOn(sheet, cell, view);
      fill(overview.marks, outlineOn(sheet, view, "window"));
      const last = view.col + view.cols - 1;
      fill(caption, `The framed part, columns ${view.col}–${last}. Click the picture to move it.`);
    }
    // A click leaves the arrow keys to the steps. Tab, not a click, gives them to the table.
    const pick = (picked) => {
      document.activeElement.blur();
      select(picked);
    };
    fill(numbers, numberTable(sheet, { view, chosen: cell, pick }));
    if (focus) numbers.querySelector("[aria-selected]").focus();
  }

  function select({ row, col }) {
    cell = { row: clamp(row, 0, sheet.rows.size - 1), col: clamp(col, 0, sheet.cols.size - 1) };
    draw(numbers.contains(document.activeElement));
    changed?.(cell);
  }

  function move(key) {
    if (key in MOVES) select({ row: cell.row + MOVES[key][0], col: cell.col + MOVES[key][1] });
    return key in MOVES;
  }

  numbers.addEventListener("keydown", (event) => {
    if (event.key === "Escape") document.activeElement.blur();
    else if (!event.altKey && !event.metaKey && move(event.key)) event.preventDefault();
  });
  draw(false);
  return { select, move, nodes: [overview && [overview.node, caption], numbers] };
}
