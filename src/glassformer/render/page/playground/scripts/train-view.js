// Training a model, and watching it learn. The server holds the run, so a reload finds it again.
import { adjust, here } from "page/address.js";
import { bar, button, card, choice, fill, h, hint, keepingFocus, released } from "page/dom.js";
import { dropZone } from "page/drop.js";
import { ask, upload } from "page/server.js";
import { earlierModels, modelParts, scoreText } from "page/trained.js";
import { runView } from "page/watch.js";

const POLL_MS = 600;
const MINUTES = [1, 3, 10, 30];
/** @type {[string, string][]} */
const TASKS = [
  ["translation", "Translate"],
  ["classify", "Label"],
];
const STATES = {
  running: "is learning",
  stopping: "is stopping",
  finished: "has finished",
  stopped: "was stopped",
  cancelled: "was stopped before it began",
  failed: "failed",
};

/** @param {Progress | null} run */
const isGoing = (run) => run?.state === "running" || run?.state === "stopping";

/** @param {Served} served @param {() => unknown} started */
function starters({ toys, mostBytes }, started) {
  let isStarting = false;
  const minutes = MINUTES.find((one) => `${one}` === here.minutes) ?? MINUTES[1];
  const task = here.task === "classify" ? "classify" : "translation";
  const second = task === "classify" ? "label" : "translation";
  /** @param {string} name @param {File | ""} file */
  async function start(name, file) {
    if (isStarting) return; // the second half of a double click
    isStarting = true;
    try {
      await upload("train", { name, minutes, task }, file, mostBytes);
      await started();
    } finally {
      isStarting = false;
    }
  }
  const tasks = toys.map(([name, title, source, target]) =>
    h("button.toy", h("b", title), hint(source, " → ", target), {
      type: "button",
      "data-key": name,
      onclick: () => start(name, ""),
    }),
  );
  return h(
    ".halves",
    card(
      "A toy task, in about a minute",
      h(".toys", tasks),
      hint("Each model stays on the disk until you delete it."),
    ),
    card(
      "Your own data",
      choice("Learn to", TASKS, task, (next) => adjust({ task: next })),
      dropZone(`Drop a spreadsheet of two columns: a text and its ${second}`, [], (file) =>
        start(file.name, file),
      ),
      choice(
        "Minutes",
        MINUTES.map((n) => [n, n]),
        minutes,
        (n) => adjust({ minutes: n }),
      ),
    ),
  );
}

/** @param {Progress} run @param {Part} model @param {boolean} isOpen */
function statusCard({ title, state, share, score, messages }, model, isOpen) {
  return h(
    "section.card.run",
    h(
      ".controls",
      h("h1", { role: "status" }, "“", h("bdi", title), `” ${STATES[state]}`),
      state === "running" && button("Stop", () => ask("stop")),
    ),
    state === "running" && bar(share),
    model || (score && hint(`The best model so far is ${scoreText(score)}`)),
    state === "failed" && h("p.card.notice", messages.at(-1)),
    messages.length > 0 &&
      h(
        "details",
        { open: isOpen },
        h("summary", "What training says"),
        h("pre", messages.join("\n")),
      ),
  );
}

let timer = 0;

/** @param {Served} served @returns {Promise<View>} */
export async function trainView(served) {
  const [top, status, watching, earlier] = [h(""), h(""), h(".watch"), h("")];
  /** @type {{name: string, kept: number | null, moments: import("page/watch.js").Moment[], grown(): void} | null} */
  let seen = null;
  let [said, stage] = ["", ""];

  async function poll() {
    clearTimeout(timer);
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
        fill(top, !isGoing(run) && starters(served, poll));
        fill(status, run && statusCard(run, model, Boolean(status.querySelector("[open]"))));
        fill(earlier, earlierModels(others, served.trouble, poll));
      });
    }
    said = says;
    clearTimeout(timer);
    if (isGoing(run) || others.some((one) => one.learning)) {
      timer = setTimeout(() => status.isConnected && poll(), POLL_MS);
    }
  }

  await poll();
  return { nodes: [top, status, watching, earlier] };
}
