// Saving what is on the screen as a page that needs no server.
import { here } from "page/address.js";
import { button } from "page/dom.js";
import { changeName } from "page/editor.js";
import { stepsOnScreen } from "page/live-source.js";
import { CARRIED } from "page/request.js";
import { fetchFile, saying } from "page/server.js";

let isSaving = false; // so that a double click makes one file

/** @param {LiveTrace} trace @param {View} view @param {boolean} backward */
export function saveButton({ request, table }, view, backward) {
  async function save() {
    if (isSaving) return;
    // The rest of the address says which pass it is, and the file holds just one.
    const settings = Object.entries(here).filter(([key]) => !CARRIED.includes(key));
    const place = { ...Object.fromEntries(settings), view: here.view || "start" };
    const changeNames = request.changes.map((one) => changeName(one, table));
    const asked = {
      of: request,
      names: stepsOnScreen(),
      backward,
      place,
      changeNames,
      ...view.saved,
    };
    isSaving = true;
    try {
      await saying("Making the page…", () => fetchFile(`${place.view}.html`, "save", asked));
    } finally {
      isSaving = false;
    }
  }
  return button("Save as a page", save);
}
