// Building elements. Strings only ever become text nodes, so a user's text stays text.

export function h(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const node = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes);
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part.constructor === Object) setAttributes(node, part);
    else node.append(part);
  }
  return node;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
}

export const fill = (node, ...parts) => node.replaceChildren(...h("", parts).childNodes);
export const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const sum = (numbers) => numbers.reduce((total, one) => total + one, 0);
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : `${noun.replace(/ry$/, "rie")}s`}`;

// The whole number in `text` if it is below `count`, and otherwise `fallback`.
export const indexIn = (text, count, fallback = 0) =>
  /^\d+$/.test(text ?? "") && Number(text) < count ? Number(text) : fallback;

// A token as the vocabulary spells it, with its mark for a space set back.
export function tokenText(label) {
  const [, mark, rest] = /^(▁|Ġ|##)(.+)$/su.exec(label) ?? [label, "", label];
  return h("bdi.token", mark && h("span.mark", mark), rest);
}

// "W_Q" with a subscript
export function symbol(text) {
  const [base, below] = text.split("_");
  return h("span.symbol", h("i", base), below && h("sub", below));
}

export const card = (heading, ...parts) => h("section.card", h("h2", heading), parts);
export const hint = (...parts) => h("p.hint", parts);

// One of several options, each [value, label]. `data-key` lets the focus outlast a redraw.
export function choice(name, options, current, choose) {
  const buttons = options.map(([value, ...label]) =>
    h("button", label, {
      type: "button",
      "aria-pressed": String(value === current),
      "data-key": `${name}:${value}`,
      onclick: () => choose(value),
    }),
  );
  return h(".choice", { role: "group", "aria-label": name }, h("span.name", name), buttons);
}

export function toggle(label, on, change) {
  const box = h("input", { type: "checkbox", checked: on, "data-key": label });
  box.addEventListener("change", () => change(box.checked));
  return h("label.toggle", box, label);
}

export const bar = (share) =>
  h("span.bar", h("span", { style: `width:${100 * clamp(share || 0, 0, 1)}%` }));
