// The models that were trained here, which stay on the disk until they are deleted.
import { go, here, remember } from "page/address.js";
import { digits } from "page/digits.js";
import { button, card, h, hint } from "page/dom.js";
import { OF_MODEL } from "page/request.js";
import { ask, fetchFile } from "page/server.js";

const NO_TEXTS = { text: null, versus: null, passage: null };

/** @param {Score} score */
export function scoreText(score) {
  const measure =
    "chrf" in score
      ? `On pairs that it has not seen, its chrF is ${digits(score.chrf, 1)} of 100.`
      : `Of texts that it has not seen, it labels ${digits(score.accuracy, 1)}% correctly.`;
  return `that of step ${score.step.toLocaleString("en")}. ${measure}`;
}

/** @param {JudgedScore | null} score */
export const hasNotLearnt = (score) => score?.hasLearnt === false;

/** @param {Score} score */
const whyOfNoUse = (score) =>
  "chrf" in score
    ? "That is too low to be of use. It needs more minutes, or more pairs."
    : "That is not clearly better than always giving the commonest label. It needs more minutes, or more examples.";

/** Double quotes do in the shells of all platforms. @param {string} path */
const quoted = (path) => (/^[\w./-]+$/.test(path) ? path : `"${path}"`);

/** @param {Trained} trained @param {() => unknown} deleted */
export function modelParts({ name, title, folder, learning, score, model, trouble }, deleted) {
  if (learning)
    return hint("It is still being trained or saved, by another server or an earlier one.");
  let isDeleting = false; // so that a double click asks once
  async function remove() {
    if (isDeleting || !confirm(`Delete “${title}” for good?\n\n${folder}`)) return;
    isDeleting = true;
    try {
      await ask("delete", { model: name });
      if (here.model === name) remember({ model: null, ...NO_TEXTS, ...OF_MODEL });
    } finally {
      await deleted();
      isDeleting = false;
    }
  }
  const tryIt = () => go({ view: "start", model: name, ...NO_TEXTS, ...OF_MODEL });
  const download = () => fetchFile(`${name}.zip`, "download", { model: name });
  const command = model?.kind === "labels" ? "classify" : "translate";
  return [
    trouble && h("p.card.notice", trouble),
    model && [
      hint(score ? `The model is the run's best, ${scoreText(score)}` : "Its folder has no score."),
      score && hasNotLearnt(score) && h("p.hint.warning", whyOfNoUse(score)),
      h("code.command", `glassformer ${command} -m ${quoted(folder)}`),
    ],
    h(
      ".controls",
      model && [
        button("Try it", tryIt, `try ${name}`),
        button("Download", download, `zip ${name}`),
      ],
      button("Delete", remove, `delete ${name}`),
    ),
  ];
}

/** @param {Trained[]} models @param {string | null} trouble @param {() => unknown} deleted */
export function earlierModels(models, trouble, deleted) {
  const items = models.map((one) => {
    const time = new Date(1000 * one.time).toLocaleString("en-GB", {
      dateStyle: "medium",
      timeStyle: "short",
    });
    return h(
      "li",
      h("p", h("b", h("bdi", one.title)), " ", h("span.hint", time)),
      modelParts(one, deleted),
    );
  });
  return [
    trouble && h("p.card.notice", trouble),
    items.length > 0 && card("Your earlier models", h("ul.trained", items)),
  ];
}
