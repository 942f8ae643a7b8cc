// The arithmetic behind one cell, as data. It starts from the digits that the page shows, so that
// a reader can check every line. It knows no operation: steps/operations.py describes them.
import { digits, isBlank, rounded } from "page/digits.js";
import { capital, range, sum } from "page/dom.js";
import { brief, define, evaluate, Formatter, nodesOf } from "page/expressions.js";
import { sight } from "page/masks.js";
import { parameterSheet, stepSheet } from "page/sheet.js";

const WHOLE_IN_A_LESSON = 32; // terms
const MOST_ROWS = 16_384; // to which a sum can be opened

/** A step's cells, or NaN where the page does not hold it. @param {Trace} trace @param {string} name @returns {Promise<Cells>} */
async function cellsOf(trace, name) {
  const { shape = [], values = [], decimals = 0 } = (await trace.numbersIfHeld(name)) ?? {};
  /** @param {number[]} place */
  const offset = (place) =>
    shape.reduce((at, size, n) => at * size + place[n + 3 - shape.length], 0);
  return { decimals, at: (place) => values[offset(place)] ?? Number.NaN };
}

/** The case of the step's operation that gives this cell, and what its names stand for. @param {StepCell} cell */
async function caseOf({ trace, step, own, head, row, col }) {
  const operands = await Promise.all(
    step.operands.map((name) => (name in trace.steps ? cellsOf(trace, name) : null)),
  );
  const n = trace.steps[step.operands[0]]?.shape.at(-1) ?? 0;
  /** @type {Scope} */
  const scope = {
    numbers: { π: Math.PI, infinity: Infinity, h: head, t: row, j: col, n },
    arrays: { y: { decimals: own.decimals, at: ([, t, j]) => own.at(t, j) } },
    decimals: operands[0]?.decimals ?? own.decimals,
  };
  for (const [name, value] of Object.entries(step.settings)) {
    if (Array.isArray(value)) scope.arrays[name] = { decimals: 0, at: ([, , j]) => value[j] };
    else scope.numbers[name] = Number(value);
  }
  for (const one of trace.about.operations[step.variant]) {
    one.operands.forEach((name, at) => {
      if (operands[at]) scope.arrays[name] = operands[at];
    });
    define(one.where, scope);
    if (evaluate(one.when, scope)) return { ...one, scope };
  }
  throw new Error(`No case of its operation fits this cell of ${step.name}.`);
}

/**
 * What a case reads of an operand: along each axis one index, or all where a sum runs over it
 * @param {Case} one @param {string} operand @param {Scope} scope @returns {Reading | null}
 */
function readingOf({ where, lines }, operand, scope) {
  scope.numbers.i = Number.NaN;
  const places = [...where, ...lines]
    .flatMap(([, value]) => nodesOf(value))
    .filter(([op, , name]) => op === "cell" && name === operand)
    .map(([, indices]) => indices.map((one) => evaluate(one, scope)));
  const [[head], [row], [col, partner]] = range(3).map((axis) => {
    const indices = [...new Set(places.map((place) => place[axis]))];
    return indices.some(Number.isNaN) ? [] : indices;
  });
  return places.length ? { head, row, col, partner } : null;
}

/**
 * The matrices of an operand that a cell reads. A parameter, which is fetched only now, joins the scope.
 * @param {StepCell} cell @param {Case & {scope: Scope}} one @param {number} at @returns {Promise<Use[]>}
 */
async function usesOf({ trace, step, head }, one, at) {
  const [name, sign] = [step.operands[at], one.signs[at - 1]?.trim() || null];
  const read = readingOf(one, one.operands[at], one.scope);
  if (!read || !trace.holds(name)) return [];
  if (name in trace.steps) {
    const { axes, shape } = trace.steps[name];
    const heads = read.head === undefined && axes.length === 3 ? range(shape[0]) : [read.head];
    const sheets = await Promise.all(heads.map((n) => stepSheet(trace, name, n)));
    return sheets.map((sheet, n) => ({
      ...read,
      name,
      sheet,
      sign: n ? null : sign,
      head: heads[n],
    }));
  }
  const { axes } = trace.table.parameters[name];
  const own = axes.at(-1) === "concat" ? head : null; // only that head's columns are shown
  const first = (own ?? 0) * trace.config.d_head;
  if (read.col !== undefined) read.col -= first;
  if (axes.length === 1) read.row = 0;
  const sheet = await parameterSheet(trace, name, own, "", read);
  one.scope.arrays[one.operands[at]] = {
    decimals: sheet.decimals,
    at: ([, t, j]) => sheet.at(axes.length === 1 ? 0 : t, j - first),
  };
  return [{ ...read, name, sheet, sign }];
}

/** @param {Use} use */
function readsBlank({ sheet, row, col, partner }) {
  const rows = row === undefined ? range(sheet.rows.size) : [row];
  const cols = col === undefined ? range(sheet.cols.size) : [col, partner ?? col];
  return rows.some((r) => cols.some((c) => isBlank(sheet.at(r, c), sheet.lesson)));
}

/**
 * A line that is just a sum becomes a table.
 * @param {StepCell} cell @param {Written & {label: string, interim: number}} line
 * @param {Axis} axis @param {boolean} partial @returns {Sum | undefined}
 */
function sumOf({ trace, own, row, col }, line, axis, partial) {
  if (!line.sum) return undefined;
  const { terms: listed, added, others } = line.sum;
  const exact = sum(listed[0]?.factors?.map((one) => one.decimals ?? 0) ?? []);
  const decimals = trace.lesson && !line.label ? Math.max(exact, own.decimals) : line.interim;
  if (others) listed.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const terms = [...listed, ...(added ? [{ ...added, text: "" }] : [])].map((term) => ({
    ...term,
    value: rounded(term.value, decimals),
  }));
  const subtotal = sum(terms.map((term) => term.value));
  // The rest is what the listed terms leave of the true result, so the column adds up exactly.
  const total = others ? (line.label ? line.value : own.at(row, col)) : subtotal;
  const rest = others ? { count: others, value: total - subtotal } : null;
  const expandable = !partial && axis.size <= MOST_ROWS;
  return { axis, terms, rest, total, decimals, expandable, ...(line.label && { mine: col }) };
}

/**
 * With as few more decimals on the way as give what many more would.
 * @param {StepCell} cell @param {Case & {scope: Scope}} one @param {Use[]} uses @returns {Work}
 */
function workedOut(cell, { lines, scope }, uses) {
  const { trace, own, all } = cell;
  const held = uses.find((use) => use.sheet.terms)?.sheet.terms;
  const whole = all || (trace.lesson && scope.numbers.n <= WHOLE_IN_A_LESSON);
  const formatter = new Formatter(
    scope,
    held ?? (whole ? Infinity : trace.about.mostTerms),
    !!held,
  );
  define(lines, scope);
  const attempts = range(lines.length > 1 ? 6 : 1).map((more) =>
    formatter.lines(lines, own.decimals + 1 + more),
  );
  const results = attempts.map((one) => rounded(one[one.length - 1].value, own.decimals));
  const written = attempts[results.findIndex((one) => Object.is(one, results.at(-1)))];
  const [first, last] = [written[0], written[written.length - 1]];
  const table = sumOf(cell, first, uses[0]?.sheet.cols, !!held);
  /** @type {Line[]} */
  const others = written
    .slice(table ? 1 : 0)
    .map(({ label, text, value, interim }) =>
      label ? [label, text, digits(rounded(value, interim), interim)] : ["", text],
    );
  return { sum: table, lines: others, result: table && first === last ? table.total : last.value };
}

/** @param {StepCell} cell @param {Case & {scope: Scope}} one */
function sentenceOf(cell, { sentence, note, scope }) {
  const { trace, step, own, row, col } = cell;
  if (step.role === "mask") return sight(cell);
  const said = (sentence || (note && `${capital(note)}.`)).replace(
    /\{(\w+)(:row)?\}/g,
    (_, name, isRow) => {
      const value = scope.numbers[name];
      return isRow ? trace.stacks[step.stack].tokens[value] : brief(value, scope.decimals).text;
    },
  );
  return step.axes.at(-1) === "key" && own.masked(row, col)
    ? `${sight(cell)} ${said}`.trim()
    : said;
}

/** @param {StepCell} cell @returns {Promise<Working>} */
export async function workingOf(cell) {
  const { trace, step, own, row, col } = cell;
  if (trace.editor?.isSet(cell) ?? step.edited) {
    return { uses: [], text: "An edit set this number, in place of the formula." };
  }
  const one = await caseOf(cell);
  const names = step.operands.slice(0, one.operands.length);
  const uses = (await Promise.all(names.map((_, at) => usesOf(cell, one, at)))).flat();
  // What only picks a row or a matrix comes last, so that it stands between no two factors.
  const inLines = one.lines.flatMap(([, value]) => nodesOf(value)).map(([, , name]) => name);
  /** @param {string} name */
  const onlyPicks = (name) => Number(!inLines.includes(one.operands[names.indexOf(name)]));
  uses.sort((a, b) => onlyPicks(a.name) - onlyPicks(b.name));
  if (isBlank(own.at(row, col), own.lesson))
    return { uses, blank: true, text: "Yours to work out." };
  if (trace.lesson?.exercise && uses.some(readsBlank)) {
    return { uses, blank: true, text: "It follows from a number that is yours to work out." };
  }
  const text = sentenceOf(cell, one);
  const [op, indices = []] = one.lines.at(-1)?.[1] ?? [];
  const lacking = names.filter(
    (name, at) => !trace.holds(name) && readingOf(one, one.operands[at], one.scope),
  );
  // A cell that is just taken needs no operand, unless one says which to take.
  const picked = one.where.flatMap(([, value]) => nodesOf(value)).map(([, , name]) => name);
  const needsNone = (!op || op === "cell") && !one.operands.some((name) => picked.includes(name));
  if (lacking.length) return needsNone ? { uses, text } : { uses: [], lacking };
  if (!op) return { uses, text };
  if (op !== "cell") return { uses, text, ...workedOut(cell, one, uses) };
  const { name } = uses[0];
  const [source, parameter] = [trace.steps[name], trace.table.parameters[name]];
  const place = indices
    .slice(-(source ?? parameter).axes.length)
    .map((n) => evaluate(n, one.scope));
  return { uses, text, lines: [["", `${source?.role ?? parameter.symbol}(${place.join(", ")})`]] };
}
