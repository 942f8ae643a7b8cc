// The block of an answer that is a graph. Its layout is given, in letter heights.
import { digits } from "page/digits.js";
import { h, hint, svg } from "page/dom.js";

/** @param {number} share of the largest value */
const thickness = (share) => 0.5 * Math.sqrt(Math.abs(share));

/** @param {GraphBlock} block */
export function graphFigure({ title, width, height, boxes, curves, legend }) {
  const lines = curves.map(({ points, value, title }) => {
    const bends = points.slice(1).map(([toX, toY], n) => {
      const [x, y] = points[n];
      return `C${x} ${(y + toY) / 2} ${toX} ${(y + toY) / 2} ${toX} ${toY}`;
    });
    return svg(value < 0 ? "path.below" : "path.above", svg("title", title), {
      d: `M${points[0].join(" ")} ${bends.join(" ")}`,
      "stroke-width": thickness(value / legend.largest),
    });
  });
  const nodes = boxes.map(({ text, x, y, width, height, small }) =>
    svg(
      small ? "g.small" : "g",
      svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 0.2 }),
      svg("text", text, { x, y }),
    ),
  );
  const size = { viewBox: `0 0 ${width} ${height}`, style: `width:${0.9 * width}rem` };
  /** @param {string} side @param {number} share @param {string | undefined} meaning */
  const key = (side, share, meaning) =>
    h(
      "span",
      h(`span.stroke.${side}`, { style: `height:${0.9 * thickness(share)}rem` }),
      `${share > 0 ? "+" : ""}${digits(share * legend.largest, 2)} ${meaning}`,
    );
  return h(
    "figure.graph",
    h("h3", title),
    hint(`A line's width shows the ${legend.measure}. Point at a line for its number.`),
    h(".poles", key("above", 1, legend.poles?.[1]), key("below", -0.1, legend.poles?.[0])),
    h(".scroll", svg("svg", size, { role: "img", "aria-label": title }, lines, nodes), {
      tabindex: 0,
    }),
  );
}
