// A sheet, or a window on it, as a table of numbers.
import { shading } from "page/colours.js";
import { digits, isBlank } from "page/digits.js";
import { counted, h, range, tokenText } from "page/dom.js";

/** @param {Axis} axis @param {number} n @returns {Part} */
export const labelOf = (axis, n) =>
  axis.words ? [axis.icon?.(n), tokenText(axis.label(n))] : axis.label(n);

/**
 * `chosen` is the selected cell; `used` is a row, a column or a cell that some arithmetic reads.
 * @param {Sheet} sheet
 * @param {{view?: Frame, chosen?: Cell, used?: Reading, pick?: (cell: Cell) => void}} [options]
 */
export function numberTable(sheet, { view, chosen, used, pick } = {}) {
  const rows = view ? range(view.rows, view.row) : range(sheet.rows.size);
  const cols = view ? range(view.cols, view.col) : range(sheet.cols.size);
  /** @param {Axis} axis @param {number} n @param {string} scope @param {boolean} on */
  const heading = (axis, n, scope, on) =>
    h("th", labelOf(axis, n), { scope, title: axis.label(n), "data-on": on });

  /** @param {number} row @param {number} col */
  function cell(row, col) {
    const value = sheet.at(row, col);
    const masked = sheet.masked(row, col);
    const isChosen = chosen?.row === row && chosen?.col === col;
    const kind = masked ? "td.masked" : isBlank(value, sheet.lesson) ? "td.blank" : "td";
    return h(kind, digits(value, sheet.decimals, sheet.lesson), {
      style: !masked && sheet.scale && shading(sheet.scale, value),
      title: masked && "Masked",
      "data-cell": `${row},${col}`,
      "data-used":
        used && (used.row ?? row) === row && [used.col ?? col, used.partner].includes(col),
      "data-asked": sheet.asked?.some((one) => one.row === row && one.col === col),
      "aria-selected": isChosen && "true",
      "data-key": isChosen && "cell",
      tabindex: isChosen && "0",
      onclick: pick && (() => pick({ row, col })),
    });
  }

  const head = h(
    "tr",
    h("td.corner"),
    cols.map((col) => heading(sheet.cols, col, "col", col === chosen?.col)),
    sheet.extras.map((extra) => h("th.extra", h("span", extra.label), { scope: "col" })),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      heading(sheet.rows, row, "row", row === chosen?.row),
      cols.map((col) => cell(row, col)),
      sheet.extras.map((extra) =>
        h("td.extra", digits(extra.at(row), extra.decimals, sheet.lesson), {
          "data-extra": extra.label,
        }),
      ),
    ),
  );
  const attributes = {
    "data-sheet": sheet.name,
    role: pick && "grid",
    dir: sheet.cols.dir,
    style: `--cols:${cols.length + sheet.extras.length}`,
  };
  return h("table.numbers", attributes, h("thead", head), h("tbody", body));
}

/**
 * Names both axes, each along its own side.
 * @param {Record<"rows" | "cols", Omit<Axis, "label">>} sheet @param {Part[]} parts
 */
export function withAxes(sheet, ...parts) {
  /** @param {{name: string, size: number}} axis */
  const caption = (axis) => counted(axis.size, axis.name);
  const [{ dir }, across] = [sheet.cols, caption(sheet.cols)];
  return h(
    ".axes",
    { dir },
    h(".across", sheet.cols.name && (dir === "rtl" ? `← ${across}` : `${across} →`)),
    h(".down", "← ", caption(sheet.rows)),
    h(".within", parts),
  );
}

/** Each row starts with its heading. @param {string} kind @param {Part[]} headings @param {Part[][]} rows */
export function plainTable(kind, headings, rows) {
  const head = h(
    "tr",
    headings.map((one) => h("th", one, { scope: "col" })),
  );
  const body = rows.map(([first, ...rest]) =>
    h(
      "tr",
      h("th", first, { scope: "row" }),
      rest.map((one) => h("td", one)),
    ),
  );
  return h(".scroll", h(`table.plain${kind}`, h("thead", head), h("tbody", body)));
}
