// The bar above a step: where it stands in the whole pass, and the ways to another.
import { addressOf, go } from "./address.js";
import { holds, shownSteps } from "./data.js";
import { h } from "./dom.js";
import { leafOf, sectionOf, sections } from "./outline.js";

// `placeFor` gives the address of another step, keeping the head and the token where it can.
export function stepBar(step, placeFor) {
  const [index, section] = [shownSteps.indexOf(step), sectionOf(step)];
  const href = (other) => addressOf(placeFor(other));

  function arrow(other, sign, label) {
    const attributes = { "aria-label": label, "data-key": label };
    return other ? h("a.arrow", sign, { href: href(other), ...attributes }) : h("span.arrow", sign);
  }

  const rail = [...sections.values()].map((one) =>
    h(`a.${one.kind}`, {
      href: href(one.steps[0]),
      title: one.title,
      tabindex: "-1",
      style: `flex-grow:${one.steps.length}`,
      "data-on": one === section,
    }),
  );
  const menu = h(
    "select",
    { "aria-label": "Part of the model", "data-key": "section" },
    { onchange: () => go(placeFor(sections.get(menu.value).steps[0])) },
    [...sections.values()].map((one) =>
      h("option", one.title, { value: one.id, selected: one === section }),
    ),
  );
  const siblings = section.steps.map((one) =>
    h(holds(one.name) ? "a" : "a.absent", leafOf(one).replace("_", " "), {
      href: href(one),
      title: one.title,
      "aria-current": one === step && "step",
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
      arrow(shownSteps[index - 1], "←", "Previous step"),
      h("span.count", `${index + 1} / ${shownSteps.length}`),
      arrow(shownSteps[index + 1], "→", "Next step"),
    ),
  );
}
