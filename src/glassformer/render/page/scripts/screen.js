// A page that the playground saved: it opens as the screen was, and has the view that was on it.
import { here, remember } from "page/address.js";
import { answerCards, factList } from "page/answer.js";
import { element, fill, h, hint } from "page/dom.js";
import { outcomeLine } from "page/outcome.js";
import { sideBySide } from "page/side-by-side.js";
import { startView } from "page/start-view.js";
import { Trace } from "page/trace.js";

const QUESTIONS = { link: "Link two words", lens: "Lens", patch: "Patch" };

/** Its description and arrays lie beside the page's own. @param {Source} source */
async function secondTrace(source) {
  /** @type {Source} */
  const second = {
    describe: async () => /** @type {any} */ (await source.labels("second#description")),
    holds: (name) => source.holds(`second#${name}`),
    numbers: (name) => source.numbers(`second#${name}`),
    labels: (name) => source.labels(`second#${name}`),
  };
  return /** @type {ExploredTrace} */ (new Trace(second, await second.describe()));
}

/** @param {ExploredTrace} trace @param {Source} source @param {string[]} models */
async function comparison(trace, source, models) {
  const [first, second] = [trace, await secondTrace(source)].map((one, n) => ({
    trace: one,
    model: models[n],
    text: one.about.text,
  }));
  return { nodes: await sideBySide(first, second) };
}

/** @param {ExploredTrace} trace */
async function answer(trace) {
  const explanation = /** @type {Explanation} */ (
    /** @type {unknown} */ (await trace.labelsIfHeld("view#answer"))
  );
  const [summary, cards] = answerCards(explanation);
  const note = trace.about.original && hint("This is about the model without the changes.");
  return {
    nodes: [
      h("h1", explanation.title),
      note,
      summary,
      h(".card", factList(explanation.facts)),
      cards,
    ],
  };
}

/** Shows the input, the outcome and the changes. Returns the tabs before the usual ones. @param {Trace} saved @param {Source} source @param {SavedScreen} screen @returns {Tab[]} */
export function restoreScreen(saved, source, { place, changes, models }) {
  const trace = /** @type {ExploredTrace} */ (saved);
  if (!here.view) remember(place);
  const chips = changes.map((name) => h("span.chip", name));
  fill(
    element("#prompt"),
    h("", h("h2", "Input"), h(".sides", h("p.text", { dir: "auto" }, trace.about.text))),
    chips.length > 0 && h("", { id: "changes" }, h("h2", "Changes"), h(".chips", chips)),
    h("", { id: "outcome" }, outcomeLine(trace)),
  );
  /** @type {Tab[]} */
  const tabs = [{ id: "start", title: "Start", build: () => startView(trace) }];
  if (source.holds("second#description")) {
    tabs.push({ id: "compare", title: "Compare", build: () => comparison(trace, source, models) });
  }
  for (const [id, title] of Object.entries(QUESTIONS)) {
    if (id === place.view && source.holds("view#answer"))
      tabs.push({ id, title, build: () => answer(trace) });
  }
  return tabs;
}
