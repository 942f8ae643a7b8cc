// The arithmetic behind one cell, as data. It starts from the digits that the page shows, so that
// a reader can check every line.
//
// A working has `uses` (the operands, with the cells that were read) and, as its operation needs,
// `text`, `sum` (terms, what is left of a long one, and their total), `lines` and `result`.
// A line is [label, how, outcome, whether that is only near]. The last has the cell as its outcome.
import { config, digits, isBlank, lesson, page, stepNamed } from "./data.js";
import { range, sum } from "./dom.js";
import { activation, given, norm } from "./formulas.js";
import { bracketed, hasHeads, parameterSheet, shown, stepSheet } from "./sheet.js";
import { colOf, rowOf, softmax, sumOfProducts } from "./sums.js";

function lookedUpRow({ step, row }) {
  const table = step.operands[0].at(-1);
  return table === "E" ? page.stacks[step.stack].ids[row] : table === "P" ? row : 0;
}

const isZeroStart = (cell) =>
  cell.step.operands[0] === "decoder.E" && lookedUpRow(cell) === config.zero_start_id;

function bucketOf({ step, row, col }) {
  const { buckets, ids } = page.stacks[step.stack];
  return buckets[col - row + ids.length - 1];
}

const joined = ({ row, col }, sheets, sign) => [
  ["", sheets.map((one, n) => (n ? bracketed : String)(shown(one, row, col))).join(` ${sign} `)],
];

// For each operation: the part of each operand that a cell reads, and what it does with them.
const OPERATIONS = {
  given: { work: given },
  lookup: {
    reads: (cell) => (isZeroStart(cell) ? [] : [{ row: lookedUpRow(cell), col: cell.col }]),
    work: (cell) => ({
      text: isZeroStart(cell)
        ? "The start token is a fixed zero vector."
        : `Read from row ${lookedUpRow(cell)}, column ${cell.col} of ${cell.step.operands[0].at(-1)}.`,
    }),
  },
  bucket: {
    reads: (cell) => [{ row: bucketOf(cell), col: cell.head }],
    work: (cell) => ({
      text:
        `The key is ${digits(cell.col - cell.row, 0)} from the query, which is bucket ` +
        `${bucketOf(cell)}. Read from that row of R, in head ${cell.head}'s column.`,
    }),
  },
  copy: { work: () => ({ text: "The same number, passed on." }) },
  concat: {
    reads: ({ row, col }) => [
      { row, col: col % config.d_head, head: Math.floor(col / config.d_head) },
    ],
    work: ({ col }) => ({
      text: `Column ${col % config.d_head} of head ${Math.floor(col / config.d_head)}, unchanged.`,
    }),
  },
  scale: {
    work: ({ step: { factor }, row, col }, x) => {
      const [sign, root] = factor < 1 ? ["÷", 1 / factor] : ["×", factor];
      const text = `${shown(x, row, col)} ${sign} √${Math.round(root ** 2)}`;
      return { lines: [["", text]], result: x.at(row, col) * factor };
    },
  },
  add: {
    sign: "+",
    work: (cell, ...sheets) => ({
      lines: joined(cell, sheets, "+"),
      result: sum(sheets.map((one) => one.at(cell.row, cell.col))),
    }),
  },
  multiply: {
    sign: "⊙",
    work: (cell, x, y) => ({
      lines: joined(cell, [x, y], "×"),
      result: x.at(cell.row, cell.col) * y.at(cell.row, cell.col),
    }),
  },
  linear: {
    sign: "×+",
    reads: ({ row, col }) => [{ row }, { col }, { row: 0, col }],
    work: (cell, x, w, bias) =>
      sumOfProducts(cell, x.cols, rowOf(x, cell.row), colOf(w, cell.col), { most: w.terms, bias }),
  },
  dot: {
    sign: "•",
    reads: ({ row, col }) => [{ row }, { row: col }],
    work: (cell, q, k) => sumOfProducts(cell, q.cols, rowOf(q, cell.row), rowOf(k, cell.col)),
  },
  mix: {
    sign: "×",
    reads: ({ row, col }) => [{ row }, { col }],
    work: (cell, a, v) => sumOfProducts(cell, a.cols, rowOf(a, cell.row), colOf(v, cell.col)),
  },
  softmax: { reads: ({ row }) => [{ row }], work: softmax },
  activation: { work: activation },
  norm: { reads: ({ row, col }) => [{ row }, { row: 0, col }, { row: 0, col }], work: norm },
};

function readsBlank({ sheet, row, col }) {
  const rows = row === undefined ? range(sheet.rows.size) : [row];
  const cols = col === undefined ? range(sheet.cols.size) : [col];
  return rows.some((r) => cols.some((c) => isBlank(sheet.at(r, c))));
}

// `cell` is {step, own (the step's sheet), head, row, col}, and `all` asks for every term.
export async function workingOf(cell) {
  const { step, own, head, row, col } = cell;
  const { reads, work, sign = "" } = OPERATIONS[step.operation];
  const parts = reads?.(cell) ?? step.operands.map(() => ({ row, col }));
  const uses = await Promise.all(
    step.operands.slice(0, parts.length).map(async (name, n) => {
      const split = hasHeads(step) && step.operation === "linear";
      const sheet = await (stepNamed.has(name)
        ? stepSheet(name, parts[n].head ?? head)
        : parameterSheet(name, split ? head : null));
      return { name, sheet, sign: n ? sign[Math.min(n, sign.length) - 1] : null, ...parts[n] };
    }),
  );
  const lacking = uses.filter((use) => !use.sheet).map((use) => use.name);
  const held = uses.filter((use) => use.sheet);
  if (step.edited) return { uses: [], text: "An edit set this number, in place of the formula." };
  if (isBlank(own.at(row, col))) return { uses: held, blank: true, text: "Yours to work out." };
  if (lesson?.exercise && held.some(readsBlank)) {
    return { uses: held, blank: true, text: "It follows from a number that is yours to work out." };
  }
  const needsNone = ["lookup", "bucket", "copy", "concat"].includes(step.operation);
  if (lacking.length && !needsNone) return { uses: [], lacking };
  return { uses: held, ...work(cell, ...uses.map((use) => use.sheet)) };
}
