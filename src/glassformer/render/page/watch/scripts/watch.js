// One text at many moments of a run: its output, its loss, and each head's attention, Q, K and V.
import { legend, shading, shareScale, signedScale, systemDark } from "page/colours.js";
import { digits } from "page/digits.js";
import {
  canvasAndPen,
  card,
  choice,
  directionOf,
  element,
  fill,
  h,
  hint,
  input,
  keepingFocus,
  range,
  released,
  sum,
  svg,
  tokenText,
} from "page/dom.js";
import { numbersFrom } from "page/packed.js";

/** @typedef {{shape: number[], decimals: number, width: number, blob: string, values: Numbers["values"]}} Packed */
/**
 * @typedef {{step: number, loss: number | null, batch_loss: number | null, output: string,
 *   tokens: Record<string, string[]>, written: string[], steps: Record<string, Packed>}} Moment
 */
/**
 * One attention sublayer, with the names of its steps by role
 * @typedef {{stack: string, key_stack: string, steps: Record<string, string>}} Attention
 */
/**
 * `kept` is the step of the model that the run left.
 * @typedef {{text: string, target: string | null, task?: string, attentions: Attention[], moments: Moment[],
 *   kept: number | null}} Run
 */

const KINDS = { cross: "Output to source", encoder: "Encoder", decoder: "Decoder" };
const PLAY_MS = 350;

/** Gives each step its `values`. @param {Moment} moment */
async function unpack(moment) {
  const packed = Object.values(moment.steps).filter((one) => !one.values);
  await Promise.all(
    packed.map(async (one) => Object.assign(one, await numbersFrom(one, one.blob))),
  );
}

/** @param {Attention} at */
const kindOf = (at) => (at.stack === at.key_stack ? at.stack : "cross");

/** @param {Moment} moment @param {Attention} at */
const headCount = (moment, at) => moment.steps[at.steps.q].shape[0];

/** One head's matrix. Grouped heads share K and V. @param {Moment} moment @param {Attention} at @param {string} role @param {number} head */
function matrixOf(moment, at, role, head) {
  const { shape, values } = moment.steps[at.steps[role]];
  const [count, rows, columns] = shape;
  const first = Math.floor((head * count) / headCount(moment, at)) * rows * columns;
  return range(rows).map((row) => range(columns, first + row * columns).map((n) => values[n]));
}

/** @param {number[][]} matrix @param {Scale} scale */
function picture(matrix, scale) {
  const { canvas, pen } = canvasAndPen([], matrix[0].length, matrix.length);
  const pixels = pen.createImageData(canvas.width, canvas.height);
  pixels.data.set(matrix.flat().flatMap((value) => [...scale.colour(value), 255]));
  pen.putImageData(pixels, 0, 0);
  return canvas;
}

/** @param {Moment} moment @param {Attention} at @param {number} head */
function weightsTable(moment, at, head) {
  const crosses = kindOf(at) === "cross";
  const keys = moment.tokens[at.key_stack];
  const queries = crosses ? moment.written : moment.tokens[at.stack];
  const scale = shareScale(keys.length);
  const rows = matrixOf(moment, at, "weights", head).map((row, n) =>
    h(
      "tr",
      h("th", { scope: "row" }, tokenText(queries[n])),
      row.map((weight) => h("td", { style: shading(scale, weight) }, digits(weight, 2))),
    ),
  );
  const columns = keys.map((key) => h("th", { scope: "col" }, tokenText(key)));
  return [
    hint(
      crosses
        ? "A row has the name of the token that comes next, and shows which source tokens the model looks at to predict it."
        : "A row is a token, and shows which tokens it looks at.",
    ),
    h(
      ".scrolls",
      { tabindex: 0, "data-scroll": "weights", "data-key": "weights" },
      h("table.weights", directionOf(keys), h("tr", h("td"), columns), rows),
    ),
    legend(scale, false),
  ];
}

/** @param {Moment[]} moments @param {number} index @param {string} name */
function curve(moments, index, name) {
  const losses = moments.flatMap((one) => [one.loss ?? 0, one.batch_loss ?? 0]);
  const top = Math.ceil(Math.max(...losses, 1));
  /** @param {number} n */
  const x = (n) => 24 + (330 * n) / Math.max(1, moments.length - 1);
  /** @param {number} loss */
  const y = (loss) => 108 - (100 * loss) / top;
  /** @param {"loss" | "batch_loss"} key */
  const line = (key) =>
    svg(`polyline.${key}`, {
      points: moments.flatMap((one, n) => (one[key] === null ? [] : [x(n), y(one[key])])).join(" "),
    });
  const ticks = [...new Set([0, 1, 2, 3].map((n) => Math.round((n * (moments.length - 1)) / 3)))];
  const { loss, batch_loss: batch } = moments[index];
  return [
    svg(
      "svg.curve",
      { viewBox: "0 0 380 126", role: "img", "aria-label": "The loss at each moment" },
      svg("path.axis", { d: `M24 ${y(top)}V${y(0)}H354` }),
      [0, top].map((one) => svg("text", { x: 19, y: y(one) + 3, "text-anchor": "end" }, one)),
      ticks.map((n) => svg("text", { x: x(n), y: 122, "text-anchor": "middle" }, moments[n].step)),
      line("batch_loss"),
      line("loss"),
      svg("path.now", { d: `M${x(index)} ${y(top)}V${y(0)}` }),
    ),
    h("p", h("b.own", `${name}: ${loss === null ? "not finite" : digits(loss, 2)}`)),
    hint(
      batch !== null && `Of the latest batch (grey): ${digits(batch, 2)}. `,
      "The steps are spread out at the start.",
    ),
  ];
}

/** The head whose rows end up surest, each of another token. @param {Moment} moment @param {Attention[]} layers */
function clearest(moment, layers) {
  const heads = layers.flatMap((at, layer) =>
    range(headCount(moment, at)).map((head) => {
      const rows = matrixOf(moment, at, "weights", head);
      const peaks = range(rows[0].length).map((key) => Math.max(...rows.map((row) => row[key])));
      return { layer, head, score: sum(peaks) };
    }),
  );
  return heads.reduce((best, one) => (one.score > best.score ? one : best));
}

/**
 * Call `grown` after adding moments to the run. A slider at the end stays at the end.
 * @param {Run} run @param {boolean} fromEnd or from the model that was kept, if there is one
 */
export function runView(run, fromEnd) {
  /** Those that have been unpacked @type {Moment[]} */
  let moments = [];
  /** @param {string} kind */
  const layersOf = (kind) => run.attentions.filter((at) => kindOf(at) === kind);
  const kinds = Object.entries(KINDS).filter(([kind]) => layersOf(kind).length);
  let [kind] = kinds[0];
  let chosen = { layer: 0, head: 0, score: 0 };
  let [timer, isPicked] = [0, false];

  const slider = input({ type: "range", min: 0, max: run.moments.length - 1 });
  const kept = run.moments.findIndex((one) => one.step === run.kept);
  slider.value = String(fromEnd ? (kept < 0 ? slider.max : kept) : 0);
  slider.setAttribute("aria-label", "Moment of the run");
  const [button, step, body] = [h("button", "Play", { type: "button" }), h("output"), h(".parts")];

  /** @param {boolean} on */
  function play(on) {
    clearInterval(timer);
    if (on && slider.value === slider.max) slider.value = "0";
    timer = on ? setInterval(advance, PLAY_MS) : 0;
    button.textContent = on ? "Pause" : "Play";
    draw();
  }
  async function advance() {
    await released;
    if (!timer) return;
    slider.stepUp();
    if (slider.value === slider.max) play(false);
    else draw();
  }

  /** @param {Moment} moment */
  function headsOf(moment) {
    return layersOf(kind).map((at, layer) => {
      const buttons = range(headCount(moment, at)).map((head) => {
        const weights = matrixOf(moment, at, "weights", head);
        return h("button", picture(weights, shareScale(weights[0].length)), {
          ...directionOf(moment.tokens[at.key_stack]),
          type: "button",
          "aria-label": `Layer ${layer}, head ${head}`,
          "aria-pressed": String(layer === chosen.layer && head === chosen.head),
          "data-key": `${layer}.${head}`,
          onclick: () => {
            [chosen, isPicked] = [{ ...chosen, layer, head }, true];
            draw();
          },
        });
      });
      return h(".layer", h("span", `Layer ${layer}`), buttons);
    });
  }

  function draw() {
    const index = Number(slider.value);
    if (index >= moments.length) return;
    const [moment, at] = [moments[index], layersOf(kind)[chosen.layer]];
    step.textContent = `Step ${moment.step.toLocaleString("en")}`;
    slider.setAttribute("aria-valuetext", step.textContent);
    const vectors = ["q", "k", "v"].map((name) => {
      const matrix = matrixOf(moment, at, name, chosen.head);
      const scale = signedScale(Float64Array.from(matrix.flat()));
      return h("figure", h("b", name.toUpperCase()), picture(matrix, scale), legend(scale, false));
    });
    const isLabel = run.task === "classify";
    const isOwn = (isLabel || run.task === "chat" || "encoder" in moment.tokens) && !run.target;
    /** @param {string} next */
    const choose = (next) => {
      [kind, chosen] = [next, clearest(moments[moments.length - 1], layersOf(next))];
      draw();
    };
    const left = [
      card(
        isLabel ? "The model's label" : "What the model writes",
        h("p.written", h("bdi", moment.output || "(nothing)")),
        run.target !== null &&
          hint(isLabel ? "The right one: " : "It should write: ", h("bdi", run.target)),
        run.kept !== null &&
          hint(
            index === kept
              ? "This is the model that was kept."
              : `The model that was kept is that of step ${run.kept.toLocaleString("en")}.`,
          ),
      ),
      card("Loss", curve(moments, index, isOwn ? "Of its own output" : "Of this text")),
      card(
        "Every head",
        kinds.length > 1 && choice("Attention", kinds, kind, choose),
        headsOf(moment),
      ),
    ];
    const right = [
      card(`Layer ${chosen.layer}, head ${chosen.head}`, weightsTable(moment, at, chosen.head)),
      card(
        "Its Q, K and V",
        hint(
          "A row for each token, and up to 16 columns. Training changes them through W_Q, W_K and W_V.",
        ),
        h(".vectors", vectors),
      ),
    ];
    keepingFocus(() => fill(body, h(".stacked", left), h(".stacked", right)));
  }

  slider.addEventListener("input", () => play(false));
  button.addEventListener("click", () => play(!timer));

  async function grown() {
    const all = [...run.moments];
    await Promise.all(all.map(unpack));
    await released;
    if (all.length < moments.length) return; // a later call has overtaken this one
    const follows = slider.value === slider.max;
    moments = all;
    slider.max = String(moments.length - 1);
    if (follows) slider.value = slider.max;
    if (!isPicked) chosen = clearest(moments[moments.length - 1], layersOf(kind));
    draw();
  }
  const title = h("h1", "Learning “", h("bdi", run.text), "”");
  return {
    nodes: [title, h(".card.time", button, slider, step), body],
    grown,
    draw,
    drawn: grown(),
  };
}

/** @param {Run} run */
export async function showRun(run) {
  const { nodes, draw, drawn } = runView(run, false);
  await drawn;
  systemDark.addEventListener("change", draw);
  fill(element("#view"), nodes);
}
