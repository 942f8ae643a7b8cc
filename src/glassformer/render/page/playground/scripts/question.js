// What the views that ask a question have in common.
import { adjust, here } from "page/address.js";
import { answerCards } from "page/answer.js";
import { attentionKinds } from "page/attention.js";
import { choice, form, h, hint, input } from "page/dom.js";
import { askOnce, notice, orNotice } from "page/server.js";

/**
 * @template {Answer} T
 * @param {string} route @param {{of: TraceRequest}} request @param {(answer: T) => RowActions} [actionsFor]
 */
export const question = (route, request, actionsFor) =>
  orNotice(async () => {
    const answer = await askOnce(route, { ...request, of: { ...request.of, changes: [] } });
    return [answer.warnings.map(notice), answerCards(answer.explanation, actionsFor?.(answer))];
  });

/** @param {LiveTrace} trace */
export const untouchedNote = ({ request }) =>
  request.changes.length > 0 && hint("This is about the model without your changes.");

/** Each field is a label, a setting of the address, and its value. @param {string} action @param {string[][]} fields */
export function wordForm(action, fields) {
  const inputs = fields.map(([label, , value]) =>
    input({ type: "text", value, size: 10, "data-key": label }),
  );
  const send = () =>
    adjust(Object.fromEntries(fields.map(([, key], n) => [key, inputs[n].value || null])));
  return form(
    action,
    send,
    fields.map(([label], n) => h("label.field", h("span.name", label), inputs[n])),
  );
}

/** @param {Trace} trace */
export function chosenKind(trace) {
  const kinds = attentionKinds(trace);
  return kinds.find((one) => one.id === here.kind) ?? kinds[kinds.length - 1];
}

/** @param {Trace} trace */
export function kindPicker(trace) {
  const kinds = attentionKinds(trace).map((one) => [one.id, one.title]);
  return (
    kinds.length > 1 && choice("Attention", kinds, chosenKind(trace).id, (kind) => adjust({ kind }))
  );
}
