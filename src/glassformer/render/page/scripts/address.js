// Where the reader is: a view or a step's name, and its settings, as in #logits?row=2&col=7

// A notebook's frame has no address of its own.
const hasAddress = location.protocol !== "about:";
/** @type {() => unknown} */
let redraw = () => {};
/** Settings that stay as they are from view to view @type {string[]} */
let carried = [];
/** The reader's last place in each view @type {Map<string, Place>} */
const visited = new Map();

export let here = parsed(location.hash);
/** What goes with a place in the browser's history, but is no part of a link to it @type {Notes} */
export let notes = history.state ?? {};

/** @param {string} hash @returns {Record<string, string> & {view: string}} */
function parsed(hash) {
  const [view, query] = hash.replace(/^#/, "").split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

const carriedNow = () => Object.fromEntries(carried.map((name) => [name, here[name]]));

/** @param {string[]} names */
export function carry(names) {
  carried = names;
}

/** @param {Place} place */
export function addressOf({ view, ...settings }) {
  const all = Object.entries({ ...carriedNow(), ...settings });
  const given = all.filter(([, value]) => (value ?? null) !== null);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `#${view}${given.length ? "?" : ""}${query}`;
}

/** For a link whose place depends on clicks that redraw nothing. @param {() => Place} placeNow @returns {Attributes} */
export function linkTo(placeNow) {
  /** @param {Event} event */
  const renew = ({ currentTarget }) =>
    /** @type {Element} */ (currentTarget).setAttribute("href", addressOf(placeNow()));
  return { href: addressOf(placeNow()), onpointerdown: renew, onclick: renew };
}

/** @param {string} view @returns {Place} */
export const lastPlaceIn = (view) => ({ ...visited.get(view), ...carriedNow(), view });

/** @param {string} hash */
function arrive(hash) {
  here = parsed(hash);
  visited.set(here.view, here);
}

/** @param {Place} place @param {"pushState" | "replaceState"} method @param {Notes} [noted] */
function record(place, method, noted) {
  notes = { ...notes, ...noted };
  const address = addressOf(place);
  arrive(address);
  try {
    if (hasAddress) history[method](notes, "", address);
  } catch (error) {
    // Safari limits how often the address changes.
    if (!(error instanceof DOMException && error.name === "SecurityError")) throw error;
  }
}

/** @param {Place} place @param {Notes} [noted] */
export function go(place, noted) {
  record(place, "pushState", noted);
  return redraw();
}

/** For a view that has already shown the change by itself. @param {Settings} settings @param {Notes} [noted] */
export const remember = (settings, noted) =>
  record({ ...here, ...settings }, "replaceState", noted);

/** @param {Settings} settings */
export function adjust(settings) {
  remember(settings);
  return redraw();
}

let [isDrawing, isBehind] = [false, false];

/** As `adjust`, for typing and sliding: one draw at a time, and then one of the latest state. @param {Settings} settings */
export async function follow(settings) {
  remember(settings);
  isBehind = true;
  if (isDrawing) return;
  isDrawing = true;
  try {
    while (isBehind) {
      isBehind = false;
      await redraw();
    }
  } finally {
    isDrawing = false;
  }
}

/** @param {() => unknown} draw */
export function followAddress(draw) {
  redraw = draw;
  addEventListener("hashchange", () => {
    notes = history.state ?? {};
    arrive(location.hash);
    draw();
  });
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href^='#']");
    if (!link || event.defaultPrevented || (hasAddress && (event.ctrlKey || event.metaKey))) return;
    event.preventDefault();
    // A link may have been drawn before the last key was typed.
    go({ ...parsed(link.getAttribute("href") ?? ""), ...carriedNow() });
  });
  visited.set(here.view, here);
  draw();
}
