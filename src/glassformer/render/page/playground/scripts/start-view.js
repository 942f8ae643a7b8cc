// The first screen, for someone who has never seen a Transformer.
import { addressOf, go, here } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead } from "page/attention.js";
import { button, card, counted, fill, h, hint, range, sum, svg, tokenText } from "page/dom.js";
import { switchHead } from "page/editor.js";
import { headGrid } from "page/head-grid.js";
import { direction, tokenNotes } from "page/tokens.js";

const FAINTEST = 0.04;

/**
 * Two rows of tokens, and a line for each weight. Pointing at a lower token shows its lines alone.
 * @param {Trace} trace @param {AttentionKind} kind @param {(row: number, col: number) => number} weight
 */
function threads(trace, kind, weight) {
  const written = kind.id === "cross" && trace.about.output !== null && trace.about.predictions;
  const queries = written
    ? written.rows.map(({ token }) => token ?? "")
    : trace.stacks[kind.stack].tokens;
  const upper = trace.stacks[kind.keyStack].tokens.map((token) => h("span.chip", tokenText(token)));
  const drawing = svg("svg", { "aria-hidden": "true" });

  /** @param {number | null} focus */
  function draw(focus) {
    const { left, height } = drawing.getBoundingClientRect();
    const [from, to] = [upper, lower].map((chips) =>
      chips.map((chip) => chip.getBoundingClientRect().left + chip.offsetWidth / 2 - left),
    );
    const lines = (focus === null ? range(lower.length) : [focus]).flatMap((row) =>
      range(upper.length)
        .filter((col) => weight(row, col) >= FAINTEST)
        .map((col) =>
          svg("path", {
            d: `M${from[col]} 0C${from[col]} ${height / 2} ${to[row]} ${height / 2} ${to[row]} ${height}`,
            "stroke-width": 1 + 9 * Math.min(weight(row, col), 1),
            opacity: weight(row, col) ** (focus === null ? 0.9 : 0.5),
          }),
        ),
    );
    fill(drawing, lines);
  }

  const lower = queries.map((token, row) =>
    h("a.chip", tokenText(token), {
      href: addressOf({ view: "token", stack: kind.stack, at: row }),
      onmouseenter: () => draw(row),
      onfocus: () => draw(row),
      onmouseleave: () => draw(null),
      onblur: () => draw(null),
    }),
  );
  const rows = [
    h(".row", direction(trace, kind.keyStack), upper),
    drawing,
    h(".row", direction(trace, kind.stack), lower),
  ];
  return {
    node: h(".scroll", { "data-scroll": "threads" }, h(".threads", rows)),
    draw: () => draw(null),
  };
}

/** @param {LiveTrace} trace */
function thingsToTry(trace) {
  const other = trace.model.examples.find((one) => one !== trace.request.text);
  /** @param {string} title @param {Part} text @param {Part} action */
  const item = (title, text, action) => h("li", h("b", title), hint(text), action);
  /** @param {string} label @param {string} view */
  const link = (label, view) => h("a.button", label, { href: addressOf({ view }) });
  return card(
    "Try this",
    h(
      "ol.tries",
      item(
        "Change a word",
        "Type in the box above. All that you see is computed again, by the real model.",
        other && button(`“${other}”`, () => go({ ...here, text: other }), "example"),
      ),
      item(
        "See every number",
        "From the text to the answer, each step has its formula and its arithmetic.",
        link(`Walk through ${counted(trace.shownSteps.length, "step")}`, trace.about.shown[0]),
      ),
      item(
        "Teach a model",
        "A new one learns a small task while you watch.",
        link("Train one", "train"),
      ),
    ),
  );
}

/** @param {LiveTrace} trace @returns {Promise<View>} */
export async function startView(trace) {
  const kind = attentionKinds(trace).at(-1);
  if (!kind) return { nodes: thingsToTry(trace) };
  const [sheets, grid] = await Promise.all([
    Promise.all(
      kind.layers.map((layer) => attentionSheet(trace, kind.nameAt(layer), meanHead(trace))),
    ),
    headGrid(trace, kind, ({ layer, head }) => switchHead(kind.nameAt(layer), head)),
  ]);
  const picture = threads(
    trace,
    kind,
    (row, col) => sum(sheets.map((one) => one.at(row, col))) / sheets.length,
  );
  const looking = card(
    kind.id === "cross" ? "Where the model looked" : "Which tokens look at which",
    picture.node,
    hint(
      "A model reads and writes pieces of words, called tokens. ",
      kind.id === "cross"
        ? "To write each lower token, it looks at the upper ones. "
        : "Each lower token looks at the upper ones. ",
      "That is attention: the thicker a line, the more it gets, on average over all heads.",
    ),
    tokenNotes(trace),
  );
  const heads = card(
    "Switch a part off",
    hint(
      "Each square is a head, which looks at the text in its own way. Click some to silence them, and watch the output.",
    ),
    grid,
  );
  return {
    nodes: h(".first", h(".stacked", looking, thingsToTry(trace)), heads),
    placed: picture.draw,
  };
}
