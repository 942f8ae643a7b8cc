// The attention weights that the page holds, as sheets.
import { adjust, here } from "page/address.js";
import { shareScale } from "page/colours.js";
import { capital, clamp, indexIn, range, toggle } from "page/dom.js";
import { rowsAxis } from "page/sheet.js";
import { isSound } from "page/sound.js";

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

/** The head that the address names, and a way to its neighbours. @param {Trace} trace @param {AttentionKind} kind */
export function chosenHead(trace, kind) {
  // Most of a speech model's heads look at the padding, so it opens on one that follows the sound.
  const named = kind.id === "cross" ? (trace.about.sound?.heads ?? []) : [];
  const first = named.find(([layer]) => kind.layers.includes(layer)) ?? [kind.layers[0], 0];
  const layer = kind.layers.find((one) => `${one}` === here.layer) ?? first[0];
  const lastHead = trace.config.heads > 1 ? meanHead(trace) : 0;
  const head = indexIn(here.head, lastHead + 1, first[1]);
  /** @param {number} down @param {number} right */
  const shift = (down, right) => {
    const row = clamp(kind.layers.indexOf(layer) + down, 0, kind.layers.length - 1);
    adjust({ layer: kind.layers[row], head: clamp(head + right, 0, lastHead) });
  };
  /** @type {Pick<View, "advance" | "descend">} */
  const keys = { advance: (by) => shift(0, by), descend: (by) => shift(by, 0) };
  return { layer, head, keys };
}

export const hidesSpecial = () => here.special === "hide";

/** @param {Trace} trace @param {AttentionKind[]} kinds */
export function specialToggle(trace, kinds) {
  const any = kinds.some(
    ({ keyStack }) => trace.stacks[keyStack].special.length && !isSound(trace, keyStack),
  );
  return (
    any &&
    toggle("Hide special tokens", hidesSpecial(), (on) => adjust({ special: on ? "hide" : null }))
  );
}

/** A sound's padding is always hidden. @param {Trace} trace @param {StackName} stack */
function shownKeys(trace, stack) {
  const { tokens, special } = trace.stacks[stack];
  const hidden = new Set(hidesSpecial() || isSound(trace, stack) ? special : []);
  return range(tokens.length).filter(
    (place) => hidden.size === tokens.length || !hidden.has(place),
  );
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
  const [queries, keys] = shape.slice(-2);
  const rows = await rowsAxis(trace, stack, "query", range(queries));
  const cols = await rowsAxis(trace, keyStack, "key", shownKeys(trace, keyStack));
  const label = isSound(trace, keyStack) ? "padding" : "hidden";
  const start = head === meanHead(trace) ? 0 : head * queries * keys;
  /** @type {Extra} */
  const hidden = { label, decimals, at: (row) => special.values[head * queries + row] };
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
