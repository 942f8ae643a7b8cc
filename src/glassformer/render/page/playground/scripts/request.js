// What the address says of the model, the text and the changes to the pass.
import { adjust, go, here, notes } from "page/address.js";

const MOST_UNDONE = 100;
/** They belong to one model, and go when another is chosen. */
export const OF_MODEL = { from: null, to: null, changes: null, written: null, chat: null };
const INPUTS = ["text", "context", "image", "audio", "versus", "passage", "target", "labels"];
export const CARRIED = ["model", "other", "tour", ...INPUTS, ...Object.keys(OF_MODEL)];

/** @param {Model} model */
export const readsMedia = ({ kind }) => kind === "image" || kind === "audio";

/** @param {Served} served @param {string | undefined} name */
export const modelNamed = ({ models }, name) => models.find((one) => one.name === name);

/** @param {Model} model */
export function languagesOf({ languages, pair }) {
  /** @param {string} code @param {number} side */
  const known = (code, side) => languages[side].some(([one]) => one === code);
  return pair?.map(
    (usual, side) => [here.from, here.to].find((x, n) => n === side && known(x, n)) ?? usual,
  );
}

/** An address may hold anything, and the server judges the rest. @returns {Change[]} */
export function changesNow() {
  return (here.changes?.split(" ").filter(Boolean) ?? []).map((one) => {
    const [step, place = "", value] = one.split("*");
    return [step, place.split("_").map(Number), Number(value)];
  });
}

/** @param {Change[]} changes */
const spelled = (changes) =>
  changes.map(([step, place, value]) => [step, place.join("_"), value].join("*")).join(" ");

/** Each is a step in the browser's history, so Back undoes it too. @param {Change[]} changes */
export function setChanges(changes) {
  const [before, after] = [here.changes ?? "", spelled(changes)];
  if (after === before) return adjust({});
  const undo = [...(notes.undo ?? []), before].slice(-MOST_UNDONE);
  return go({ ...here, changes: after || null }, { undo });
}

export const canUndo = () => Boolean(notes.undo?.length || here.changes);

/** Takes back the last action. Changes that came with a link go one by one, the last first. */
export function undo() {
  const before = notes.undo?.at(-1) ?? spelled(changesNow().slice(0, -1));
  return go({ ...here, changes: before || null }, { undo: notes.undo?.slice(0, -1) ?? [] });
}

/** @param {Model} model @returns {TraceRequest} */
export const requestFor = (model) => ({
  model: model.name,
  languages: languagesOf(model),
  text: readsMedia(model) ? "" : (here.text ?? model.examples[0]),
  context: model.context === null ? undefined : (here.context ?? model.context),
  file: readsMedia(model) ? here[model.kind] : undefined,
  chat: model.chat && here.chat === "on",
  ...(model.isExample && { target: here.target, labels: here.labels }),
  changes: changesNow(),
});

/** @param {Model} model */
export const secondText = (model) =>
  here.versus ?? here.text ?? model.examples[1] ?? model.examples[0];
