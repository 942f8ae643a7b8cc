// Which model the page shows. Each keeps its settings while another is shown.
import { adjust, go, here, lastPlaceIn, notes, remember } from "page/address.js";
import { menu, toggle } from "page/dom.js";
import { languagesOf, modelNamed, OF_MODEL } from "page/request.js";
import { ask, Refusal } from "page/server.js";

const REFRESH_MS = 5000;

/** @param {Served} served */
export const chosenModel = (served) => modelNamed(served, here.model) ?? served.models[0];

/** The settings and the notes with which `to` takes the place of `from`. @param {Model} from @param {Model} to @returns {[Settings, Notes]} */
function exchange(from, to) {
  if (from.name === to.name) return [{}, {}];
  const settings = Object.fromEntries(Object.keys(OF_MODEL).map((key) => [key, here[key]]));
  const others = (notes.aside ?? []).filter(({ name }) => name !== from.name);
  const aside = [{ name: from.name, settings, text: here.text, undo: notes.undo }, ...others];
  const old = aside.find(({ name }) => name === to.name);
  const isSameText = old?.text === here.text; // written tokens go on from one text
  return [
    { ...OF_MODEL, ...old?.settings, ...(!isSameText && { written: null }), model: to.name },
    { aside, undo: old?.undo },
  ];
}

/**
 * The reader's own choice if it is among `usable`, or else the latest that is, in its place
 * @param {Served} served @param {Model[]} usable @returns {[Settings, Notes]}
 */
function fitting(served, usable) {
  const now = chosenModel(served);
  const own = notes.displaced ?? now.name;
  const names = [own, now.name, ...(notes.aside ?? []).map(({ name }) => name)];
  const next = names.flatMap((name) => usable.filter((one) => one.name === name))[0] ?? usable[0];
  if (!next) return [{}, {}];
  const [settings, noted] = exchange(now, next);
  return [settings, { ...noted, displaced: next.name === own ? undefined : own }];
}

/** To a mode that can use only some models. @param {Served} served @param {Model[]} usable @param {string} view */
export function enterMode(served, usable, view) {
  const [settings, noted] = fitting(served, usable);
  return go({ ...lastPlaceIn(view), ...settings }, noted);
}

/** For an address whose model does not suit its mode. @param {Served} served @param {Model[]} usable */
export const takeUsable = (served, usable) => remember(...fitting(served, usable));

/** @param {Model[]} models @param {Model} model */
export function modelPickers(models, model) {
  const names = models.map(({ name }) => [name, name]);
  const pair = languagesOf(model) ?? [];
  /** @param {string} name */
  function choose(name) {
    const [settings, noted] = exchange(model, models.find((one) => one.name === name) ?? model);
    return go({ ...here, ...settings }, { ...noted, displaced: undefined });
  }
  return [
    menu("Model", names, model.name, choose),
    model.languages.map(
      (side, n) =>
        side.length > 1 &&
        menu(n ? "To" : "From", side, pair[n], (code) => adjust({ [n ? "to" : "from"]: code })),
    ),
    model.chat &&
      toggle("As a chat", here.chat === "on", (on) =>
        adjust({ chat: on ? "on" : null, written: null }),
      ),
  ];
}

/**
 * A run ends, another tab deletes a model, or the server starts with others. So while the menu is
 * shown the page asks again: now and then, and at once when the reader comes back or reaches for it.
 * @param {Served} served @param {Element} pickers
 */
export function keepModelsFresh(served, pickers) {
  let isAsking = false;
  async function refresh() {
    if (isAsking || document.hidden || !pickers.childElementCount) return;
    isAsking = true;
    try {
      const now = await ask("about");
      const differs = JSON.stringify(now.models) !== JSON.stringify(served.models);
      Object.assign(served, now);
      if (differs) adjust({});
    } catch (error) {
      if (!(error instanceof Refusal)) throw error; // nobody asked, so nobody is told
    } finally {
      isAsking = false;
    }
  }
  setInterval(refresh, REFRESH_MS);
  addEventListener("focus", refresh);
  pickers.addEventListener("pointerenter", refresh);
}
