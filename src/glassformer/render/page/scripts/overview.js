// The first view: what went in, what came out, and the map.
import { addressOf, go } from "page/address.js";
import { digits } from "page/digits.js";
import { counted, h, hint, tokenText } from "page/dom.js";
import { isGrouped } from "page/heads.js";
import { architectureMap } from "page/map.js";
import { isPicture, pictureOf } from "page/picture.js";
import { rolloutOf } from "page/picture-view.js";
import {
  classifies,
  findsSpans,
  isOutside,
  labelsText,
  NO_ANSWER,
  numbersNote,
  tagged,
} from "page/predictions.js";
import { isSound, soundPlayer } from "page/sound.js";
import { direction, maskPlace, tokenChips, tokenNotes } from "page/tokens.js";
import { outputVector, vectorSummary } from "page/vector-view.js";

/** @param {string} label @param {string | null} text @param {Part[]} parts */
const side = (label, text, ...parts) =>
  h(
    ".side",
    h("h2", label),
    h(".said", text && h("p.text", { dir: "auto", "data-long": text.length > 90 }, text), parts),
  );

/** @param {Candidate} candidate @param {number} at @param {number} decimals */
function guessChip({ token, p }, at, decimals) {
  const chance = h("span.size", digits(p, decimals));
  return h("a.chip", tokenText(token), chance, { href: addressOf({ view: "output", at }) });
}

/** @param {Trace} trace @param {Predictions} predictions */
function labelSide(trace, predictions) {
  const { rows, stack, decimals } = predictions;
  if (labelsText(trace)) {
    const chips = rows[0].candidates
      .slice(0, isPicture(trace) ? 4 : 6)
      .map((one) => guessChip(one, 0, decimals));
    return side("Label", null, h(".chips.large.ranked", chips), numbersNote(trace));
  }
  const chips = rows.map(({ candidates: [best] }, at) =>
    h("a.chip", tagged(trace.stacks[stack].tokens[at], best), {
      href: addressOf({ view: "output", at }),
      "data-outside": isOutside(best),
    }),
  );
  return side("Labels", null, h(".chips.large", direction(trace, stack), chips));
}

/** @param {Trace} trace */
async function pictureSide(trace) {
  const [picture, weights] = await Promise.all([pictureOf(trace), rolloutOf(trace, 0)]);
  const { across, patchSize } = picture;
  /** @param {number} at */
  const pick = (at) => go({ view: "token", at });
  const looks = h("a", "Where it looks →", { href: addressOf({ view: "attention" }) });
  const seen = h(
    ".seen",
    h("figure", picture.grid({ pick }), h("figcaption.name", "As the model sees it")),
    weights && h("figure", picture.grid({ weights, clipped: true }), h("figcaption.name", looks)),
    h(
      "",
      h("p.text", { dir: "auto" }, trace.about.text),
      hint(
        `The picture is cut into ${across} × ${across} patches of ${patchSize} × ${patchSize} pixels, `,
        "which the model reads as it would tokens. A class token stands before them, and gathers ",
        "what they show. Patch r2c5 is in row 2 and column 5, counting from 0.",
      ),
    ),
  );
  return side("Input", null, seen);
}

/** @param {Trace} trace */
async function inputSide(trace) {
  if (isPicture(trace)) return pictureSide(trace);
  if (!isSound(trace))
    return side("Input", trace.about.text, tokenChips(trace, trace.stackNames[0]));
  const { node, control } = await soundPlayer(trace);
  const link = h("a", "Each word and its sound →", { href: addressOf({ view: "sound" }) });
  return side("Input", null, h(".controls", control, h("bdi", trace.about.text), link), node);
}

/** @param {Trace} trace */
function decoderSide(trace) {
  const { output, ownOutput } = trace.about;
  const label = output === null ? "Decoder" : ownOutput ? "Output" : "Target";
  return side(label, output, tokenChips(trace, "decoder"));
}

/** @param {Trace} trace */
async function outputSide(trace) {
  const [{ predictions, answer }, vector] = [trace.about, outputVector(trace)];
  if (vector) return side("Output", null, await vectorSummary(trace, vector));
  if (answer) return side("Answer", answer.text, hint("Its tokens are marked above."));
  if (findsSpans(trace)) return side("Answer", null, hint(NO_ANSWER));
  if (predictions && classifies(trace)) return labelSide(trace, predictions);
  if (!predictions || trace.stackNames.length === 2) return null;
  const { rows, stack, decimals } = predictions;
  if (!rows.some((row) => row.candidates.length)) return null;
  const blank = maskPlace(trace, stack);
  if (blank !== null) {
    const guesses = rows[blank].candidates
      .slice(0, 6)
      .map((one) => guessChip(one, blank, decimals));
    return side(
      `For ${trace.stacks[stack].tokens[blank]}`,
      null,
      h(".chips.large.ranked", guesses),
    );
  }
  if (stack === "encoder") {
    const best = rows.map(
      ({ candidates }, at) => candidates.length > 0 && guessChip(candidates[0], at, decimals),
    );
    return side(
      "Output",
      null,
      h(".chips", direction(trace, stack), best),
      hint("The likeliest token at each place"),
    );
  }
  const next = rows[rows.length - 1].candidates.map((one) =>
    guessChip(one, rows.length - 1, decimals),
  );
  return side("Next token", null, h(".chips.large", next.slice(0, 6)));
}

/** @param {Trace} trace */
function facts(trace) {
  const count = trace.about.parameterCount;
  const parameters =
    count < 1e6 ? counted(count, "parameter") : `${(count / 1e6).toFixed(1)} million parameters`;
  const layers = trace.stackNames.map((stack) => counted(trace.depthOf(stack), `${stack} layer`));
  const parts = [
    ...layers,
    counted(trace.config.heads, "head") +
      (isGrouped(trace) ? ` sharing ${counted(trace.config.kv_heads, "key-value head")}` : ""),
    trace.config.experts > 0 && counted(trace.config.experts, "expert"),
    `width ${trace.config.d_model}`,
    parameters,
  ];
  return h(
    "p.facts",
    !trace.lesson && h("b", trace.about.model.replace(/^the /, "The ")),
    parts.map((part) => part && h("span", part)),
  );
}

/** @param {Trace} trace @param {Lesson} lesson */
function lessonHead({ about: { title }, isAnswerKey }, lesson) {
  const notes = [
    lesson.rounded &&
      `Each step is rounded to ${counted(lesson.decimals, "decimal")} before the next one uses it.`,
    lesson.exercise && "Cells marked ? are yours to work out.",
    isAnswerKey && "Answer key: each step opens on the cell that the sheet asks for.",
    lesson.seeded.length > 0 && "Matrices marked “seeded” are small random numbers.",
  ];
  return h(
    "header.lesson",
    h("h1", title),
    lesson.note && h("p.note", lesson.note),
    notes.map((note) => note && hint(note)),
  );
}

/** @param {Trace} trace @returns {Promise<View>} */
export async function overview(trace) {
  const first = { view: trace.forward.steps[0].name };
  const edited = trace.about.steps.filter((step) => step.edited).map((step) => step.name);
  const keys = [
    h("kbd", "←"),
    h("kbd", "→"),
    ` step through. Click a block to open it, or a ${isPicture(trace) ? "patch" : "token"} to follow it.`,
  ];
  const nodes = [
    trace.lesson && lessonHead(trace, trace.lesson),
    h(
      ".hero",
      await inputSide(trace),
      trace.stackNames.length === 2 && decoderSide(trace),
      await outputSide(trace),
    ),
    tokenNotes(trace),
    edited.length > 0 && h("p.card.notice", `This pass was edited at ${edited.join(", ")}.`),
    trace.about.notice && h("p.card.notice", { role: "note" }, trace.about.notice),
    h(
      "section.card",
      h(
        ".card-head",
        facts(trace),
        h("a.start", `Walk through ${counted(trace.forward.steps.length, "step")} →`, {
          href: addressOf(first),
        }),
      ),
      await architectureMap(trace),
      h(".card-foot", hint(keys), hint("Each picture shows this pass's own numbers.")),
    ),
  ];
  return { nodes, advance: (by) => by > 0 && go(first) };
}
