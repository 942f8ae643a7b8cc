// A language model, a token at a time.
import { adjust, follow, go, here } from "page/address.js";
import { digits } from "page/digits.js";
import { bar, button, card, counted, h, hint, input, tokenText } from "page/dom.js";
import { percent } from "page/outcome.js";
import { requestFor } from "page/request.js";
import { ask, notice } from "page/server.js";
import { plainTable } from "page/table.js";

const AT_ONE_GO = 20;

// Outside the view, as a slider that is drawn anew drops out of the reader's hand
const sliders = [
  {
    key: "temperature",
    label: "Temperature",
    usual: "1",
    node: input({ min: 0, max: 2, step: 0.05 }),
  },
  { key: "top_p", label: "Top-p", usual: "1", node: input({ min: 0.05, max: 1, step: 0.05 }) },
].map((one) => ({ ...one, said: h("output") }));
export const samplingControls = h(
  ".controls",
  sliders.map(({ key, label, node, said }) => {
    node.type = "range";
    node.addEventListener("input", () => {
      said.textContent = node.value;
      follow({ [key]: node.value });
    });
    return h("label.field", h("span.name", label), node, said);
  }),
);

const writtenNow = () => here.written?.split("_").map(Number) ?? [];
/** @param {number[]} ids */
const write = (ids) => go({ ...here, written: ids.join("_") || null });

/** @type {NextToken | null} */
let latest = null;

async function drawSeveral() {
  for (let n = 0; n < AT_ONE_GO && latest && !latest.ended; n++) {
    const ids = [...writtenNow(), latest.drawn];
    await (n ? adjust({ written: ids.join("_") }) : write(ids));
    if (here.view !== "write" || `${writtenNow()}` !== `${ids}`) return; // the reader has stepped in
  }
}

/** @param {NextToken} next */
function candidatesCard({ candidates, kept }) {
  const rows = candidates.map(({ id, token, p, chance }, n) => [
    h("button.chip", tokenText(token), {
      type: "button",
      "data-key": `candidate ${n}`,
      onclick: () => write([...writtenNow(), id]),
    }),
    digits(p, 4),
    h(".gauge", bar(chance), chance ? percent(chance) : "cut"),
  ]);
  return card(
    "Or choose it yourself",
    plainTable(".next", ["token", "probability", "chance to be drawn"], rows),
    hint(
      `A low temperature favours the likeliest, and top-p cuts off the rest. ${counted(kept, "token")} can be drawn.`,
    ),
  );
}

/** @param {Model} model @returns {Promise<View>} */
export async function writeView(model) {
  const [temperature, top_p] = sliders.map(({ key, usual, node, said }) => {
    node.value = here[key] ?? usual;
    said.textContent = node.value;
    return node.valueAsNumber;
  });
  const [of, written] = [requestFor(model), writtenNow()];
  latest = null;
  /** @type {NextToken} */
  const next = await ask("step", { of, written, temperature, top_p });
  latest = next;
  const chips = next.written.map(({ token }, n) =>
    h("button.chip", tokenText(token), {
      type: "button",
      tabindex: "-1",
      title: "Choose again from here",
      onclick: () => write(written.slice(0, n)),
    }),
  );
  const draws = [
    button("Draw a token", () => write([...written, next.drawn])),
    button(`Draw ${AT_ONE_GO}`, drawSeveral),
  ];
  for (const one of draws) one.toggleAttribute("disabled", next.ended);
  const text = card(
    "The text so far",
    // Above the text, which would push them from under the pointer as it grows
    h(
      ".controls",
      draws,
      written.length > 0 && [
        button("Take one back", () => write(written.slice(0, -1))),
        !of.chat &&
          button("Look inside", () =>
            go({ view: "start", text: of.text + next.text, written: null }),
          ),
      ],
    ),
    h("p.text", { dir: "auto" }, !of.chat && of.text, h("span.output", next.text)),
    h(".chips", chips),
    next.ended && hint("The model has ended its text."),
  );
  return {
    nodes: [next.warnings.map(notice), h(".halves", text, !next.ended && candidatesCard(next))],
  };
}
