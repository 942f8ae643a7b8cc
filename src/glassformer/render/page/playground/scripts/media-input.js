// A picture or a sound in place of a text. The server keeps the file, and the address its token.
import { go, here } from "page/address.js";
import { h, hint } from "page/dom.js";
import { dropZone, mediaKind } from "page/drop.js";
import { modelNamed, OF_MODEL, readsMedia } from "page/request.js";
import { Refusal, saying, upload } from "page/server.js";

/** @type {Record<string, {noun: string, title: string, formats: string, example: string}>} */
const MEDIA = {
  image: {
    noun: "picture",
    title: "Picture",
    formats: "JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PPM",
    example: "google/vit-base-patch16-224",
  },
  audio: {
    noun: "sound",
    title: "Sound",
    formats: "WAV, FLAC, OGG or MP3",
    example: "openai/whisper-tiny",
  },
};
const OTHER_MODES = ["translate", "write", "train"];

/** The chosen model if it can, or else the first that can. @param {Served} served @param {File} file */
function modelFor(served, file) {
  const [kind, chosen] = [mediaKind(file), modelNamed(served, here.model) ?? served.models[0]];
  // A file of no known type may be a picture all the same. The server looks inside it.
  if (kind ? chosen.kind === kind : readsMedia(chosen)) return chosen;
  if (!kind) {
    throw new Refusal(
      `“${file.name}” is no picture or sound. A document goes in the box in Translate, and a file of pairs in Train.`,
    );
  }
  const found = served.models.find((one) => one.kind === kind);
  if (found) return found;
  const { noun, example } = MEDIA[kind];
  throw new Refusal(
    `“${file.name}” is a ${noun}, and no model here reads one. Start the server with one that does:\nglassformer serve -m ${example}`,
  );
}

/** Of the files given so far, how many there are, and which of them is shown */
let [given, shown] = [0, 0];

/** The page changes only once the model has read the file. @param {Served} served @param {File} file */
export async function takeMedia(served, file) {
  const [model, number] = [modelFor(served, file), ++given];
  await saying(`Reading “${file.name}”…`, async () => {
    const request = { model: model.name, name: file.name };
    const token = await upload("upload", request, file, served.mostMediaBytes);
    if (number < shown) return;
    shown = number;
    const chosen = modelNamed(served, here.model) ?? served.models[0];
    const stays = chosen.name === model.name && !OTHER_MODES.includes(here.view);
    const place = stays ? here : { view: "start", ...OF_MODEL };
    await go({ ...place, model: model.name, [model.kind]: token });
  });
}

/** @param {Served} served @param {Model} model @param {Part} label */
const zone = (served, model, label) =>
  dropZone(label, [`${model.kind}/*`], (file) => takeMedia(served, file));

/** What a model of pictures or sounds opens on. @param {Served} served @param {Model} model */
export function firstDrop(served, model) {
  const { noun, formats } = MEDIA[model.kind];
  const length = model.seconds ? `${model.seconds} seconds of speech and ` : "";
  const label = [
    h("h1", `Drop a ${noun} here`),
    h("p", "Or paste one. Then you see every number that ", model.name, " computes from it."),
    hint(`${formats}, up to ${length}${served.mostMediaBytes >> 20} MB.`),
    hint("The server keeps the file in its memory, and writes it nowhere."),
  ];
  return h(".first-drop", zone(served, model, label));
}

/** In place of the box for typing. @param {Served} served @param {Model} model @param {string} [name] */
export function fileLine(served, model, name) {
  const label = [name && h("bdi.text", name), "Drop or paste another"];
  return [h("h2", MEDIA[model.kind].title), zone(served, model, label)];
}
