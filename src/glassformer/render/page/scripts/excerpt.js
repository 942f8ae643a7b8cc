// Saying so, where the page holds only a step's first rows.
import { hint } from "page/dom.js";

/** How many of a sheet's rows have their arithmetic. @param {Trace} trace @param {Sheet} sheet */
export const workedRows = (trace, { name, rows }) =>
  Math.min(rows.size, trace.about.workedRows?.[name] ?? Infinity);

/** @param {Trace} trace @param {Step} step @param {Sheet} sheet */
export function excerptNote(trace, step, sheet) {
  const [held, worked] = [sheet.rows.size, workedRows(trace, sheet)];
  const all = step.shape.at(-2) ?? held;
  if (worked === all) return null;
  const of = `${held.toLocaleString("en")} of these ${all.toLocaleString("en")} rows`;
  const rows =
    held < all &&
    (sheet.rows.kept ? `${of}: those where the gradient is largest` : `the first ${of}`);
  const arithmetic = worked < held && `the arithmetic of the first ${worked} rows`;
  const parts = [rows, arithmetic].filter(Boolean).join(", and ");
  return hint(`To stay small, the page holds only ${parts}.`, { role: "note" });
}

/** @param {Trace} trace @param {Sheet} sheet of attention weights */
export const queriesNote = (trace, { name, rows }) =>
  rows.size < trace.steps[name].shape[1] &&
  hint(`To stay small, the page holds only the first ${rows.size} queries.`, { role: "note" });
