// The arithmetic behind one cell, as data. It starts from the digits that the page shows, so that
// a reader can check every line.
//
// A working has `uses` (the operands, with the cells that were read) and, as its operation needs,
// `text`, `sum` (terms, what is left of a long one, and their total), `lines` and `result`.
import { config, digits, isBlank, lesson, page, rounded, stepNamed } from "./data.js";
import { range, sum } from "./dom.js";
import { hasHeads, parameterSheet, peakOf, stepSheet } from "./sheet.js";

const FEW_TERMS = lesson ? 32 : 8; // a sum this short is given whole
const LARGEST_TERMS = 5;

const shown = (sheet, row, col) => digits(sheet.at(row, col), sheet.decimals);
const bracketed = (text) => (text.startsWith("−") ? `(${text})` : text);
const bySize = (a, b) => Math.abs(b.value) - Math.abs(a.value);

function normalCdf(x) {
  // Abramowitz and Stegun 26.2.17, good to seven decimals
  const t = 1 / (1 + 0.2316419 * Math.abs(x));
  const series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];
  const tail = series.reduce((total, b) => (total + b) * t, 0) * Math.exp(-(x * x) / 2);
  return x < 0 ? tail / Math.sqrt(2 * Math.PI) : 1 - tail / Math.sqrt(2 * Math.PI);
}

const GATES = {
  gelu: ["Φ", normalCdf, "Φ(z) is the chance that a standard normal number is below z."],
  gelu_tanh: [
    "Φ",
    (z) => (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (z + 0.044715 * z ** 3))) / 2,
    "Here Φ(z) = (1 + tanh(√(2/π) · (z + 0.044715 z³))) / 2.",
  ],
  swish: ["sigmoid", (z) => 1 / (1 + Math.exp(-z)), "sigmoid(z) = 1 / (1 + exp(−z))."],
};

// Σ left[i] × right[i], plus a bias. `right` may hold only the `most` largest terms' factors.
function sumOfProducts({ own, row, col, all }, axis, left, right, { most, bias } = {}) {
  const exact = Math.max(left.decimals + right.decimals, own.decimals);
  const decimals = lesson ? exact : own.decimals + 1;
  let terms = range(axis.size)
    .filter((index) => right.at(index) !== undefined)
    .map((index) => ({
      index,
      factors: [left, right].map((side) => digits(side.at(index), side.decimals)),
      value: left.at(index) * right.at(index),
    }));
  if (most || (axis.size > FEW_TERMS && !all)) {
    terms = terms.sort(bySize).slice(0, most ?? LARGEST_TERMS);
  }
  const others = axis.size - terms.length;
  if (bias) terms.push({ name: "bias", value: bias.at(0, col) });
  for (const term of terms) term.value = rounded(term.value, decimals);
  const listed = sum(terms.map((term) => term.value));
  // The rest is what the listed terms leave of the true result, so the column adds up exactly.
  const rest = others ? { count: others, value: own.at(row, col) - listed } : null;
  const total = listed + (rest?.value ?? 0);
  return { result: total, sum: { axis, terms, rest, total, decimals, expandable: others && !most } };
}

const rowOf = (sheet, row) => ({ decimals: sheet.decimals, at: (n) => sheet.at(row, n) });
const colOf = (sheet, col) => ({ decimals: sheet.decimals, at: (n) => sheet.at(n, col) });

function softmax({ own, row, col, all }, x) {
  const peak = peakOf(x, row);
  const shift = Math.abs(x.at(row, peak)) > 6 ? x.at(row, peak) : 0;
  const decimals = Math.max(own.decimals + 1, 4) + (x.at(row, peak) < -1 && !shift ? 2 : 0);
  const minus = shift ? ` − ${bracketed(shown(x, row, peak))}` : "";
  const every = range(x.cols.size).map((index) => ({
    index,
    value: Math.exp(x.at(row, index) - shift),
  }));
  const mine = every[col];
  let terms = every;
  if (every.length > FEW_TERMS && !all) {
    terms = every.toSorted(bySize).slice(0, LARGEST_TERMS);
    if (!terms.includes(mine)) terms.push(mine);
  }
  const whole = rounded(sum(every.map((term) => term.value)), decimals);
  for (const term of terms) {
    term.value = rounded(term.value, decimals);
    term.text = `exp(${shown(x, row, term.index)}${minus})`;
  }
  const listed = sum(terms.map((term) => term.value));
  const count = every.length - terms.length;
  const rest = count ? { count, value: Math.max(whole - listed, 0) } : null;
  const total = listed + (rest?.value ?? 0);
  if (total === 0) return { text: "Every key is masked, so every weight is 0." };
  const expandable = count && every.length <= 4096;
  return {
    text: shift ? "Taking the row's largest number from each changes no share." : null,
    sum: { axis: x.cols, terms, rest, total, decimals, mine: col, expandable },
    lines: [["its share", `${digits(mine.value, decimals)} ÷ ${digits(total, decimals)}`]],
    result: mine.value / total,
  };
}

function norm({ own, row, col }, x, gamma, beta) {
  const [mean, spread] = own.extras.length === 2 ? own.extras : [null, own.extras[0]];
  const said = (statistic) => digits(statistic.at(row), statistic.decimals);
  const decimals = own.decimals + 2;
  const root = Math.sqrt(spread.at(row) + config.norm_eps);
  const unit = rounded((x.at(row, col) - (mean?.at(row) ?? 0)) / root, decimals);
  const count = x.cols.size;
  const centred = (n) => (mean ? `(${shown(x, row, n)} − ${bracketed(said(mean))})` : bracketed(shown(x, row, n)));
  const averaged = (term, words) =>
    count <= 8 ? `(${range(count).map(term).join(" + ")}) ÷ ${count}` : words;
  const shift = beta ? ` + ${bracketed(shown(beta, 0, col))}` : "";
  const lines = [
    mean && ["mean", averaged((n) => bracketed(shown(x, row, n)), `of the row's ${count} numbers`), said(mean)],
    [spread.label, averaged((n) => `${centred(n)}²`, `of the row's ${count} numbers`), said(spread)],
    ["normalised", `${centred(col)} ÷ √(${said(spread)} + ${config.norm_eps})`, digits(unit, decimals)],
    [beta ? "gain, shift" : "gain", `${shown(gamma, 0, col)} × ${bracketed(digits(unit, decimals))}${shift}`],
  ];
  return { lines: lines.filter(Boolean), result: gamma.at(0, col) * unit + (beta?.at(0, col) ?? 0) };
}

function activation({ row, col }, x) {
  const [z, text] = [x.at(row, col), shown(x, row, col)];
  if (!(config.activation in GATES)) {
    return { lines: [["", `max(0, ${text})`]], result: Math.max(0, z) };
  }
  const [name, gate, meaning] = GATES[config.activation];
  const decimals = x.decimals + 2;
  const open = rounded(gate(z), decimals);
  const lines = [
    ["how much passes", `${name}(${text})`, digits(open, decimals)],
    ["", `${text} × ${digits(open, decimals)}`],
  ];
  return { text: meaning, lines, result: z * open };
}

function given({ step, own, row, col }) {
  const token = `“${own.rows.label(row)}”`;
  if (step.name.endsWith(".ids")) return { text: `The vocabulary's number for ${token}.` };
  if (step.name.endsWith(".mask")) {
    const may = own.masked(row, col) ? "may not" : "may";
    return { text: `${token} at place ${row} ${may} look at “${own.cols.label(col)}” at ${col}.` };
  }
  const [width, half] = [own.cols.size, Math.ceil(own.cols.size / 2)];
  const halves = config.positions === "sinusoidal_halves";
  const [pair, cosine] = halves ? [col % half, col >= half] : [col >> 1, col % 2 === 1];
  const wave = cosine ? "cos" : "sin";
  return {
    text: `${token} stands at position ${row}.`,
    lines: [["", `${wave}(${row} ÷ 10000^(${2 * pair}/${width}))`]],
    result: Math[wave](row / 10000 ** ((2 * pair) / width)),
  };
}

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
    sign: "·",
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
