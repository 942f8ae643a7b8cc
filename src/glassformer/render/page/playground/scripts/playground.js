// The playground: its modes, Explore's tabs, and the view that the address names.
import { addressOf, carry, here, lastPlaceIn, notes, remember } from "page/address.js";
import { tabbedView, tabLinks, tabsOf } from "page/app.js";
import { compareView } from "page/compare-view.js";
import { element, h, hint } from "page/dom.js";
import { takeFilesAnywhere } from "page/drop.js";
import { changeList } from "page/editor.js";
import { effectBar, followOutcome } from "page/effect.js";
import { lensView } from "page/lens-view.js";
import { linkView } from "page/link-view.js";
import { liveTrace } from "page/live-source.js";
import { fileLine, firstDrop, takeMedia } from "page/media-input.js";
import {
  chosenModel,
  enterMode,
  keepModelsFresh,
  modelPickers,
  takeUsable,
} from "page/model-choice.js";
import { outcomeLine } from "page/outcome.js";
import { patchView } from "page/patch-view.js";
import { followTyping, showBoxes } from "page/prompt.js";
import { accepted, refused } from "page/refused.js";
import { CARRIED, modelNamed, readsMedia, requestFor } from "page/request.js";
import { saveButton } from "page/saving.js";
import { ask, Failure, notice, orNotice, Refusal, showRefusals } from "page/server.js";
import { isGradient } from "page/sheet.js";
import { keepDrawn } from "page/stage.js";
import { startView } from "page/start-view.js";
import { thingsToTry } from "page/things-to-try.js";
import { trainView } from "page/train-view.js";
import { translateView } from "page/translate-view.js";
import { samplingControls, writeView } from "page/write-view.js";

/** @typedef {{title: string, kind?: string, example?: string, build(served: Served, model: Model): Promise<View>}} Mode */
/** @type {Record<string, Mode>} */
const MODES = {
  start: { title: "Explore", build: exploreView },
  translate: { title: "Translate", kind: "translation", example: "starter", build: translateView },
  write: {
    title: "Write",
    kind: "language",
    example: "HuggingFaceTB/SmolLM2-135M-Instruct",
    build: (_, model) => writeView(model),
  },
  train: { title: "Train", build: trainView },
};
const OF_SOME_MODELS = [
  "sound",
  "experts",
  "output",
  "link",
  "compare",
  "lens",
  "patch",
  "tokens",
  "search",
  "cache",
];
const EMPTY = { "#views": null, "#saving": null, "#outcome": null, "#effect": null };

/** @type {Served | undefined} */
let served;
/** What Explore showed last @type {{trace: LiveTrace, tabs: Tab[], view: string} | undefined} */
let explored;
/** The model whose backward pass the reader has opened, so that a saved page keeps it */
let wentBack = "";
/** @type {MoreTabs} */
let moreTabs;

/** The trace that Explore showed last */
export const exploredTrace = () => explored?.trace;

/** @param {string} route */
const offers = (route) => !served?.lacks?.includes(route);

/** @param {Served} served @param {Model} model @returns {Promise<View>} */
async function exploreView(served, model) {
  const [request, isText] = [requestFor(model), !readsMedia(model)];
  if (!isText && !request.file) return { nodes: firstDrop(served, model) };
  if (model.isExample && !here.view) remember({ view: "overview" });
  const isBack = isGradient(here.view) || ["backward", "training"].includes(here.view);
  if (isBack && !model.hasLoss) remember({ view: "start" });
  const back = isBack && model.hasLoss && (await orNotice(() => liveTrace(model, request, true)));
  const refusal = back instanceof Element && back;
  const trace = back && !(back instanceof Element) ? back : await liveTrace(model, request);
  if (back) wentBack = refusal ? "" : model.name;
  const answers = trace.about.predictions !== null && model.kind !== "answers";
  const tabs = [
    {
      id: "start",
      title: "Start",
      build: () => startView(trace, thingsToTry(trace, offers("train"))),
    },
    ...tabsOf(trace),
    isText &&
      offers("heads") && { id: "link", title: "Link two words", build: () => linkView(trace) },
    isText && { id: "compare", title: "Compare", build: () => compareView(served, trace) },
    answers && { id: "lens", title: "Lens", build: () => lensView(trace) },
    isText &&
      answers &&
      offers("patch") && { id: "patch", title: "Patch", build: () => patchView(trace) },
    ...moreTabs(trace),
  ];
  const offered = tabs.filter((one) => !!one);
  // The reader has chosen another model, which lacks the view that they were in.
  const lacks = OF_SOME_MODELS.includes(here.view) && !offered.some(({ id }) => id === here.view);
  if (lacks) remember({ view: "start" });
  const name = here.view;
  const view = await tabbedView(trace, offered);
  function placed() {
    explored = { trace, tabs: offered, view: name };
    if (!refusal) view.placed?.();
  }
  const around = {
    "#file": !isText && fileLine(served, model, trace.about.text),
    "#outcome": outcomeLine(trace),
    "#changes": changeList(trace.table),
    "#saving": offers("save") && saveButton(trace, view, wentBack === model.name),
    "#effect": effectBar(trace),
  };
  return { ...view, nodes: refusal || view.nodes, around: { ...view.around, ...around }, placed };
}

/** @param {Served} served @param {Mode} mode */
const modelsFor = (served, { kind }) => served.models.filter((one) => !kind || one.kind === kind);

/** Each leads back to where the reader was in it. @param {Served} served @param {string} current */
function modeLinks(served, current) {
  const modes = Object.entries(MODES).filter(([id]) => offers(id));
  const links = modes.map(([id, mode]) => {
    const view = id === "start" && current !== "start" ? explored?.view || id : id;
    /** @param {Event} event */
    function onclick(event) {
      if (event instanceof MouseEvent && (event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      enterMode(served, modelsFor(served, mode), view);
    }
    return h("a", mode.title, {
      href: addressOf(lastPlaceIn(view)),
      onclick,
      "aria-current": id === current && "page",
      "data-key": `mode ${id}`,
    });
  });
  return links.length > 1 && links;
}

/** A fault of the page's own is reported, and must not leave it waiting for ever. @param {unknown} error */
function asRefusal(error) {
  if (error instanceof Refusal) return error;
  reportError(error);
  return new Failure("This view could not be drawn.");
}

/** @param {Served} served @returns {Promise<View>} */
async function modeView(served) {
  const id = Object.hasOwn(MODES, here.view) && offers(here.view) ? here.view : "start";
  const [mode, models] = [MODES[id], modelsFor(served, MODES[id])];
  const gone =
    here.model &&
    !modelNamed(served, here.model) &&
    notice(`This server has no model “${here.model}”.`);
  if (models.length && !models.includes(chosenModel(served))) takeUsable(served, models);
  // Where any model will do, the one that is shown is the reader's own.
  if (!mode.kind && notes.displaced) remember({}, { displaced: undefined });
  const chosen = chosenModel(served);
  const reads = id !== "train" && models.length > 0;
  showBoxes(reads && chosen);
  element("#sampling").hidden = !reads || id !== "write";
  const last = explored?.trace.model.name === chosen.name ? explored : undefined;
  const around = {
    ...EMPTY,
    "#modes": modeLinks(served, id),
    "#file": reads && !!requestFor(chosen).file && fileLine(served, chosen),
    "#models": reads && modelPickers(models, chosen),
    "#changes": reads && id !== "translate" && changeList(last?.trace.table),
  };
  if (!models.length) {
    const command = h("code.command", `glassformer serve -m ${mode.example}`);
    const nodes = [hint(`This needs a ${mode.kind} model. Start the server with one:`), command];
    return accepted({ nodes, around });
  }
  try {
    const view = await mode.build(served, chosen);
    return accepted({ ...view, nodes: [gone, view.nodes], around: { ...around, ...view.around } });
  } catch (error) {
    const tabs = id === "start" && last && tabLinks(last.trace, last.tabs);
    const view = refused(asRefusal(error), { ...around, "#views": tabs });
    return { ...view, nodes: [gone, view.nodes] };
  }
}

/** @returns {Promise<View>} */
async function build() {
  try {
    // A model that was just trained is not in the old list.
    if (!served || (here.model && !modelNamed(served, here.model))) {
      /** @type {Served} */
      const now = await ask("about");
      if (!served && !now.lacks) keepModelsFresh(now, element("#models"));
      served = Object.assign(served ?? now, now);
    }
  } catch (error) {
    return refused(asRefusal(error), {});
  }
  return modeView(served);
}

/** @param {MoreTabs} [tabs] */
export function showPlayground(tabs = () => []) {
  moreTabs = tabs;
  carry(CARRIED);
  showRefusals();
  element("#sampling").append(samplingControls);
  takeFilesAnywhere(async (file) => takeMedia(served ?? (await ask("about")), file));
  followTyping();
  followOutcome();
  keepDrawn(build, (view) => Boolean(explored?.trace.shows(view)));
}
