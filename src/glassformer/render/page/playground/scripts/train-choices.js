// What Train offers to learn: a toy task, or the reader's own file.
import { here, remember } from "page/address.js";
import { card, choice, fill, h, hint, keepingFocus } from "page/dom.js";
import { dropZone } from "page/drop.js";
import { PairFile } from "page/pair-file.js";
import { notice, Refusal, saying, upload } from "page/server.js";

const MINUTES = [1, 3, 10, 30];
/** @type {[string, string][]} */
const TASKS = [
  ["translation", "Translate"],
  ["classify", "Label"],
];

/** It stays for another run, with other columns or more minutes. @type {PairFile | null} */
let dropped = null;
let isStarting = false;

const minutesNow = () => MINUTES.find((one) => `${one}` === here.minutes) ?? MINUTES[1];
const taskNow = () => (here.task === "classify" ? "classify" : "translation");

/** @param {Served} served @param {() => unknown} started */
export function trainChoices({ toys, mostBytes }, started) {
  const node = h(".choices");
  /** Of a file that cannot be used @type {Part} */
  let refusal = null;

  /** @param {string} name @param {File | ""} file @param {string} [columns] */
  async function start(name, file, columns) {
    if (isStarting) return; // the second half of a double click
    isStarting = true;
    try {
      const request = { name, minutes: minutesNow(), task: taskNow(), columns };
      await upload("train", request, file, mostBytes);
      refusal = null;
      draw();
    } finally {
      await started(); // or else another tab's run may be why it was refused
      isStarting = false;
    }
  }

  /** @param {File} file */
  async function take(file) {
    try {
      const request = { name: file.name, task: taskNow() };
      dropped = new PairFile(file, await upload("columns", request, file, mostBytes));
      refusal = null;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const heading = h("h1", "“", h("bdi", file.name), "” cannot be used");
      [dropped, refusal] = [null, h("section.card.run", heading, notice(error.message))];
    }
    draw();
    if (dropped?.isPlain) await start(file.name, file);
    else node.lastElementChild?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Settings} settings */
  function set(settings) {
    remember(settings);
    draw();
  }

  function draw() {
    const [pairs, second] = [dropped, taskNow() === "classify" ? "Label" : "Translation"];
    const tasks = toys.map(([name, title, source, target]) =>
      h("button.toy", h("b", title), hint(source, " → ", target), {
        type: "button",
        "data-key": name,
        onclick: () => start(name, ""),
      }),
    );
    const toy = card(
      "A toy task, in about a minute",
      h(".toys", tasks),
      hint("Each model stays on the disk until you delete it."),
    );
    const own = card(
      "Your own data",
      choice("Learn to", TASKS, taskNow(), (task) => set({ task })),
      choice(
        "Minutes",
        MINUTES.map((n) => [n, n]),
        minutesNow(),
        (minutes) => set({ minutes }),
      ),
      dropZone(
        `Drop a spreadsheet with a text and its ${second.toLowerCase()} in each row`,
        [],
        (file) => saying(`Reading “${file.name}”…`, () => take(file)),
      ),
    );
    const columns = pairs?.card(
      ["Text", second],
      () => start(pairs.file.name, pairs.file, pairs.columns),
      draw,
    );
    keepingFocus(() => fill(node, h(".halves", toy, own), refusal, columns));
  }

  draw();
  return node;
}
