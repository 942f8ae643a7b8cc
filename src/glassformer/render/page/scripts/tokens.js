// A stack's tokens, each a link to its way through the layers.
import { addressOf } from "page/address.js";
import { directionOf, h, tokenText } from "page/dom.js";

const MASK = /^(\[MASK\]|<mask>)$/;
/** @type {[RegExp, string][]} */
const MEANINGS = [
  [/^[▁Ġ]/, "is a space, so a word starts there"],
  [/^##/, "joins a token to the one before"],
  [/^Ċ/, "is a line break"],
  [/^(<s>|<pad>|\[CLS\])$/, "marks the start"],
  [/^(<\/s>|\[SEP\]|<\|endoftext\|>)$/, "marks the end of a text"],
  [/^(<unk>|\[UNK\])$/, "stands for text that the vocabulary cannot spell"],
  [/^<\|startoftranscript\|>$/, "starts the prompt, which sets the language and the task"],
  [MASK, "is a blank for the model to fill"],
];

/** What the marks in this pass's tokens mean. @param {Trace} trace */
export function tokenNotes(trace) {
  const written = trace.about.predictions?.rows.flatMap(({ token }) => token ?? []) ?? [];
  const tokens = [...Object.values(trace.stacks).flatMap((stack) => stack.tokens), ...written];
  const notes = MEANINGS.flatMap(([pattern, meaning]) => {
    const marks = new Set(tokens.flatMap((token) => pattern.exec(token)?.[0] ?? []));
    return [...marks].map((mark) => h("span", h("code", mark), ` ${meaning}. `));
  });
  return notes.length > 0 && h("p.hint.marks", notes);
}

/** The first blank in a text for an encoder. @param {Trace} trace @param {StackName} stack */
export function maskPlace(trace, stack) {
  const at = trace.stacks[stack].tokens.findIndex((token) => MASK.test(token));
  return stack === "encoder" && at >= 0 ? at : null;
}

/** @param {Trace} trace @param {StackName} stack */
export const direction = (trace, stack) => directionOf(trace.stacks[stack].tokens);

/** Whose a decoder's tokens are. @param {Trace} trace */
export const decoderText = ({ about, stacks }) =>
  stacks.encoder ? (about.ownOutput ? "output" : "target") : "given text";

/**
 * Why a decoder's row has two names. The token that follows need not be the model's likeliest:
 * a prompt or a target is given, and a beam search looks further than one token.
 * @param {Trace} trace @param {number} row
 */
export function rowNote(trace, row) {
  const { predictions, labels } = trace.about;
  const next = predictions?.stack === "decoder" && !labels.length && predictions.rows[row];
  if (!next) return null;
  const [read, best] = [trace.stacks.decoder.tokens[row], next.candidates[0]];
  return h(
    "p.hint.rows",
    ["In row ", row, " the decoder reads “", tokenText(read), "” and predicts the next token. "],
    best && ["It finds “", tokenText(best.token), "” likeliest. "],
    next.token !== null && [
      `The ${decoderText(trace)} goes on with “`,
      tokenText(next.token),
      "”. ",
    ],
    "Attention names a row by the token that it reads, and Output by the one that follows.",
  );
}

/** @param {Trace} trace @param {StackName} stack */
export const isPair = (trace, stack) => trace.stacks[stack].segments.some(Boolean);

/** @param {Trace} trace @param {StackName} stack @param {number | null} [current] */
export function tokenChips(trace, stack, current) {
  const { tokens, special, segments } = trace.stacks[stack];
  const pair = isPair(trace, stack);
  const chips = tokens.map((token, at) => [
    pair && segments[at] !== segments[at - 1] && h("span.name.segment", `segment ${segments[at]}`),
    h(special.includes(at) ? "a.chip.special" : "a.chip", tokenText(token), {
      href: addressOf({ view: "token", stack, at }),
      "aria-current": at === current && "true",
      "data-answer": trace.about.answer?.tokens.includes(at),
      "data-key": `${stack} ${at}`,
    }),
  ]);
  return h(".chips", direction(trace, stack), { "data-scroll": `chips ${stack}` }, chips);
}
