// Building elements. Strings only ever become text nodes, so a user's text stays text.

/** Down and to the right, by key @type {Record<string, number[]>} */
export const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** `spec` is a tag and classes, as in "p.hint". @param {string} spec @param {Part[]} parts */
export function h(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  return dressed(document.createElement(tag || "div"), classes, parts);
}

/** As `h`, for a drawing. @param {string} spec @param {Part[]} parts */
export function svg(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  return dressed(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/** @template {Element} T @param {T} node @param {string[]} classes @param {Part[]} parts */
function dressed(node, classes, parts) {
  if (classes.length) node.classList.add(...classes);
  for (const part of parts) {
    if (part === null || part === undefined || part === false) continue;
    if (Array.isArray(part)) dressed(node, [], part);
    else if (part instanceof Node) node.append(part);
    else if (typeof part === "object") setAttributes(node, part);
    else node.append(String(part));
  }
  return node;
}

/** @param {Element} node @param {Attributes} attributes */
function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, String(value));
  }
}

/** @param {Part[]} parts */
export const input = (...parts) => dressed(document.createElement("input"), [], parts);

/** @param {string[]} classes @param {number} width @param {number} height */
export function canvasAndPen(classes, width, height) {
  const attributes = { width, height, "aria-hidden": "true" };
  const canvas = dressed(document.createElement("canvas"), classes, [attributes]);
  return { canvas, pen: /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")) };
}

/** One that is known to be there. @param {string} selector @param {ParentNode} [within] */
export function element(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`The page has no ${selector}.`);
  return found;
}

/** @param {Element} node @param {Part[]} parts */
export const fill = (node, ...parts) => node.replaceChildren(...h("", parts).childNodes);
/** @param {number} count @param {number} [from] */
export const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);
/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, one) => total + one, 0);
/** @param {string} text */
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
/** @param {number} count @param {string} noun */
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : `${noun.replace(/ry$/, "rie").replace(/ch$/, "che")}s`}`;

/**
 * The whole number in `text` if it is below `count`, and otherwise `fallback`.
 * @template T @param {string | undefined} text @param {number} count @param {T} fallback
 */
export const indexIn = (text, count, fallback) =>
  /^\d+$/.test(text ?? "") && Number(text) < count ? Number(text) : fallback;

/**
 * A token as the vocabulary spells it, with its mark for a space set back.
 * @param {string} label
 */
export function tokenText(label) {
  const [, mark, rest] = /^(▁|Ġ|##)(.+)$/su.exec(label) ?? [label, "", label];
  return h("bdi.token", mark && h("span.mark", mark), rest);
}

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

/** Tokens side by side run the way that their text does. [CLS] and </s> have no say. @param {string[]} tokens */
export function directionOf(tokens) {
  const words = tokens.filter((token) => /^[^<[]*\p{L}/u.test(token));
  const count = words.filter((token) => RIGHT_TO_LEFT.test(token)).length;
  return { dir: 2 * count > words.length ? "rtl" : "ltr" };
}

/** "W_Q" with a subscript. @param {string} text */
export function symbol(text) {
  const [base, below] = text.split("_");
  return h("span.symbol", h("i", base), below && h("sub", below));
}

/** @param {string} heading @param {Part[]} parts */
export const card = (heading, ...parts) => h("section.card", h("h2", heading), parts);
/** @param {Part[]} parts */
export const hint = (...parts) => h("p.hint", parts);

/**
 * One of several options, each [value, label]. `data-key` lets the focus outlast a redraw.
 * @template {string | number} T
 * @param {string} name @param {T[][]} options @param {T} current @param {(value: T) => void} choose
 * @param {string} [key] tells two of one name apart
 */
export function choice(name, options, current, choose, key = name) {
  const buttons = options.map(([value, ...label]) =>
    h("button", label, {
      type: "button",
      "aria-pressed": String(value === current),
      "data-key": `${key}:${value}`,
      onclick: () => choose(value),
    }),
  );
  return h(".choice", { role: "group", "aria-label": name }, h("span.name", name), buttons);
}

/**
 * As `choice`, for many options or long ones.
 * @param {string} name @param {string[][]} options @param {string | undefined} current
 * @param {(value: string) => unknown} choose
 */
export function menu(name, options, current, choose) {
  const items = options.map(([value, label]) =>
    h("option", label, { value, selected: value === current }),
  );
  const select = dressed(document.createElement("select"), [], [{ "data-key": name }, items]);
  select.addEventListener("change", () => choose(select.value));
  return h("label.field", h("span.name", name), select);
}

/** @param {string} label @param {() => unknown} act @param {string} [key] */
export const button = (label, act, key = label) =>
  h("button.button", label, { type: "button", "data-key": key, onclick: act });

/** @param {string} label of its button @param {() => unknown} send @param {Part[]} fields */
export function form(label, send, ...fields) {
  const node = h("form", fields, h("button.button", label, { "data-key": label }));
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  return node;
}

/** @param {string} label @param {boolean} on @param {(on: boolean) => void} change */
export function toggle(label, on, change) {
  const box = input({ type: "checkbox", checked: on, "data-key": label });
  box.addEventListener("change", () => change(box.checked));
  return h("label.toggle", box, label);
}

/** @param {number} share */
export const bar = (share) =>
  h("span.bar", h("span", { style: `width:${100 * clamp(share || 0, 0, 1)}%` }));

/**
 * Gives the focus back to what has the same `data-key`, and the scroll to the same `data-scroll`.
 * @param {() => void} redraw
 */
export function keepingFocus(redraw) {
  /** @param {string} name */
  const byName = (name) =>
    new Map(
      [...document.querySelectorAll(`[${name}]`)].map((one) => [one.getAttribute(name), one]),
    );
  const focused = document.activeElement?.getAttribute("data-key");
  const scrolled = [...byName("data-scroll")].map(([key, one]) => ({
    key,
    top: one.scrollTop,
    left: one.scrollLeft,
  }));
  redraw();
  const scrolls = byName("data-scroll");
  for (const { key, ...place } of scrolled) scrolls.get(key)?.scrollTo(place);
  const again = focused && byName("data-key").get(focused);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** Scrolls `box`, and not the page, until `node` shows. @param {Element} box @param {Element | null} node */
export function reveal(box, node) {
  if (!node) return;
  const [outer, inner] = [box.getBoundingClientRect(), node.getBoundingClientRect()];
  const labels = box.querySelector("tbody th")?.clientWidth ?? 0; // they stay, over the cells
  const [left, right] = getComputedStyle(box).direction === "rtl" ? [0, labels] : [labels, 0];
  box.scrollBy(
    Math.min(0, inner.left - outer.left - left) || Math.max(0, inner.right - outer.right + right),
    Math.min(0, inner.top - outer.top) || Math.max(0, inner.bottom - outer.bottom),
  );
}

const LONGEST_PRESS = 2000; // milliseconds; a menu that opens may swallow the release
/** A click is lost if its button is redrawn while it is down, so what redraws by itself awaits this. */
export let released = Promise.resolve();
for (const [down, up] of Object.entries({ pointerdown: "pointerup", keydown: "keyup" })) {
  addEventListener(down, () => {
    released = new Promise((done) => {
      addEventListener(up, () => setTimeout(done), { once: true });
      setTimeout(done, LONGEST_PRESS);
    });
  });
}
