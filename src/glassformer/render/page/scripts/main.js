// Draws the view that the address names, and takes the keys.
import { addressOf, followAddress, here } from "./address.js";
import { attentionKinds } from "./attention.js";
import { attentionView } from "./attention-view.js";
import { systemDark, theme } from "./colours.js";
import { page, shownSteps } from "./data.js";
import { fill, h } from "./dom.js";
import { outputView } from "./output-view.js";
import { overview } from "./overview.js";
import { stepView } from "./step-view.js";
import { tokenView } from "./token-view.js";
import { hasUpdate, updateView } from "./update-view.js";

const VIEWS = [
  { id: "overview", title: "Overview", build: overview },
  { id: "steps", title: "Steps", build: () => stepView(lastStep) },
  attentionKinds.length > 0 && { id: "attention", title: "Attention", build: attentionView },
  { id: "token", title: "Follow a token", build: tokenView },
  page.predictions && { id: "output", title: "Output", build: outputView },
  hasUpdate() && { id: "training", title: "Training", build: updateView },
].filter(Boolean);
const ALONG = { ArrowLeft: -1, ArrowRight: 1 };
const DOWN = { ArrowUp: -1, ArrowDown: 1 };
const CLICKER = { PageUp: -1, PageDown: 1 }; // what a presenter's remote sends

const stage = document.getElementById("view");
let lastStep = shownSteps[0];
let drawing = Promise.resolve({}); // the latest view
let drawnView;

function drawTabs(current) {
  const tabs = VIEWS.map(({ id, title }) =>
    h("a", title, {
      href: addressOf({ view: id === "steps" ? lastStep.name : id }),
      "aria-current": id === current.id && "page",
      "data-key": `tab ${id}`,
    }),
  );
  fill(document.getElementById("views"), tabs);
}

async function draw() {
  const asked = here.view;
  const step = shownSteps.find((one) => one.name === asked);
  lastStep = step ?? lastStep;
  const known = VIEWS.find(({ id }) => id === (step ? "steps" : asked));
  stage.setAttribute("aria-busy", "true");
  const mine = (drawing = (known ?? VIEWS[0]).build());
  const { nodes } = await mine;
  if (mine !== drawing) return;
  const focused = document.activeElement.dataset.key;
  drawTabs(known ?? VIEWS[0]);
  fill(stage, !known && h("p.card.notice", `This page has no step “${asked}”.`), nodes);
  [...document.querySelectorAll("[data-key]")]
    .find((node) => node.dataset.key === focused)
    ?.focus({ preventScroll: true });
  if (asked !== drawnView && scrollY > 0) scrollTo(0, 0);
  drawnView = asked;
  stage.setAttribute("aria-busy", "false");
}

// Keys wait their turn, so that none is lost while a view is being unpacked.
let pressed = Promise.resolve();
function withView(event, act) {
  event.preventDefault();
  pressed = pressed.then(async () => act(await drawing));
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const typing = target.matches("input:not([type=checkbox])");
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey || typing) return;
  const inStep = shownSteps.some((step) => step.name === here.view);
  if (event.shiftKey && inStep && (key in ALONG || key in DOWN)) {
    withView(event, (view) => view.move(key));
  } else if (key in ALONG || (key in CLICKER && (inStep || here.view === "overview"))) {
    withView(event, (view) => view.advance?.(ALONG[key] ?? CLICKER[key]));
  } else if (key in DOWN && here.view === "attention") {
    withView(event, (view) => view.descend?.(DOWN[key]));
  }
});

document.getElementById("theme").addEventListener("click", () => {
  document.documentElement.dataset.theme = theme() === "dark" ? "light" : "dark";
  draw();
});
systemDark.addEventListener("change", draw);
followAddress(draw);
