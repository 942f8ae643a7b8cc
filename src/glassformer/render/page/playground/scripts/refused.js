// What a refusal does to the screen. The view stays, and the message stands beside the control.
import { here, notes, remember } from "page/address.js";
import { element, h } from "page/dom.js";
import { CARRIED } from "page/request.js";
import { Failure, noticeOf } from "page/server.js";

/** The settings that a click changes. The server's refusal takes that click back. */
const CLICKED = ["changes", "written"];

/** What is on the screen, and for which address @type {{view: View, at: typeof here, undo: Notes["undo"]} | undefined} */
let shown;
/** @type {Element | undefined} */
let message;

/** @param {boolean} isStale */
function clear(isStale) {
  message?.remove();
  element("body").toggleAttribute("data-stale", isStale);
}

/** A view that may stay, should the next one be refused. @param {View} view @returns {View} */
export function accepted(view) {
  const [at, undo] = [here, notes.undo];
  let isNew = true; // a view is placed again when the window's size changes
  function placed() {
    if (isNew) clear(false);
    [shown, isNew] = [{ view, at, undo }, false];
    view.placed?.();
  }
  return { ...view, placed };
}

/** @param {Element} note */
function putBesideControl(note) {
  const used = document.activeElement;
  const box = used?.closest(".labelled label");
  const control = used?.closest("main :is(form, .controls, .card-head, .card)");
  if (box) box.append(note);
  else if (control) control.after(note);
  else element("#view").before(note);
  queueMicrotask(() => note.scrollIntoView({ block: "nearest" })); // once the page is scrolled as it was
  return note;
}

/** @param {import("page/server.js").Refusal} error @param {View["around"]} around @returns {View} */
export function refused(error, around) {
  const old = shown;
  if (!old || old.at.view !== here.view || old.at.model !== here.model) {
    const placed = () => {
      shown = undefined;
      clear(false);
    };
    return { nodes: noticeOf(error), around, placed };
  }
  const changed = CARRIED.filter((key) => here[key] !== old.at[key]);
  const wasClicked = changed.length > 0 && changed.every((key) => CLICKED.includes(key));
  const takesBack = wasClicked && !(error instanceof Failure);
  let isNew = true;
  function placed() {
    old?.view.placed?.();
    if (!isNew) return;
    isNew = false;
    clear(!takesBack);
    const settings = Object.fromEntries(CLICKED.map((key) => [key, old?.at[key]]));
    if (takesBack) remember(settings, { undo: old?.undo });
    message = putBesideControl(h(".refused", { role: "alert" }, noticeOf(error)));
  }
  // The rest stays too, but these two must be true to the address.
  const renewed = Object.entries(around ?? {}).filter(([id]) =>
    ["#models", "#changes"].includes(id),
  );
  return { ...old.view, stays: true, around: takesBack ? {} : Object.fromEntries(renewed), placed };
}
