// Showing the arithmetic behind a cell, and the matrices that it reads.
import { addressOf } from "page/address.js";
import { digits, rounded } from "page/digits.js";
import { clamp, counted, h, hint, range, symbol } from "page/dom.js";
import { heatMap, outlineOn } from "page/heatmap.js";
import { isSmall } from "page/matrix.js";
import { axisName, parameterSymbol, shown } from "page/sheet.js";
import { labelOf, numberTable } from "page/table.js";

// By the step's sheet, so that moving the cell redraws no canvas
/** @type {WeakMap<Sheet, Record<string, HTMLElement | null>>} */
const pictures = new WeakMap();

/** With a weight's subscript set as one. @param {Step} step @returns {Part} */
export const titleOf = ({ title }) =>
  title.split(/(\S+_\S+)/).map((part, n) => (n % 2 ? symbol(part) : part));

/** @param {Trace} trace @param {Use} use */
function operandName(trace, { name, row, col, head, called, isRepeat }) {
  const step = trace.steps[name];
  const { axes } = step ?? trace.table.parameters[name];
  const which = axes.length === 3 && ` ${axisName(axes[0])} ${head}`;
  const place = { view: name, head: which ? head : null, row, col };
  const title = step ? titleOf(step) : symbol(parameterSymbol(trace, name));
  return [
    called === "g" && !isRepeat && [symbol(trace.isWeight(step) ? "g" : "G"), ": "],
    !isRepeat && (trace.shows(name) ? h("a", title, { href: addressOf(place) }) : title),
    which && h("span.size", which, ","),
  ];
}

/** What a cell reads of a matrix too wide for a table. @param {Use} use */
function readNumbers({ sheet, row, col, partner }) {
  const rows = row === undefined ? range(sheet.rows.size) : [row];
  const cols = col === undefined ? range(sheet.cols.size) : [col, partner ?? []].flat();
  const numbers = rows.flatMap((r) =>
    cols.map((c) =>
      h("li", h("span.size", row === undefined ? r : c), h("span", shown(sheet, r, c))),
    ),
  );
  return h("ol.read", { "data-sheet": sheet.name }, numbers);
}

/** @param {Use} use @param {StepCell} cell */
function operandPicture(use, { trace, own }) {
  const { sheet } = use;
  const [drawn, key] = [pictures.get(own) ?? {}, `${use.name} ${use.head}`];
  pictures.set(own, drawn);
  drawn[key] ??= sheet.terms || trace.about.large?.[use.name] ? null : heatMap(sheet, 160);
  /** @param {number} size */
  const side = (size) => `${clamp(0.68 * Math.log2(size), 0.55, 5.4)}rem`;
  const style = `height:${side(sheet.rows.size)};width:${side(sheet.cols.size)}`;
  const partner =
    use.partner !== undefined && outlineOn(sheet, { ...use, col: use.partner }, "used");
  return h(".picture", { style }, drawn[key], outlineOn(sheet, use, "used"), partner);
}

/**
 * As tables of numbers, or as small pictures. Either way, what the cell reads is outlined.
 * @param {Use[]} uses @param {StepCell} cell @param {boolean} asNumbers @param {boolean} [blank]
 */
export function operandsView(uses, cell, asNumbers, blank) {
  const { trace } = cell;
  const figures = uses.map((use) => {
    const { rows, cols } = use.sheet;
    const size = rows.size === 1 ? counted(cols.size, "number") : `${rows.size} × ${cols.size}`;
    const body =
      asNumbers && isSmall(use.sheet)
        ? h(".scroll", numberTable({ ...use.sheet, extras: [] }, { used: use }))
        : blank
          ? readNumbers(use)
          : operandPicture(use, cell);
    const caption = h(
      "figcaption",
      operandName(trace, use),
      h("span.size", ` ${size}`, trace.lesson?.seeded.includes(use.name) && ", seeded"),
    );
    return [use.sign && h("span.sign", use.sign), h("figure", caption, body)];
  });
  const partial = uses.some((use) => use.sheet.terms);
  return [
    uses.length > 0 && h(".operands", figures),
    partial && hint("The weights are too many, so only those behind the largest terms are here."),
  ];
}

/** @param {Sum} sum @param {() => void} expand */
function sumView({ axis, terms, rest, total, decimals, mine, expandable }, expand) {
  const most = Math.max(...[...terms, rest ?? []].flat().map(({ value }) => Math.abs(value)));
  const signed = terms.some((term) => term.factors || term.value < 0);

  /**
   * @param {string} kind @param {Part} label @param {Part} text @param {number} value
   * @param {Attributes} [attributes]
   */
  function line(kind, label, text, value, attributes) {
    const width = `width:${((signed ? 50 : 100) * Math.abs(value)) / most || 0}%`;
    const side = signed ? (value < 0 ? "negative" : "positive") : "share";
    return h(
      `tr.${kind}`,
      attributes,
      h("th", label, { scope: "row" }),
      h("td.how", text),
      h("td.value", digits(value, decimals)),
      h("td.part", kind !== "total" && h(`span.${side}`, { style: width })),
    );
  }

  const lines = terms.map(({ index, name, factors, text, value }) => {
    const how = factors ? [h("span", factors[0].text), " × ", h("span", factors[1].text)] : text;
    const attributes = { "data-index": index, "data-on": index !== undefined && index === mine };
    return line(
      name ?? "term",
      index === undefined ? name : labelOf(axis, index),
      how,
      value,
      attributes,
    );
  });
  const others = rest && counted(rest.count, "term");
  const more = expandable ? h("button.link", others, { type: "button", onclick: expand }) : others;
  return h(
    "table.sum",
    h("caption", rest ? "The largest terms, by " : "Every term, by ", axis.name),
    h("tbody", lines, rest && line("rest", "the rest", more, rest.value)),
    h("tfoot", line("total", "sum", "", total)),
  );
}

/** What makes a page of one step and its operands. @param {Trace} trace @param {Step} step */
export function commandFor({ table, about }, step) {
  const users = step.uses?.map((use) => table.steps[use.step]) ?? [step];
  const own = table.parameters[step.of ?? ""]?.step ?? step.of;
  const read = [own, ...users.flatMap((one) => [one.name, ...one.operands])];
  const names = [...new Set(read)].filter((name) => name && name in table.steps);
  const flags = names.map((name) => `--step ${name}`).join(" ");
  return h(
    "code.command",
    about.arguments
      ? `glassformer explain ${flags} -o step.html ${about.arguments}`
      : `model.trace(text, steps=${JSON.stringify(names)}${step.of ? ", backward=True" : ""}).save("step.html")`,
  );
}

/** @param {Trace} trace @param {string[]} lacking @param {Step} step */
const lackingView = (trace, lacking, step) => [
  hint(`The page does not hold ${lacking.join(" or ")}. For this arithmetic, run:`),
  commandFor(trace, step),
];

/** @param {Working} working @param {StepCell} cell @param {() => void} expand */
export function workingView(working, { trace, step, own, row, col }, expand) {
  const { text, sum: terms, lines, result, lacking } = working;
  const value = digits(own.at(row, col), own.decimals, own.lesson);
  const differs =
    result !== undefined && digits(rounded(result, own.decimals), own.decimals) !== value;
  /** @param {Axis} axis @param {number} n */
  const place = (axis, n) => axis.name && h("", h("span.name", axis.name, " "), labelOf(axis, n));
  const where = [
    !["text", "vector"].includes(step.axes[0]) && place(own.rows, row),
    place(own.cols, col),
  ];
  const worked = lines?.map(([label, how, outcome]) =>
    h(
      ".line",
      label && h("span.label", label),
      h(
        "span.how",
        how.split(/(?<= \+ )/).map((term) => h("span", term)),
      ),
      h("span.value", `${differs && !outcome ? "≈" : "="} ${outcome ?? value}`),
    ),
  );
  const why = trace.lesson?.rounded
    ? "The last digit differs because the lines above are rounded."
    : "The last digits differ because the operands are shown rounded. " +
      (trace.lesson && !trace.editor ? "With --round they agree." : "The model used them whole.");
  return [
    h(".answer", h(".where", where), h("strong", value)),
    text && hint(text),
    lacking && lackingView(trace, lacking, step),
    terms && sumView(terms, expand),
    worked,
    trace.lesson &&
      terms &&
      !lines?.length &&
      h(
        ".line",
        h("span.how", "to ", counted(own.decimals, "decimal")),
        h("span.value", `${differs ? "≈" : "="} ${value}`),
      ),
    differs && h("p.hint.rounding", why),
  ];
}
