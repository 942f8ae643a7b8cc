// The steps, grouped by their names into sections (a sublayer, say) and into the map's blocks.
import { config, shownSteps } from "./data.js";
import { capital } from "./dom.js";

export const SUBLAYERS = {
  self_attention: "Self-attention",
  cross_attention: "Cross-attention",
  feed_forward: "Feed-forward",
};

export const depthOf = (stack) => config[`${stack}_layers`];
export const leafOf = (step) => step.name.split(".").at(-1);

// `kind` is "embedding", a sublayer, "output" (the end of a stack) or "head".
function placeOf(step) {
  const [stack, layer, sublayer] = step.name.split(".");
  if (sublayer) {
    const title = `${capital(stack)} · layer ${layer} · ${SUBLAYERS[sublayer].toLowerCase()}`;
    return { id: `${stack}.${layer}.${sublayer}`, kind: sublayer, title };
  }
  if (stack !== step.stack) return { id: "head", kind: "head", title: "Prediction" };
  const kind = ["final_norm", "output"].includes(layer) ? "output" : "embedding";
  const title = `${capital(stack)} · ${kind === "output" ? "output" : "input"}`;
  return { id: `${stack}.${kind}`, kind, title };
}

export const sections = new Map();
for (const step of shownSteps) {
  const place = placeOf(step);
  if (!sections.has(place.id)) sections.set(place.id, { ...place, steps: [] });
  sections.get(place.id).steps.push(step);
}

export const sectionOf = (step) => sections.get(placeOf(step).id);

// The first of these steps of a section that the page shows
export function firstShown(id, leaves) {
  const steps = sections.get(id)?.steps ?? [];
  return leaves.map((leaf) => steps.find((step) => leafOf(step) === leaf)).find(Boolean);
}
