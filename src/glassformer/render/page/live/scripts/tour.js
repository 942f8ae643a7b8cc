// The tour's panel: it moves between the stops, and keeps the words true to the pass on the screen.
import { follow, go, here, remember } from "page/address.js";
import { button, element, fill, h, keepingFocus } from "page/dom.js";
import { exploredTrace } from "page/playground.js";
import { requestFor } from "page/request.js";
import { STOPS } from "page/tour-stops.js";
import { offer } from "page/tour-words.js";

/** @typedef {import("page/tour-stops.js").Stop} Stop */
/** @typedef {import("page/tour-stops.js").Scene} Scene */

const panel = element("#tour");
const speech = h(".speech", { "aria-live": "polite" });
const count = h("span.count");
// These are never drawn again, so they keep the focus and lose no click.
const opener = button("Tour", () => (here.tour ? leave() : takeUp()));
const back = button("Back", () => move(-1), "tour back");
const next = h("button.button.next", {
  type: "button",
  // The second half of a double click must not close the last stop unread.
  onclick: (event) => move(1, /** @type {MouseEvent} */ (event).detail < 2),
});

/** Where the visitor was when they left */
let lastStop = STOPS[0].id;
/** The text and the choices for which the view was set. With null, it is still to be set. @type {string | null | undefined} */
let placedFor;
/** The stop that the page has been scrolled to */
let scrolledFor = "";
let draws = 0;
/** Moves wait their turn, so that two quick clicks go two stops. @type {Promise<unknown>} */
let moving = Promise.resolve();

/** Those that suit the model, and the one that the address names. */
async function route() {
  const trace = exploredTrace();
  const suit = await Promise.all(STOPS.map(({ suits }) => !trace || !suits || suits(trace)));
  const stops = STOPS.filter((_, n) => suit[n]);
  const at = stops.findIndex(({ id }) => id === here.tour);
  return { stops, at: Math.max(at, 0) };
}

/** A stop starts from the unchanged model. The browser's Back brings the changes again. @param {Stop} stop */
async function open({ id, scene }) {
  const trace = exploredTrace();
  const place = trace ? (await scene(trace)).place : { view: "start" };
  [placedFor, scrolledFor] = [null, ""];
  await go({ ...place, tour: id, follows: here.follows, changes: null }, { undo: undefined });
}

/** @param {number} by */
function move(by, mayLeave = false) {
  async function step() {
    const { stops, at } = await route();
    if (!here.tour) return;
    if (stops[at + by]) await open(stops[at + by]);
    else if (mayLeave) await leave(stops[0].id);
  }
  panel.setAttribute("aria-busy", "true");
  moving = moving.then(step, step).finally(refresh);
}

async function takeUp() {
  await open(STOPS.find(({ id }) => id === lastStop) ?? STOPS[0]);
  next.focus();
}

function leave(resumeAt = here.tour) {
  lastStop = resumeAt;
  opener.focus({ preventScroll: true });
  return go({ ...here, tour: null });
}

/** The pass of what is in the box. There is none if the model has refused it. @param {Model} model */
function currentTrace(model) {
  const trace = exploredTrace();
  return JSON.stringify(trace?.request) === JSON.stringify(requestFor(model)) ? trace : undefined;
}

/** @param {Stop} stop @param {Omit<Scene, "place" | "look">} scene @param {boolean} isAway */
function say(stop, { says, asks, controls }, isAway) {
  const again = isAway && button("Back to this stop's view", () => open(stop));
  const said = h(
    "",
    h("h1", stop.title),
    h("p.says", says),
    h(".asks", h("p", h("b", "Try it: "), asks), controls, again),
  );
  // A screen reader would read the same words again.
  if (said.innerHTML !== speech.innerHTML) keepingFocus(() => fill(speech, [...said.childNodes]));
}

/** @param {Stop} stop @param {string} selector */
function pointAt({ id }, selector) {
  const thing = document.querySelector(selector);
  thing?.setAttribute("data-toured", "");
  if (scrolledFor !== id) {
    leaveRoom();
    scrollTo(0, 0); // the box too, if there is room
    thing?.scrollIntoView({ block: "nearest" });
  }
  scrolledFor = id;
}

/** The page scrolls far enough to bring all of itself out from under the panel. */
function leaveRoom() {
  document.documentElement.style.setProperty("--tour", `${panel.offsetHeight}px`);
}

/** Whether the view has to be set anew, since another text has other tokens and heads. @param {LiveTrace} trace @param {Place} place */
function isBehind({ about: { text } }, place) {
  const now = JSON.stringify([text, here.follows, here.means, here.writes]);
  const isDue = !here.view || (placedFor !== undefined && placedFor !== now);
  placedFor = now;
  const differs = Object.entries(place).some(([name, value]) => here[name] !== `${value}`);
  return isDue && differs && [place.view, ""].includes(here.view);
}

/** @type {Model} */
let model;

async function refresh() {
  const mine = ++draws;
  panel.hidden = !here.tour;
  opener.setAttribute("aria-expanded", `${!panel.hidden}`);
  panel.setAttribute("aria-busy", `${!panel.hidden}`);
  document.querySelector("[data-toured]")?.removeAttribute("data-toured");
  if (panel.hidden) return;
  const [{ stops, at }, trace] = [await route(), currentTrace(model)];
  const [stop, isLast] = [stops[at], at === stops.length - 1];
  const scene = trace && (await stop.scene(trace));
  // While the visitor types, the next view is already on its way.
  await new Promise((done) => setTimeout(done));
  if (mine !== draws || element("#view").getAttribute("aria-busy") === "true") return;
  if (trace && scene && isBehind(trace, scene.place)) {
    follow(scene.place);
    return;
  }
  fill(count, `${at + 1} / ${stops.length}`);
  fill(next, isLast ? "Done" : "Next");
  back.setAttribute("aria-disabled", `${at === 0}`);
  if (scene) say(stop, scene, scene.place.view !== here.view);
  else if (here.view === "write") say(stop, WRITING, true);
  else say(stop, { ...UNREAD, controls: offer(model.examples[0]) }, false);
  if (scene?.place.view === here.view) pointAt(stop, scene.look);
  panel.setAttribute("aria-busy", "false");
}

const UNREAD = {
  says: "The tour needs a text that the model can read.",
  asks: "Type a short one in the box, or take this one.",
};
const WRITING = { says: "The tour waits while you write.", asks: "Go back when you are ready." };

/** Before the first view is drawn. @param {Model} toured */
export function startTour(toured) {
  if (toured.isExample) return;
  model = toured;
  if (location.hash.length < 2) remember({ view: "start", tour: lastStop });
  const close = button("Leave the tour", () => leave());
  fill(panel, speech, h("nav", { "aria-label": "Stops" }, close, count, back, next));
  panel.addEventListener("keydown", (event) => {
    if (event.key === "Escape") leave();
    // In a menu the arrows choose a word, and not a head.
    if (event.target instanceof HTMLSelectElement) event.stopPropagation();
  });
  for (const kind of ["click", "change"]) {
    speech.addEventListener(kind, () => {
      scrolledFor = "";
    });
  }
  element("#theme").before(opener);
  new ResizeObserver(leaveRoom).observe(panel);
  document.addEventListener("drawn", refresh);
}
