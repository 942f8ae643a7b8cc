// The bar above a step: where it stands in the whole pass, and the ways to another.
import { go, linkTo } from "page/address.js";
import { h, symbol } from "page/dom.js";
import { sectionOf } from "page/outline.js";
import { parameterSymbol } from "page/sheet.js";

/** @param {Trace} trace @param {Step} step */
function labelOf(trace, step) {
  if (trace.isWeight(step)) return symbol(parameterSymbol(trace, step.of ?? ""));
  const { role, mask } = trace.steps[step.of ?? step.name];
  return role === "mask" && mask?.window ? "window mask" : role.replaceAll("_", " ");
}

/** @param {(by: number) => Place | null} placeBy @param {number} index @param {number} count */
export function paging(placeBy, index, count) {
  /** @param {number} by @param {string} sign @param {string} label */
  function arrow(by, sign, label) {
    const place = placeBy(by);
    if (!place) return h("span.arrow", sign);
    return h(
      "a.arrow",
      sign,
      linkTo(() => placeBy(by) ?? place),
      { "aria-label": label, "data-key": label },
    );
  }
  const where = h("span.count", `${index + 1} / ${count}`);
  return h(".paging", arrow(-1, "←", "Previous step"), where, arrow(1, "→", "Next step"));
}

/**
 * `placeFor` gives the address of another step, keeping the head and the token where it can.
 * @param {Trace} trace @param {Step} step @param {(step: Step) => Place} placeFor
 * @param {(by: number) => Place | null} placeBy
 */
export function stepBar(trace, step, placeFor, placeBy) {
  const [{ steps, sections }, section] = [trace.walkOf(step), sectionOf(trace, step)];
  /** @param {Step} other */
  const link = (other) => linkTo(() => placeFor(other));

  const rail = Object.values(sections).map((one) =>
    h(`a.${one.kind}`, {
      ...link(one.steps[0]),
      title: one.title,
      tabindex: "-1",
      style: `flex-grow:${one.steps.length}`,
      "data-on": one === section,
    }),
  );
  const menu = h(
    "select",
    { "aria-label": "Part of the model", "data-key": "section" },
    Object.values(sections).map((one) =>
      h("option", one.title, { value: one.id, selected: one === section }),
    ),
  );
  menu.onchange = () => {
    const id = /** @type {HTMLSelectElement} */ (menu).value;
    go(placeFor(sections[id].steps[0]));
  };
  const siblings = section.steps.map((one) =>
    h(trace.holds(one.name) ? "a" : "a.absent", labelOf(trace, one), {
      ...link(one),
      title: one.title,
      "aria-current": one === step && "step",
      "data-key": one === step ? "step" : `step ${one.name}`,
      tabindex: one !== step && "-1", // the arrow keys lead to the others
    }),
  );
  return h(
    `nav.step-bar.${section.kind}`,
    { "aria-label": "Steps" },
    h(".rail", rail, { "aria-hidden": "true" }),
    step.of &&
      h(
        "a.arrow",
        "Loss",
        linkTo(() => ({ view: "backward" })),
      ),
    menu,
    h(".siblings", siblings),
    paging(placeBy, steps.indexOf(step), steps.length),
  );
}
