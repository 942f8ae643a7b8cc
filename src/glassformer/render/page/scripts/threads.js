// Two rows of tokens, and a line for each weight. Rows too long for the screen stand as two columns.
import { addressOf } from "page/address.js";
import { fill, h, range, svg, tokenText } from "page/dom.js";
import { asOneStop } from "page/one-stop.js";
import { direction } from "page/tokens.js";

const FAINTEST = 0.04;
/** From the roomiest to the one that holds any number of tokens */
const LAYOUTS = ["rows", "tight rows", "columns"];

/** The decoder's row that writes a token reads the one before it. @param {Trace} trace @param {number} row @returns {Place} */
const placeOfWritten = (trace, row) =>
  row + 1 < trace.stacks.decoder.tokens.length
    ? { view: "token", stack: "decoder", at: row + 1 }
    : { view: "output", at: row }; // the last one is never read

/**
 * Pointing at a query shows its lines alone.
 * @param {Trace} trace @param {AttentionKind} kind @param {(row: number, col: number) => number} weight
 */
export function threads(trace, kind, weight) {
  const written = kind.id === "cross" && trace.about.output !== null && trace.about.predictions;
  const tokens = written
    ? written.rows.map(({ token }) => token ?? "")
    : trace.stacks[kind.stack].tokens;
  const keys = trace.stacks[kind.keyStack].tokens.map((token) => h("span.chip", tokenText(token)));
  const drawing = svg("svg", { "aria-hidden": "true" });
  const inColumns = () => node.dataset.layout === "columns";

  /** @param {number | null} focus */
  function draw(focus) {
    const { left, top, width, height } = drawing.getBoundingClientRect();
    const [from, to] = [keys, queries].map((chips) =>
      chips.map((chip) => {
        const box = chip.getBoundingClientRect();
        return inColumns() ? box.top + box.height / 2 - top : box.left + box.width / 2 - left;
      }),
    );
    /** @param {number} start @param {number} end */
    const curve = (start, end) =>
      inColumns()
        ? `M0 ${start}C${width / 2} ${start} ${width / 2} ${end} ${width} ${end}`
        : `M${start} 0C${start} ${height / 2} ${end} ${height / 2} ${end} ${height}`;
    const lines = (focus === null ? range(queries.length) : [focus]).flatMap((row) =>
      range(keys.length)
        .filter((col) => weight(row, col) >= FAINTEST)
        .map((col) =>
          svg("path", {
            d: curve(from[col], to[row]),
            "stroke-width": 1 + 9 * Math.min(weight(row, col), 1),
            opacity: weight(row, col) ** (focus === null ? 0.9 : 0.5),
          }),
        ),
    );
    fill(drawing, lines);
  }

  const queries = tokens.map((token, row) =>
    h("a.chip", tokenText(token), {
      href: addressOf(
        written ? placeOfWritten(trace, row) : { view: "token", stack: kind.stack, at: row },
      ),
      onmouseenter: () => draw(row),
      onfocus: () => draw(row),
      onmouseleave: () => draw(null),
      onblur: () => draw(null),
    }),
  );
  const node = h(
    ".threads",
    h(".row", direction(trace, kind.keyStack), keys),
    drawing,
    h(".row", direction(trace, kind.stack), asOneStop(queries)),
  );
  /** What a sentence calls the queries and the keys, which depends on the layout */
  const [queriesAre, keysAre] = [h("span"), h("span")];

  function placed() {
    const rows = [...node.querySelectorAll(".row")];
    for (const layout of LAYOUTS) {
      node.dataset.layout = layout;
      if (rows.every((row) => row.scrollWidth <= row.clientWidth)) break;
    }
    fill(queriesAre, inColumns() ? "token on the right" : "lower token");
    fill(keysAre, inColumns() ? "those on the left" : "the upper ones");
    draw(null);
  }
  return { node, placed, queriesAre, keysAre };
}
