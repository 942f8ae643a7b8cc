// Saying so, where the page holds only a step's first rows.
import { hint } from "page/dom.js";

/** How many of a sheet's rows have their arithmetic. @param {Trace} trace @param {Sheet} sheet */
export const workedRows = (trace, { name, rows }) =>
  Math.min(rows.size, trace.about.workedRows?.[name] ?? Infinity);

/** @param {Trace} trace @param {Sheet} sheet */
export function excerptNote(trace, sheet) {
  const [held, worked] = [sheet.rows.size, workedRows(trace, sheet)];
  const all = trace.steps[sheet.name].shape.at(-2) ?? held;
  if (worked === all) return null;
  const rows = held < all ? `the first ${held} of these ${all.toLocaleString("en")}` : "all";
  const arithmetic =
    worked < held ? `and the arithmetic of the first ${worked}` : "with their arithmetic";
  return hint(`To stay small, the page holds ${rows} rows, ${arithmetic}.`, { role: "note" });
}

/** @param {Trace} trace @param {Sheet} sheet of attention weights */
export const queriesNote = (trace, { name, rows }) =>
  rows.size < trace.steps[name].shape[1] &&
  hint(`To stay small, the page holds the first ${rows.size} queries.`, { role: "note" });
