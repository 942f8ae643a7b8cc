// The bar above a step: where it stands in the whole pass, and the ways to another.
import { go, linkTo } from "page/address.js";
import { h } from "page/dom.js";
import { sectionOf } from "page/outline.js";

/** @param {Step} step */
const labelOf = ({ role, mask }) =>
  role === "mask" && mask?.window ? "window mask" : role.replaceAll("_", " ");

/**
 * `placeFor` gives the address of another step, keeping the head and the token where it can.
 * @param {Trace} trace @param {Step} step @param {(step: Step) => Place} placeFor
 */
export function stepBar(trace, step, placeFor) {
  const [index, section] = [trace.shownSteps.indexOf(step), sectionOf(trace, step)];
  /** @param {Step} other */
  const link = (other) => linkTo(() => placeFor(other));

  /** @param {Step | undefined} other @param {string} sign @param {string} label */
  function arrow(other, sign, label) {
    const attributes = { "aria-label": label, "data-key": label };
    return other ? h("a.arrow", sign, link(other), attributes) : h("span.arrow", sign);
  }

  const rail = Object.values(trace.sections).map((one) =>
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
    Object.values(trace.sections).map((one) =>
      h("option", one.title, { value: one.id, selected: one === section }),
    ),
  );
  menu.onchange = () => {
    const id = /** @type {HTMLSelectElement} */ (menu).value;
    go(placeFor(trace.sections[id].steps[0]));
  };
  const siblings = section.steps.map((one) =>
    h(trace.holds(one.name) ? "a" : "a.absent", labelOf(one), {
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
    menu,
    h(".siblings", siblings),
    h(
      ".paging",
      arrow(trace.shownSteps[index - 1], "←", "Previous step"),
      h("span.count", `${index + 1} / ${trace.shownSteps.length}`),
      arrow(trace.shownSteps[index + 1], "→", "Next step"),
    ),
  );
}
