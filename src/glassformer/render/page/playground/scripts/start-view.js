// The first screen, for someone who has never seen a Transformer.
import { addressOf, go, here } from "page/address.js";
import { attentionKinds, attentionSheet, meanHead } from "page/attention.js";
import { button, card, counted, fill, h, hint, range, sum, svg, tokenText } from "page/dom.js";
import { headGrid } from "page/head-grid.js";
import { brightnessLegend, isPicture, pictureOf } from "page/picture.js";
import { rolloutOf } from "page/picture-view.js";
import { readsMedia } from "page/request.js";
import { rowOf } from "page/sheet.js";
import { isSound } from "page/sound.js";
import { soundView } from "page/sound-view.js";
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

/** @param {LiveTrace} trace @param {boolean} canTrain */
function thingsToTry(trace, canTrain) {
  const { isExample } = trace.model;
  const other = trace.model.examples.find((one) => one !== trace.request.text);
  /** @param {string} title @param {Part} text @param {Part} action */
  const item = (title, text, action) => h("li", h("b", title), hint(text), action);
  /** @param {string} label @param {string} view */
  const link = (label, view) => h("a.button", label, { href: addressOf({ view }) });
  return card(
    "Try this",
    h(
      "ol.tries",
      readsMedia(trace.model)
        ? item(
            "Look at one head",
            "Each head of each layer spreads its attention in its own way.",
            link("Open Attention", "attention"),
          )
        : item(
            "Change a word",
            `Type in the box above. All that you see is computed again${isExample ? "" : ", by the real model"}.`,
            other && button(`“${other}”`, () => go({ ...here, text: other }), "example"),
          ),
      item(
        "See every number",
        "From the input to the answer, each step has its formula and its arithmetic.",
        link(`Walk through ${counted(trace.about.shown.length, "step")}`, trace.about.shown[0]),
      ),
      canTrain &&
        !isExample &&
        item(
          "Teach a model",
          "A new one learns a small task while you watch.",
          link("Train one", "train"),
        ),
    ),
  );
}

/** @param {Trace} trace @param {AttentionKind} kind @returns {Promise<View>} */
async function amongTokens(trace, kind) {
  const sheets = await Promise.all(
    kind.layers.map((layer) => attentionSheet(trace, kind.nameAt(layer), meanHead(trace))),
  );
  const lines = threads(
    trace,
    kind,
    (row, col) => sum(sheets.map((one) => one.at(row, col))) / sheets.length,
  );
  const nodes = card(
    kind.id === "cross" ? "Where the model looked" : "Which tokens look at which",
    lines.node,
    hint(
      "A model reads and writes pieces of words, called tokens. ",
      kind.id === "cross"
        ? "To write each lower token, it looks at the upper ones. "
        : "Each lower token looks at the upper ones. ",
      "That is attention: the thicker a line, the more it gets, on average over all heads.",
    ),
    tokenNotes(trace),
  );
  return { nodes, placed: lines.draw };
}

/** @param {Trace} trace @param {Picture} picture @returns {Promise<View>} */
async function overPicture(trace, picture) {
  const weights = await rolloutOf(trace, 0);
  /** @param {number} query */
  const pick = (query) => go({ view: "attention", query });
  const nodes = card(
    "Where the model looked",
    h(
      ".halves.looked",
      h("figure", picture.grid({ pick })),
      weights && h("figure", picture.grid({ weights, pick }), brightnessLegend(weights)),
    ),
    hint(
      "The model cuts the picture into squares, called patches, and gathers what they show in one more row, the class token. ",
      "That is attention: the brighter a patch, the more of it arrives there through all the layers, by an estimate. ",
      "Click a patch to see where it looks itself.",
    ),
  );
  return { nodes };
}

/** @param {LiveTrace} trace @param {boolean} canTrain @returns {Promise<View>} */
export async function startView(trace, canTrain) {
  const kind = attentionKinds(trace).at(-1);
  if (!kind) return { nodes: thingsToTry(trace, canTrain) };
  const picture = isPicture(trace) && (await pictureOf(trace));
  /** @param {Head} place */
  const pick = ({ layer, head }) => trace.editor.switchHead(kind.nameAt(layer), head);
  /** @type {Parameters<typeof headGrid>[3]} */
  const tiles = picture
    ? { look: "query 0", draw: (sheet, side) => picture.canvas(rowOf(sheet, 0), side) }
    : {};
  const [looking, grid] = await Promise.all([
    picture
      ? overPicture(trace, picture)
      : isSound(trace)
        ? soundView(trace)
        : amongTokens(trace, kind),
    headGrid(trace, kind, pick, tiles),
  ]);
  const input = picture ? "picture" : isSound(trace) ? "sound" : "text";
  const heads = card(
    "Switch a part off",
    hint(
      `Each square is a head, which looks at the ${input} in its own way. Click some to silence them, and watch the output.`,
    ),
    grid,
  );
  const nodes = h(
    ".first",
    { "data-input": input },
    h(".stacked", looking.nodes, thingsToTry(trace, canTrain)),
    heads,
  );
  return { ...looking, nodes };
}
