// What the views that ask a question have in common.
import { adjust } from "page/address.js";
import { answerCards } from "page/answer.js";
import { form, h, hint, input } from "page/dom.js";
import { askOnce, notice, orNotice } from "page/server.js";

/**
 * The answer, or why there is none. Only an answer is `saved`.
 * @template {Answer} T
 * @param {string} route @param {{of: TraceRequest}} request @param {(answer: T) => RowActions} [actionsFor]
 * @returns {Promise<View>}
 */
export async function question(route, request, actionsFor) {
  const asked = { ...request, of: { ...request.of, changes: [] } };
  const nodes = await orNotice(async () => {
    const answer = await askOnce(route, asked);
    return [answer.warnings.map(notice), answerCards(answer.explanation, actionsFor?.(answer))];
  });
  return { nodes, saved: nodes instanceof Element ? undefined : { [route]: asked } };
}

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
