// Training a model, and watching it learn. The server holds the run, so a reload finds it again.
import { bar, button, fill, h, hint, keepingFocus, released } from "page/dom.js";
import { takingFiles } from "page/drop.js";
import { ask, notice, Refusal } from "page/server.js";
import { trainChoices } from "page/train-choices.js";
import { earlierModels, hasNotLearnt, modelParts, scoreText } from "page/trained.js";
import { runView } from "page/watch.js";

const POLL_MS = 600;
const IDLE_MS = 4000; // another tab or server may train or delete a model
const STATES = {
  running: "is learning",
  stopping: "is stopping",
  finished: "has finished",
  stopped: "was stopped",
  cancelled: "was stopped before it began",
  failed: "failed",
};
/** In their place, if the model is of no use @type {Record<string, string>} */
const IN_VAIN = {
  finished: "has not learnt the task",
  stopped: "was stopped before it had learnt",
};

/** @param {Progress | null} run */
const isGoing = (run) => run?.state === "running" || run?.state === "stopping";

/** @param {Progress} run @param {Part} model @param {boolean} isOpen */
function statusCard({ title, state, share, score, messages, warnings }, model, isOpen) {
  const outcome = (hasNotLearnt(score) && IN_VAIN[state]) || STATES[state];
  return h(
    "section.card.run",
    h(
      ".controls",
      h("h1", { role: "status" }, "“", h("bdi", title), `” ${outcome}`),
      state === "running" && button("Stop", () => ask("stop")),
    ),
    state === "running" && bar(share),
    model || (score && hint(`The best model so far is ${scoreText(score)}`)),
    state === "failed" && h("p.card.notice", messages.at(-1)),
    warnings.map((one) => h("p.hint.warning", one)),
    messages.length > 0 &&
      h(
        "details",
        { open: isOpen },
        h("summary", "What training says", { "data-key": "messages" }),
        h("pre", messages.join("\n")),
      ),
  );
}

function refuseFile() {
  throw new Refusal("A model is being trained. Stop it first, or wait until it has finished.");
}

/** @param {Served} served @returns {Promise<View>} */
export async function trainView(served) {
  const [top, trouble, status, watching, earlier] = [h(""), h(""), h(""), h(".watch"), h("")];
  const choices = trainChoices(served, poll);
  /** @type {{name: string, kept: number | null, moments: import("page/watch.js").Moment[], grown(): void} | null} */
  let seen = null;
  let [said, stage, timer] = ["", "", 0];
  /** @type {Promise<unknown>} */
  let polled = Promise.resolve();

  /** Whether a model is still learning */
  async function update() {
    const had = seen?.moments.length ?? 0;
    /** @type {Progress | null} */
    const run = await ask("progress", { name: seen?.name ?? "", moments: had });
    const now = `${run?.name} ${run?.state}`;
    // The other views share `served`, so their menus follow.
    if (now !== stage || !isGoing(run)) Object.assign(served, await ask("about"));
    stage = now;
    if (run?.name !== seen?.name || (run?.watched && run.watched.kept !== seen?.kept)) {
      seen = null;
      fill(watching);
    }
    if (run?.watched?.moments.length && seen?.kept === null) {
      seen.moments.splice(had, Infinity, ...run.watched.moments);
      seen.grown();
    } else if (run?.watched?.moments.length && !seen) {
      const { nodes, grown } = runView(run.watched, true);
      seen = { name: run.name, kept: run.watched.kept, moments: run.watched.moments, grown };
      fill(watching, nodes);
    }
    await released;
    const own = served.trained.find((one) => one.name === run?.name);
    const others = served.trained.filter((one) => one !== own);
    const says = JSON.stringify([{ ...run, watched: null }, served.trained]);
    if (says !== said) {
      const model = own && !isGoing(run) && modelParts(own, poll);
      keepingFocus(() => {
        if (isGoing(run)) fill(top, takingFiles(h(""), refuseFile));
        else if (!top.contains(choices)) fill(top, choices);
        top.hidden = isGoing(run);
        fill(status, run && statusCard(run, model, Boolean(status.querySelector("[open]"))));
        fill(earlier, earlierModels(others, served.trouble, poll));
      });
    }
    said = says;
    return isGoing(run) || others.some((one) => one.learning);
  }

  async function updateAndGoOn() {
    let wait = IDLE_MS;
    try {
      if (await update()) wait = POLL_MS;
      fill(trouble);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(trouble, notice(`${error.message} This page keeps asking.`));
      wait = 2 * POLL_MS;
    } finally {
      clearTimeout(timer);
      timer = setTimeout(() => status.isConnected && poll(), wait);
    }
  }

  /** One at a time, so that an older answer never replaces a newer one. */
  function poll() {
    polled = polled.then(updateAndGoOn, updateAndGoOn);
    return polled;
  }

  await poll();
  return { nodes: [trouble, top, status, watching, earlier] };
}
