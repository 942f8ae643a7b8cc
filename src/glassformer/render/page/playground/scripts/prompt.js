// The boxes in which the reader types.
import { follow, here } from "page/address.js";
import { element } from "page/dom.js";
import { readsMedia, requestFor, secondText } from "page/request.js";
import { passageOf } from "page/translate-view.js";

const [textBox, versusBox, contextBox] = /** @type {HTMLTextAreaElement[]} */ (
  ["#text", "#versus", "#context"].map((id) => element(id))
);

/** Without a text, the box is hidden. @param {HTMLTextAreaElement} box @param {string} label @param {string | false | undefined} text */
function showIn(box, label, text) {
  box.parentElement?.toggleAttribute("hidden", typeof text !== "string");
  box.previousElementSibling?.replaceChildren(label);
  if (typeof text === "string" && box.value !== text) box.value = text;
  fitToText(box);
}

/** @param {HTMLTextAreaElement} box */
function fitToText(box) {
  const scrolled = scrollY; // while the box is flat, the page may be too short for it
  box.style.height = "0";
  box.style.height = `${box.scrollHeight + 2}px`;
  if (scrollY !== scrolled) scrollTo(scrollX, scrolled);
}

/** Those that the view and the model need, with the address's texts. @param {Model | false} model */
export function showBoxes(model) {
  const typed = model && !readsMedia(model) && model;
  const { text, context } = typed ? requestFor(typed) : {};
  const [first, second] =
    context === undefined ? ["Type here", "Second text"] : ["Question", "Second question"];
  const needsSecond = here.view === "compare" || (here.view === "patch" && context === undefined);
  const versus =
    here.view === "link" ? (here.versus ?? "") : needsSecond && typed && secondText(typed);
  versusBox.placeholder = here.view === "link" ? "If you like, change a word" : "";
  showIn(textBox, first, typed && (here.view === "translate" ? passageOf(typed) : text));
  showIn(versusBox, second, typed && versus);
  showIn(contextBox, "Context", context);
}

export function followTyping() {
  textBox.addEventListener("input", () => {
    const { value } = textBox;
    follow(here.view === "translate" ? { passage: value } : { text: value, written: null });
  });
  // Link two words needs no second text, so there an empty box means none.
  versusBox.addEventListener("input", () =>
    follow({ versus: versusBox.value || (here.view === "link" ? null : "") }),
  );
  contextBox.addEventListener("input", () => follow({ context: contextBox.value }));
  for (const box of [textBox, versusBox, contextBox]) {
    box.addEventListener("input", () => fitToText(box));
  }
}
