// The file that was dropped on Train, and the choice of its two columns.
import { button, h, hint, menu, range, toggle } from "page/dom.js";
import { notice } from "page/server.js";

const COLUMNS_SHOWN = 12;

/** A name that the server cannot take for a number, or for two names @param {string} name */
const canStandFor = (name) => /\D/.test(name) && name === name.trim() && !name.includes(",");

export class PairFile {
  /** Whether the first row holds names that the server has not recognised */
  #hasHeader = false;
  #chosen;
  #offered;

  /** @param {File} file @param {ColumnsOffered} offered */
  constructor(file, offered) {
    this.file = file;
    this.#offered = offered;
    const { chosen } = offered;
    this.#chosen = chosen.length > 1 ? [chosen[0], chosen[chosen.length - 1]] : [0, 1];
  }

  /** Whether it has two columns, and there is no doubt about them */
  get isPlain() {
    const { names, rows, chosen, trouble } = this.#offered;
    const used = names.filter((name, n) => name || rows.some((row) => row[n]?.trim()));
    return !trouble && chosen.length === 2 && used.length <= 2;
  }

  /** As the server takes them. Names tell it that their row is a header. */
  get columns() {
    const names = this.#names;
    /** @param {string} name */
    const isClear = (name) => canStandFor(name) && names.indexOf(name) === names.lastIndexOf(name);
    return this.#chosen.map((n) => (isClear(names[n]) ? names[n] : n + 1)).join();
  }

  get #names() {
    return this.#offered.names.map((name, n) => (this.#hasHeader ? this.#firstCell(n) : name));
  }

  /** @param {number} column */
  #firstCell(column) {
    return this.#offered.rows[0]?.[column]?.trim() ?? "";
  }

  /** @param {string[]} sides what each column is for @param {() => unknown} train @param {() => unknown} redraw */
  card(sides, train, redraw) {
    const { names, rows, trouble } = this.#offered;
    const mayHaveHeader =
      !names.some(Boolean) && this.#chosen.some((n) => canStandFor(this.#firstCell(n)));
    this.#hasHeader &&= mayHaveHeader;
    const titles = this.#names.map((name, n) => name || `Column ${n + 1}`);
    const menus = sides.map((name, side) =>
      menu(
        name,
        titles.map((title, n) => [`${n}`, title]),
        `${this.#chosen[side]}`,
        (value) => {
          if (this.#chosen[1 - side] === Number(value)) this.#chosen.reverse();
          this.#chosen[side] = Number(value);
          redraw();
        },
      ),
    );
    const header = toggle("The first row holds the columns' names", this.#hasHeader, (on) => {
      this.#hasHeader = on;
      redraw();
    });
    const table = this.#table(titles, rows.slice(Number(this.#hasHeader)));
    return h(
      "section.card.pair-file",
      h("h1", "The columns of “", h("bdi", this.file.name), "”"),
      trouble && notice(trouble),
      h(".controls", menus, mayHaveHeader && header, button("Train on these", train)),
      rows.length > 0 && table,
    );
  }

  /** @param {string[]} titles @param {string[][]} rows */
  #table(titles, rows) {
    const shown = range(titles.length).filter((n) => n < COLUMNS_SHOWN || this.#chosen.includes(n));
    /** @param {string} tag @param {string[]} cells */
    const line = (tag, cells) =>
      h(
        "tr",
        shown.map((n) =>
          h(tag, { class: this.#chosen.includes(n) && "chosen" }, h("bdi", cells[n])),
        ),
      );
    const body = rows.map((row) => line("td", row));
    return [
      h(
        ".scroll",
        { tabindex: 0, "data-scroll": "columns" },
        h("table.plain", h("thead", line("th", titles)), h("tbody", body)),
      ),
      hint(shown.length < titles.length ? "Its first rows and columns." : "Its first rows."),
    ];
  }
}
