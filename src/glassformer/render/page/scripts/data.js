// The description of the trace, and its arrays, which are unpacked when first asked for.

export const page = JSON.parse(document.getElementById("description").textContent);
export const { config, lesson } = page;
export const stepNamed = new Map(page.steps.map((step) => [step.name, step]));
export const shownSteps = page.shown.map((name) => stepNamed.get(name));
export const stackNames = ["encoder", "decoder"].filter((stack) => stack in page.stacks);
export const holds = (name) => name in page.arrays;

const unpacked = new Map();

// Resolves to null for what the page does not hold.
export async function load(name) {
  if (!holds(name)) return null;
  if (!unpacked.has(name)) unpacked.set(name, unpack(name, page.arrays[name]));
  return unpacked.get(name);
}

export const loadAll = (names) => Promise.all(names.map(load));

async function unpack(name, { blob, shape, decimals, width, terms }) {
  const bytes = await inflate(document.getElementById(`blob-${blob}`).textContent);
  if (!shape) return JSON.parse(new TextDecoder().decode(bytes));
  const values = numbersOf(bytes, width, decimals);
  if (!terms) return { shape, decimals, values };
  // Only the weights behind each cell's largest terms: a map from row to weight for each column.
  const columns = Array.from({ length: shape[1] }, () => new Map());
  let place = 0;
  (await load(`${name}#gaps`)).values.forEach((gap, n) => {
    place += gap;
    columns[Math.floor(place / shape[0])].set(place % shape[0], values[n]);
  });
  return { shape, decimals, terms, columns };
}

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The inverse of `pack_numbers` in store.py
function numbersOf(planes, width, decimals) {
  const count = planes.length / width;
  const size = width === 8 ? 8 : 4;
  const bytes = new Uint8Array(count * size);
  for (let plane = 0; plane < width; plane++) {
    for (let n = 0; n < count; n++) bytes[n * size + plane] = planes[plane * count + n];
  }
  const codes = new (width === 8 ? Float64Array : Int32Array)(bytes.buffer);
  const [numbers, unit] = [new Float64Array(count), 10 ** decimals];
  for (let n = 0; n < count; n++) {
    numbers[n] = (width === 8 ? codes[n] : (codes[n] >> 1) ^ -(codes[n] & 1)) / unit;
  }
  return numbers;
}

export const isBlank = (value) => Number.isNaN(value) && Boolean(lesson?.exercise);

export function digits(value, decimals) {
  if (Number.isNaN(value)) return isBlank(value) ? "?" : "NaN";
  const size = Number.isFinite(value) ? Math.abs(value).toFixed(decimals) : "∞";
  return value < 0 && Number(size) !== 0 ? `−${size}` : size;
}

// Halves go away from zero, as on a calculator, even where binary fractions fall just short.
export const rounded = (value, decimals) =>
  (Math.sign(value) * Math.round(Math.abs(value) * 10 ** decimals + 1e-7)) / 10 ** decimals;
