// The source of a saved page: the description and the packed arrays in the file itself.
import { element } from "page/dom.js";
import { jsonFrom, numbersFrom } from "page/packed.js";

/** @typedef {{blob: number, width: number} & Omit<Numbers, "values">} Entry */

/** @param {Document} file @returns {Source} */
export function fileSource(file) {
  /** @type {Description & {arrays: Record<string, Entry>, graph: string}} */
  const { arrays, graph, ...description } = JSON.parse(element("#description", file).textContent);
  /** @param {string} name */
  const blobOf = (name) => element(`#blob-${arrays[name].blob}`, file).textContent;

  /** @param {string} name @returns {Promise<Numbers>} */
  async function numbers(name) {
    const { terms } = arrays[name];
    const { shape, decimals, values } = await numbersFrom(arrays[name], blobOf(name));
    if (!terms) return { shape, decimals, values };
    const [width, height, matrices = 1] = shape.toReversed();
    const columns = Array.from({ length: matrices * width }, () => new Map());
    let place = 0;
    (await numbers(`${name}#gaps`)).values.forEach((gap, n) => {
      place += gap;
      columns[Math.floor(place / height)].set(place % height, values[n]);
    });
    return { shape, decimals, values, terms, columns };
  }

  return {
    describe: async () => ({ ...description, ...(await jsonFrom(graph)) }),
    holds: (name) => name in arrays,
    numbers,
    labels: (name) => jsonFrom(blobOf(name)),
  };
}
