// Two texts, or two models, side by side.
import { adjust, here } from "page/address.js";
import { hint, menu } from "page/dom.js";
import { liveTrace } from "page/live-source.js";
import { readsMedia, requestFor, secondText } from "page/request.js";
import { orNotice } from "page/server.js";
import { sideBySide } from "page/side-by-side.js";

/** @param {LiveTrace} trace */
const sideOf = (trace) => ({
  trace,
  model: trace.model.name,
  text: trace.request.context ? trace.request.text : trace.about.text,
});

/** @param {Served} served @param {LiveTrace} trace @returns {Promise<View>} */
export async function compareView(served, trace) {
  const models = served.models.filter((one) => !readsMedia(one));
  const other = models.find((one) => one.name === here.other) ?? trace.model;
  const request = { ...requestFor(other), text: secondText(trace.model), changes: [] };
  const second = await orNotice(async () => sideOf(await liveTrace(other, request)));
  const names = models.map(({ name }) => [name, name]);
  const picker =
    names.length > 1 && menu("Second model", names, other.name, (name) => adjust({ other: name }));
  const more =
    names.length === 1 &&
    !served.lacks &&
    hint(
      "To compare two models, start with both: glassformer serve -m starter -m google-t5/t5-small",
    );
  return {
    nodes: [await sideBySide(sideOf(trace), second, picker), more],
    saved: second instanceof Element ? {} : { second: request },
  };
}
