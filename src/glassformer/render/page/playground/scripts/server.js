// Asking the server.
import { element, fill, h } from "page/dom.js";

export const KEY = "glassformer key";
const MOST_KEPT = 12;

/** The server said no, or could not be reached. */
export class Refusal extends Error {}

/** @param {string} route @param {BodyInit} body */
async function post(route, body) {
  const key = sessionStorage.getItem(KEY);
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  const response = await fetch(`playground/${route}`, { method: "POST", body, headers }).catch(
    () => {
      throw new Refusal("The server does not answer. Is glassformer serve still running?");
    },
  );
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/** @type {Answerer} */
let answer = async (route, request) => (await post(route, JSON.stringify(request))).json();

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
  return (
    await post(`${route}?${new URLSearchParams({ request: JSON.stringify(request) })}`, file)
  ).json();
}

/** @param {string} name @param {Blob} content */
export function download(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} name @param {string} route @param {object} [request] */
export const fetchFile = async (name, route, request = {}) =>
  download(name, await (await post(route, JSON.stringify(request))).blob());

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

/** The command line's flags, by their names here @type {Record<string, string>} */
const FIELDS = { "--versus": "the second text", "--word": "“Word”", "--instead": "“Instead of”" };

/** @param {string} message */
export const notice = (message) =>
  h(
    "p.card.notice",
    { role: "note" },
    message.replace(/--[a-z]+/g, (flag) => FIELDS[flag] ?? flag),
  );

/** What `build` gives, or why the server would not. @template T @param {() => Promise<T>} build */
export async function orNotice(build) {
  try {
    return await build();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return notice(error.message);
  }
}

/** Says what is going on until it is done. @param {string} words @param {() => Promise<unknown>} work */
export async function saying(words, work) {
  const line = h("span", words);
  fill(element("#trouble"));
  element("#working").append(line);
  try {
    await work();
  } finally {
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
