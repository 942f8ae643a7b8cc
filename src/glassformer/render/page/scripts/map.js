// The architecture, with the true numbers of each block as its picture.
import { addressOf, adjust, here } from "./address.js";
import { config, page, stackNames } from "./data.js";
import { capital, choice, h, indexIn, range } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { SUBLAYERS, depthOf, firstShown, sections } from "./outline.js";
import { stepSheet } from "./sheet.js";

const ATTENTION_STEPS = ["weights", "q", "k", "v", "scores", "scaled", "masked", "heads"];
const FEED_FORWARD_STEPS = ["activated", "hidden", "update"];

async function block(kind, title, step, optional = true) {
  if (!step && optional) return null;
  const sheet = step && (await stepSheet(step.name));
  const picture = h(".thumb", sheet ? heatMap(sheet, 96) : step && h("span.size", "left out"));
  const size = step && h("span.size", step.shape.join(" × "));
  const href = step && addressOf({ view: step.name });
  return h(`${step ? "a" : "span"}.block.${kind}`, { href }, picture, h("span.title", title), size);
}

function pill(title, step) {
  const href = step && addressOf({ view: step.name });
  return h(step ? "a.pill" : "span.pill", { href }, h("span", title));
}

async function sublayer(stack, layer, kind) {
  const id = `${stack}.${layer}.${kind}`;
  const step =
    firstShown(id, kind === "feed_forward" ? FEED_FORWARD_STEPS : ATTENTION_STEPS) ??
    sections.get(id)?.steps[0];
  const causal = stack === "decoder" && kind === "self_attention";
  const main = await block(
    kind,
    causal ? "Masked self\u2011attention" : SUBLAYERS[kind],
    step,
    false,
  );
  const parts =
    config.norm_placement === "pre"
      ? [pill("Norm", firstShown(id, ["norm"])), main, pill("Add", firstShown(id, ["sum"]))]
      : [main, pill("Add & norm", firstShown(id, ["sum", "norm"]))];
  return h(".sublayer", h("span.residual", { title: "Residual connection" }), parts);
}

async function lane(stack) {
  const layers = range(depthOf(stack)).map((n) => [n, n]);
  const first = layers.findIndex(([n]) =>
    page.shown.some((name) => name.startsWith(`${stack}.${n}.`)),
  );
  const layer = indexIn(here[stack], layers.length, Math.max(first, 0));
  const crosses = stack === "decoder" && config.encoder_layers > 0;
  const kinds = Object.keys(SUBLAYERS).filter((kind) => crosses || kind !== "cross_attention");
  const [start, end] = [`${stack}.embedding`, `${stack}.output`];
  const isLast = stack === stackNames.at(-1);
  const predicts = isLast && sections.has("head");
  const before = await Promise.all([
    block("embedding", "Embedding", firstShown(start, ["embedding", "ids"])),
    block("embedding", "+ Position", firstShown(start, ["position"])),
  ]);
  if (!before.some(Boolean))
    before.push(await block("embedding", "Input", sections.get(start)?.steps[0]));
  const after = await Promise.all(
    predicts
      ? [
          block("head", "Logits", firstShown("head", ["logits"])),
          block("head", "Probabilities", firstShown("head", ["probabilities"])),
        ]
      : [block("output", `${capital(stack)} output`, firstShown(end, ["output", "final_norm"]))],
  );
  const repeated = h(
    ".repeated",
    h(".sublayers", await Promise.all(kinds.map((kind) => sublayer(stack, layer, kind)))),
    choice(`${capital(stack)} layer`, layers, layer, (n) => adjust({ [stack]: n })),
  );
  return h(`.lane.${stack}`, h("h2", stack), before, repeated, after);
}

// From the encoder's output to the decoder's cross-attention, wherever the layout has put them
function wire(map) {
  const [from, to] = [".encoder > .output", ".cross_attention"].map((one) =>
    map.querySelector(one),
  );
  if (!from || !to) return null;
  const path = h("path");
  const label = h("span.wire-label", "keys and values");
  new ResizeObserver(() => {
    const [frame, a, b] = [map, from, to].map((one) => one.getBoundingClientRect());
    const [upper, lower] = [...map.querySelectorAll(".lane")].map((one) =>
      one.getBoundingClientRect(),
    );
    const [x1, x2] = [a, b].map((box) => box.left + box.width / 2 - frame.left);
    const [y1, y2] = [a.bottom - frame.top, b.top - frame.top - 2];
    const level = (upper.bottom + lower.top) / 2 - frame.top;
    path.setAttribute("d", `M${x1} ${y1}V${level}H${x2}V${y2}m-5 -7l5 7l5 -7`);
    label.style.cssText = `left:${(x1 + x2) / 2}px;top:${level}px`;
  }).observe(map);
  return [h("svg.wire", path, { "aria-hidden": "true" }), label];
}

export async function architectureMap() {
  const map = h(".map", await Promise.all(stackNames.map(lane)), {
    role: "group",
    "aria-label": "Map of the model",
    "data-norm": config.norm_placement,
  });
  map.append(...(wire(map) ?? []));
  return map;
}
