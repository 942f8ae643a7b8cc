// One step: its sentence, its formula, its matrix, and the arithmetic of the selected cell.
import { adjust, go, here, remember } from "./address.js";
import { workingOf } from "./arithmetic.js";
import { legend } from "./colours.js";
import { config, digits, holds, lesson, page, shownSteps } from "./data.js";
import { choice, counted, fill, h, hint, indexIn, range, tokenText } from "./dom.js";
import { isSmall, matrixView } from "./matrix.js";
import { axisName, hasHeads, peakOf, rowStack, stepSheet } from "./sheet.js";
import { stepBar } from "./step-bar.js";
import { numberTable, withAxes } from "./table.js";
import { operandsView, workingView } from "./working.js";

function heading(step) {
  const formula = h(".formula");
  formula.innerHTML = page.formulas[step.formula]; // MathML from the step table: no user's text
  const title = h("h1", step.title, step.edited && h("span.badge", "edited"));
  return h("header.step-head", h("", title, h("p.sentence", step.sentence)), formula);
}

function shapeOf(step) {
  const axes = step.axes.map((axis, n) => counted(step.shape[n], axisName(axis)));
  return h(".shape", h("code", step.name), h("span", axes.join(" × ")));
}

// A cell worth a look: the largest of its row and, on an exercise sheet, one that can be worked.
async function startingCell(step, own, head) {
  if (own.asked.length && !lesson.exercise && !here.col) return own.asked[0]; // an answer key
  const row = indexIn(here.row, own.rows.size, Math.floor(own.rows.size / 2));
  const measure = own.cols.words ? undefined : Math.abs;
  const col = step.operation === "given" ? 0 : peakOf(own, row, measure); // sinusoids end flat
  const cell = { row, col: indexIn(here.col, own.cols.size, col) };
  if (!lesson?.exercise || here.col) return cell;
  const every = range(own.rows.size).flatMap((r) =>
    range(own.cols.size).map((c) => ({ row: r, col: c })),
  );
  for (const one of [cell, ...every]) {
    if (!(await workingOf({ step, own, head, ...one })).blank) return one;
  }
  return cell;
}

// A vocabulary is too long to scan, so offer its likeliest tokens and a search.
function vocabularyTools(own, row, select) {
  const candidates = page.predictions?.rows[row].candidates ?? [];
  const buttons = candidates.slice(0, 5).map(({ id, token }) =>
    h("button.chip", tokenText(token), h("span.size", digits(own.at(row, id), own.decimals)), {
      type: "button",
      onclick: () => select({ row, col: id }),
    }),
  );
  const find = ({ target }) => {
    const spellings = [`▁${target.value}`, `Ġ${target.value}`, target.value];
    const col = spellings.map((one) => own.cols.words.indexOf(one)).find((at) => at >= 0);
    target.setCustomValidity(col === undefined ? "The vocabulary has no such token." : "");
    if (target.reportValidity()) select({ row, col });
  };
  const search = h("input", { type: "search", placeholder: "Find a token", onchange: find });
  search.setAttribute("aria-label", search.placeholder);
  return [h("span.name", "Highest in this row"), buttons, search];
}

// A worked example is small enough to show the other heads beside the chosen one.
async function everyHead(step, chosen, nodes) {
  const count = hasHeads(step) ? config.heads : 1;
  const figures = range(count).map(async (head) => {
    const sheet = await stepSheet(step.name, head);
    const pick = (cell) => adjust({ head, ...cell });
    const table = head === chosen ? nodes : h(".scroll", numberTable(sheet, { pick }));
    const caption = count > 1 && h("figcaption", `head ${head}`);
    return h("figure", { "data-head": head, "data-on": head === chosen }, caption, table);
  });
  return h(".heads", await Promise.all(figures));
}

async function stepBody(step) {
  const askedHead = hasHeads(step) ? lesson?.questions[step.name]?.[0][0] : 0;
  const head = indexIn(here.head, config.heads, askedHead ?? 0);
  const own = await stepSheet(step.name, head);
  const asNumbers = Boolean(lesson) && isSmall(own);
  const [operands, tools] = [h(".operand-place"), h(".tools")];
  const working = h(".working", { "aria-live": "polite" });
  let latest;

  async function showCell({ row, col }, all = false) {
    const cell = (latest = { step, own, head, row, col, all });
    working.setAttribute("aria-busy", "true");
    const worked = await workingOf(cell);
    if (cell !== latest) return;
    fill(operands, operandsView(worked, cell, asNumbers));
    fill(
      working,
      workingView(worked, cell, () => showCell(cell, true)),
    );
    if (step.axes.includes("vocabulary") && !isSmall(own)) {
      fill(tools, vocabularyTools(own, row, matrix.select));
    }
    working.removeAttribute("aria-busy");
  }

  const start = await startingCell(step, own, head);
  const matrix = matrixView(own, start, (cell) => {
    remember(cell);
    working.classList.add("picked");
    showCell(cell);
  });
  await showCell(start);
  const heads = range(config.heads).map((n) => [n, n]);
  const picker =
    hasHeads(step) && config.heads > 1 && choice("Head", heads, head, (n) => adjust({ head: n }));
  const masked = range(own.rows.size).some((row) => own.masked(row, own.cols.size - 1));
  const tables = asNumbers ? await everyHead(step, head, matrix.nodes) : matrix.nodes;
  const result =
    step.axes.length === 1 ? h(".result.ids", tables) : h(".result", withAxes(own, tables));
  const node = h(
    ".step-body",
    h(
      "section.card.matrix",
      h(".card-head", shapeOf(step), picker),
      asNumbers ? h(".equation", operands, result) : result,
      tools,
      h(
        ".card-foot",
        hint("Click a number for its arithmetic."),
        own.scale && legend(own.scale, masked),
      ),
    ),
    h("aside.card", h("h2", "The arithmetic"), working, !asNumbers && operands),
  );
  return { node, move: matrix.move };
}

function leftOut(step) {
  const names = [step.name, ...step.operands.filter((name) => page.shown.includes(name))];
  const node = h(
    "section.card.notice",
    shapeOf(step),
    h("p", "These numbers did not fit. Save a .npz file, or ask for a page of this step alone:"),
    h("code.command", names.map((name) => `--step ${name}`).join(" ")),
  );
  return { node, move: () => false };
}

export async function stepView(step) {
  const placeFor = (other) => ({
    view: other.name,
    head: here.head,
    row: rowStack(other) === rowStack(step) ? here.row : null,
  });
  const body = holds(step.name) ? await stepBody(step) : leftOut(step);
  return {
    nodes: [stepBar(step, placeFor), heading(step), body.node],
    move: body.move,
    advance(by) {
      const next = shownSteps[shownSteps.indexOf(step) + by];
      if (next || by < 0) go(next ? placeFor(next) : { view: "overview" });
    },
  };
}
