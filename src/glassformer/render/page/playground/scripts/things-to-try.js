// Where a newcomer might go from the first screen.
import { addressOf, go, here } from "page/address.js";
import { button, card, counted, h, hint } from "page/dom.js";
import { readsMedia } from "page/request.js";

/** @param {LiveTrace} trace @param {boolean} canTrain */
export function thingsToTry(trace, canTrain) {
  const { isExample } = trace.model;
  const other = trace.model.examples.find((one) => one !== trace.request.text);
  /** @param {string} title @param {Part} text @param {Part} action */
  const item = (title, text, action) => h("li", h("b", title), hint(text), action);
  /** @param {string} label @param {string} view */
  const link = (label, view) => h("a.button", label, { href: addressOf({ view }) });
  return card(
    "Try this",
    h(
      "ol.tries",
      readsMedia(trace.model)
        ? item(
            "Look at one head",
            "Each head of each layer spreads its attention in its own way.",
            link("Open Attention", "attention"),
          )
        : item(
            "Change a word",
            `Type in the box above. All that you see is computed again${isExample ? "" : ", by the real model"}.`,
            other &&
              button(`“${other}”`, () => go({ ...here, text: other, written: null }), "example"),
          ),
      item(
        "See every number",
        "From the input to the answer, each step has its formula and its arithmetic.",
        link(`Walk through ${counted(trace.about.shown.length, "step")}`, trace.about.shown[0]),
      ),
      canTrain &&
        !isExample &&
        item(
          "Teach a model",
          "A new one learns a small task while you watch.",
          link("Train one", "train"),
        ),
    ),
  );
}
