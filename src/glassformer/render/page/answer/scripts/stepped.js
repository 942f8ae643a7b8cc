// The two blocks of an answer that one steps through: strips of chips, and a tree.
import { here, remember } from "page/address.js";
import { button, clamp, fill, h, input, reveal, svg, tokenText } from "page/dom.js";

const [FRAMES, BEFORE] = [7, 4]; // that are shown at once, and before the current one

/** @param {Chip} chip */
const chipOf = ({ text, look, small }) =>
  h("span.chip", { "data-look": look }, tokenText(text), small && h("span.size", small));

/** Moves the first slider within `node`. @param {Element} node @param {number} by */
export function stepAnswer(node, by) {
  const slider = node.querySelector("input");
  slider?.stepUp(by);
  slider?.dispatchEvent(new Event("input"));
}

/** Keeps the place of that slider in the address. @param {Element} node */
export function followSlider(node) {
  const slider = node.querySelector("input");
  if (!slider) return;
  if (here.step) slider.value = here.step;
  stepAnswer(node, 0);
  slider.addEventListener("input", () => remember({ step: slider.value }));
}

/** @param {number} count @param {number} first @param {(at: number) => void} show */
function stepper(count, first, show) {
  const slider = input({ type: "range", min: 1, max: count, "aria-label": "Step" });
  const place = h("output.count");
  const node = h(
    ".stepper",
    button("← Back", () => stepAnswer(node, -1)),
    button("Next →", () => stepAnswer(node, 1)),
    slider,
    place,
  );
  slider.valueAsNumber = first + 1;
  slider.addEventListener("input", () => {
    fill(place, `${slider.value} of ${count}`);
    show(slider.valueAsNumber - 1);
  });
  stepAnswer(node, 0);
  return node;
}

/** @param {Part} controls @param {Chip[]} key */
const heading = (controls, key) =>
  (controls || key.length > 0) &&
  h(".controls", controls, key.length > 0 && h(".key", h("span.name", "Key"), key.map(chipOf)));

/** @param {StripsBlock} block */
export function stripsFigure({ strips, key, stepped }) {
  const list = h(".strips");
  /** @param {number} start @param {number} count @param {number} [at] */
  function draw(start, count, at = Number.NaN) {
    const rows = strips
      .slice(start, start + count)
      .map(({ label, chips, note }, n) =>
        h(
          ".strip",
          { "aria-current": start + n === at && "step", "data-later": start + n > at },
          h("bdi.name", label),
          h(".chips", chips.map(chipOf)),
          h("span.note", note),
        ),
      );
    fill(list, rows);
  }
  if (!stepped) {
    draw(0, strips.length);
    return h("figure.chipped", list, heading(null, key));
  }
  /** @param {number} at */
  const show = (at) => draw(clamp(at - BEFORE, 0, strips.length - FRAMES), FRAMES, at);
  return h("figure.chipped.stepped", heading(stepper(strips.length, 0, show), key), list);
}

/** @param {Chip[]} level @param {Chip[]} before */
function branches(level, before) {
  const rows = Math.max(level.length, before.length);
  const lines = level.map(({ parent, look }, row) =>
    svg("path", {
      d: `M0 ${parent + 0.5} C.5 ${parent + 0.5} .5 ${row + 0.5} 1 ${row + 0.5}`,
      "data-look": look,
    }),
  );
  const size = { viewBox: `0 0 1 ${rows}`, preserveAspectRatio: "none", style: `--rows:${rows}` };
  return svg("svg", size, { "aria-hidden": "true" }, lines);
}

/** @param {TreeBlock} block */
export function treeFigure({ levels, key }) {
  const columns = levels.map((level, depth) =>
    h(".level", depth > 0 && branches(level, levels[depth - 1]), h(".nodes", level.map(chipOf))),
  );
  const tree = h(".scroll.tree", columns, { tabindex: 0, "aria-label": "The tree" });
  /** @param {number} at */
  function show(at) {
    columns.forEach((column, depth) => {
      column.toggleAttribute("data-later", depth > at + 1);
    });
    reveal(tree, columns[at + 1]);
  }
  const steps = levels.length - 1;
  return h("figure.chipped.stepped", heading(stepper(steps, steps - 1, show), key), tree);
}
