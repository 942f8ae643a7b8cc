// One step, forward or backward: its sentence, its formula, its matrix, and the arithmetic of the selected cell.
import { adjust, go, here, linkTo, remember } from "page/address.js";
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
import {
  axisName,
  gradientName,
  hasMasked,
  holdsNames,
  peakOf,
  rowPeaks,
  stepSheet,
  wholeInput,
} from "page/sheet.js";
import { stepBar } from "page/step-bar.js";
import { numberTable, withAxes } from "page/table.js";
import { commandFor, operandsView, titleOf, workingView } from "page/working.js";

/** @param {Trace} trace @param {Step} step */
function heading(trace, step) {
  const formula = h(".formula");
  // MathML from the step table: no user's text
  formula.innerHTML = ((step.of && trace.about.backward) || trace.about).formulas[step.formula];
  const title = h("h1", titleOf(step), step.edited && h("span.badge", "edited"));
  return h(
    "header.step-head",
    { "data-long": Boolean(step.of) },
    h("", title, h("p.sentence", step.sentence)),
    formula,
  );
}

/** @param {Trace} trace @param {Step} step */
function shapeOf(trace, step) {
  /** @type {Record<string, string>} */
  const nouns = { token: trace.stacks[step.stack].noun, text: wholeInput(trace) };
  const axes = step.axes.map((axis, n) => counted(step.shape[n], nouns[axis] ?? axisName(axis)));
  const other = step.of ?? gradientName(step.name);
  const isThere = trace.shows(other) || (!step.of && trace.about.hasLoss && !holdsNames(step));
  const link = linkTo(() => ({ ...here, view: other }));
  return h(
    ".shape",
    h("code", step.name),
    h("span", axes.join(" × ")),
    isThere && h("a", step.of ? "Its forward step" : "Its gradient", link, { "data-key": "turn" }),
  );
}

/**
 * A cell worth a look: the largest of its row and, on an exercise sheet, one that can be worked.
 * @param {Trace} trace @param {Step} step @param {Sheet} own @param {number} head
 */
async function startingCell(trace, step, own, head) {
  if (own.asked?.length && trace.isAnswerKey && !here.col) return own.asked[0];
  const [source, rows] = [own.pictured ?? own, workedRows(trace, own)];
  // Many rows of a gradient are next to nothing, such as those of tokens that were not read.
  const peaks = step.of ? rowPeaks(source) : null;
  const row = indexIn(
    here.row,
    own.rows.size,
    peaks?.indexOf(Math.max(...peaks)) ?? Math.floor(rows / 2),
  );
  // Sinusoids end flat, and the largest numbers tend to be in pairs that hardly turn.
  const plain = step.operation === "rotate" ? plainTurn(step, row) : null;
  const isFlat = step.operation === "given" && !step.axes.includes("channel");
  const col = isFlat ? 0 : (plain ?? peakOf(source, row, own.measure));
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
  return [h("span.name", "Likeliest in this row"), buttons, search];
}

/**
 * A worked example is small enough to show the other heads beside the chosen one.
 * @param {Step} step @param {SheetOf} sheetOf @param {number} chosen @param {Part} nodes
 */
async function everyHead(step, sheetOf, chosen, nodes) {
  const count = matrixCount(step);
  const figures = range(count).map(async (head) => {
    const sheet = await sheetOf(head);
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
  if (!isPicture(trace, step.stack) || trace.isWeight(step)) return null;
  const picture = await pictureOf(trace);
  const ofPixel = picture.patchAt(
    Math.floor(row / picture.patchSize),
    Math.floor(col / picture.patchSize),
  );
  const chosen = { pixel_row: ofPixel, patch: row + 1, text: 0 }[step.axes.at(-2) ?? ""] ?? row;
  const caption = h("figcaption.name", "This cell belongs to ", picture.name(chosen));
  return chosen > 0 && h("figure", caption, picture.grid({ chosen }));
}

/** @param {Trace} trace @param {Step} step @param {SheetOf} sheetOf */
async function stepBody(trace, step, sheetOf) {
  const askedHead = step.axes.length === 3 ? trace.lesson?.questions[step.name]?.[0][0] : 0;
  const head = indexIn(here.head, matrixCount(step), askedHead ?? 0);
  const own = await sheetOf(head);
  const asNumbers = Boolean(trace.lesson) && isSmall(own);
  const [operands, tools, where] = [h(".operand-place"), h(".tools"), h(".where-in")];
  const parts = h(".tools");
  const reads = h(".reads"); // for when the operands' tables are out of sight
  const picture = step.operation === "rotate" && h("section.card.rotation");
  const [working, editing] = [h(".working", { "aria-live": "polite" }), h(".editing")];
  /** @type {StepCell} */
  let latest;

  /** @param {Cell} at @param {boolean} [all] */
  async function showCell({ row, col }, all = false) {
    const cell = { trace, step, own, head, row, col, all, part: here.part };
    latest = cell;
    working.setAttribute("aria-busy", "true");
    try {
      await drawCell(cell);
    } catch (error) {
      // What is there is about another cell.
      if (cell === latest) for (const one of [working, editing, operands]) fill(one);
      throw error;
    } finally {
      if (cell === latest) working.removeAttribute("aria-busy");
    }
  }

  /** @param {StepCell} cell */
  async function drawCell(cell) {
    const { row, all } = cell;
    const worked =
      row < workedRows(trace, own)
        ? await workingOf(cell)
        : { parts: [], lacking: ["the operands of this row"] };
    const patch = await patchOf(cell);
    if (cell !== latest) return;
    // Of a gradient's parts, one at a time shows its operands.
    const part = indexIn(here.part, worked.parts.length, 0);
    const uses = worked.parts[part]?.uses ?? [];
    const labels = worked.parts.map(({ label }, n) => [n, label]);
    /** @param {string | number} n */
    const choose = (n) => {
      remember({ part: n });
      showCell(cell, all);
    };
    const picker = labels.length > 1 && choice("The part", labels, part, choose);
    keepingFocus(() => fill(parts, picker));
    fill(operands, operandsView(uses, cell, asNumbers, worked.blank));
    fill(
      working,
      workingView(worked, cell, () => showCell(cell, true)),
    );
    fill(reads, asNumbers && worked.blank && operandsView(uses, cell, false, true));
    fill(where, patch);
    fill(editing, !step.of && trace.editor?.cellForm(cell));
    const [read] = uses;
    if (picture && read && !worked.blank) {
      keepingFocus(() => fill(picture, rotationView(cell, read.sheet, matrix.select)));
    } else if (picture) fill(picture);
    if (step.axes.at(-1) === "vocabulary" && !trace.isWeight(step) && !isSmall(own)) {
      fill(tools, vocabularyTools(trace, own, row, matrix.select));
    }
    if (trace.lesson && working.isConnected) {
      fitToScreen(element(".step-body"));
      revealCells(element(".step-body"));
    }
  }

  const start = await startingCell(trace, step, own, head);
  const matrix = matrixView(own, start, (cell) => {
    remember(cell);
    working.classList.add("picked");
    showCell(cell);
  });
  await showCell(start);
  const tables = asNumbers ? await everyHead(step, sheetOf, head, matrix.nodes) : matrix.nodes;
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
        excerptNote(trace, step, own),
        asNumbers && parts,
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
      editing, // above the arithmetic, whose length a change alters
      !asNumbers && parts,
      working,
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

/**
 * A step under a bar that leads to its neighbours
 * @param {Trace} trace @param {Step} step @param {SheetOf | null} sheetOf
 * @param {Part} bar @param {(by: number) => Place | null} placeBy @returns {Promise<View>}
 */
export async function workedView(trace, step, sheetOf, bar, placeBy) {
  const body = sheetOf ? await stepBody(trace, step, sheetOf) : leftOut(trace, step);
  return {
    nodes: [bar, heading(trace, step), body.node],
    move: body.move,
    placed() {
      if (trace.lesson) fitToScreen(body.node);
      revealCells(body.node);
    },
    advance(by) {
      const place = placeBy(by);
      if (place) go(place);
    },
  };
}

/** @param {Trace} trace @param {Step} step */
export function stepView(trace, step) {
  /** @param {Step} other */
  const placeFor = (other) => ({
    view: other.name,
    ...(!(trace.isAnswerKey && trace.lesson?.questions[other.name]) && headFor(trace, step, other)),
    row: rowsOf(other) === rowsOf(step) ? here.row : null,
  });
  /** The whole way is the overview, the steps, the loss, the gradients, and training. @param {number} by */
  function placeBy(by) {
    const { steps } = trace.walkOf(step);
    const next = steps[steps.indexOf(step) + by];
    const [before, after] = step.of
      ? ["backward", trace.backward.steps.some((one) => trace.isWeight(one)) && "training"]
      : ["overview", trace.about.backward && "backward"];
    const view = by < 0 ? before : after;
    return next ? placeFor(next) : view ? { view } : null;
  }
  /** @type {SheetOf} */
  const sheetOf = (head) => stepSheet(trace, step.name, head);
  const bar = stepBar(trace, step, placeFor, placeBy);
  return workedView(trace, step, trace.holds(step.name) ? sheetOf : null, bar, placeBy);
}
