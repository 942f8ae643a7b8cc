// The first view: what went in, what came out, and the map.
import { addressOf, go } from "./address.js";
import { config, digits, lesson, page, shownSteps, stackNames } from "./data.js";
import { counted, h, hint, tokenText } from "./dom.js";
import { architectureMap } from "./map.js";
import { depthOf } from "./outline.js";

export function tokenChips(stack, current) {
  const { tokens, special } = page.stacks[stack];
  const chips = tokens.map((token, at) =>
    h(special.includes(at) ? "a.chip.special" : "a.chip", tokenText(token), {
      href: addressOf({ view: "token", stack, at }),
      "aria-current": at === current && "true",
      "data-key": `${stack} ${at}`,
    }),
  );
  return h(".chips", chips);
}

const side = (label, text, ...parts) =>
  h(
    ".side",
    h("h2", label),
    h(".said", text && h("p.text", { dir: "auto", "data-long": text.length > 90 }, text), parts),
  );

function guessChip({ token, p }, at) {
  const chance = h("span.size", digits(p, page.predictions.decimals));
  return h("a.chip", tokenText(token), chance, { href: addressOf({ view: "output", at }) });
}

function outputSide() {
  const rows = page.predictions?.rows;
  if (stackNames.length === 2) {
    const label = page.output === null ? "Decoder" : page.ownOutput ? "Output" : "Target";
    return side(label, page.output, tokenChips("decoder"));
  }
  if (!rows?.some((row) => row.candidates.length)) return null;
  if (page.predictions.stack === "encoder") {
    const best = rows.map(
      ({ candidates }, at) => candidates.length > 0 && guessChip(candidates[0], at),
    );
    return side("Output", null, h(".chips", best), hint("The likeliest token at each place"));
  }
  const next = rows.at(-1).candidates.map((one) => guessChip(one, rows.length - 1));
  return side("Next token", null, h(".chips.large", next.slice(0, 6)));
}

function facts() {
  const count = page.parameterCount;
  const parameters =
    count < 1e6 ? counted(count, "parameter") : `${(count / 1e6).toFixed(1)} million parameters`;
  const layers = stackNames.map((stack) => counted(depthOf(stack), `${stack} layer`));
  const parts = [...layers, counted(config.heads, "head"), `width ${config.d_model}`, parameters];
  return h(
    "p.facts",
    !lesson && h("b", page.model.replace(/^the /, "The ")),
    parts.map((part) => h("span", part)),
  );
}

function lessonHead() {
  const notes = [
    lesson.rounded &&
      `Each step is rounded to ${counted(lesson.decimals, "decimal")} before the next one uses it.`,
    lesson.exercise && "Cells marked ? are yours to work out.",
    !lesson.exercise &&
      Object.keys(lesson.questions).length > 0 &&
      "Answer key: each step opens on the cell that the sheet asks for.",
    lesson.seeded.length > 0 && "Matrices marked “seeded” are small random numbers.",
  ];
  return h(
    "header.lesson",
    h("h1", page.title),
    lesson.note && h("p.note", lesson.note),
    notes.map((note) => note && hint(note)),
  );
}

export async function overview() {
  const first = { view: shownSteps[0].name };
  const edited = page.steps.filter((step) => step.edited).map((step) => step.name);
  const keys = [
    h("kbd", "←"),
    h("kbd", "→"),
    " step through. Click a block to open it, or a token to follow it.",
  ];
  const nodes = [
    lesson && lessonHead(),
    h(".hero", side("Input", page.text, tokenChips(stackNames[0])), outputSide()),
    edited.length > 0 && h("p.card.notice", `This pass was edited at ${edited.join(", ")}.`),
    page.notice && h("p.card.notice", { role: "note" }, page.notice),
    h(
      "section.card",
      h(
        ".card-head",
        facts(),
        h("a.start", `Walk through ${counted(shownSteps.length, "step")} →`, {
          href: addressOf(first),
        }),
      ),
      await architectureMap(),
      h(".card-foot", hint(keys), hint("Each picture shows this pass's own numbers.")),
    ),
  ];
  return { nodes, advance: (by) => by > 0 && go(first) };
}
