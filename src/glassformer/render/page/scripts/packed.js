// Unpacking what store.py packs.

/** @param {{shape: number[], decimals: number, width: number}} entry @param {string} blob @returns {Promise<Numbers>} */
export async function numbersFrom({ shape, decimals, width }, blob) {
  return { shape, decimals, values: numbersOf(await inflate(blob), width, decimals) };
}

/** @param {string} blob */
export const jsonFrom = async (blob) => JSON.parse(new TextDecoder().decode(await inflate(blob)));
/** @type {(blob: string) => Promise<string[]>} */
export const labelsFrom = jsonFrom;

/** @param {string} base64 */
export async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const stream = /** @type {ReadableStream} */ (new Response(bytes).body).pipeThrough(
    new DecompressionStream("deflate"),
  );
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * The inverse of `pack_numbers` in store.py
 * @param {Uint8Array} planes @param {number} width @param {number} decimals
 */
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
