// Blue to orange for signed numbers and one violet for shares. Both differ in lightness too, and
// neither sets red against green, so they can be read with any colour vision.
import { digits } from "page/digits.js";
import { clamp, h, range } from "page/dom.js";

const RAMPS = {
  light: {
    negative: ["f8f8f6", "b4d2ea", "5b9bd0", "1c5a9e"],
    positive: ["f8f8f6", "fbd3a4", "ee9440", "b04e08"],
    share: ["f8f7fc", "d2cbf3", "8b7ae0", "35208f"],
  },
  dark: {
    negative: ["1d2029", "1f4468", "2f7fc0", "9fd4ff"],
    positive: ["1d2029", "5e3a17", "c4701c", "ffca85"],
    share: ["1d2029", "3b3378", "7a68e0", "e6e0ff"],
  },
};

export const systemDark = matchMedia("(prefers-color-scheme: dark)");
export const theme = () =>
  /** @type {"light" | "dark"} */ (
    document.documentElement.dataset.theme ?? (systemDark.matches ? "dark" : "light")
  );

/** @param {string} hex */
const channels = (hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16));

/** @param {number[][]} stops @param {number} share */
function along(stops, share) {
  const place = clamp(share, 0, 1) * (stops.length - 1);
  const n = Math.min(Math.floor(place), stops.length - 2);
  return stops[n].map((from, k) => Math.round(from + (stops[n + 1][k] - from) * (place - n)));
}

/**
 * A root spreads out the small shares, and the more there are in a row, the smaller they are.
 * @param {number} count @returns {Scale}
 */
export function shareScale(count) {
  const power = count > 32 ? 1 / 3 : 1 / 2;
  const stops = RAMPS[theme()].share.map(channels);
  return { least: 0, most: 1, colour: (value) => along(stops, Math.max(value, 0) ** power) };
}

/** @param {number} least @param {number} most @returns {Scale} */
export function linearScale(least, most) {
  const stops = RAMPS[theme()].share.map(channels);
  return { least, most, colour: (value) => along(stops, (value - least) / (most - least) || 0) };
}

/**
 * In a large array a few huge numbers would wash out the rest, so the scale ends before them.
 * @param {Float64Array} values @returns {Scale}
 */
export function signedScale(values) {
  const stride = 1 + 2 * Math.floor(values.length / 40000);
  const sample = range(Math.ceil(values.length / stride)).map((n) => Math.abs(values[n * stride]));
  const sizes = Float64Array.from(sample.filter(Number.isFinite)).sort();
  const clipped = values.length > 400;
  const most = sizes[Math.ceil((sizes.length - 1) * (clipped ? 0.99 : 1))] || sizes.at(-1) || 1;
  const negative = RAMPS[theme()].negative.map(channels);
  const positive = RAMPS[theme()].positive.map(channels);
  /** @param {number} value */
  const colour = (value) => along(value < 0 ? negative : positive, Math.abs(value) / most);
  return { least: -most, most, clipped, colour };
}

/** @param {Scale} scale @param {number} value */
export function shading(scale, value) {
  if (!Number.isFinite(value)) return null;
  const [r, g, b] = scale.colour(value);
  const ink = 0.2126 * r ** 2.2 + 0.7152 * g ** 2.2 + 0.0722 * b ** 2.2 > 37000 ? "#111" : "#fff";
  return `background:rgb(${r} ${g} ${b});color:${ink}`;
}

/** @param {Scale} scale */
export function ramp({ least, most, colour }) {
  const stops = range(33).map((n) => `rgb(${colour(least + ((most - least) * n) / 32)})`);
  return h("span.ramp", { style: `background:linear-gradient(90deg,${stops})` });
}

/** @param {Scale} scale @param {boolean} masked */
export function legend(scale, masked) {
  const { least, most, clipped } = scale;
  const decimals = most === 1 ? 0 : clamp(2 - Math.floor(Math.log10(most)), 0, 14);
  return h(
    ".legend",
    masked && [h("span.swatch.masked"), h("span", "masked")],
    h("span", clipped && "≤ ", least ? digits(least, decimals) : 0),
    ramp(scale),
    h("span", clipped && "≥ ", digits(most, decimals)),
  );
}
