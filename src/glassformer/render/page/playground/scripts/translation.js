// A translation that arrives a part at a time: its progress, and the way from doubt to doubt.
import { bar, button, fill, h, hint, keepingFocus, released } from "page/dom.js";
import { passageView } from "page/passage.js";
import { notice, Refusal } from "page/server.js";

const AT_ONE_GO = 200; // passages

/** It keeps its card, so that a view which is drawn again finds it as it was. */
export class Translation {
  /** @type {Passage[]} */
  passages = [];
  /** @type {TranslatedPart | undefined} */
  latest;
  /** Why it cannot go on */
  trouble = "";
  #askFrom;
  #extras;
  #isWanted = false;
  /** @type {Promise<void> | null} */
  #asking = null;
  #shown = AT_ONE_GO;
  /** The nodes of each doubt that is drawn @type {Element[][]} */
  #marks = [];
  #doubt = -1;
  #head = h(".about");
  #controls = h(".controls");
  #list = h(".passages");
  #foot = h(".controls");
  card = h("section.card.translation", this.#head, this.#controls, this.#list, this.#foot);

  /**
   * @param {(start: number) => Promise<TranslatedPart>} askFrom
   * @param {() => {head: Part, controls?: Part, foot?: Part}} extras
   */
  constructor(askFrom, extras) {
    this.#askFrom = askFrom;
    this.#extras = extras;
  }

  get isDone() {
    return !!this.latest && this.latest.next >= this.latest.total;
  }

  /** Settles once the next part has come, or has failed to. */
  goOn() {
    [this.#isWanted, this.trouble] = [true, ""];
    if (!this.isDone) this.#asking ??= this.#takePart();
    this.draw();
    return this.#asking;
  }

  stop() {
    this.#isWanted = false;
    this.draw();
  }

  async #takePart() {
    try {
      this.latest = await this.#askFrom(this.latest?.next ?? 0);
      this.passages.push(...this.latest.passages);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      [this.#isWanted, this.trouble] = [false, error.message];
    } finally {
      this.#asking = null;
    }
    if (this.#isWanted && !this.isDone) this.#asking = this.#takePart();
    if (this.#list.isConnected) await released;
    this.draw();
  }

  draw() {
    for (const passage of this.passages.slice(this.#list.children.length, this.#shown)) {
      this.#append(passage);
    }
    const more = () => {
      this.#shown += AT_ONE_GO;
      this.draw();
    };
    const { head, controls, foot } = this.#extras();
    keepingFocus(() => {
      fill(this.#head, head, this.trouble && notice(this.trouble));
      fill(this.#controls, !this.isDone && this.#progress(), controls, this.#doubts());
      const hasMore = this.passages.length > this.#shown;
      const label = `Show more than the first ${this.#shown}`;
      fill(this.#foot, hasMore && button(label, more, this.#key("more")), foot);
    });
  }

  /** @param {Passage} passage */
  #append(passage) {
    const { node, marks } = passageView(passage);
    this.#list.append(node);
    this.#marks.push(...marks);
  }

  #progress() {
    const share = this.latest ? this.latest.next / this.latest.total : 0;
    const label = this.#isWanted ? "Stop" : this.trouble ? "Try again" : "Go on";
    /** The second half of a double click would undo the first. @param {Event} event */
    const onclick = (event) => {
      if (event instanceof MouseEvent && event.detail > 1) return;
      if (this.#isWanted) this.stop();
      else this.goOn();
    };
    return [
      h("button.button", label, { type: "button", "data-key": this.#key("go"), onclick }),
      (this.latest || this.#isWanted) &&
        h(".progress", bar(share), hint(`${Math.floor(100 * share)}% translated`)),
    ];
  }

  #doubts() {
    const count = this.passages.reduce((total, one) => total + one.doubts.length, 0);
    // A lone passage is in sight, with its doubts.
    if (!count || (count === 1 && this.passages.length === 1)) return null;
    /** @param {number} by */
    const move = (by) => this.#showDoubt((Math.max(this.#doubt + by, -1) + count) % count);
    return h(
      ".doubts",
      button("Next doubt", () => move(1), this.#key("next")),
      button("Previous", () => move(-1), this.#key("previous")),
      h("span.hint", this.#doubt < 0 ? `${count} in all` : `${this.#doubt + 1} of ${count}`),
    );
  }

  /** @param {number} index */
  #showDoubt(index) {
    while (index >= this.#marks.length) {
      this.#shown += AT_ONE_GO;
      this.draw();
    }
    for (const node of this.#marks[this.#doubt] ?? []) node.removeAttribute("aria-current");
    for (const node of this.#marks[index]) node.setAttribute("aria-current", "true");
    this.#doubt = index;
    this.draw();
    this.#marks[index][0].scrollIntoView({ block: "center" });
  }

  static #made = 0;
  #number = Translation.#made++;
  /** A text and a document have the same buttons. @param {string} name */
  #key(name) {
    return `${name} ${this.#number}`;
  }
}
