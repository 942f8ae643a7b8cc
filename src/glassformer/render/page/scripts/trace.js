// What every view is handed: the description of one pass, and its arrays when they are asked for.
import { sectionsOf } from "page/outline.js";
import { byName, StepTable } from "page/step-table.js";

export class Trace {
  #source;
  /** @type {Map<string, Promise<Numbers>>} */
  #numbers = new Map();
  /** @type {Map<string, Promise<string[]>>} */
  #labels = new Map();

  /** @param {Source} source @param {Description} about @param {Editor} [editor] */
  constructor(source, about, editor) {
    this.#source = source;
    this.editor = editor;
    this.about = about;
    this.config = about.config;
    this.lesson = about.lesson;
    this.isAnswerKey =
      !about.lesson?.exercise && Object.keys(about.lesson?.questions ?? {}).length > 0;
    this.stacks = about.stacks;
    this.stackNames = /** @type {StackName[]} */ (["encoder", "decoder"]).filter(
      (stack) => stack in about.stacks,
    );
    this.table = new StepTable(about);
    /** The gradients too */
    this.steps = { ...this.table.steps, ...byName(about.backward?.steps ?? []) };
    this.operations = { ...about.operations, ...about.backward?.operations };
    /** @param {string[]} names @returns {Walk} */
    const walk = (names) => {
      const steps = names.map((name) => this.steps[name]);
      return { steps, sections: sectionsOf(steps) };
    };
    this.forward = walk(about.shown);
    this.backward = walk(about.backward?.shown ?? []);
  }

  /** @param {Step} step */
  walkOf(step) {
    return step.of ? this.backward : this.forward;
  }

  /** Whether it is the gradient of a weight. @param {Step} step */
  isWeight({ of = "" }) {
    return of in this.table.parameters;
  }

  /** Whether a step can be opened. @param {string} name */
  shows(name) {
    return [this.about, this.about.backward].some((one) => one?.shown.includes(name));
  }

  /** @param {string} name */
  holds(name) {
    return this.#source.holds(name);
  }

  /** @param {StackName} stack */
  depthOf(stack) {
    return this.config[`${stack}_layers`];
  }

  /** @param {string} name */
  numbers(name) {
    return once(this.#numbers, name, () => this.#source.numbers(name));
  }

  /** @param {string} name */
  async numbersIfHeld(name) {
    return this.holds(name) ? this.numbers(name) : null;
  }

  /** @param {string} name */
  async labelsIfHeld(name) {
    return this.holds(name) ? once(this.#labels, name, () => this.#source.labels(name)) : null;
  }
}

/**
 * A failure is not kept, so the next call tries again.
 * @template K, T
 * @param {Pick<Map<K, Promise<T>>, "get" | "delete"> & {set(key: K, value: Promise<T>): unknown}} kept
 * @param {K} key @param {() => Promise<T>} make
 */
export function once(kept, key, make) {
  const known = kept.get(key);
  if (known) return known;
  const made = make();
  kept.set(key, made);
  made.catch(() => kept.delete(key));
  return made;
}
