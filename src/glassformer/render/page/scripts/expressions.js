// Works out and writes the formulas of steps/operations.py, which also explains their language.
// Its twins are tracing/arithmetic.py and render/document/calculation.py.
import { digits, rounded } from "page/digits.js";
import { range, sum } from "page/dom.js";

/** Abramowitz and Stegun 7.1.26, good to about seven decimals. @param {number} x */
function erf(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x));
  const series = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
  return Math.sign(x) * (1 - series.reduce((total, a) => (total + a) * t, 0) * Math.exp(-x * x));
}

const { abs, sqrt, exp, sin, cos, tanh, max } = Math;
/** @type {Record<string, (...args: number[]) => number | boolean>} */
const FUNCTIONS = {
  "+": (a, b) => a + b,
  "−": (a, b) => a - b,
  "×": (a, b) => a * b,
  "/": (a, b) => a / b,
  "^": (a, b) => a ** b,
  "//": (a, b) => Math.floor(a / b),
  "%": (a, b) => a - b * Math.floor(a / b),
  "==": (a, b) => a === b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  and: (a, b) => Boolean(a && b),
  or: (a, b) => Boolean(a || b),
  negative: (a) => -a,
  ...{ rounded: Number, brief: Number, in_full: Number, unless_one: Number },
  ...{ abs, sqrt, exp, sin, cos, tanh, max, erf },
};
/** @type {Record<string, number>} */
const PRECEDENCE = { "+": 1, "−": 1, "×": 2, "/": 2, "^": 3 };
const ATOM = 4;

/** @param {Expression} node @returns {Expression[]} */
export const nodesOf = (node) => [node, ...node[1].flatMap(nodesOf)];

/** With no rounding. @param {Expression} node @param {Scope} scope @returns {number} */
export function evaluate([op, args, name, value], scope) {
  if (op === "number") return value;
  if (op === "sum") return sum(termsOf(args, scope));
  if (op === "argmax") {
    return termsOf(args, scope).reduce((best, x, n, all) => (x > all[best] ? n : best), 0);
  }
  const values = args.map((one) => evaluate(one, scope));
  if (op === "cell") return name in scope.arrays ? scope.arrays[name].at(values) : 0;
  return name ? scope.numbers[name] : Number(FUNCTIONS[op](...values));
}

/**
 * For each i that a sum keeps. That i is its own, and changes no other.
 * @template T @param {Expression[]} args of the sum @param {Scope} scope @param {(inner: Scope) => T} make
 */
function forEachTerm([, count, condition], scope, make) {
  const inner = { ...scope, numbers: { ...scope.numbers } };
  /** @type {T[]} */
  const found = [];
  for (const i of range(evaluate(count, scope))) {
    inner.numbers.i = i;
    if (!condition || evaluate(condition, inner)) found.push(make(inner));
  }
  return found;
}

/** @param {Expression[]} args of a sum @param {Scope} scope */
const termsOf = (args, scope) => forEachTerm(args, scope, (inner) => evaluate(args[0], inner));

/** The cells of an array that a formula reads. @param {Expression} node @param {string} array @param {Scope} scope @returns {number[][]} */
export function placesOf(node, array, scope) {
  const [op, args, name] = node;
  /** @param {Scope} inner */
  const inside = (inner) => args.flatMap((one) => placesOf(one, array, inner));
  if (op === "sum" || op === "argmax") {
    const reads = nodesOf(node).some((one) => one[2] === array);
    return reads ? forEachTerm(args, scope, inside).flat() : [];
  }
  const own = op === "cell" && name === array ? [args.map((one) => evaluate(one, scope))] : [];
  return [...own, ...inside(scope)];
}

/** Adds the names that the equations define. @param {Equation[]} equations @param {Scope} scope */
export function define(equations, scope) {
  for (const [target, value] of equations) {
    if (target) scope.numbers[target[2]] = evaluate(value, scope);
  }
}

/** @param {number} value @param {number} decimals @returns {Written} */
const number = (value, decimals) => ({
  text: digits(rounded(value, decimals), decimals),
  value: rounded(value, decimals),
  decimals,
});

/** A whole number gets no decimals. @param {number} value @param {number} decimals */
export const brief = (value, decimals) =>
  number(value, Number.isInteger(rounded(value, decimals)) ? 0 : decimals);

/**
 * In brackets if it binds less tightly or, unless it may be `signed`, is negative
 * @param {Written} written @param {number} least
 */
const within = ({ text, precedence = ATOM }, least, signed = false) =>
  precedence < least || (text.startsWith("−") && !signed) ? `(${text})` : text;

/** @param {string} op @param {Written[]} args */
function applied(op, args) {
  const [a, b] = args;
  if (op === "^") return within(a, ATOM) + ({ 2: "²", 3: "³" }[b.text] ?? `^(${b.text})`);
  if (op in PRECEDENCE) {
    return `${within(a, PRECEDENCE[op], "−/".includes(op))} ${op} ${within(b, PRECEDENCE[op] + 1)}`;
  }
  if (op === "negative") return `−${within(a, ATOM)}`;
  if (op === "sqrt") return /^\d+$/.test(a.text) ? `√${a.text}` : `√(${a.text})`;
  return `${op}(${args.map((one) => one.text).join(", ")})`;
}

/**
 * Each part of a gradient under its label, and then their sum. Terms that the page does not hold
 * are what the others leave of the `whole`.
 * @param {WrittenLine[][]} parts @param {string[]} labels @param {number} interim @param {number} whole
 * @returns {WrittenLine[]}
 */
export function added(parts, labels, interim, whole) {
  const ends = parts.map((lines, n) => {
    const last = lines.at(-1) ?? number(0, 0);
    const label = last.sum?.unheld ? `${labels[n]}, the largest terms` : labels[n];
    return { ...last, text: last.decimals === undefined ? last.text : "", label, interim };
  });
  const terms = ends.map((line) => number(line.value, interim));
  const texts = terms.map((term) => within(term, 2));
  const unheld = sum(ends.map((line) => line.sum?.unheld ?? 0));
  const value = sum(terms.map((term) => term.value));
  if (unheld) texts.push(restOf(number(whole - value, interim), unheld));
  const total = { text: texts.join(" + "), value: unheld ? whole : value, label: "", interim };
  return [...parts.flatMap((lines, n) => [...lines.slice(0, -1), ends[n]]), total];
}

/** @param {Written} rest @param {number} count */
const restOf = (rest, count) =>
  `${within(rest, 2)} [the rest: ${count.toLocaleString("en")} terms]`;

/** Writes a cell's lines, and computes with just the digits that it wrote. */
export class Formatter {
  /** @type {Record<string, number>} */
  #results = {};
  #interim = 0;
  /** @type {Map<Expression, {listed: number[], count: number, total: number}>} */
  #largest = new Map();

  /**
   * A sum of up to `whole` terms lists all, and a longer one the `most` largest. Without `whole`,
   * the scope holds only the weights behind those.
   * @param {Scope} scope @param {number} most @param {number | null} whole
   */
  constructor(scope, most, whole) {
    this.scope = scope;
    this.most = most;
    this.whole = whole;
  }

  /** @param {Equation[]} lines @param {number} interim the decimals of a result on the way */
  lines(lines, interim) {
    this.#interim = interim;
    return lines.map(([target, formula]) => {
      const twice = nodesOf(formula).some(([op]) => op === "rounded");
      const line = this.#write(formula, twice);
      if (twice) line.text += ` ≈ ${this.#write(formula, false).text}`;
      if (target) this.#results[target[2]] = line.value;
      return { ...line, label: target?.[2].replaceAll("_", " ") ?? "", interim };
    });
  }

  /**
   * `before` shows the line before its `rounded` parts are worked out.
   * @param {Expression} node @param {boolean} before @returns {Written}
   */
  #write(node, before) {
    const [[op, all, name], { scope }] = [node, this];
    if (op === "sum") return this.#sum(node, before);
    if (op === "cell") return number(evaluate(node, scope), scope.arrays[name].decimals);
    if (op === "local") return brief(scope.numbers[name], scope.decimals);
    if (op === "brief") return number(evaluate(node, scope), this.#interim);
    if (op === "result") {
      return { ...number(this.#results[name], this.#interim), ...(before && { text: name }) };
    }
    if (["number", "setting", "in_full", "unless_one"].includes(op)) {
      const value = evaluate(node, scope);
      if (name === "π") return { text: name, value };
      if (Number(value.toPrecision(7)) !== value) return number(value, this.#interim);
      const text = value.toLocaleString("en", { maximumFractionDigits: 20, useGrouping: false });
      return { text, value };
    }
    const args = all.filter((one) => !this.#omits(one)).map((one) => this.#write(one, before));
    const [a, b] = args;
    if (args.length < all.length) return a;
    if (op === "rounded") {
      return { ...number(a.value, this.#interim), ...(before && { text: a.text }) };
    }
    return {
      text: applied(op, args),
      value: Number(FUNCTIONS[op](...args.map((one) => one.value))),
      precedence: PRECEDENCE[op],
      ...(op === "×" && { factors: args }),
      ...(op === "+" && a.sum && { sum: { ...a.sum, added: { ...b, name: all[1][2] } } }),
    };
  }

  /** @param {Expression} node */
  #omits(node) {
    if (node[0] === "unless_one") return evaluate(node, this.scope) === 1;
    return node[0] === "cell" && !(node[2] in this.scope.arrays);
  }

  /** @param {Expression} node @param {boolean} before @returns {Written} */
  #sum(node, before) {
    const { listed, count, total } = this.#largest.get(node) ?? this.#largestTerms(node);
    this.#largest.set(node, { listed, count, total });
    const terms = listed.map((index) => {
      this.scope.numbers.i = index;
      return { ...this.#write(node[1][0], before), index };
    });
    const [texts, rest] = [terms.map((term) => within(term, 2)), number(total, this.#interim)];
    const unheld = this.whole === null ? count : 0;
    if (count && !unheld) texts.push(restOf(rest, count));
    const value = sum(terms.map((term) => term.value)) + (unheld ? 0 : rest.value);
    const text = texts.join(" + ") || "0";
    return { text, value, precedence: 1, sum: { terms, others: count, unheld } };
  }

  /** Which terms to list, in their own order; how many are left, and their total. @param {Expression} node */
  #largestTerms(node) {
    const terms = termsOf(node[1], this.scope);
    const indices = forEachTerm(node[1], this.scope, (inner) => inner.numbers.i);
    // A rest of one term would save nothing.
    const isLong = this.whole === null || terms.length > Math.max(this.whole, this.most + 1);
    const most = isLong ? this.most : terms.length;
    const order = range(terms.length)
      .filter((n) => !(this.whole === null && Number.isNaN(terms[n])))
      .sort((a, b) => abs(terms[b]) - abs(terms[a]));
    const listed = order
      .slice(0, most)
      .map((n) => indices[n])
      .sort((a, b) => a - b);
    const total = sum(order.slice(most).map((n) => terms[n]));
    return { listed, count: terms.length - listed.length, total };
  }
}
