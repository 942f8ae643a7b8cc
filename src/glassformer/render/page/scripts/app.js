// A trace's tabs, and which of them the address names.
import { here, lastPlaceIn, linkTo } from "page/address.js";
import { answerTabs } from "page/answer.js";
import { attentionKinds } from "page/attention.js";
import { attentionView } from "page/attention-view.js";
import { h } from "page/dom.js";
import { expertsView, routersOf } from "page/experts-view.js";
import { hasHeads, isShared } from "page/heads.js";
import { lossView } from "page/loss-view.js";
import { outputView } from "page/output-view.js";
import { overview } from "page/overview.js";
import { isPicture } from "page/picture.js";
import { restoreScreen } from "page/screen.js";
import { isGradient } from "page/sheet.js";
import { isSound } from "page/sound.js";
import { soundView } from "page/sound-view.js";
import { keepDrawn } from "page/stage.js";
import { stepView } from "page/step-view.js";
import { tokenView } from "page/token-view.js";
import { Trace } from "page/trace.js";
import { heldWeights, updateView } from "page/update-view.js";
import { outputVector, vectorView } from "page/vector-view.js";

let [lastStep, lastBack] = ["", "backward"];

/** @param {Trace} trace @returns {Tab[]} */
export function tabsOf(trace) {
  const { predictions, backward, hasLoss } = trace.about;
  const back = () =>
    trace.shows(lastBack) ? stepView(trace, trace.steps[lastBack]) : lossView(trace);
  const updates = hasLoss || heldWeights(trace).length > 0;
  const attends = attentionKinds(trace).length > 0;
  const [routers, followed] = [routersOf(trace), isPicture(trace) ? "patch" : "token"];
  /** @type {(Tab | false | null | undefined)[]} */
  const tabs = [
    { id: "overview", title: "Overview", build: () => overview(trace) },
    { id: "steps", title: "Steps", build: () => stepView(trace, trace.steps[lastStep]) },
    isSound(trace) && { id: "sound", title: "Sound", build: () => soundView(trace) },
    attends && { id: "attention", title: "Attention", build: () => attentionView(trace) },
    routers.length > 0 && {
      id: "experts",
      title: "Experts",
      build: () => expertsView(trace, routers),
    },
    { id: "token", title: `Follow a ${followed}`, build: () => tokenView(trace) },
    predictions && { id: "output", title: "Output", build: () => outputView(trace, predictions) },
    outputVector(trace) && { id: "output", title: "Output", build: () => vectorView(trace) },
    (backward || hasLoss) && { id: "backward", title: "Backward", build: back },
    updates && { id: "training", title: "Training", build: () => updateView(trace) },
    ...answerTabs(trace),
  ];
  return tabs.filter((tab) => !!tab);
}

/** Where the reader was in a view, with the head that they have chosen since. @param {Trace} trace @param {string} view */
function placeIn(trace, view) {
  /** @param {string} name */
  const countsHeads = (name) =>
    trace.shows(name)
      ? hasHeads(trace.steps[name]) && !isShared(trace.steps[name])
      : ["attention", "token"].includes(name);
  const follows = here.head && countsHeads(here.view) && countsHeads(view);
  return { ...lastPlaceIn(view), ...(follows && !trace.isAnswerKey && { head: here.head }) };
}

/** @param {Trace} trace */
const tabNamed = (trace) =>
  trace.shows(here.view) ? (isGradient(here.view) ? "backward" : "steps") : here.view;

/** @param {Trace} trace @param {Tab[]} tabs */
export function tabLinks(trace, tabs) {
  const current = tabs.find(({ id }) => id === tabNamed(trace)) ?? tabs[0];
  return tabs.map(({ id, title }) =>
    h("a", title, {
      ...linkTo(() => placeIn(trace, { steps: lastStep, backward: lastBack }[id] ?? id)),
      "aria-current": id === current.id && "page",
      "data-key": `tab ${id}`,
    }),
  );
}

/** The view that the address names, with the tabs. @param {Trace} trace @param {Tab[]} tabs @returns {Promise<View>} */
export async function tabbedView(trace, tabs) {
  const [asked, tab] = [here.view, tabNamed(trace) || tabs[0].id];
  if (tab === "backward") lastBack = asked;
  else if (trace.shows(asked)) lastStep = asked;
  if (!trace.shows(lastStep)) lastStep = trace.about.shown[0];
  if (trace.about.backward && !trace.shows(lastBack)) lastBack = "backward";
  const known = tabs.find(({ id }) => id === tab);
  const links = tabLinks(trace, tabs);
  const view = await (known ?? tabs[0]).build();
  const notice = !known && h("p.card.notice", `This page has no step “${asked}”.`);
  return { ...view, nodes: [notice, view.nodes], around: { "#views": links } };
}

/** @param {Source} source */
export async function showTrace(source) {
  const trace = new Trace(source, await source.describe());
  const { screen } = trace.about;
  const tabs = [...(screen ? restoreScreen(trace, source, screen) : []), ...tabsOf(trace)];
  keepDrawn(
    () => tabbedView(trace, tabs),
    (view) => trace.shows(view),
  );
}
