// The logit lens. The graph has no way in at its output head, but any step can be replaced:
// so a pass in which an earlier layer's output stands for the last one's reads that layer.
import { highest, InputError, rowsOf } from "page/tensors.js";

/** @typedef {import("page/pass.js").Pass} Pass */

/** The column of a label, or of a word's first token. @param {Pass} pass @param {string} word */
function columnOf({ model, columns }, word) {
  const whole = [`▁${word}`, word].map((one) => columns.indexOf(one)).find((at) => at >= 0);
  if (whole !== undefined) return whole;
  const { labels } = model.facts.about;
  if (labels.length) throw new InputError(`The labels are: ${labels.join(", ")}.`);
  const [first] = model.target.encode(` ${word}`).filter((id) => columns[id] !== "▁");
  if (first === undefined || first === model.target.unknown) {
    throw new InputError(`The model's vocabulary has no token for “${word}”.`);
  }
  return first;
}

/** @param {Pass} pass @param {string | undefined} word @returns {Promise<Explanation>} */
export async function lensOf(pass, word) {
  const [{ model, input, columns }, about] = [pass, pass.describe()];
  const step = about.predictions?.step ?? "logits";
  const [, ...streams] = model.table.streams(model.last);
  const followed = word?.trim() ? columnOf(pass, word.trim()) : null;
  const layers = [];
  for (const { name } of streams) {
    const edits = { [streams[streams.length - 1].name]: pass.steps[name] };
    layers.push(rowsOf((await model.run(input, [], [step], { edits }))[step]));
  }
  const [{ tokens }, isPooled] = [about.stacks[model.last], about.config.pooling !== "none"];

  /**
   * @param {string} name @param {Tensor["values"][][]} rows
   * @param {(row: Tensor["values"]) => number} measure @param {(row: Tensor["values"]) => string} textOf
   * @returns {GridBlock}
   */
  function grid(name, rows, measure, textOf) {
    const values = rows.map((layer) => layer.map(measure));
    const largest = step === "logits" ? Math.max(...values.flat().map(Math.abs)) : 1;
    const poles = /** @type {Legend["poles"]} */ (step === "logits" ? ["low", "high"] : null);
    return {
      kind: "grid",
      name,
      title: "",
      axes: ["layer", "token read"],
      rows: rows.map((_, layer) => `${layer}`),
      columns: isPooled ? ["text"] : tokens,
      values,
      texts: rows.map((layer) => layer.map(textOf)),
      legend: {
        measure: poles ? "score" : "probability",
        largest,
        least: 0,
        poles,
        clipped: false,
      },
      decimals: 2,
      marked: model.last === "decoder" && about.output === null ? tokens.length - 1 : null,
    };
  }

  /** @param {Tensor["values"]} row */
  const best = (row) => highest(row, 1)[0];
  const likeliest = grid(
    "likeliest",
    layers,
    (row) => row[best(row)],
    (row) => columns[best(row)],
  );
  const sections = [{ ...model.facts.lens.section, blocks: [likeliest], charts: [] }];
  if (followed !== null) {
    /** @param {Tensor["values"]} row */
    const rank = (row) =>
      (1 + row.filter((one) => one > row[followed]).length).toLocaleString("en");
    sections.push({
      title: `The rank of '${columns[followed]}' at every position; 1 is the likeliest`,
      note: "For what each head adds to it, use glassformer lens --word.",
      blocks: [grid("ranks", layers, (row) => row[followed], rank)],
      charts: [],
    });
  }
  const given = Object.entries({ Model: about.model, Input: about.text, Output: about.output });
  const facts = /** @type {FactsBlock["facts"]} */ (given.filter(([, fact]) => fact));
  return { ...model.facts.lens, facts: { kind: "facts", facts }, sections };
}
