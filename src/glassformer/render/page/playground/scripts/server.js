// Asking the server.
import { adjust } from "page/address.js";
import { button, element, fill, form, h, input } from "page/dom.js";

export const KEY = "glassformer key";
const MOST_KEPT = 12;

/** The server said no, or could not be reached. */
export class Refusal extends Error {}
/** It is no fault of the request, so the same one may work later. */
export class Failure extends Refusal {}
class KeyNeeded extends Refusal {}

/** A proxy's error is no JSON. @param {Response} response */
async function refusalIn(response) {
  const { status } = response;
  const said = await response.json().then(
    (body) => body?.error,
    () => null,
  );
  if (typeof said !== "string") return new Failure(`The server answered with error ${status}.`);
  if (/^(This server needs an|The) API key/.test(said)) return new KeyNeeded(said);
  return status >= 500 || [408, 429].includes(status) ? new Failure(said) : new Refusal(said);
}

/** @template T @param {string} route @param {BodyInit} body @param {(response: Response) => Promise<T>} read */
async function post(route, body, read) {
  const key = sessionStorage.getItem(KEY);
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  const response = await fetch(`playground/${route}`, { method: "POST", body, headers }).catch(
    () => {
      throw new Failure("The server does not answer. Is glassformer serve still running?");
    },
  );
  if (!response.ok) throw await refusalIn(response);
  return read(response).catch(() => {
    throw new Failure("The server's answer was cut short, or cannot be read.");
  });
}

/** @param {Response} response */
const asJson = (response) => response.json();

/** @type {Answerer} */
let answer = (route, request) => post(route, JSON.stringify(request), asJson);

/** A live page has no server: a worker answers in its place. @param {Answerer} other */
export function answerWith(other) {
  answer = other;
}

/** @param {string} route @param {object} [request] */
export const ask = (route, request = {}) => answer(route, request);

/** @param {File} file @param {number} most */
async function requireReadable(file, most) {
  if (file.size > most) throw new Refusal(`“${file.name}” is larger than ${most >> 20} MB.`);
  const start = await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => null);
  if (!start) throw new Refusal(`“${file.name}” cannot be read. Is it a folder?`);
  if (!file.size) throw new Refusal(`“${file.name}” is empty.`);
}

/** @param {string} route @param {object} request @param {File | ""} file @param {number} most */
export async function upload(route, request, file, most) {
  if (file) await requireReadable(file, most);
  return post(
    `${route}?${new URLSearchParams({ request: JSON.stringify(request) })}`,
    file,
    asJson,
  );
}

/** @param {string} name @param {Blob} content */
export function download(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} name @param {string} route @param {object} [request] */
export const fetchFile = async (name, route, request = {}) =>
  download(name, await post(route, JSON.stringify(request), (response) => response.blob()));

/** Keeps the latest few results, so that a redraw asks for nothing. */
export function latestFew() {
  const kept = new Map();
  /** @template T @param {unknown} of @param {() => Promise<T>} make @returns {Promise<T>} */
  return (of, make) => {
    const key = JSON.stringify(of);
    const found = kept.get(key) ?? make();
    kept.delete(key);
    kept.set(key, found);
    found.catch(() => kept.delete(key));
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
    return found;
  };
}

const answers = latestFew();
/** @param {string} route @param {object} request */
export const askOnce = (route, request) => answers([route, request], () => ask(route, request));

/** @param {string} message */
export const notice = (message) => h("p.card.notice", { role: "note" }, message);

function keyForm() {
  const field = input({ type: "password", required: true, pattern: "[ -~]+", "data-key": "key" });
  const send = () => {
    sessionStorage.setItem(KEY, field.value);
    adjust({});
  };
  return form("Go on", send, h("label.field", h("span.name", "Its API key"), field));
}

/** With the way on, if there is one. @param {Refusal} error */
export const noticeOf = (error) =>
  h(
    ".card.notice",
    { role: "note" },
    error.message,
    error instanceof Failure &&
      h(
        ".controls",
        button("Try again", () => adjust({})),
      ),
    error instanceof KeyNeeded && keyForm(),
  );

/** What `build` gives, or why the server would not. @template T @param {() => Promise<T>} build */
export async function orNotice(build) {
  try {
    return await build();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return noticeOf(error);
  }
}

/** Says what is going on until it is done. @param {string} words @param {() => Promise<unknown>} work */
export async function saying(words, work) {
  const [seconds, began] = [h("span", { "aria-hidden": "true" }), Date.now()];
  const line = h("span", words, seconds, h("progress", { "aria-hidden": "true" }));
  const timer = setInterval(
    () => fill(seconds, ` ${Math.round((Date.now() - began) / 1000)} s`),
    1000,
  );
  fill(element("#trouble"));
  element("#working").append(line);
  try {
    await work();
  } finally {
    clearInterval(timer);
    line.remove();
  }
}

/** Above the view, until the next key or click. Any other error is thrown again. @param {unknown} error */
export function showRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  fill(element("#trouble"), error.message);
  element("#trouble").scrollIntoView({ block: "nearest" });
}

/** Those that no view has a place for. */
export function showRefusals() {
  addEventListener("unhandledrejection", (event) => {
    if (!(event.reason instanceof Refusal)) return;
    event.preventDefault();
    showRefusal(event.reason);
  });
  for (const kind of ["click", "input"]) addEventListener(kind, () => fill(element("#trouble")));
}
