// The document in Translate. It stays, with the model that it was given to, until it is closed.
import { adjust } from "page/address.js";
import { button, counted, h, toggle } from "page/dom.js";
import { ask, download, notice, saying, upload } from "page/server.js";
import { Translation } from "page/translation.js";

const KEPT = "glassformer document"; // for a reload, as the server still has the file

/** @typedef {{model: string, languages?: string[]}} Direction */
/** @type {Translation | null} */
let open = null;
/** @type {Direction | undefined} */
let chosen;
let given = 0;

/** @param {DocumentRequest | null} request */
function begin(request) {
  open?.stop();
  sessionStorage.setItem(KEPT, JSON.stringify(request));
  open = request && translationOf(request);
  open?.goOn();
}

/** @param {DocumentRequest | null} request */
function change(request) {
  begin(request);
  return adjust({});
}

/** @param {boolean | null | undefined} joins @param {string} what @param {(on: boolean) => void} set */
export const joinsToggle = (joins, what, set) =>
  typeof joins === "boolean" && toggle(`Join the ${what}'s lines into paragraphs`, joins, set);

/** @param {DocumentRequest} request */
function translationOf(request) {
  /** @type {HTMLElement | undefined} */
  let warnings;
  /** @type {Translation} */
  const translation = new Translation(
    (start) => ask("passages", { ...request, start }),
    () => {
      const { file, joins, warnings: said = [] } = translation.latest ?? {};
      if (said.length) {
        warnings ??= h("details", h("summary", counted(said.length, "warning")), said.map(notice));
      }
      const save = () => {
        const bytes = Uint8Array.from(atob(file ?? ""), (letter) => letter.charCodeAt(0));
        download(request.name.replace(/(\.[^.]*)?$/, ".translated$1"), new Blob([bytes]));
      };
      const isEmpty = translation.isDone && !translation.passages.length;
      return {
        head: [
          heading(request),
          isEmpty && notice("It has no text to translate."),
          joinsToggle(joins, "document", (on) => change({ ...request, joins: on })),
          warnings,
        ],
        controls: translation.isDone && button("Save the translation", save),
      };
    },
  );
  translation.card.classList.add("document");
  return translation;
}

/** One that is refused leaves the earlier document as it is. @param {File} file @param {Direction} direction @param {number} most */
export function takeDocument(file, direction, most) {
  const number = ++given;
  return saying(`Reading “${file.name}”…`, async () => {
    const token = await upload("document", { name: file.name }, file, most);
    if (number < given) return;
    await change({ ...direction, name: file.name, file: token });
    open?.card.scrollIntoView({ block: "nearest" });
  });
}

/** @param {Direction} direction */
const named = ({ model, languages }) =>
  languages && languages[0] !== "src" ? `${model} (${languages.join(" → ")})` : model;

/** @param {DocumentRequest} request */
function heading(request) {
  const other = chosen && named(chosen) !== named(request) && named(chosen);
  return [
    h(
      ".card-head",
      h("h2", "The document"),
      button("Close", () => change(null)),
    ),
    h(
      ".controls",
      h("p", h("b", h("bdi", request.name)), " ", h("span.hint", `by ${named(request)}`)),
      other && button(`Translate it with ${other}`, () => change({ ...request, ...chosen })),
    ),
  ];
}

/** @param {Direction} direction as the menus have it */
export function documentCard(direction) {
  chosen = direction;
  if (!open) begin(JSON.parse(sessionStorage.getItem(KEPT) ?? "null"));
  if (open?.trouble) open.goOn();
  open?.draw();
  return open?.card;
}
