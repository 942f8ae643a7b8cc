// Which formulas give a cell, and what they read: one going forward, and for a gradient one for
// each later step that sends a part of it back. steps/backward.py explains those.
import { range, sum } from "page/dom.js";
import { define, evaluate, nodesOf, placesOf } from "page/expressions.js";
import { gradientName, parameterSheet, stepSheet } from "page/sheet.js";

/** A step's cells, or NaN where the page does not hold it. @param {Trace} trace @param {string} name @returns {Promise<Cells>} */
async function cellsOf(trace, name) {
  const { shape = [], values = [], decimals = 0 } = (await trace.numbersIfHeld(name)) ?? {};
  /** @param {number[]} place */
  const offset = (place) =>
    shape.reduce((at, size, n) => at * size + place[n + 3 - shape.length], 0);
  return { decimals, at: (place) => values[offset(place)] ?? Number.NaN };
}

/** What a norm measures in each row, from the digits of its input. @param {Cells} x @param {number} n */
function statisticsOf(x, n) {
  /** @param {(row: number[]) => number} measure @returns {Cells} */
  const ofRows = (measure) => ({
    decimals: x.decimals,
    at: ([, h, t]) => measure(range(n).map((j) => x.at([h, t, j]))),
  });
  /** @param {number[]} row */
  const meanSquare = (row, centre = 0) => sum(row.map((one) => (one - centre) ** 2)) / n;
  return {
    means: ofRows((row) => sum(row) / n),
    variances: ofRows((row) => meanSquare(row, sum(row) / n)),
    mean_squares: ofRows(meanSquare),
  };
}

/** The first case that fits. @param {Trace} trace @param {Calculation} calculation @returns {Promise<Omit<Formula, "uses">>} */
async function formulaFor(trace, { key, step, place: [h, t, j], settings, named, given, label }) {
  const cases = trace.operations[key];
  const operands = cases[cases.length - 1].operands.slice(0, step.operands.length);
  const all = { ...named, ...Object.fromEntries(operands.map((x, n) => [x, step.operands[n]])) };
  const names = Object.entries(all).filter(([x]) => cases.some((one) => one.arrays.includes(x)));
  const steps = names.filter(([, name]) => !(name in trace.table.parameters));
  const loaded = steps.map(async ([called, name]) => [called, await cellsOf(trace, name)]);
  /** @type {Scope["arrays"]} */
  const arrays = { ...Object.fromEntries(await Promise.all(loaded)), ...given };
  /** @type {Scope} */
  const scope = {
    numbers: { π: Math.PI, infinity: Infinity, h, t, j },
    arrays,
    decimals: (arrays[operands[0]] ?? arrays.y ?? arrays.g)?.decimals ?? 0,
  };
  for (const [name, value] of Object.entries(settings)) {
    if (Array.isArray(value)) arrays[name] = { decimals: 0, at: ([, , at]) => value[at] };
    else scope.numbers[name] = Number(value);
  }
  if (step.operation === "norm" && arrays.x) {
    Object.assign(arrays, statisticsOf(arrays.x, step.shape[step.shape.length - 1]));
  }
  for (const one of cases) {
    define(one.where, scope);
    if (evaluate(one.when, scope)) return { ...one, scope, names, label };
  }
  throw new Error(`No case of ${key} fits this cell.`);
}

/** @param {StepCell} cell @returns {Calculation[]} */
function calculationsOf({ trace, step, own, head, row, col }) {
  if (!step.uses) {
    const n = trace.steps[step.operands[0]]?.shape.at(-1) ?? 0;
    const [place, settings] = [[head, row, col], { n, ...step.settings }];
    /** @type {Cells} */
    const y = { decimals: own.decimals, at: ([, t, j]) => own.at(t, j) };
    return [{ key: step.variant, step, place, settings, named: {}, given: { y }, label: "" }];
  }
  const t = own.rows.kept?.[row] ?? row;
  // A real model's p may be too small for the page's decimals, and the gradient divides by it.
  const p = trace.about.backward?.loss.rows.find((one) => one.row === t && one.col === col)?.p;
  return step.uses.map(({ step: name, rule, transposed, settings, label }) => {
    const [H, T, J] = [1, ...trace.steps[name].shape].slice(-3);
    const readsP = p && !trace.lesson && trace.steps[name].role === "probabilities";
    const decimals = Math.min(4 - Math.floor(Math.log10(Number(p))), 50);
    return {
      key: rule,
      step: trace.steps[name],
      place: transposed ? [head, col, t] : [head, t, col],
      settings: { ...settings, H, T, J, n: J },
      named: { g: gradientName(name), y: name },
      given: readsP ? { y: { decimals, at: () => Number(p) } } : undefined,
      label,
    };
  });
}

/**
 * The matrices that a formula reads of an operand, and in each one row or all, and two columns or all
 * @param {Omit<Formula, "uses">} formula @param {string} called @returns {Reading[]}
 */
function readingsOf({ where, when, lines, scope }, called) {
  const nodes = [when, ...[...where, ...lines].map(([, value]) => value)];
  const places = nodes.flatMap((node) => placesOf(node, called, scope));
  const [heads, rows, cols] = range(3).map((axis) => [...new Set(places.map((one) => one[axis]))]);
  const [col, partner] = cols.length > 2 ? [] : cols;
  return heads.map((head) => ({ head, row: rows.length > 1 ? undefined : rows[0], col, partner }));
}

/**
 * A parameter, which is fetched only now, joins the scope.
 * @param {StepCell} cell @param {Omit<Formula, "uses">} formula @param {string[]} names
 * @returns {Promise<Use[]>}
 */
async function usesOf({ trace, step, head }, formula, [called, name]) {
  const [base, part] = name.split("#");
  const { axes } = trace.steps[base] ?? trace.table.parameters[name];
  const reads = readingsOf(formula, called)
    .filter((read) => !Object.values(read).some(Number.isNaN)) // picked by a step that is not held
    .slice(0, axes.length === 3 ? undefined : 1);
  const sign = formula.signs[formula.operands.indexOf(called) - 1]?.trim() || null;
  const own = axes.at(-1) === "concat" && !step.uses ? head : null; // only its columns are shown
  const first = (own ?? 0) * trace.config.d_head;
  const found = reads.map(async (read, n) => {
    const use = { ...read, called, name, sign: n ? null : sign, isRepeat: n > 0 };
    if (base in trace.steps) {
      const sheet = await stepSheet(trace, base, read.head, part ? `#${part}` : "");
      return { ...use, sheet, name: (part && trace.steps[base].of) || name };
    }
    if (axes.length === 1) use.row = 0;
    if (use.col !== undefined) use.col -= first;
    return { ...use, sheet: await parameterSheet(trace, name, own, use) };
  });
  const uses = await Promise.all(found);
  if (!uses.length || base in trace.steps) return uses;
  formula.scope.arrays[called] = {
    decimals: Math.max(...uses.map((use) => use.sheet.decimals)),
    at: ([h, t, j]) =>
      (uses.find((use) => use.head === h) ?? uses[0]).sheet.at(axes.length > 1 ? t : 0, j - first),
  };
  return uses;
}

/** @param {StepCell} cell @returns {Promise<Formula[]>} */
export function formulasOf(cell) {
  const found = calculationsOf(cell).map(async (calculation) => {
    const formula = await formulaFor(cell.trace, calculation);
    const names = formula.names.filter(([, name]) => cell.trace.holds(name));
    const uses = (await Promise.all(names.map((one) => usesOf(cell, formula, one)))).flat();
    // What only picks a row or a matrix comes last, so that it stands between no two factors.
    const inLines = formula.lines.flatMap(([, value]) => nodesOf(value)).map(([, , name]) => name);
    /** @param {Use} use */
    const order = ({ called }) =>
      !inLines.includes(called) ? inLines.length : cell.step.uses ? inLines.indexOf(called) : 0;
    return { ...formula, uses: uses.sort((a, b) => order(a) - order(b)) };
  });
  return Promise.all(found);
}
