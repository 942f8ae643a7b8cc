// Translate: the typed text, and a place for a document.
import { adjust, here } from "page/address.js";
import { h, hint } from "page/dom.js";
import { dropZone } from "page/drop.js";
import { languagesOf } from "page/request.js";
import { ask } from "page/server.js";
import { documentCard, joinsToggle, takeDocument } from "page/translate-document.js";
import { Translation } from "page/translation.js";

const HOW_TO_READ =
  "Point at a word, or use ← and →, to light what it goes with. A marked sentence needs a second look.";

/** @type {{key: string, translation: Translation} | undefined} */
let typed;

/** @param {Model} model */
export const passageOf = (model) => here.passage ?? here.text ?? model.examples[0];

/** @param {object} request */
function translationOf(request) {
  /** @param {boolean} on */
  const join = (on) => adjust({ joins: on ? "on" : "off" });
  /** @type {Translation} */
  const translation = new Translation(
    async (start) => {
      const part = await ask("translate", { ...request, start });
      return { ...part, passages: [part] };
    },
    () => ({
      head: [h("h2", "The text"), joinsToggle(translation.latest?.joins, "text", join)],
      foot: hint(HOW_TO_READ),
    }),
  );
  return translation;
}

/** Once its first part is there, which is all of a short text. @param {object} request */
async function textCard(request) {
  const key = JSON.stringify(request);
  if (typed?.key !== key) {
    typed?.translation.stop();
    typed = { key, translation: translationOf(request) };
  }
  const { translation } = typed;
  if (!translation.latest || translation.trouble) await translation.goOn();
  return translation.card;
}

/** @param {Served} served @param {Model} model @returns {Promise<View>} */
export async function translateView(served, model) {
  const direction = { model: model.name, languages: languagesOf(model) };
  const joins = here.joins ? here.joins === "on" : undefined;
  const whole = documentCard(direction);
  const text = await textCard({ ...direction, joins, text: passageOf(model) });
  const zone = dropZone(
    `Or drop a document here (${served.suffixes.join(" ")})`,
    served.suffixes,
    (file) => takeDocument(file, direction, served.mostBytes),
  );
  return { nodes: [text, zone, whole] };
}
