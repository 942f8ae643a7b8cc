// The tour's stops, in order. Each says only what the numbers of the visitor's own pass bear out.
import { adjust, here } from "page/address.js";
import { digits } from "page/digits.js";
import { counted, menu, sum } from "page/dom.js";
import { routersOf } from "page/experts-view.js";
import { percent } from "page/outcome.js";
import { classifies, findsSpans, labelsText } from "page/predictions.js";
import { maskPlace } from "page/tokens.js";
import {
  answerIn,
  bare,
  decidingRow,
  followed,
  largest,
  linksFrom,
  ownAttention,
  pronounIn,
  readerOf,
  rowIn,
  stepFor,
  tokenForIt,
  wordPlaces,
} from "page/tour-facts.js";
import {
  chance,
  effect,
  firstNumbers,
  listed,
  named,
  offer,
  optionsOf,
  quoted,
  theAnswer,
  tokenMenu,
  words,
} from "page/tour-words.js";

/**
 * @typedef {object} Scene
 * @property {Place} place
 * @property {string} look the selector of the thing to look at
 * @property {Part} says
 * @property {Part} asks
 * @property {Part} [controls]
 */
/** @typedef {{id: string, title: string, suits?(trace: LiveTrace): unknown, scene(trace: LiveTrace): Scene | Promise<Scene>}} Stop */

const ANIMAL = "The animal did not cross the street because it was too tired.";
const LONG_WORD = "unbreakability";
const MATRIX = "#view .result";
// Each noun's German has another gender.
const NOUNS = { horse: "es", dog: "er", cat: "sie" };

/** For a stop that `suits` only models that have the step. @param {Trace} trace @param {string} role */
const known = (trace, role) => /** @type {Step} */ (stepFor(trace, role));

/** @param {LiveTrace} trace @returns {Scene} */
function welcome(trace) {
  const { text, parameterCount } = trace.about;
  const answer = answerIn(trace, trace.about);
  const gives = {
    translation: "wrote",
    language: "expects it to go on with",
    labels: labelsText(trace) && "gave it the label",
    answers: "found the answer",
  }[/** @type {string} */ (trace.model.kind)];
  const did =
    gives && answer ? words`${gives} ${quoted(bare(answer.text), ".")}` : "turned it into numbers.";
  return {
    place: { view: "start" },
    look: "#text",
    says: words`It is ${counted(parameterCount, "number")} and some arithmetic, running on your own device. It has just read ${quoted(text)} and ${did} This tour shows how.`,
    asks: "Type a text of your own in the box. The tour will use it.",
  };
}

/** @param {LiveTrace} trace @returns {Scene} */
function tokens(trace) {
  const { stack, at, token, id } = followed(trace);
  const count = counted(trace.stacks[stack].tokens.length, "token");
  return {
    place: { view: known(trace, "ids").name, row: at },
    look: MATRIX,
    says: words`The model has a fixed list of pieces of text, called tokens. It reads your text as ${count}, and knows each only by its place in that list: ${named(token)} is number ${id}.${token.startsWith("▁") && " The ▁ stands for a space."}`,
    asks: "Add a rare word to your text, and see how it is cut.",
    controls: offer(`${trace.request.text} ${LONG_WORD}`, `Add “${LONG_WORD}”`),
  };
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function embedding(trace) {
  const [{ stack, at, token }, step] = [followed(trace), known(trace, "embedding")];
  const row = await rowIn(trace, step, at);
  const near = (trace.stacks[stack].nearest?.[at] ?? []).slice(0, 3).map(([one]) => named(one));
  return {
    place: { view: step.name, row: at, col: 0 },
    look: MATRIX,
    says: [
      words`For ${named(token)} the model looks up ${counted(row.values.length, "number")}, its vector: ${firstNumbers(row)} `,
      near.length > 0 && words`The tokens with the most similar vectors are ${listed(near)}.`,
    ],
    asks: "Choose another token. Do its neighbours mean something like it?",
    controls: tokenMenu(trace),
  };
}

/** Models tell places apart in three ways. @param {Trace} trace */
const placeStep = (trace) =>
  stepFor(trace, "position") ?? stepFor(trace, "q_rotated") ?? stepFor(trace, "position_bias");

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function position(trace) {
  const [{ at, token }, step] = [followed(trace), /** @type {Step} */ (placeStep(trace))];
  const numbers = firstNumbers(await rowIn(trace, step, at));
  const how = {
    position: `So each place has a vector too, which is added to its token's: ${numbers}`,
    q_rotated:
      "So before tokens are compared, their numbers are turned like the hands of a clock: the later the place, the further.",
    position_bias: `So when it is compared with each token, a number for their distance is added: ${numbers}`,
  }[step.role];
  return {
    place: { view: step.name, row: at },
    look: MATRIX,
    says: words`Nothing in its vector says that ${named(token)} stands at place ${at}, counting from 0. ${how}`,
    asks: "Move it to another place, and watch the numbers.",
    controls: offer(`so ${trace.request.text}`, "Put “so” first"),
  };
}

/** The other words that a token may look at, or else itself. @param {LiveTrace} trace @param {number} at */
function seenFrom(trace, at) {
  const looksAhead = readerOf(trace) === "encoder";
  const others = wordPlaces(trace).filter((one) => (looksAhead ? one !== at : one < at));
  return others.length ? others : [at];
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function scores(trace) {
  const [{ stack, at, token }, step] = [followed(trace), known(trace, "scores")];
  const { values, decimals } = await rowIn(trace, step, at);
  const col = largest(seenFrom(trace, at), (one) => values[one]);
  const other = col === at ? "itself" : named(trace.stacks[stack].tokens[col]);
  return {
    place: { view: step.name, head: 0, row: at, col },
    look: MATRIX,
    says: words`A word's meaning depends on the others. So each token makes a query (what it looks for) and a key (what it offers), and these are multiplied to give a score. Here ${named(token)} gives ${other} a score of ${digits(values[col], decimals)}.`,
    asks: "Click another score, and look under “The arithmetic”.",
  };
}

/** @param {Trace} trace @param {number} query @param {import("page/tour-facts.js").Link} link @returns {Place} */
const linkPlace = (trace, query, { layer, head, key }) => ({
  view: "attention",
  kind: ownAttention(trace).id,
  layer,
  head,
  query,
  key,
});

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function attention(trace) {
  const { stack, at, token } = followed(trace);
  const link = largest(await linksFrom(trace, at, seenFrom(trace, at)), (one) => one.weight);
  const other = link.key === at ? "itself" : named(trace.stacks[stack].tokens[link.key]);
  return {
    place: linkPlace(trace, at, link),
    look: "#view .pair",
    says: words`Scores become shares that add up to 1, and each token takes in the others by those shares. That is attention. The model does it in several heads, each in its own way. In head ${link.head} of layer ${link.layer}, ${named(token)} gives ${percent(link.weight)} to ${other}.`,
    asks: "Choose another token, to find its strongest link.",
    controls: tokenMenu(trace),
  };
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function pronoun(trace) {
  const [found, { tokens }] = [await pronounIn(trace), trace.stacks[readerOf(trace)]];
  if (!found) {
    return {
      place: { view: "attention", kind: ownAttention(trace).id },
      look: "#text",
      says: "The word “it” means nothing alone. Attention is the only way in which its vector can learn of an earlier word.",
      asks: "Write a sentence in which “it” stands for an earlier word, or take this one.",
      controls: offer(ANIMAL),
    };
  }
  const { at, before } = found;
  const meant = before.findLast((one) => tokens[one] === here.means);
  const links = await linksFrom(trace, at, meant === undefined ? before : [meant]);
  const link = largest(links, (one) => one.weight);
  const [it, other] = [named(tokens[at]), named(tokens[link.key])];
  const best = `${percent(link.weight)}, in head ${link.head} of layer ${link.layer}`;
  const mean = percent(sum(links.map((one) => one.weight)) / links.length);
  const options = [["", "…"], ...optionsOf(before.map((one) => tokens[one]))];
  return {
    place: linkPlace(trace, at, link),
    look: "#view .pair",
    says:
      meant === undefined
        ? words`Alone, ${it} means nothing, and only attention can tie it to an earlier word. Its strongest such link is to ${other}: ${best}. That need not be the word that it stands for.`
        : words`The most that ${it} gives to ${other} is ${best}. The mean of ${counted(links.length, "head")} is ${mean}. Even a strong link would not prove that the model has understood.`,
    asks: "Choose the word that you think it stands for.",
    controls: menu("“it” is", options, here.means, (means) => adjust({ means: means || null })),
  };
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function experts(trace) {
  const [{ stack, at, token }, [router]] = [followed(trace), routersOf(trace)];
  const { values } = await rowIn(trace, trace.steps[router.chosen], at);
  return {
    place: { view: "experts", stack, layer: router.layer },
    look: "#view .card",
    says: words`This model has ${trace.config.experts} small networks side by side, called experts, and sends each token to only ${values.length}. In layer ${router.layer}, ${named(token)} goes to number ${listed(values)}.`,
    asks: "Choose another token, and see where it is sent.",
    controls: tokenMenu(trace),
  };
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function layers(trace) {
  const { stack, at, token } = followed(trace);
  const [last] = trace.table.streams(stack).slice(-1);
  const likeness = (await trace.numbers(`${last.name}#first`)).values[at];
  return {
    place: { view: "token", stack, at },
    look: "#view .card:has(.vectors)",
    says: words`After attention, a small network works on each token alone. The two make a layer. After ${counted(trace.depthOf(stack), "layer")}, the vector of ${named(token)} has a likeness of ${digits(likeness, 2)} to the one that went in, where 1 is the same direction and 0 is nothing in common.`,
    asks: "Which token changes the most?",
    controls: tokenMenu(trace),
  };
}

/**
 * How each kind of model comes to its answer. `says` leads up to the two best candidates.
 * @param {LiveTrace} trace @param {Predictions} predictions @param {number} at
 * @returns {Omit<Scene, "place" | "look">}
 */
function answering(trace, { rows, stack }, at) {
  const token = named(trace.stacks[stack].tokens[at]);
  if (labelsText(trace)) {
    return {
      says: "From the last layer's vectors, the model rates each label. For your text",
      asks: "Change a word in the box at the top, and try to tip the balance.",
    };
  }
  if (classifies(trace) || stack === "encoder") {
    const what = classifies(trace) ? "label" : "token that could stand there";
    const isBlank = maskPlace(trace, stack) !== null;
    return {
      says: words`From each token's last vector, the model rates every ${what}. At ${token}`,
      asks: isBlank ? "Change a word in the box at the top." : "Choose another token.",
      controls: !isBlank && tokenMenu(trace),
    };
  }
  if (trace.stacks.encoder) {
    const options = rows.map((row, n) => [`${n}`, bare(row.token ?? "")]);
    return {
      says: words`More layers, called the decoder, attend to your text and write one token at a time. Each time they rate every token in the list. After ${token}`,
      asks: "Choose another token that it wrote. How sure was it?",
      controls: menu("Written", options, `${at}`, (writes) => adjust({ writes })),
    };
  }
  const spelt = rows[at].candidates.filter((one) => /^▁?[\p{L}.,]+$/u.test(one.token)).slice(0, 2);
  return {
    says: words`From the last vector, the model rates every token in its list as the next one. To write, it takes one and starts again. After ${token}`,
    asks: "Add a token to your text, and see what it expects then.",
    controls: spelt.map((one, n) =>
      offer(trace.request.text + one.token.replace("▁", " "), `Add “${bare(one.token)}”`, `${n}`),
    ),
  };
}

/** @param {LiveTrace} trace @returns {Scene} */
function output(trace) {
  const predictions = /** @type {Predictions} */ (trace.about.predictions);
  const at = decidingRow(trace, predictions);
  const rivals = predictions.rows[at].candidates
    .slice(0, 2)
    .map(({ token, p }) => words`${named(token)} gets ${chance(trace, p)}`);
  const { says, ...trial } = answering(trace, predictions, at);
  return {
    place: { view: "output", at },
    look: "#view .choosing > .card",
    says: words`${says}, ${rivals.length ? listed(rivals) : "the numbers are too large to tell"}.`,
    ...trial,
  };
}

/** @param {LiveTrace} trace @returns {Scene} */
function gender(trace) {
  const { rows } = /** @type {Predictions} */ (trace.about.predictions);
  /** @param {string | null} token */
  const isPronoun = (token) => /^▁(er|sie|es)$/i.test(token ?? "");
  const at = /\bit\b/i.test(trace.about.text) ? rows.findLastIndex((x) => isPronoun(x.token)) : -1;
  const chances = (rows[at]?.candidates ?? [])
    .filter(({ token }) => isPronoun(token))
    .slice(0, 2)
    .map(({ token, p }) => words`${named(token)} ${percent(p)}`);
  const needs = Object.entries(NOUNS).map(([noun, pronoun]) => `“${pronoun}” for a ${noun}`);
  return {
    place: { view: "output", at: Math.max(at, 0) },
    look: "#view .choosing > .card",
    says: [
      words`In German, “it” is ${listed(needs)}. `,
      at >= 0 && words`For ${quoted(trace.about.text)} the model gives ${listed(chances)}. `,
      "It is small, and often writes “es” where that is wrong.",
    ],
    asks: "Which does it get right?",
    controls: Object.keys(NOUNS).map((noun) =>
      offer(`The ${noun} stopped because it was tired.`, noun),
    ),
  };
}

/** @param {LiveTrace} trace @returns {Scene} */
function silence(trace) {
  const answer = answerIn(trace, trace.about);
  return {
    place: { view: "start" },
    look: "#view .head-grid",
    says: effect(trace) ?? [
      "To learn what a part is for, take it away. ",
      answer &&
        words`With every head at work, the ${theAnswer(answer)} is ${quoted(bare(answer.text), ".")}`,
    ],
    asks: trace.about.original
      ? "Click the square again to bring its head back, or silence one more."
      : "Click a square to silence that head.",
  };
}

/** @param {LiveTrace} trace @returns {Promise<Scene>} */
async function weight(trace) {
  const { large = {}, canChangeWeights, parameterCount, parameters, original } = trace.about;
  // The Weights tab leaves out what is too large to draw. All of attention's result goes through W_O.
  const drawn = parameters.filter(({ name }) => !(name in large));
  const { name } = drawn.find(({ symbol }) => symbol === "W_O") ?? drawn[0];
  const { values, decimals } = await trace.numbers(name);
  const change = original
    ? "Try a number that is far smaller or far larger."
    : "Type 50 beside “What if it were”, and press Enter.";
  return {
    place: { view: "weights", weight: name, row: 0, col: 0 },
    look: "#view .editing",
    says:
      effect(trace) ??
      `This table starts with ${digits(values[0], decimals)}, one of the model's ${counted(parameterCount, "weight")}. Nobody chose it. Training showed the model example after example, and each time nudged the weights so that the right answer became likelier.`,
    asks: canChangeWeights ? change : "Click another cell, to see another weight.",
  };
}

/** @param {LiveTrace} trace @returns {Scene} */
function end(trace) {
  // recipes/build_site.py gives each page links to the others.
  const others = [...document.querySelectorAll("#site a:not([aria-current])")];
  return {
    place: { view: "overview" },
    look: "#view .map",
    says: `Tokens, vectors, attention and learnt weights: your text took ${counted(trace.about.shown.length, "step")}, and each is arithmetic that you can check. Large models are built of the same parts.`,
    asks: others.length
      ? "Click a block of the map, or go on to a model that is small enough for a pencil, or to one that is learning."
      : "Click any block of the map to open its step.",
    controls: others.map((link) => link.cloneNode(true)),
  };
}

/** @param {LiveTrace} trace */
const predicts = (trace) => trace.about.predictions && !findsSpans(trace);
/** No other model is known to write German. @param {LiveTrace} trace */
const isStarter = ({ model }) => model.name === "starter" && model.credit;

/** @type {Stop[]} */
export const STOPS = [
  { id: "welcome", title: "This is a Transformer", scene: welcome },
  { id: "tokens", title: "Letters become tokens", scene: tokens },
  { id: "vectors", title: "Tokens become numbers", scene: embedding },
  { id: "places", title: "Order matters", scene: position, suits: placeStep },
  { id: "scores", title: "Tokens are compared", scene: scores },
  { id: "attention", title: "Attention", scene: attention },
  { id: "it", title: "What does “it” mean?", scene: pronoun, suits: tokenForIt },
  { id: "layers", title: "Layer after layer", scene: layers },
  { id: "experts", title: "Experts", scene: experts, suits: (trace) => routersOf(trace).length },
  { id: "output", title: "Numbers become an answer", scene: output, suits: predicts },
  { id: "gender", title: "Er, sie or es?", scene: gender, suits: isStarter },
  { id: "silence", title: "Switch a part off", scene: silence },
  { id: "weight", title: "A learnt weight", scene: weight },
  { id: "end", title: "That is the whole model", scene: end },
];
