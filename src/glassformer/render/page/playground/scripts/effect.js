// The effect of the changes, at the top of the window for as long as the output is scrolled out of it.
import { element, h, hint } from "page/dom.js";
import { undoButton } from "page/editor.js";
import { measures, outcomeOf } from "page/outcome.js";

/** @param {LiveTrace} trace */
export function effectBar(trace) {
  const { original } = trace.about;
  const [now, before] = [outcomeOf(trace, trace.about), original && outcomeOf(trace, original)];
  if (!now || !before) return null;
  const [changed, plain] = [h("", now[1]), h(".before", before[1])];
  const isSame = changed.textContent === plain.textContent;
  const sentence = hint(isSame ? "As before" : "The original", measures(trace));
  return [h("", changed, !isSame && plain, sentence), undoButton("undo the effect")];
}

export function followOutcome() {
  function update() {
    const top = document.querySelector("#outcome .sides")?.getBoundingClientRect().top ?? 0;
    element("#effect").hidden = top >= 0;
  }
  addEventListener("scroll", update);
  document.addEventListener("drawn", update);
}
