// A rotation as a picture: one pair of columns as an arrow, and the angles of its neighbours.
import { digits } from "page/digits.js";
import { h, hint, range, svg } from "page/dom.js";
import { shown } from "page/sheet.js";

const MOST_DIALS = 8;
const MOST_LOOPS = 12; // more would be a solid disc

/** In radians a position, for each pair of columns. @param {Step} step */
function frequenciesOf({ settings: { rotary_base: base, slowdown } }) {
  return [slowdown].flat().map((one, n, { length }) => Number(base) ** (-n / length) / one);
}

/** A column whose turn is easy to see: near 1 radian. @param {Step} step @param {number} row */
export function plainTurn(step, row) {
  const misses = frequenciesOf(step).map((one) => Math.abs(Math.log(row * one)));
  return misses.indexOf(Math.min(...misses));
}

/** On a dial of radius 1, with y upwards. @param {number} radius @param {number} angle */
const point = (radius, angle) =>
  `${(radius * Math.cos(angle)).toFixed(4)} ${(-radius * Math.sin(angle)).toFixed(4)}`;

/** @param {number} angle */
function degrees(angle) {
  const value = (angle * 180) / Math.PI;
  if (value > 0 && value < 0.005) return "<0.01°";
  return `${digits(value, value >= 10 || value === 0 ? 0 : value >= 1 ? 1 : 2)}°`;
}

/** @param {string} kind @param {number} length @param {number} angle @param {number} tip */
function arrow(kind, length, angle, tip) {
  if (!(length > 0)) return null;
  const end = point(length, angle);
  const barbs = [-0.45, 0.45].map((side) => `M${end}l${point(-tip, angle + side)}`);
  return svg(`path.${kind}`, { d: `M0 0L${end}${barbs.join("")}` });
}

/**
 * An arc that winds outwards, so that whole turns show.
 * @param {number} from @param {number} angle
 */
function sweep(from, angle) {
  const loop = 2 * Math.PI;
  const drawn = angle - loop * Math.max(0, Math.floor(angle / loop) - MOST_LOOPS);
  const [pieces, growth] = [Math.ceil(drawn / 0.1) || 1, Math.min(0.4, (0.1 * drawn) / loop)];
  const points = range(pieces + 1).map((n) =>
    point(0.38 + (growth * n) / pieces, from + (drawn * n) / pieces),
  );
  return svg("path.sweep", { d: `M${points.join("L")}` });
}

/** @param {Part[]} parts */
const dial = (...parts) =>
  svg("svg.dial", { viewBox: "-1.1 -1.1 2.2 2.2" }, svg("circle", { r: 1 }), parts);

/**
 * The trace's own numbers before and after.
 * @param {StepCell} cell @param {Sheet} x @param {number[]} cols @param {number} angle
 */
function pairFigure({ own, row }, x, cols, angle) {
  const [before, after] = [x, own].map((sheet) => {
    const [a, b] = cols.map((col) => sheet.at(row, col));
    const text = `(${cols.map((col) => shown(sheet, row, col)).join(", ")})`;
    return { length: Math.hypot(a, b), angle: Math.atan2(b, a), text };
  });
  const longest = Math.max(before.length, after.length);
  const picture = dial(
    { role: "img", "aria-label": `${before.text} turns by ${degrees(angle)} to ${after.text}` },
    svg("path.cross", { d: "M-1.1 0H1.1M0 -1.1V1.1" }),
    sweep(before.angle, angle),
    arrow("before", before.length / longest, before.angle, 0.14),
    arrow("after", after.length / longest, after.angle, 0.14),
  );
  const facts = h(
    "figcaption",
    h("span.name", `→ column ${cols[0]}, ↑ column ${cols[1]}`),
    h(".before", h("span.name", "before"), before.text),
    h(".angle", h("span.name", "turned by"), degrees(angle)),
    h(".after", h("span.name", "after"), after.text),
  );
  return h("figure.turn", picture, facts);
}

/**
 * A few numbers below `count`, evenly spread, with `chosen` among them.
 * @param {number} count @param {number} chosen
 */
function spread(count, chosen) {
  const size = Math.min(count, MOST_DIALS);
  const gap = (count - 1) / (size - 1) || 1;
  return range(size).map((n) => (n === Math.round(chosen / gap) ? chosen : Math.round(n * gap)));
}

/**
 * @param {string} noun @param {string} caption @param {number} count @param {number} chosen
 * @param {(n: number) => number} angleOf @param {(n: number) => void} choose
 */
function dialRow(noun, caption, count, chosen, angleOf, choose) {
  const dials = spread(count, chosen).map((n) =>
    h(
      "button",
      {
        type: "button",
        "aria-label": `${noun} ${n}: ${degrees(angleOf(n))}`,
        "aria-pressed": String(n === chosen),
        "data-key": `${noun} ${n}`,
        onclick: () => choose(n),
      },
      h("span.size", n),
      dial({ "aria-hidden": "true" }, sweep(0, angleOf(n)), arrow("after", 1, angleOf(n), 0.3)),
      h("span.degrees", degrees(angleOf(n))),
    ),
  );
  return h(`.by-${noun}`, hint(caption), h(".dials", dials));
}

/**
 * `x` is the step's operand. A column that does not turn keeps the dials, to choose a pair from.
 * @param {StepCell} cell @param {Sheet} x @param {(cell: Cell) => void} select
 */
export function rotationView(cell, x, select) {
  const { step, own, row, col } = cell;
  const frequencies = frequenciesOf(step);
  const [pairs, index] = [frequencies.length, col % frequencies.length];
  const pair = col < 2 * pairs ? { index, frequency: frequencies[index] } : null;
  const half = pair ? col - pair.index : 0;
  const byPosition = dialRow(
    "position",
    pair
      ? `The angle grows with the position (pair ${pair.index})`
      : "Its angle is 0 at every position",
    own.rows.size,
    row,
    (n) => n * (pair?.frequency ?? 0),
    (n) => select({ row: n, col }),
  );
  const byPair = dialRow(
    "pair",
    `Later pairs turn more slowly (position ${row})`,
    frequencies.length,
    pair?.index ?? Number.NaN,
    (n) => row * frequencies[n],
    (n) => select({ row, col: half + n }),
  );
  const figure = pair
    ? pairFigure(cell, x, [index, index + pairs], row * pair.frequency)
    : h(".turn", hint(`Column ${col} does not turn.`));
  return [figure, h(".dial-rows", byPosition, byPair)];
}
