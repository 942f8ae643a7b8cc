// One step: its sentence, its formula, its matrix, and the arithmetic of the selected cell.
import { adjust, go, here, remember } from "page/address.js";
import { workingOf } from "page/arithmetic.js";
import { legend } from "page/colours.js";
import { digits } from "page/digits.js";
import {
  capital,
  choice,
  counted,
  element,
  fill,
  h,
  hint,
  indexIn,
  input,
  keepingFocus,
  range,
  tokenText,
} from "page/dom.js";
import { excerptNote, workedRows } from "page/excerpt.js";
import { fitToScreen, revealCells } from "page/fit.js";
import {
  groupOf,
  hasHeads,
  isGrouped,
  isShared,
  matrixCount,
  membersOf,
  readBy,
  sharesWith,
} from "page/heads.js";
import { isSmall, matrixView } from "page/matrix.js";
import { isPicture, pictureOf } from "page/picture.js";
import { plainTurn, rotationView } from "page/rotation-view.js";
import { axisName, hasMasked, peakOf, stepSheet, wholeInput } from "page/sheet.js";
import { stepBar } from "page/step-bar.js";
import { numberTable, withAxes } from "page/table.js";
import { commandFor, operandsView, workingView } from "page/working.js";

/** @param {Trace} trace @param {Step} step */
function heading(trace, step) {
  const formula = h(".formula");
  // MathML from the step table: no user's text
  formula.innerHTML = trace.about.formulas[step.formula];
  const title = h("h1", step.title, step.edited && h("span.badge", "edited"));
  return h("header.step-head", h("", title, h("p.sentence", step.sentence)), formula);
}

/** @param {Trace} trace @param {Step} step */
function shapeOf(trace, step) {
  /** @type {Record<string, string>} */
  const nouns = { token: trace.stacks[step.stack].noun, text: wholeInput(trace) };
  const axes = step.axes.map((axis, n) => counted(step.shape[n], nouns[axis] ?? axisName(axis)));
  return h(".shape", h("code", step.name), h("span", axes.join(" × ")));
}

/**
 * A cell worth a look: the largest of its row and, on an exercise sheet, one that can be worked.
 * @param {Trace} trace @param {Step} step @param {Sheet} own @param {number} head
 */
async function startingCell(trace, step, own, head) {
  if (own.asked?.length && trace.isAnswerKey && !here.col) return own.asked[0];
  const row = indexIn(here.row, own.rows.size, Math.floor(workedRows(trace, own) / 2));
  const measure = own.cols.words ? undefined : Math.abs;
  // Sinusoids end flat, and the largest numbers tend to be in pairs that hardly turn.
  const plain = step.operation === "rotate" ? plainTurn(step, row) : null;
  const isFlat = step.operation === "given" && !step.axes.includes("channel");
  const col = isFlat ? 0 : (plain ?? peakOf(own, row, measure));
  const cell = { row, col: indexIn(here.col, own.cols.size, col) };
  if (!trace.lesson?.exercise || here.col) return cell;
  const every = range(own.rows.size).flatMap((r) =>
    range(own.cols.size).map((c) => ({ row: r, col: c })),
  );
  for (const one of [cell, ...every]) {
    if (!(await workingOf({ trace, step, own, head, ...one })).blank) return one;
  }
  return cell;
}

/**
 * A vocabulary is too long to scan, so offer its likeliest tokens and a search.
 * @param {Trace} trace @param {Sheet} own @param {number} row @param {(cell: Cell) => void} select
 */
function vocabularyTools(trace, own, row, select) {
  const candidates = trace.about.predictions?.rows[row].candidates ?? [];
  const buttons = candidates.slice(0, 5).map(({ id, token }) =>
    h(
      "button.chip",
      tokenText(token),
      h("span.size", digits(own.at(row, id), own.decimals, own.lesson)),
      {
        type: "button",
        onclick: () => select({ row, col: id }),
      },
    ),
  );
  const search = input({ type: "search", placeholder: "Find a token" });
  search.onchange = () => {
    const spellings = [`▁${search.value}`, `Ġ${search.value}`, search.value];
    const col = spellings.map((one) => own.cols.words?.indexOf(one) ?? -1).find((at) => at >= 0);
    search.setCustomValidity(col === undefined ? "The vocabulary has no such token." : "");
    if (search.reportValidity() && col !== undefined) select({ row, col });
  };
  search.setAttribute("aria-label", search.placeholder);
  return [h("span.name", "Highest in this row"), buttons, search];
}

/**
 * A worked example is small enough to show the other heads beside the chosen one.
 * @param {Trace} trace @param {Step} step @param {number} chosen @param {Part} nodes
 */
async function everyHead(trace, step, chosen, nodes) {
  const count = matrixCount(step);
  const figures = range(count).map(async (head) => {
    const sheet = await stepSheet(trace, step.name, head);
    /** @param {Cell} cell */
    const pick = (cell) => adjust({ head, ...cell });
    const table = head === chosen ? nodes : h(".scroll", numberTable(sheet, { pick }));
    const caption = count > 1 && h("figcaption", `${axisName(step.axes[0])} ${head}`);
    return h("figure", { "data-head": head, "data-on": head === chosen }, caption, table);
  });
  return h(".heads", await Promise.all(figures));
}

/** @param {Step} step @param {number} head */
function headPicker(step, head) {
  const heads = range(matrixCount(step)).map((n) => [n, n]);
  const name = capital(axisName(step.axes[0]));
  return heads.length > 1 && choice(name, heads, head, (n) => adjust({ head: n }));
}

/** @param {Trace} trace @param {Step} step @param {number} head */
function sharingNote(trace, step, head) {
  if (!isGrouped(trace) || !hasHeads(step)) return null;
  return h("p.hint.sharing", isShared(step) ? readBy(trace, head) : sharesWith(trace, head));
}

/**
 * The reader's head, as a setting of another step. At a step of key-value heads the address also
 * keeps it as `for`, so that walking from Q through K and V comes back to the same head.
 * @param {Trace} trace @param {Step} step @param {Step} other
 */
function headFor(trace, step, other) {
  let head = indexIn(here.head, trace.config.heads, null);
  if (head === null) return {};
  if (isShared(step)) {
    const members = membersOf(trace, head);
    head = members.find((one) => `${one}` === here.for) ?? members[0];
  }
  return isShared(other) ? { head: groupOf(trace, head), for: head } : { head };
}

/** Where in the picture a cell's row or pixel is. @param {StepCell} cell */
async function patchOf({ trace, step, row, col }) {
  if (!isPicture(trace, step.stack)) return null;
  const picture = await pictureOf(trace);
  const ofPixel = picture.patchAt(
    Math.floor(row / picture.patchSize),
    Math.floor(col / picture.patchSize),
  );
  const chosen = { pixel_row: ofPixel, patch: row + 1, text: 0 }[step.axes.at(-2) ?? ""] ?? row;
  const caption = h("figcaption.name", "This cell belongs to ", picture.name(chosen));
  return chosen > 0 && h("figure", caption, picture.grid({ chosen }));
}

/** @param {Trace} trace @param {Step} step */
async function stepBody(trace, step) {
  const askedHead = step.axes.length === 3 ? trace.lesson?.questions[step.name]?.[0][0] : 0;
  const head = indexIn(here.head, matrixCount(step), askedHead ?? 0);
  const own = await stepSheet(trace, step.name, head);
  const asNumbers = Boolean(trace.lesson) && isSmall(own);
  const [operands, tools, where] = [h(".operand-place"), h(".tools"), h(".where-in")];
  const reads = h(".reads"); // for when the operands' tables are out of sight
  const picture = step.operation === "rotate" && h("section.card.rotation");
  const [working, editing] = [h(".working", { "aria-live": "polite" }), h(".editing")];
  /** @type {StepCell} */
  let latest;

  /** @param {Cell} at @param {boolean} [all] */
  async function showCell({ row, col }, all = false) {
    const cell = { trace, step, own, head, row, col, all };
    latest = cell;
    working.setAttribute("aria-busy", "true");
    const worked =
      row < workedRows(trace, own)
        ? await workingOf(cell)
        : { uses: [], lacking: ["the operands of this row"] };
    const patch = await patchOf(cell);
    if (cell !== latest) return;
    fill(operands, operandsView(worked, cell, asNumbers));
    fill(
      working,
      workingView(worked, cell, () => showCell(cell, true)),
    );
    fill(reads, asNumbers && worked.blank && operandsView(worked, cell, false));
    fill(where, patch);
    fill(editing, trace.editor?.cellForm(cell));
    const [read] = worked.uses;
    if (picture && read && !worked.blank) {
      keepingFocus(() => fill(picture, rotationView(cell, read.sheet, matrix.select)));
    } else if (picture) fill(picture);
    if (step.axes.includes("vocabulary") && !isSmall(own)) {
      fill(tools, vocabularyTools(trace, own, row, matrix.select));
    }
    if (trace.lesson && working.isConnected) {
      fitToScreen(element(".step-body"));
      revealCells(element(".step-body"));
    }
    working.removeAttribute("aria-busy");
  }

  const start = await startingCell(trace, step, own, head);
  const matrix = matrixView(own, start, (cell) => {
    remember(cell);
    working.classList.add("picked");
    showCell(cell);
  });
  await showCell(start);
  const tables = asNumbers ? await everyHead(trace, step, head, matrix.nodes) : matrix.nodes;
  const result =
    step.axes.length === 1 ? h(".result.ids", tables) : h(".result", withAxes(own, tables));
  const node = h(
    ".step-body",
    h(
      ".stacked",
      picture,
      h(
        "section.card.matrix",
        h(".card-head", shapeOf(trace, step), headPicker(step, head)),
        sharingNote(trace, step, head),
        excerptNote(trace, own),
        asNumbers ? h(".equation", operands, result) : result,
        tools,
        h(
          ".card-foot",
          hint("Click a number for its arithmetic."),
          own.scale && legend(own.scale, hasMasked(own)),
        ),
      ),
    ),
    h(
      "aside.card",
      h("h2", "The arithmetic"),
      working,
      editing,
      asNumbers ? reads : operands,
      isPicture(trace) && where,
    ),
  );
  return { node, move: matrix.move };
}

/** Steps with the same rows keep the reader's row. @param {Step} step */
function rowsOf({ axes, stack, keyStack }) {
  const axis = axes.at(-2) ?? "token";
  return { token: stack, query: stack, key: keyStack }[axis] ?? axis;
}

/** @param {Trace} trace @param {Step} step */
function leftOut(trace, step) {
  const node = h(
    "section.card.notice",
    shapeOf(trace, step),
    h("p", "These numbers did not fit. Save a .npz file, or make a page of this step alone:"),
    commandFor(trace, step),
  );
  return { node, move: () => false };
}

/** @param {Trace} trace @param {Step} step @returns {Promise<View>} */
export async function stepView(trace, step) {
  /** @param {Step} other */
  const placeFor = (other) => ({
    view: other.name,
    ...(!(trace.isAnswerKey && trace.lesson?.questions[other.name]) && headFor(trace, step, other)),
    row: rowsOf(other) === rowsOf(step) ? here.row : null,
  });
  const body = trace.holds(step.name) ? await stepBody(trace, step) : leftOut(trace, step);
  return {
    nodes: [stepBar(trace, step, placeFor), heading(trace, step), body.node],
    move: body.move,
    placed() {
      if (trace.lesson) fitToScreen(body.node);
      revealCells(body.node);
    },
    advance(by) {
      const next = trace.shownSteps[trace.shownSteps.indexOf(step) + by];
      if (next || by < 0) go(next ? placeFor(next) : { view: "overview" });
    },
  };
}
