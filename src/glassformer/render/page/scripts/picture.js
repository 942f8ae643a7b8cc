// A picture as the model saw it, its patches, and weights drawn over them.
// Row 0 is the class token. The patches follow, row by row.
import { legend } from "page/colours.js";
import { digits } from "page/digits.js";
import { canvasAndPen, choice, clamp, h, MOVES, range } from "page/dom.js";
import { once } from "page/trace.js";

const VEIL = [14, 10, 40];
/** @type {WeakMap<Trace, Promise<Picture>>} */
const pictures = new WeakMap();

/** @param {Trace} trace @param {StackName} [stack] */
export const isPicture = (trace, stack = "encoder") =>
  stack === "encoder" && Boolean(trace.about.picture);

/** @param {Trace} trace */
export const pictureOf = (trace) => once(pictures, trace, () => loadPicture(trace));

/** @param {Trace} trace */
async function loadPicture(trace) {
  const { step, across } = /** @type {PictureFacts} */ (trace.about.picture);
  const { shape, values } = await trace.numbers(`${step}#picture`);
  const [side, , channels] = shape;
  const image = new ImageData(side, side);
  image.data.forEach((_, n) => {
    const [pixel, channel] = [Math.floor(n / 4), n % 4];
    image.data[n] = channel === 3 ? 255 : values[pixel * channels + (channel % channels)];
  });
  const { canvas, pen } = canvasAndPen([], side, side);
  pen.putImageData(image, 0, 0);
  return new Picture(canvas, across, trace.stacks.encoder.tokens);
}

/**
 * From the smallest weight on a patch to the largest or, if `clipped`, to the 99th percentile
 * @param {number[]} weights @param {boolean} clipped
 */
function brightness(weights, clipped) {
  const known = Float64Array.from(weights.slice(1).filter(Number.isFinite)).sort();
  const top = known[Math.ceil((known.length - 1) * (clipped ? 0.99 : 1))];
  const [least, most] = [known[0] ?? 0, top || 1];
  /** @param {number} weight */
  const lit = (weight) => 0.12 + 0.88 * clamp((weight - least) / (most - least) || 0, 0, 1) ** 0.75;
  /** @param {number} weight */
  const colour = (weight) => VEIL.map((dark) => Math.round(dark + (255 - dark) * lit(weight)));
  return { least, most, clipped, colour, lit };
}

export class Picture {
  /** @param {HTMLCanvasElement} source @param {number} across @param {string[]} labels */
  constructor(source, across, labels) {
    this.source = source;
    this.across = across;
    this.labels = labels;
    this.patchSize = source.width / across;
  }

  /** A patch's row and column in the picture. @param {number} at */
  placeOf(at) {
    return [Math.floor((at - 1) / this.across), (at - 1) % this.across];
  }

  /** @param {number} row @param {number} col */
  patchAt(row, col) {
    return 1 + clamp(row, 0, this.across - 1) * this.across + clamp(col, 0, this.across - 1);
  }

  /** The class token has none. @param {number} at */
  thumbnail(at) {
    if (at === 0) return null;
    const { canvas, pen } = canvasAndPen(["patch"], this.patchSize, this.patchSize);
    const [row, col] = this.placeOf(at);
    pen.drawImage(this.source, -col * this.patchSize, -row * this.patchSize);
    return canvas;
  }

  /** @param {number} at */
  name(at) {
    return [this.thumbnail(at), at === 0 ? "the class token" : `patch ${this.labels[at]}`];
  }

  /** With a weight for each row, a patch is as bright as its weight is large. @param {number[]} [weights] */
  canvas(weights, side = this.source.width, clipped = false) {
    const { canvas, pen } = canvasAndPen(["photo"], side, side);
    pen.drawImage(this.source, 0, 0, side, side);
    if (!weights) return canvas;
    const { lit } = brightness(weights, clipped);
    /** @param {number} n */
    const edge = (n) => Math.round((n * side) / this.across);
    for (const at of range(this.across ** 2, 1)) {
      const [row, col] = this.placeOf(at);
      pen.fillStyle = `rgba(${VEIL},${1 - lit(weights[at])})`;
      pen.fillRect(edge(col), edge(row), edge(col + 1) - edge(col), edge(row + 1) - edge(row));
    }
    return canvas;
  }

  /**
   * The picture under a grid of its patches. After Tab, the arrow keys move the chosen one.
   * @param {{weights?: number[], clipped?: boolean, chosen?: number, pick?: (at: number) => unknown}} [options]
   */
  grid({ weights, clipped, chosen = 0, pick } = {}) {
    const cells = range(this.across ** 2, 1).map((at) =>
      h("span", {
        title: this.labels[at] + (weights ? `: ${digits(weights[at], 4)}` : ""),
        "data-patch": at,
        "data-on": at === chosen,
        onclick: pick && (() => pick(at)),
      }),
    );
    const node = h(".patches", this.canvas(weights, undefined, clipped), cells, {
      style: `--across:${this.across}`,
      role: pick ? "group" : "img",
      "aria-label": pick ? "The picture. Choose a patch with the arrow keys." : "The picture",
      tabindex: pick && "0",
      "data-key": pick && (weights ? "lit patches" : "patches"),
      "data-lit": Boolean(weights),
    });
    node.addEventListener("keydown", (event) => {
      if (!pick || !(event.key in MOVES) || !node.matches(":focus-visible")) return;
      event.preventDefault();
      const [[row, col], [down, right]] = [this.placeOf(chosen), MOVES[event.key]];
      pick(chosen ? this.patchAt(row + down, col + right) : 1);
    });
    return node;
  }
}

/** @param {number[]} weights */
export const brightnessLegend = (weights, clipped = false) =>
  legend(brightness(weights, clipped), false);

/** @param {string} lead @param {number} chosen @param {(at: number) => unknown} pick */
export const classTokenButton = (lead, chosen, pick) =>
  choice(lead, [["class", "the class token"]], chosen ? "" : "class", () => pick(0));
