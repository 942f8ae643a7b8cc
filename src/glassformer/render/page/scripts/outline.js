// The steps, grouped into sections: an embedder, a sublayer, a stack's end, the output head.
import { capital } from "page/dom.js";

/** As a reader would say it. @param {SublayerKind} kind */
export const sublayerNoun = (kind) => kind.replace("_", "-");

/** `kind` gives the section its colour. @param {Step} step */
function placeOf({ owner, part, stack, layer, sublayer }) {
  const [kind, title] = {
    embedder: ["embedding", `${capital(stack)} · input`],
    layer: [
      `${sublayer}`,
      `${capital(stack)} · layer ${layer} · ${sublayer && sublayerNoun(sublayer)}`,
    ],
    end: ["output", `${capital(stack)} · output`],
    head: ["head", "Prediction"],
  }[part];
  return { id: `${owner} ${part}`, kind, title };
}

/** @param {Step[]} steps */
export function sectionsOf(steps) {
  /** @type {Record<string, Section>} */
  const sections = {};
  for (const step of steps) {
    const place = placeOf(step);
    sections[place.id] ??= { ...place, steps: [] };
    sections[place.id].steps.push(step);
  }
  return sections;
}

/** @param {Trace} trace @param {Step} step */
export const sectionOf = (trace, step) => trace.walkOf(step).sections[placeOf(step).id];
