// The answer to a question: its sentences and its blocks. This knows no question.
import { legend, shading, shareScale, signedScale, systemDark } from "page/colours.js";
import { digits } from "page/digits.js";
import { bar, capital, directionOf, element, fill, h, hint, reveal, tokenText } from "page/dom.js";
import { graphFigure } from "page/graph.js";
import { followSlider, stepAnswer, stripsFigure, treeFigure } from "page/stepped.js";

/** @param {FactsBlock} block */
export const factList = ({ facts }) =>
  h(
    "dl.answer-facts",
    facts.map(([name, fact]) => [h("dt", name), h("dd", h("bdi", fact))]),
  );

/** It scrolls by keyboard too. @param {string} name @param {string} kind @param {Part[]} headings @param {Part[][]} rows */
function scrollingTable(name, kind, headings, rows) {
  const body = rows.map((cells) => h("tr", cells));
  const table = h(`table.${kind}`, h("thead", h("tr", headings)), h("tbody", body));
  if (name) table.classList.add(name);
  return h(".scroll", table, { tabindex: 0 });
}

/** @param {TableBlock} block @param {RowActions} actions */
function tableFigure({ headings, rows, flush_left, excerpt, name }, actions) {
  /** @param {number} column */
  const side = (column) => ({ "data-left": flush_left[column] });
  const head = headings.map((one, n) => h("th", one, { scope: "col" }, side(n)));
  const body = rows.map((cells, row) => [
    cells.map((one, n) => h("td", typeof one === "string" ? h("bdi", one) : bar(one), side(n))),
    actions[name]?.(row).map((one) => h("td", one)),
  ]);
  return h("figure", scrollingTable(name, "plain", head, body), excerpt && hint(excerpt));
}

/** @param {Legend} legend @returns {Scale} */
function scaleOf({ least, largest, poles }) {
  if (poles) return signedScale(Float64Array.of(largest));
  const { colour } = shareScale(1);
  return { least, most: largest, colour: (value) => colour((value - least) / (largest - least)) };
}

/** @param {Scale} scale @param {Legend} legend */
const poleLegend = (scale, { poles, clipped }) =>
  h(
    ".poles",
    poles && h("span", poles[0]),
    legend(scale, false),
    poles && h("span", poles[1]),
    clipped && "or more",
  );

/** @param {GridBlock} block */
function gridFigure(block) {
  const { axes, texts, decimals } = block;
  const scale = scaleOf(block.legend);
  const body = block.values.map((values, row) => [
    h("th", block.rows[row], { scope: "row" }),
    values.map((value, column) => {
      const number = digits(value, decimals);
      const content = texts ? [tokenText(texts[row][column]), h("small", number)] : number;
      return h("td.cell", content, { style: shading(scale, value) });
    }),
  ]);
  // A tall grid names its columns at both ends.
  const names = () => [
    h("th", axes[0], { scope: "col" }),
    block.columns.map((one, n) =>
      h("th", tokenText(one), { scope: "col", "data-marked": n === block.marked }),
    ),
  ];
  const grid = scrollingTable(block.name, "shaded", names(), body);
  grid.firstElementChild?.setAttribute("dir", directionOf(block.columns).dir);
  if (body.length > 12) grid.firstElementChild?.append(h("tfoot", h("tr", names())));
  return h(
    "figure",
    block.title && h("h3", block.title),
    hint(
      `A row for each ${axes[0]}, and a column for each ${axes[1]} (${block.columns.length}). `,
      `The ${texts ? "small number" : "number"} and the colour show the ${block.legend.measure}.`,
    ),
    grid,
    poleLegend(scale, block.legend),
  );
}

/** @param {OverlayBlock} block */
function overlayFigure({ title, picture, rows, columns, values, legend, note, wide }) {
  const scale = legend && scaleOf(legend);
  const { least, largest } = legend ?? { least: 0, largest: 1 };
  const cells = values.map((ofRow, row) =>
    ofRow.map((value, column) => {
      const opacity = 0.85 * Math.sqrt(Math.min(Math.abs(value - least) / (largest - least), 1));
      return h("span", {
        style: `background:rgb(${scale?.colour(value).join(" ")} / ${opacity})`,
        title: `${rows[row]} ${columns[column]}: ${digits(value, 4)}`,
      });
    }),
  );
  const every = Math.ceil(columns.length / (wide ? 10 : 7));
  const across = `--rows:${rows.length || 1};--columns:${columns.length || 1}`;
  return h(
    wide ? "figure.overlay-figure.wide" : "figure.overlay-figure",
    title && h("h3", title),
    note && hint(note),
    h(
      ".laid-over",
      { style: across },
      h(
        ".row-names",
        rows.map((one) => h("bdi", one)),
      ),
      h(".picture", h("img", { src: `data:image/png;base64,${picture}`, alt: title }), cells),
      h(
        ".column-names",
        columns.map((one, n) =>
          h("span", n % every === 0 && n + every / 2 < columns.length && one),
        ),
      ),
    ),
    legend && scale && [hint(`The colour shows the ${legend.measure}.`), poleLegend(scale, legend)],
  );
}

/** @param {BarsBlock} block */
function barsFigure({ title, labels, values, legend: { measure, largest, poles } }) {
  const head = [
    h("td"),
    h("td"),
    h("th.below", "← ", poles?.[0], { scope: "col" }),
    h("th.above", poles?.[1], " →", { scope: "col" }),
  ];
  const body = values.map((value, n) => {
    const drawn = h("span", { style: `width:${(100 * Math.abs(value)) / largest}%` });
    return [
      h("th", h("bdi", labels[n]), { scope: "row" }),
      h("td", value >= 0.005 && "+", digits(value, 2)),
      h("td.below", value < 0 && drawn),
      h("td.above", value > 0 && drawn),
    ];
  });
  const bars = scrollingTable("", "plain.signed-bars", head, body);
  return h("figure", h("h3", title), hint(`A bar shows the ${measure}.`), bars);
}

/** @param {AnswerBlock} block @param {RowActions} actions */
function drawn(block, actions) {
  switch (block.kind) {
    case "facts":
      return factList(block);
    case "text":
      return h("p.written", { dir: "auto" }, h("span.faint", block.faint), block.text);
    case "table":
      return tableFigure(block, actions);
    case "grid":
      return gridFigure(block);
    case "bars":
      return barsFigure(block);
    case "overlay":
      return overlayFigure(block);
    case "strips":
      return stripsFigure(block);
    case "tree":
      return treeFigure(block);
    case "graph":
      return graphFigure(block);
  }
}

/** @param {Explanation} explanation @param {RowActions} [actions] */
export const answerCards = ({ summary, sections }, actions = {}) => [
  h("p.answer-summary", summary),
  sections.map(({ title, note, blocks, charts }) =>
    h(
      "section.card.answer-section",
      h("h2", title),
      note && h("p", note),
      h(
        ".blocks",
        [...blocks, ...charts].map((one) => drawn(one, actions)),
      ),
    ),
  ),
];

/** A tab for each answer that a trace comes with. @param {Trace} trace @returns {Tab[]} */
export const answerTabs = (trace) =>
  trace.about.views.map((id) => ({
    id,
    title: capital(id),
    async build() {
      /** @type {unknown} */
      const held = await trace.labelsIfHeld(`view#${id}`);
      const explanation = /** @type {Explanation | null} */ (held);
      if (!explanation)
        return { nodes: h("p.card.notice", "This page had no room for this view.") };
      const nodes = h(".answer-tab", h("h1", explanation.title), answerCards(explanation));
      followSlider(nodes);
      return { nodes, advance: (by) => stepAnswer(nodes, by) };
    },
  }));

/** As a page of its own. @param {Explanation} explanation */
export function showAnswer(explanation) {
  function draw() {
    const [summary, cards] = answerCards(explanation);
    const { title, facts } = explanation;
    fill(element("#view"), h("h1", title), summary, h(".card", factList(facts)), cards);
    for (const box of document.querySelectorAll(".scroll")) {
      reveal(box, box.querySelector("[data-marked]"));
    }
  }
  draw();
  systemDark.addEventListener("change", draw);
}
