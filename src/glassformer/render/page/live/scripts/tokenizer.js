// Text to ids and back: by Tokenizers.js or, for a plain list of pieces, by looking them up.
import { InputError } from "page/tensors.js";

const LETTER = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}`;
const WORD = `[${LETTER}]`;
const OPENS_AS_WORD = new RegExp(`^(?:${WORD}|<unk>)`, "u");
/** As in text/vocabulary.py and examples/example.py @type {Record<string, RegExp>} */
const PIECES = {
  character: /./gsu,
  word: new RegExp(
    `${WORD}+(?:['’]${WORD}+)*| ?[^${LETTER}\\s] ?|(?!(?<=${WORD}) ${WORD})\\s`,
    "gu",
  ),
  given: /\S+/g,
};

/** @param {TokenizerFacts} facts @param {string[]} pieces @returns {Pipeline} */
function listOf({ kind, markers, unknown }, pieces) {
  const ids = new Map(pieces.map((piece, id) => [piece, id]));
  /** @param {string} piece */
  function idOf(piece) {
    const id = ids.get(piece) ?? unknown;
    if (id !== null) return id;
    const known = pieces.filter((_, id) => !markers.includes(id)).join(" ");
    throw new InputError(`This example has no word “${piece}”. Its words are: ${known}`);
  }
  /** @param {string} before @param {string} piece */
  const isSpaced = (before, piece) =>
    kind === "given" || (kind === "word" && [before, piece].every((x) => OPENS_AS_WORD.test(x)));
  return {
    encode: (text) => ({ ids: (text.match(PIECES[kind]) ?? []).map(idOf) }),
    decode: (row) =>
      row
        .map((id) => pieces[id])
        .map((piece, n, all) => (n && isSpaced(all[n - 1], piece) ? ` ${piece}` : piece))
        .join(""),
  };
}

export class Tokenizer {
  #pipeline;

  /** @param {TokenizerFacts} facts @param {PipelineClass} Pipeline */
  constructor(facts, Pipeline) {
    const { pipeline, pieces = [], tidy } = facts;
    this.#pipeline = pipeline
      ? new Pipeline(pipeline, { clean_up_tokenization_spaces: tidy })
      : listOf(facts, pieces);
    this.isOurs = ["subword", "character", "word"].includes(facts.kind);
    this.labels = facts.labels;
    this.size = facts.size;
    this.markers = new Set(facts.markers);
    this.unknown = facts.unknown;
  }

  /** Without the markers around it. @param {string} text */
  encode(text) {
    return this.#pipeline.encode(text.toWellFormed()).ids;
  }

  /** Without markers. @param {number[]} ids */
  decode(ids) {
    const kept = ids.filter((id) => !this.markers.has(id) && id < this.size);
    return kept.length ? this.#pipeline.decode(kept) : "";
  }
}

/** As text/visible.py spells out what would steer the text around it. @param {string} text */
export const visible = (text) =>
  text.replace(/[^\P{Cc}\n]|[\p{Zl}\p{Zp}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu, (one) => {
    const code = one.charCodeAt(0).toString(16);
    const short = { "\t": "\\t", "\r": "\\r" }[one];
    return short ?? (code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`);
  });
