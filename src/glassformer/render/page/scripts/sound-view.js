// Each word of a transcript, lined up with its sound by cross-attention.
import { addressOf, adjust, here, remember } from "page/address.js";
import { attentionKinds } from "page/attention.js";
import { linearScale, ramp } from "page/colours.js";
import { digits } from "page/digits.js";
import { clamp, counted, fill, h, hint, indexIn, menu, range, reveal, sum } from "page/dom.js";
import { overTime, paddingNote, soundOf, soundPlayer, stretchStyle } from "page/sound.js";

/**
 * The head in the address, or else the default heads together: their weights, and each word's frames
 * @param {Trace} trace @param {AttentionKind | undefined} kind
 */
async function chosenHeads(trace, kind) {
  const { step, words } = soundOf(trace);
  const layer = kind?.layers.find((one) => `${one}` === here.layer);
  const head = indexIn(here.head, trace.config.heads, null);
  const isOne = kind && layer !== undefined && head !== null;
  const name = isOne ? kind.nameAt(layer) : `${step}#alignment`;
  if (!words.length) return null;
  const [{ shape, values }, frames] = await Promise.all([
    trace.numbers(name),
    trace.numbers(`${isOne ? name : step}#stretches`),
  ]);
  const [[queries, keys], matrix] = [shape.slice(-2), isOne ? head : 0];
  const weights = words.map(({ rows }) =>
    range(soundOf(trace).heard).map(
      (key) => sum(rows.map((row) => values[(matrix * queries + row) * keys + key])) / rows.length,
    ),
  );
  const stretches = words.map((_, n) => {
    const at = 2 * (matrix * words.length + n);
    return [frames.values[at], frames.values[at + 1]];
  });
  return { weights, stretches, place: isOne ? { layer, head } : null };
}

/** @param {Trace} trace @param {AttentionKind} kind @param {Head | null} place */
function headMenu(trace, kind, place) {
  const { heads } = soundOf(trace);
  const together = heads.length
    ? `the ${counted(heads.length, "head")} that the model names for this`
    : "all heads of the later layers";
  const options = kind.layers.flatMap((layer) =>
    range(trace.config.heads).map((head) => {
      const named = heads.some((one) => `${one}` === `${[layer, head]}`);
      return [`${layer} ${head}`, `layer ${layer}, head ${head}${named ? " (named)" : ""}`];
    }),
  );
  const current = place ? `${place.layer} ${place.head}` : "";
  return menu("Line up by", [["", together], ...options], current, (value) => {
    const [layer, head] = value.split(" ");
    adjust({ layer: layer || null, head });
  });
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function soundView(trace) {
  const { words, heard, spacing } = soundOf(trace);
  const kind = attentionKinds(trace).find((one) => one.id === "cross");
  const aligned = await chosenHeads(trace, kind);
  const [rows, chips] = [h(".word-rows"), h(".chips.words", { dir: "auto" })];
  const player = await soundPlayer(trace, rows);
  const foot = h(
    ".card-foot",
    hint("Above is the spectrogram: how loud each frequency is at each moment."),
    h(".legend", "quiet", ramp(player.scale), "loud"),
  );
  if (!aligned) {
    const why = trace.about.output ? "their cross-attention was not recorded" : "there are none";
    const parts = [h(".card-head", h("h1", "The sound"), player.control), player.node, foot];
    return { nodes: h("section.card", parts, hint(`No words are lined up: ${why}.`)) };
  }

  const { weights, stretches, place } = aligned;
  const scale = linearScale(0, 1);
  /** @param {number} n */
  const times = (n) => `${stretches[n].map((frame) => digits(frame * spacing, 2)).join("–")} s`;
  let chosen = indexIn(here.word, words.length, null);

  function draw() {
    [...rows.children, ...chips.children].forEach((one, n) => {
      one.ariaCurrent = n % words.length === chosen ? "true" : null;
    });
    if (chosen !== null) {
      const [start, stop] = stretches[chosen];
      fill(player.marks, h("span.stretch", { style: stretchStyle(trace, start, stop) }));
    }
  }

  /** @param {number} n */
  function select(n) {
    chosen = n;
    remember({ word: n });
    draw();
    reveal(player.node, rows.children[n]);
    player.play(stretches[n][0], stretches[n][1]);
  }

  words.forEach(({ text }, n) => {
    const [[start, stop], most] = [stretches[n], Math.max(...weights[n], 1e-9)];
    const label = h("span.word", h("bdi", text), " ", h("span.size", times(n)));
    const attributes = {
      "data-late": start + stop > heard,
      style: stretchStyle(trace, start, stop),
    };
    const strip = overTime(1, heard, (_, key) => weights[n][key] / most, scale);
    rows.append(
      h(".picture", strip, h("span.stretch", attributes, label), { onclick: () => select(n) }),
    );
    chips.append(h("button.chip", text, { type: "button", onclick: () => select(n) }));
  });
  draw();
  const link = addressOf({ view: "attention", kind: "cross", ...place });
  const node = h(
    "section.card",
    h(
      ".card-head",
      h("h1", "Each word and its sound"),
      kind && headMenu(trace, kind, place),
      player.control,
    ),
    chips,
    player.node,
    foot,
    h(
      ".card-foot",
      hint(
        "Each row below it is where the decoder looked as it wrote a word. The box is the stretch ",
        "that fits best, with the words kept in order. Click a word to hear it. ",
        kind && h("a", "The weights →", { href: link }),
      ),
      h(".legend", "0", ramp(scale), "the row's largest weight"),
    ),
    paddingNote(trace),
  );
  return { nodes: node, advance: (by) => select(clamp((chosen ?? -1) + by, 0, words.length - 1)) };
}
