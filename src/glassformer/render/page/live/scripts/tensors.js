// Small helpers on a tensor's flat numbers.
import { range } from "page/dom.js";

/** What the reader asked for cannot be done. Its message is for them. */
export class InputError extends Error {}

/** @param {number[]} shape */
export const sizeOf = (shape) => shape.reduce((size, one) => size * one, 1);

/** Where a cell is, or where the cells start that share its first indices. @param {number[]} shape @param {number[]} place */
export const offsetOf = (shape, place) =>
  shape.reduce((at, size, axis) => at * size + (place[axis] ?? 0), 0);

/** @param {number[]} shape @param {number[]} place */
export const fits = (shape, place) => place.every((at, axis) => at < shape[axis]);

/** Along the last axis. @param {Tensor} tensor */
export function rowsOf({ shape, values }) {
  const width = shape[shape.length - 1];
  return range(values.length / width).map((n) => values.subarray(n * width, (n + 1) * width));
}

/** @param {number[]} shape @param {ArrayLike<number>} values @returns {Tensor} */
export const tensor = (shape, values) => ({ shape, values: Float64Array.from(values) });

/** @param {ArrayLike<number>} one @param {ArrayLike<number>} other */
export function dot(one, other) {
  let total = 0;
  for (let n = 0; n < one.length; n++) total += one[n] * other[n];
  return total;
}

/** @param {ArrayLike<number>} row */
export const lengthOf = (row) => Math.sqrt(dot(row, row));

/** The places of the highest numbers, from the highest down. Of equals, the first. @param {ArrayLike<number>} row @param {number} count */
export function highest(row, count) {
  /** @type {number[]} */
  const best = [];
  for (let n = 0; n < row.length; n++) {
    if (best.length === count && !(row[n] > row[best[count - 1]])) continue;
    best.splice(best.findLastIndex((one) => row[one] >= row[n]) + 1, 0, n);
    best.length = Math.min(best.length, count);
  }
  return best;
}

/** The probabilities of a row of logits, for a loss or a draw. @param {ArrayLike<number>} logits */
export function logProbabilities(logits, temperature = 1) {
  const most = logits[highest(logits, 1)[0]];
  const shifted = Float64Array.from(logits).map((one) => (one - most) / temperature);
  const total = Math.log(shifted.reduce((sum, one) => sum + Math.exp(one), 0));
  return shifted.map((one) => one - total);
}
