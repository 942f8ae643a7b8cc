// Many like controls as one stop for the Tab key. The arrows move among them.
import { MOVES } from "page/dom.js";

/** @param {HTMLElement[]} controls @param {number} [across] how many stand in a row, if they are a grid */
export function asOneStop(controls, across = 1) {
  /** @param {number} at */
  function stopAt(at) {
    for (const [n, one] of controls.entries()) one.tabIndex = n === at ? 0 : -1;
  }
  stopAt(0);
  for (const [n, one] of controls.entries()) {
    one.addEventListener("focus", () => stopAt(n));
    one.addEventListener("keydown", (event) => {
      if (!(event.key in MOVES) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      const [down, right] = MOVES[event.key];
      controls[n + down * across + (one.matches(":dir(rtl)") ? -right : right)]?.focus();
    });
  }
  return controls;
}
