// The architecture, with the true numbers of each block as its picture.
import { addressOf, adjust, here } from "page/address.js";
import { capital, choice, h, indexIn, range, svg } from "page/dom.js";
import { heatMap } from "page/heatmap.js";
import { sublayerNoun } from "page/outline.js";
import { isPicture, pictureOf } from "page/picture.js";
import { pooledPlace } from "page/predictions.js";
import { stepSheet } from "page/sheet.js";
import { isSound, spectrogram } from "page/sound.js";
import { isPair } from "page/tokens.js";

/** The first of the steps that the page shows. @param {Trace} trace @param {Step[]} steps */
const firstShown = (trace, steps) => steps.find((step) => trace.shows(step.name));

/** @param {Step[]} steps @param {string} operation */
const having = (steps, operation) => steps.filter((step) => step.operation === operation);

/** @param {Trace} trace @param {Step} step */
async function thumbnail(trace, { name }) {
  if (name === trace.about.picture?.step) return (await pictureOf(trace)).canvas();
  if (name === trace.about.sound?.step) return (await spectrogram(trace)).canvas;
  return trace.holds(name) ? heatMap(await stepSheet(trace, name), 96) : h("span.size", "left out");
}

/**
 * @param {Trace} trace @param {string} kind @param {string} title @param {Step | undefined} step
 * @param {boolean} [optional]
 */
async function block(trace, kind, title, step, optional = true) {
  if (!step && optional) return null;
  const picture = h(".thumb", step && (await thumbnail(trace, step)));
  const size = step && h("span.size", step.shape.join(" × "));
  const href = step && addressOf({ view: step.name });
  return h(`${step ? "a" : "span"}.block.${kind}`, { href }, picture, h("span.title", title), size);
}

/** @param {string} title @param {Step | undefined} step */
function pill(title, step) {
  const href = step && addressOf({ view: step.name });
  return h(step ? "a.pill" : "span.pill", { href }, h("span", title));
}

/**
 * A sublayer's steps in runs: its norm, its own work, what is done to its update, and from its sum on
 * @param {Trace} trace @param {Sublayer} sublayer
 */
function runsOf(trace, { name, addend }) {
  const steps = trace.table.find({ owner: name }).slice(1, -1); // its input and output are copies
  const start = steps.findIndex((step) => step.operation !== "norm");
  const update = steps.findIndex((step) => step.role === "update") + 1;
  const sum = steps.indexOf(trace.steps[addend]) + 1;
  const [before, work] = [steps.slice(0, start), steps.slice(start, update)];
  return { before, work, after: steps.slice(update, sum), joining: steps.slice(sum) };
}

/** What a sublayer does between its input and its sum. @param {Trace} trace @param {Sublayer} sublayer */
async function branch(trace, sublayer) {
  const { stack, kind } = sublayer;
  const { before, work, after } = runsOf(trace, sublayer);
  const [norms, turns] = [having(work, "norm"), having(work, "rotate")];
  const telling = [...having(work, "softmax"), ...having(work, "activation"), ...work];
  const step = firstShown(trace, [...telling, ...trace.table.find({ owner: sublayer.name })]);
  const window = telling[0].mask?.window;
  let title = capital(sublayerNoun(kind));
  if (stack === "decoder" && kind === "self_attention") title = "Masked self\u2011attention";
  if (having(work, "blend").length)
    title = `Experts, ${trace.config.experts_per_token} of ${trace.config.experts}`;
  if (window) title = `Self\u2011attention, window ${window}`;
  /** @param {Step} one */
  const pillOf = (one) =>
    pill(one.operation === "norm" ? "Norm" : one.title, firstShown(trace, [one]));
  return [
    before.map(pillOf),
    norms.length > 0 && pill("Norm of Q, K", firstShown(trace, norms)),
    turns.length > 0 &&
      (await block(trace, "embedding", "Rotate Q, K by position", firstShown(trace, turns), false)),
    await block(trace, kind, title, step, false),
    after.map(pillOf),
  ];
}

/** @param {Trace} trace @param {Sublayer} sublayer */
function sumPill(trace, sublayer) {
  const { joining } = runsOf(trace, sublayer);
  const title = joining.map((step) => step.operation).join(" & ");
  return pill(capital(title), firstShown(trace, joining));
}

/** @param {Trace} trace @param {StackName} stack @param {number} layer */
async function sublayers(trace, stack, layer) {
  const all = trace.table.sublayersOf(stack).filter((one) => one.layer === layer);
  const beside = trace.config.parallel_residual && all.pop();
  const drawn = all.map(async (one) => {
    const residual = h("span.residual", { title: "Residual connection" });
    return h(".sublayer", residual, await branch(trace, one), sumPill(trace, one));
  });
  const inRow = h(".sublayers", await Promise.all(drawn));
  if (!beside) return inRow;
  const fork = h("span.fork", { title: "The layer's input" });
  const lower = h(".sublayer.beside", fork, await branch(trace, beside), h("span.onward"));
  return h(".parallel", inRow, lower, sumPill(trace, beside));
}

/** What the stack is given, such as pixels; how it is embedded; and what is added to that. @param {Trace} trace @param {StackName} stack */
async function inputBlocks(trace, stack) {
  const steps = trace.table.find({ stack, part: "embedder" });
  const ids = steps.filter((step) => step.role === "ids");
  const added = having(steps, "add").flatMap((sum) => sum.operands.slice(1));
  const blocks = await Promise.all(
    steps.map((step, n) => {
      const shown = firstShown(trace, [step]);
      if (step.role === "segment" && !isPair(trace, stack)) return null;
      if (added.includes(step.name)) return block(trace, "embedding", `+ ${step.title}`, shown);
      if (isPicture(trace, stack) || isSound(trace, stack)) {
        const isLandmark = n === 0 || ["patches", "linear"].includes(step.operation);
        return isLandmark ? block(trace, "embedding", step.title, shown) : null;
      }
      if (step.role !== "embedding") return null;
      return block(trace, "embedding", "Embedding", firstShown(trace, [step, ...ids]));
    }),
  );
  if (blocks.some(Boolean)) return blocks;
  return block(trace, "embedding", "Input", firstShown(trace, steps));
}

/** @param {Trace} trace @param {StackName} stack */
function outputBlocks(trace, stack) {
  const head = trace.table.find({ stack, part: "head" });
  if (!firstShown(trace, head)) {
    const step = firstShown(trace, trace.table.find({ stack, part: "end" }).reverse());
    return block(trace, "output", `${capital(stack)} output`, step);
  }
  const landmarks = head.filter(
    (step) => step.operation === "pool" || step.role === "logits" || step === head.at(-1),
  );
  return Promise.all(
    landmarks.map((step) => {
      const isToken = step.operation === "pool" && pooledPlace(trace, stack) !== undefined;
      const which = isPicture(trace) ? "class" : trace.config.pooling;
      const title = isToken ? `${capital(which)} token` : step.title;
      return block(trace, "head", title, firstShown(trace, [step]));
    }),
  );
}

/** @param {Trace} trace @param {StackName} stack */
async function lane(trace, stack) {
  const layers = range(trace.depthOf(stack)).map((n) => [n, n]);
  const first = firstShown(trace, trace.table.find({ stack, part: "layer" }));
  const layer = indexIn(here[stack], layers.length, first?.layer ?? 0);
  const [before, within, after] = await Promise.all([
    inputBlocks(trace, stack),
    sublayers(trace, stack, layer),
    outputBlocks(trace, stack),
  ]);
  const picker = choice(`${capital(stack)} layer`, layers, layer, (n) => adjust({ [stack]: n }));
  return h(`.lane.${stack}`, h("h2", stack), before, h(".repeated", within, picker), after);
}

/**
 * How many stand in a row in the longest lane.
 * @param {HTMLElement[]} lanes @param {string} kind
 */
const longest = (lanes, kind) =>
  Math.max(...lanes.map((one) => one.querySelectorAll(`${kind}:not(.beside *)`).length));

/**
 * From the encoder's output to the decoder's cross-attention, wherever the layout has put them
 * @param {HTMLElement} map
 */
function wire(map) {
  const [from, to] = [".encoder > .output", ".cross_attention"].map((one) =>
    map.querySelector(one),
  );
  if (!from || !to) return null;
  const path = svg("path");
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
  return [svg("svg.wire", path, { "aria-hidden": "true" }), label];
}

/** @param {Trace} trace */
export async function architectureMap(trace) {
  const lanes = await Promise.all(trace.stackNames.map((stack) => lane(trace, stack)));
  const map = h(".map", lanes, {
    role: "group",
    "aria-label": "Map of the model",
    style: `--blocks:${longest(lanes, ".block")};--pills:${longest(lanes, ".pill")}`,
  });
  map.append(...(wire(map) ?? []));
  return map;
}
