// The playground: the text that the reader types, the choice of model, and the view for both.
import { addressOf, adjust, carry, follow, go, here, lastPlaceIn, remember } from "page/address.js";
import { tabbedView, tabsOf } from "page/app.js";
import { compareView } from "page/compare-view.js";
import { button, element, form, h, hint, input, menu, toggle } from "page/dom.js";
import { takeFilesAnywhere } from "page/drop.js";
import { changeList } from "page/editor.js";
import { lensView } from "page/lens-view.js";
import { linkView } from "page/link-view.js";
import { liveTrace } from "page/live-source.js";
import { fileLine, firstDrop, takeMedia } from "page/media-input.js";
import { outcomeLine } from "page/outcome.js";
import { patchView } from "page/patch-view.js";
import {
  CARRIED,
  languagesOf,
  modelNamed,
  OF_MODEL,
  readsMedia,
  requestFor,
  secondText,
} from "page/request.js";
import {
  ask,
  fetchFile,
  KEY,
  notice,
  orNotice,
  Refusal,
  saying,
  showRefusals,
} from "page/server.js";
import { isGradient } from "page/sheet.js";
import { keepDrawn } from "page/stage.js";
import { startView } from "page/start-view.js";
import { trainView } from "page/train-view.js";
import { passageOf, translateView } from "page/translate-view.js";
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
const EMPTY = { "#views": null, "#saving": null, "#outcome": null };
const [textBox, versusBox, contextBox] = /** @type {HTMLTextAreaElement[]} */ (
  ["#text", "#versus", "#context"].map((id) => element(id))
);

/** @type {Served | undefined} */
let served;
/** @type {LiveTrace | undefined} */
let explored;
/** The model whose backward pass the reader has opened, so that a saved page keeps it */
let wentBack = "";
/** @type {MoreTabs} */
let moreTabs;

/** The trace that Explore showed last */
export const exploredTrace = () => explored;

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
  explored = trace;
  const answers = trace.about.predictions !== null && model.kind !== "answers";
  const tabs = [
    { id: "start", title: "Start", build: () => startView(trace, offers("train")) },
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
  const view = await tabbedView(trace, offered);
  const saved = { of: trace.request, backward: wentBack === model.name };
  const save = button("Save as a page", () =>
    saying("Making the page…", () => fetchFile("walk.html", "save", saved)),
  );
  const around = {
    "#file": !isText && fileLine(served, model, trace.about.text),
    "#outcome": outcomeLine(trace),
    "#changes": changeList(trace.table),
    "#saving": offers("save") && save,
  };
  return { ...view, nodes: refusal || view.nodes, around: { ...view.around, ...around } };
}

/** @param {Model[]} models @param {Model} model */
function modelPickers(models, model) {
  const names = models.map(({ name }) => [name, name]);
  const pair = languagesOf(model) ?? [];
  return [
    menu("Model", names, model.name, (name) => go({ ...here, ...OF_MODEL, model: name })),
    model.languages.map(
      (side, n) =>
        side.length > 1 &&
        menu(n ? "To" : "From", side, pair[n], (code) => adjust({ [n ? "to" : "from"]: code })),
    ),
    model.chat &&
      toggle("As a chat", here.chat === "on", (on) =>
        adjust({ chat: on ? "on" : null, written: null }),
      ),
  ];
}

/** Without a text, the box is hidden. @param {HTMLTextAreaElement} box @param {string} label @param {string | false | undefined} text */
function showIn(box, label, text) {
  box.parentElement?.toggleAttribute("hidden", typeof text !== "string");
  box.previousElementSibling?.replaceChildren(label);
  if (typeof text === "string" && box.value !== text) box.value = text;
  fitToText(box);
}

/** @param {HTMLTextAreaElement} box */
function fitToText(box) {
  box.style.height = "0";
  box.style.height = `${box.scrollHeight + 2}px`;
}

function keyForm() {
  const field = input({ type: "password", required: true, pattern: "[ -~]+", "data-key": "key" });
  const send = () => {
    sessionStorage.setItem(KEY, field.value);
    adjust({});
  };
  return form("Go on", send, h("label.field", h("span.name", "Its API key"), field));
}

/** @param {Served} served @returns {Promise<View>} */
async function modeView(served) {
  const modes = Object.entries(MODES).filter(([view]) => offers(view));
  const id = modes.some(([view]) => view === here.view) ? here.view : "start";
  const chosen = modelNamed(served, here.model) ?? served.models[0];
  /** @param {Mode} mode */
  const modelsFor = ({ kind }) => served.models.filter((one) => !kind || one.kind === kind);
  const [mode, models] = [MODES[id], modelsFor(MODES[id])];
  if (models.length && !models.includes(chosen)) {
    remember({ ...OF_MODEL, model: models[0].name });
    return modeView(served);
  }
  const links = modes.map(([view, { title }]) =>
    h("a", title, {
      href: addressOf(lastPlaceIn(view)),
      "aria-current": view === id && "page",
      "data-key": `mode ${view}`,
    }),
  );
  const reads = id !== "train" && models.length > 0;
  const [{ text, context, file }, isTyped] = [requestFor(chosen), reads && !readsMedia(chosen)];
  const hasSecond =
    isTyped && (here.view === "compare" || (here.view === "patch" && context === undefined));
  const [first, second] =
    context === undefined ? ["Type here", "Second text"] : ["Question", "Second question"];
  showIn(textBox, first, isTyped && (id === "translate" ? passageOf(chosen) : text));
  showIn(versusBox, second, hasSecond && secondText(chosen));
  showIn(contextBox, "Context", isTyped && context);
  element("#sampling").hidden = !reads || id !== "write";
  const table = explored?.model.name === chosen.name ? explored.table : undefined;
  const around = {
    ...EMPTY,
    "#modes": links.length > 1 && links,
    "#file": reads && !!file && fileLine(served, chosen),
    "#models": reads && modelPickers(models, chosen),
    "#changes": reads && id !== "translate" && changeList(table),
  };
  if (!models.length) {
    const command = h("code.command", `glassformer serve -m ${mode.example}`);
    return {
      nodes: [hint(`This needs a ${mode.kind} model. Start the server with one:`), command],
      around,
    };
  }
  const gone =
    here.model && here.model !== chosen.name && notice(`This server has no model “${here.model}”.`);
  const view = await orNotice(() => mode.build(served, chosen));
  if (view instanceof Element) return { nodes: [gone, view], around };
  return { ...view, nodes: [gone, view.nodes], around: { ...around, ...view.around } };
}

/** @returns {Promise<View>} */
async function build() {
  try {
    // A model that was just trained is not in the old list.
    if (!served || (here.model && !modelNamed(served, here.model))) served = await ask("about");
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { nodes: [notice(error.message), error.message.includes("API key") && keyForm()] };
  }
  return modeView(/** @type {Served} */ (served));
}

/** @param {MoreTabs} [tabs] */
export function showPlayground(tabs = () => []) {
  moreTabs = tabs;
  carry(CARRIED);
  showRefusals();
  element("#sampling").append(samplingControls);
  takeFilesAnywhere(async (file) => takeMedia(served ?? (await ask("about")), file));
  textBox.addEventListener("input", () => {
    fitToText(textBox);
    follow(
      here.view === "translate"
        ? { passage: textBox.value }
        : { text: textBox.value, written: null },
    );
  });
  versusBox.addEventListener("input", () => follow({ versus: versusBox.value }));
  contextBox.addEventListener("input", () => follow({ context: contextBox.value }));
  keepDrawn(build, (view) => Boolean(explored?.shows(view)));
}
