// Choosing a file, or dropping one.
import { h, input } from "page/dom.js";
import { Refusal, showRefusal } from "page/server.js";

/** By its type, which the browser takes from its name. @param {File} file */
export function mediaKind({ type }) {
  if (type.startsWith("image/")) return "image";
  return /^(audio|video)\//.test(type) ? "audio" : null; // Firefox calls an .ogg a video
}

/** @param {File[]} files @param {(file: File) => unknown} take */
async function takeOne(files, take) {
  if (files.length > 1) throw new Refusal(`These are ${files.length} files. Give one at a time.`);
  if (files.length) await take(files[0]);
}

/** @type {WeakMap<Element, (file: File) => unknown>} */
const takers = new WeakMap();

/** While `node` is in the view, it gets a file that is dropped anywhere. @param {HTMLElement} node @param {(file: File) => unknown} take */
export function takingFiles(node, take) {
  takers.set(node, take);
  node.setAttribute("data-takes-files", "");
  return node;
}

/** @param {Part} label @param {string[]} accepted suffixes or types @param {(file: File) => unknown} take */
export function dropZone(label, accepted, take) {
  const chooser = input({ type: "file", accept: accepted.join() || null, "data-key": "file" });
  const zone = h("label.drop", h("span.about", label), h("span.button", "Choose a file"), chooser);
  chooser.addEventListener("change", () => {
    const files = [...(chooser.files ?? [])];
    chooser.value = "";
    takeOne(files, take).catch(showRefusal);
  });
  return takingFiles(zone, take);
}

/**
 * Dropped or pasted files go to the view's zone. Else the browser would leave the page to show them.
 * @param {(file: File) => unknown} takeRest pictures, sounds, and files for which the view has no zone
 */
export function takeFilesAnywhere(takeRest) {
  /** @param {File} file */
  function take(file) {
    const zone = document.querySelector("main [data-takes-files]");
    return ((zone && !mediaKind(file) && takers.get(zone)) || takeRest)(file);
  }
  addEventListener("dragover", (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
  /** @param {Event} event @param {DataTransfer | null} data */
  function from(event, data) {
    if (event.defaultPrevented || !data?.files.length) return;
    event.preventDefault();
    takeOne([...data.files], take).catch(showRefusal);
  }
  addEventListener("drop", (event) => from(event, event.dataTransfer));
  addEventListener("paste", (event) => {
    // Office programs copy a text together with a picture of it.
    const isTyping = event.target instanceof Element && event.target.matches("textarea, input");
    if (!(isTyping && event.clipboardData?.getData("text"))) from(event, event.clipboardData);
  });
}
