// The attention weights that the page holds, as sheets.
import { adjust, here } from "./address.js";
import { shareScale } from "./colours.js";
import { config, holds, loadAll, page, stepNamed } from "./data.js";
import { range, toggle } from "./dom.js";
import { depthOf } from "./outline.js";
import { worded } from "./sheet.js";

export const MEAN = config.heads; // stands after the last head

export const attentionKinds = [
  ["encoder", "self_attention", "Encoder self-attention"],
  ["decoder", "self_attention", "Decoder self-attention"],
  ["decoder", "cross_attention", "Cross-attention"],
]
  .map(([stack, sublayer, title]) => {
    const nameAt = (layer) => `${stack}.${layer}.${sublayer}.weights`;
    const layers = range(depthOf(stack)).filter((layer) => holds(nameAt(layer)));
    const keyStack = sublayer === "cross_attention" ? "encoder" : stack;
    return { id: stack === keyStack ? stack : "cross", stack, keyStack, title, nameAt, layers };
  })
  .filter((kind) => kind.layers.length);

export const hidesSpecial = () => here.special === "hide";

export function specialToggle(kinds) {
  const any = kinds.some((kind) => page.stacks[kind.keyStack].special.length);
  const change = (on) => adjust({ special: on ? "hide" : null });
  return any && toggle("Hide special tokens", hidesSpecial(), change);
}

function kept(stack, name, hiding) {
  const { tokens, special } = page.stacks[stack];
  const places = range(tokens.length).filter((place) => !(hiding && special.includes(place)));
  if (!places.length) return kept(stack, name, false);
  return {
    ...worded(
      name,
      places.map((place) => tokens[place]),
    ),
    places,
  };
}

// Hiding special keys never renormalises: their weight moves to an extra column. Every query stays.
export async function attentionSheet(name, head) {
  const { stack, keyStack } = stepNamed.get(name);
  const names = [head === MEAN ? `${name}#mean` : name, `${name}#special`, `${name}#masked`];
  const [{ values, shape, decimals }, special, forbidden] = await loadAll(names);
  const [rows, cols] = [kept(stack, "query", false), kept(keyStack, "key", hidesSpecial())];
  const [queries, keys] = shape.slice(-2);
  const start = head === MEAN ? 0 : head * queries * keys;
  const hidden = { label: "hidden", decimals, at: (row) => special.values[head * queries + row] };
  return {
    name,
    rows,
    cols,
    decimals,
    at: (row, col) => values[start + row * keys + cols.places[col]],
    masked: (row, col) => forbidden.values[row * keys + cols.places[col]] === 1,
    scale: shareScale(keys),
    extras: cols.size < keys ? [hidden] : [],
  };
}
