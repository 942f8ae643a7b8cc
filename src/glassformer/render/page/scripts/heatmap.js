// A sheet as a picture.
import { theme } from "page/colours.js";
import { canvasAndPen, h } from "page/dom.js";

/** @typedef {Pick<Sheet, "rows" | "cols" | "at" | "masked" | "scale" | "measure">} Drawn */

const MOST_PIXELS = 512; // along a side: fewer than the screen gives it, or a lone peak could be lost

/**
 * Where cells must share a pixel, it shows the one that stands out.
 * @param {Drawn} sheet @param {number} top @param {number} bottom @param {number} left
 * @param {number} right
 */
function pooled(sheet, top, bottom, left, right) {
  const { measure = Math.abs } = sheet;
  let value = sheet.at(top, left);
  for (let row = top; row < bottom; row++) {
    for (let col = left; col < right; col++) {
      const other = sheet.at(row, col);
      if (measure(other) > measure(value) && Number.isFinite(other)) value = other;
    }
  }
  return value;
}

/**
 * Masked cells stay clear, so that the hatching behind the canvas shows.
 * @param {Drawn} sheet @param {number} [most]
 */
export function heatMap(sheet, most = MOST_PIXELS) {
  const [rows, cols] = [sheet.rows.size, sheet.cols.size];
  const [height, width] = [Math.min(rows, most), Math.min(cols, most)];
  const image = new ImageData(width, height);
  // Pooled, a small picture of signed numbers would be all extremes.
  const samples = most < MOST_PIXELS && (sheet.scale?.least ?? 0) < 0;
  const plain = theme() === "dark" ? [60, 64, 78] : [222, 222, 228];
  for (let y = 0; y < height; y++) {
    const [top, bottom] = [y, y + 1].map((edge) => Math.floor((edge * rows) / height));
    for (let x = 0; x < width; x++) {
      const left = Math.floor((x * cols) / width);
      if (sheet.masked(top, left)) continue;
      const right = Math.floor(((x + 1) * cols) / width);
      const value = samples ? sheet.at(top, left) : pooled(sheet, top, bottom, left, right);
      const at = 4 * (y * width + x);
      image.data.set(Number.isFinite(value) && sheet.scale ? sheet.scale.colour(value) : plain, at);
      image.data[at + 3] = 255;
    }
  }
  const { canvas, pen } = canvasAndPen(["heat", "masked"], width, height);
  pen.putImageData(image, 0, 0);
  if (sheet.cols.dir === "rtl") canvas.style.scale = "-1 1";
  return canvas;
}

/** One row's numbers as a strip. @param {Sheet} sheet @param {number} row */
export const rowStrip = (sheet, row) =>
  heatMap({ ...sheet, rows: { ...sheet.rows, size: 1 }, at: (_, col) => sheet.at(row, col) });

/**
 * An outline over a heat map. Without `row` or `col`, it spans all of them.
 * @param {Sheet} sheet @param {Partial<Frame>} frame @param {string} kind
 */
export function outlineOn(sheet, { row, col, rows = 1, cols = 1 }, kind) {
  /** @param {number | undefined} first @param {number} count @param {number} size */
  const span = (first, count, size) =>
    first === undefined ? [0, 100] : [(100 * first) / size, (100 * count) / size];
  const [top, height] = span(row, rows, sheet.rows.size);
  const [left, width] = span(col, cols, sheet.cols.size);
  const side = sheet.cols.dir === "rtl" ? "right" : "left";
  const style = `top:${top}%;height:${height}%;${side}:${left}%;width:${width}%`;
  return h(`span.outline.${kind}`, { style });
}
