// The attention weights that the page holds, as sheets.
import { adjust, here } from "page/address.js";
import { shareScale } from "page/colours.js";
import { capital, range, toggle } from "page/dom.js";
import { worded } from "page/sheet.js";

/** The mean of the heads stands after the last of them. @param {Trace} trace */
export const meanHead = (trace) => trace.config.heads;

/** @param {Trace} trace @returns {AttentionKind[]} */
export function attentionKinds(trace) {
  const held = trace.table.find({ role: "weights" }).filter((step) => trace.holds(step.name));
  const kinds = trace.stackNames.flatMap((stack) =>
    trace.stackNames.toReversed().map((keyStack) => {
      const steps = held.filter((step) => step.stack === stack && step.keyStack === keyStack);
      const layers = steps.map((step) => Number(step.layer));
      const [id, title] =
        stack === keyStack
          ? [stack, `${capital(stack)} self-attention`]
          : ["cross", "Cross-attention"];
      /** @param {number} layer */
      const nameAt = (layer) => steps[layers.indexOf(layer)].name;
      return { id, stack, keyStack, title, nameAt, layers };
    }),
  );
  return kinds.filter((kind) => kind.layers.length);
}

export const hidesSpecial = () => here.special === "hide";

/** @param {Trace} trace @param {AttentionKind[]} kinds */
export function specialToggle(trace, kinds) {
  const any = kinds.some((kind) => trace.stacks[kind.keyStack].special.length);
  return (
    any &&
    toggle("Hide special tokens", hidesSpecial(), (on) => adjust({ special: on ? "hide" : null }))
  );
}

/**
 * @param {Trace} trace @param {StackName} stack @param {string} name @param {boolean} hiding
 * @returns {AttentionSheet["cols"]}
 */
function kept(trace, stack, name, hiding) {
  const { tokens, special } = trace.stacks[stack];
  const places = range(tokens.length).filter((place) => !(hiding && special.includes(place)));
  if (!places.length) return kept(trace, stack, name, false);
  return {
    ...worded(
      name,
      places.map((place) => tokens[place]),
    ),
    places,
  };
}

/**
 * Hiding special keys never renormalises: their weight moves to an extra column. Every query stays.
 * @param {Trace} trace @param {string} name @param {number} head @returns {Promise<AttentionSheet>}
 */
export async function attentionSheet(trace, name, head) {
  const { stack, keyStack } = trace.steps[name];
  const names = [
    head === meanHead(trace) ? `${name}#mean` : name,
    `${name}#special`,
    `${name}#masked`,
  ];
  const [{ values, shape, decimals }, special, forbidden] = await Promise.all(
    names.map((one) => trace.numbers(one)),
  );
  const [rows, cols] = [
    kept(trace, stack, "query", false),
    kept(trace, keyStack, "key", hidesSpecial()),
  ];
  const [queries, keys] = shape.slice(-2);
  const start = head === meanHead(trace) ? 0 : head * queries * keys;
  /** @type {Extra} */
  const hidden = { label: "hidden", decimals, at: (row) => special.values[head * queries + row] };
  return {
    name,
    rows,
    cols,
    decimals,
    at: (row, col) => values[start + row * keys + cols.places[col]],
    masked: (row, col) => forbidden.values[row * keys + cols.places[col]] === 1,
    scale: shareScale(keys),
    lesson: trace.lesson,
    extras: cols.size < keys ? [hidden] : [],
  };
}
