// A sound: its spectrogram on an axis of time, and a way to play it.
import { linearScale } from "page/colours.js";
import { digits } from "page/digits.js";
import { button, counted, h, hint, range } from "page/dom.js";
import { heatMap } from "page/heatmap.js";
import { numbered } from "page/sheet.js";

const BUFFER_RATE = 16_000; // one that every browser takes
const MOST_PIXELS = 3000;
/** @type {AudioContext | undefined} */
let context;
/** @type {AudioBufferSourceNode | null} */
let playing = null;

/** @param {Trace} trace @param {StackName} [stack] */
export const isSound = (trace, stack = "encoder") =>
  stack === "encoder" && Boolean(trace.about.sound);

/** @param {Trace} trace */
export const soundOf = (trace) => /** @type {SoundFacts} */ (trace.about.sound);

/** Rows over time, as a picture. @param {number} rows @param {number} cols @param {Sheet["at"]} at @param {Scale} scale */
export function overTime(rows, cols, at, scale) {
  const axes = { rows: numbered("", rows), cols: numbered("", cols) };
  return heatMap({ ...axes, at, scale, masked: () => false }, MOST_PIXELS);
}

/** The part that is heard, with the lowest band at the bottom. @param {Trace} trace */
export async function spectrogram(trace) {
  const { shape, values } = await trace.numbers(`${soundOf(trace).step}#heard`);
  const [bands, frames] = shape;
  const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const scale = linearScale(least, most);
  /** @type {Sheet["at"]} */
  const at = (row, col) => values[(bands - 1 - row) * frames + col];
  return { canvas: overTime(bands, frames, at, scale), scale };
}

/** Where a stretch of frames lies on the axis of time. @param {Trace} trace @param {number} start @param {number} stop */
export function stretchStyle(trace, start, stop) {
  const { heard } = soundOf(trace);
  return `left:${(100 * start) / heard}%;width:${(100 * (stop - start)) / heard}%`;
}

/** @param {number} seconds */
function timeAxis(seconds) {
  const gap = [0.05, 0.1, 0.2, 0.5, 1, 2, 5].find((one) => seconds / one <= 9) ?? 10;
  const ticks = range(Math.ceil((0.97 * seconds) / gap)).map((n) =>
    h("span", `${Number((n * gap).toFixed(2))} s`, { style: `left:${(100 * n * gap) / seconds}%` }),
  );
  return h(".time-axis", ticks);
}

/** The bands are spaced as the ear hears them, so not evenly in hertz. @param {number[]} hertz */
function frequencyAxis(hertz) {
  const ticks = [250, 1000, 4000].map((tick) => {
    const share = hertz.filter((one) => one < tick).length / hertz.length;
    return h("span", `${tick.toLocaleString("en")} Hz`, { style: `bottom:${100 * share}%` });
  });
  return h(".frequency-axis", ticks);
}

/**
 * The spectrogram with its axes and a playhead. `below` shares its axis of time.
 * @param {Trace} trace @param {Part} [below]
 */
export async function soundPlayer(trace, below) {
  const { step, rate, spacing, heard, hertz } = soundOf(trace);
  const [{ values }, { canvas, scale }] = await Promise.all([
    trace.numbers(`${step}#sound`),
    spectrogram(trace),
  ]);
  const [playhead, marks] = [h(".playhead", { hidden: true }), h("span")];
  const image = h(".picture.spectrogram", canvas, marks, playhead, frequencyAxis(hertz), {
    role: "img",
    "aria-label": "The spectrogram",
  });
  const whole = `▶ Play ${digits(values.length / rate, 1)} s`;
  const control = button(whole, () => (playing ? playing.stop() : play(0, heard)), "play");

  /** @param {number} start @param {number} stop in frames */
  function play(start, stop) {
    playing?.stop();
    const samples = values.subarray(start * spacing * rate, stop * spacing * rate);
    if (!samples.length) return;
    context ??= new AudioContext();
    const buffer = context.createBuffer(1, samples.length, BUFFER_RATE);
    buffer.copyToChannel(Float32Array.from(samples), 0);
    const source = new AudioBufferSourceNode(context, { buffer, playbackRate: rate / BUFFER_RATE });
    const [clock, began] = [context, context.currentTime];
    source.connect(context.destination);
    source.onended = () => {
      if (playing === source) playing = null;
    };
    source.start();
    playing = source;
    (function follow() {
      if (!image.isConnected) source.stop();
      playhead.hidden = !playing;
      control.textContent = playing ? "■ Stop" : whole;
      if (playing !== source) return;
      const frame = Math.min(stop, start + (clock.currentTime - began) / spacing);
      playhead.style.left = `${(100 * frame) / heard}%`;
      requestAnimationFrame(follow);
    })();
  }

  const node = h(".timeline", h(".sound", image, timeAxis(heard * spacing)), below);
  return { node, control, marks, scale, play };
}

/** One row of weights, as bars under the spectrogram. @param {Trace} trace @param {number[]} weights */
export function weightsOverTime(trace, weights) {
  const most = Math.max(...weights, 1e-9);
  const bars = weights.map((weight, at) =>
    h("span", {
      style: `height:${(100 * weight) / most}%`,
      title: `${trace.stacks.encoder.tokens[at]}: ${digits(weight, 4)}`,
    }),
  );
  return [h(".time-bars", bars), hint(`The tallest bar is ${digits(most, 4)}.`)];
}

/** What the page leaves out of every picture of the sound. @param {Trace} trace */
export function paddingNote(trace) {
  const [{ heard, spacing }, all] = [soundOf(trace), trace.stacks.encoder.tokens.length];
  if (heard >= all) return null;
  const padded = `The model pads the sound with silence to ${Number((all * spacing).toFixed(2))} s.`;
  return hint(`${padded} Of its ${counted(all, "frame")}, the ${heard} that are heard are drawn.`);
}
