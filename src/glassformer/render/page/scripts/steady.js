// What the reader has just clicked stays under their pointer, though what stands above it changes size.
import { clamp, element } from "page/dom.js";

/** The `data-key` of the control that was used last */
let used = "";
for (const kind of ["click", "keydown"]) {
  /** @param {Event} event */
  const note = ({ target }) => {
    const control = target instanceof Element ? target.closest("main [data-key]") : null;
    used = control?.getAttribute("data-key") ?? "";
  };
  addEventListener(kind, note, { capture: true });
}

const boxOfUsed = () =>
  document.querySelector(`main [data-key="${CSS.escape(used)}"]`)?.getBoundingClientRect();

/** A new view starts at the top, unless its start is in sight anyway. @param {() => void} redraw @param {boolean} isSameView */
export function keepingSteady(redraw, isSameView) {
  const [view, page] = [element("#view"), document.body];
  const before = isSameView ? boxOfUsed() : undefined;
  let wanted = isSameView || view.getBoundingClientRect().top >= 0 ? scrollY : 0;
  redraw();
  [view.style.marginTop, page.style.minHeight] = ["", ""];
  const after = before && before.bottom > 0 && before.top < innerHeight && boxOfUsed();
  if (before && after) wanted = Math.round(scrollY + after.top - before.top);
  // A view that has become much shorter must not end up above the window.
  else wanted = clamp(scrollY + view.getBoundingClientRect().bottom - innerHeight / 4, 0, wanted);
  // Where the page cannot scroll so far, it gets room above or below, until the next redraw.
  if (wanted < 0) view.style.marginTop = `${-wanted}px`;
  if (wanted > 0) page.style.minHeight = `${wanted + innerHeight}px`;
  if (wanted !== scrollY) scrollTo(scrollX, wanted);
}
