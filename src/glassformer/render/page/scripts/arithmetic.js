// The arithmetic behind one cell, as data. It starts from the digits that the page shows, so that
// a reader can check every line. It knows no operation: steps/operations.py describes them.
import { digits, isBlank, rounded } from "page/digits.js";
import { capital, indexIn, range, sum } from "page/dom.js";
import { added, brief, define, evaluate, Formatter, nodesOf } from "page/expressions.js";
import { sight } from "page/masks.js";
import { formulasOf } from "page/operands.js";
import { axisName } from "page/sheet.js";

const WHOLE_IN_A_LESSON = 32; // terms
const MOST_ROWS = 16_384; // to which a sum can be opened

/** @param {Use} use */
function readsBlank({ sheet, row, col, partner }) {
  const rows = row === undefined ? range(sheet.rows.size) : [row];
  const cols = col === undefined ? range(sheet.cols.size) : [col, partner ?? col];
  return rows.some((r) => cols.some((c) => isBlank(sheet.at(r, c), sheet.lesson)));
}

/** Whether it reads a row that the page has cut off. @param {Trace} trace @param {Use} use */
const readsPast = (trace, { name, sheet, row }) =>
  name in trace.steps && (row ?? (trace.steps[name].shape.at(-2) ?? 0) - 1) >= sheet.rows.size;

/** What the first sum runs over: the axes along which its first factor moves. @param {Trace} trace @param {Formula} formula @returns {Axis} */
function axisOfSum(trace, { lines, scope, uses }) {
  const [, [term, count]] = nodesOf(lines[0][1]).filter(([op]) => op === "sum")[0];
  const [, indices, called] = nodesOf(term).filter(([op]) => op === "cell")[0];
  const { sheet, name } = uses.filter((use) => use.called === called)[0];
  const { axes, shape } = trace.steps[name];
  const [noun, size] = [axisName(axes[0]), evaluate(count, scope)];
  /** @type {Axis[]} */
  const all = [
    { name: noun, size: axes.length === 3 ? shape[0] : 1, label: (n) => `${noun} ${n}` },
    sheet.rows,
    sheet.cols,
  ];
  const moving = range(3).filter((n) => nodesOf(indices[n]).some((node) => node[2] === "i"));
  const along = moving.filter((n) => all[n].size > 1 || n === moving.at(-1));
  if (along.length === 1 && all[along[0]].size === size) return all[along[0]];
  /** @param {number} i */
  const label = (i) =>
    along.map((n) =>
      all[n].label(evaluate(indices[n], { ...scope, numbers: { ...scope.numbers, i } })),
    );
  return {
    name: along.map((n) => all[n].name).join(" and "),
    size,
    label: (i) => label(i).join(", "),
  };
}

/**
 * A line that is just a sum becomes a table, if its terms as they are shown give its value.
 * @param {StepCell} cell @param {WrittenLine} line @param {Formula} formula @returns {Sum | undefined}
 */
function sumOf({ trace, step, own, row, col }, line, formula) {
  if (!line.sum?.terms.length) return undefined;
  const { terms: listed, added: last, others } = line.sum;
  const factors = listed[0].factors ?? [listed[0]];
  if (step.uses && (line.label || factors.some((one) => one.decimals === undefined)))
    return undefined;
  const exact = sum(factors.map((one) => one.decimals ?? 0));
  const decimals = trace.lesson && !line.label ? Math.max(exact, own.decimals) : line.interim;
  if (others) listed.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const terms = [...listed, ...(last ? [{ ...last, text: "" }] : [])].map((term) => ({
    ...term,
    value: rounded(term.value, decimals),
  }));
  const subtotal = sum(terms.map((term) => term.value));
  // The rest is what the listed terms leave of the true result, so the column adds up exactly.
  const total = others ? (line.label ? line.value : own.at(row, col)) : subtotal;
  const rest = others ? { count: others, value: total - subtotal } : null;
  const axis = axisOfSum(trace, formula);
  const expandable = !heldTerms(formula) && axis.size <= MOST_ROWS;
  return { axis, terms, rest, total, decimals, expandable, ...(line.label && { mine: col }) };
}

/** If only the weights behind the largest terms are held: how many. @param {Formula} formula */
const heldTerms = ({ uses }) => uses.find((use) => use.sheet.terms)?.sheet.terms;

/**
 * With as few more decimals on the way as give what many more would.
 * @param {StepCell} cell @param {Formula[]} parts @returns {Work}
 */
function workedOut(cell, parts) {
  const { trace, step, own, row, col, all } = cell;
  const whole = all ? Infinity : trace.lesson ? WHOLE_IN_A_LESSON : 0;
  const formatters = parts.map((part) => {
    define(part.lines, part.scope);
    const held = heldTerms(part);
    return new Formatter(part.scope, held ?? trace.about.mostTerms, held ? null : whole);
  });
  /** @param {number} more */
  function attempt(more) {
    const interim = (step.interim ?? own.decimals + 1) + more;
    const each = parts.map((part, n) => formatters[n].lines(part.lines, interim));
    const labels = parts.map((part) => part.label);
    if (parts.length === 1) return each[0];
    // A real model's parts are long, so only the chosen one is written out.
    const chosen = indexIn(cell.part, parts.length, 0);
    const shown = each.map((lines, n) =>
      trace.lesson || n === chosen ? lines : lines.slice(-1).map((line) => ({ ...line, text: "" })),
    );
    return added(shown, labels, interim, own.at(row, col));
  }
  const attempts = range(step.uses || parts[0].lines.length > 1 ? 6 : 1).map(attempt);
  const results = attempts.map((one) => rounded(one[one.length - 1].value, own.decimals) + 0);
  const written = attempts[results.findIndex((one) => Object.is(one, results.at(-1)))];
  const [first, last] = [written[0], written[written.length - 1]];
  const table = parts.length > 1 ? undefined : sumOf(cell, first, parts[0]);
  /** @param {string} text */
  const trimmed = (text) => (step.interim ? text.replace(/(\.\d+?)0+(?!\d)/g, "$1") : text);
  /** @type {Line[]} */
  const others = written
    .slice(table ? 1 : 0)
    .map(({ label, text, value, interim }) =>
      label
        ? [label, trimmed(text), trimmed(digits(rounded(value, interim), interim))]
        : ["", trimmed(text)],
    );
  return { sum: table, lines: others, result: table && first === last ? table.total : last.value };
}

/** @param {StepCell} cell @param {Formula} formula */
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
    return { parts: [], text: "An edit set this number, in place of the formula." };
  }
  const edited = step.uses?.find((use) => trace.steps[use.step].edited);
  if (edited) return { parts: [], text: `It comes back through an edit, at ${edited.step}.` };
  const parts = await formulasOf(cell);
  const [one, uses] = [parts[0], parts.flatMap((part) => part.uses)];
  if (isBlank(own.at(row, col), own.lesson)) {
    return { parts, blank: true, text: "Yours to work out." };
  }
  if (trace.lesson?.exercise && uses.some(readsBlank)) {
    return { parts, blank: true, text: "It follows from a number that is yours to work out." };
  }
  const text = parts.length > 1 ? "" : sentenceOf(cell, one);
  const [op, indices = [], called] = one.lines.at(-1)?.[1] ?? [];
  const names = new Set(parts.flatMap((part) => part.names.map(([, name]) => name)));
  const lacking = [...names].filter((name) => !trace.holds(name));
  if (uses.some((use) => readsPast(trace, use))) lacking.push("all the rows that this reads");
  // A cell that is just taken needs no operand, unless one says which to take.
  const picked = [one.when, ...one.where.map(([, value]) => value)].flatMap(nodesOf);
  const isPicked = one.names.some(([name]) => picked.some((node) => node[2] === name));
  const needsNone = !step.uses && (!op || op === "cell") && !isPicked;
  if (lacking.length) return needsNone ? { parts, text } : { parts: [], lacking };
  if (parts.length > 1 || (op && op !== "cell")) return { parts, text, ...workedOut(cell, parts) };
  if (!op) return { parts, text };
  const { name } = uses.filter((use) => use.called === called)[0];
  const [source, parameter] = [trace.steps[name], trace.table.parameters[name]];
  const place = indices
    .slice(-(source ?? parameter).axes.length)
    .map((n) => evaluate(n, one.scope));
  const symbol = step.uses ? "G" : (source?.role ?? parameter.symbol);
  return { parts, text, lines: [["", `${symbol}(${place.join(", ")})`]] };
}
